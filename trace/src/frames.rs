//! An append-only file of checksummed, compressed values. A reader sees only whole frames.

use crate::{FORMAT_VERSION, RecordingError, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::marker::PhantomData;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MAGIC: &[u8; 8] = b"memprof\x01";
const FILE_HEADER_BYTES: u64 = 12;
const FRAME_HEADER_BYTES: usize = 12;
/// LZ4 cannot expand its input further, so a larger claim is damage.
const MAX_EXPANSION: usize = 256;

pub struct FrameWriter<T: ?Sized> {
    file: File,
    path: PathBuf,
    length: u64,
    value: PhantomData<fn(&T)>,
}

impl<T: Serialize + ?Sized> FrameWriter<T> {
    pub fn create(path: &Path) -> Result<Self> {
        let writer = Self::overwrite(path)?;
        writer
            .file
            .set_len(writer.length)
            .map_err(RecordingError::io(path))?;
        Ok(writer)
    }

    /// Writes over the file's start and leaves the rest. Emptying it first makes ext4 flush it when it is closed.
    pub fn overwrite(path: &Path) -> Result<Self> {
        let mut options = File::options();
        let file = options
            .write(true)
            .create(true)
            .mode(0o600)
            .open(path)
            .map_err(RecordingError::io(path))?;
        let mut writer = FrameWriter {
            file,
            path: path.to_owned(),
            length: 0,
            value: PhantomData,
        };
        writer.write(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        Ok(writer)
    }

    pub fn append(&mut self, value: &T) -> Result<()> {
        let unwritable = |what: String| RecordingError::io(&self.path)(std::io::Error::other(what));
        let plain = postcard::to_stdvec(value).map_err(|error| unwritable(error.to_string()))?;
        if plain.len() > i32::MAX as usize {
            return Err(unwritable("a record is larger than 2 GiB".into()));
        }
        self.write(&frame(&lz4_flex::compress(&plain), plain.len()))
    }

    /// Marks the file as whole.
    pub fn finish(&mut self) -> Result<()> {
        self.write(&frame(&[], 0))
    }

    pub fn position(&self) -> u64 {
        self.length
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file
            .write_all_at(bytes, self.length)
            .map_err(RecordingError::io(&self.path))?;
        self.length += bytes.len() as u64;
        Ok(())
    }
}

fn frame(packed: &[u8], plain_length: usize) -> Vec<u8> {
    let lengths = [
        (packed.len() as u32).to_le_bytes(),
        (plain_length as u32).to_le_bytes(),
    ]
    .concat();
    [
        &lengths[..],
        &checksum(&lengths, packed).to_le_bytes(),
        packed,
    ]
    .concat()
}

fn checksum(lengths: &[u8], packed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(packed);
    hasher.finalize()
}

pub struct FrameReader<T> {
    file: File,
    path: PathBuf,
    position: u64,
    finished: bool,
    value: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> FrameReader<T> {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(RecordingError::io(path))?,
        };
        let mut header = [0; FILE_HEADER_BYTES as usize];
        // A file cut inside its header is one with no frames.
        if file.read_exact_at(&mut header, 0).is_ok() {
            if !header.starts_with(MAGIC) {
                return Err(RecordingError::damaged(
                    path,
                    "it does not start as a memprof file does",
                ));
            }
            let version = u32_at(&header, 8);
            if version > FORMAT_VERSION {
                return Err(RecordingError::Newer {
                    path: path.to_owned(),
                    version: version.into(),
                });
            }
        }
        let path = path.to_owned();
        Ok(Some(FrameReader {
            file,
            path,
            position: FILE_HEADER_BYTES,
            finished: false,
            value: PhantomData,
        }))
    }

    /// The next value, or `None` where the whole frames end. Call again once the file has grown.
    pub fn read(&mut self) -> Result<Option<T>> {
        let mut header = [0; FRAME_HEADER_BYTES];
        if self.finished || self.file.read_exact_at(&mut header, self.position).is_err() {
            return Ok(None);
        }
        let (packed_length, plain_length) =
            (u32_at(&header, 0) as usize, u32_at(&header, 4) as usize);
        let body = self.position + FRAME_HEADER_BYTES as u64;
        let end = body + packed_length as u64;
        if end
            > self
                .file
                .metadata()
                .map_err(RecordingError::io(&self.path))?
                .len()
        {
            return Ok(None);
        }
        let mut packed = vec![0; packed_length];
        self.file
            .read_exact_at(&mut packed, body)
            .map_err(RecordingError::io(&self.path))?;
        if checksum(&header[..8], &packed) != u32_at(&header, 8) {
            return Ok(None);
        }
        if packed.is_empty() {
            self.finished = true;
            return Ok(None);
        }
        let value = (plain_length <= packed_length * MAX_EXPANSION)
            .then(|| postcard::from_bytes(&lz4_flex::decompress(&packed, plain_length).ok()?).ok())
            .flatten()
            .ok_or_else(|| {
                RecordingError::damaged(
                    &self.path,
                    format!("the frame at byte {} makes no sense", self.position),
                )
            })?;
        self.position = end;
        Ok(Some(value))
    }

    /// Whether reading reached the mark of a whole file.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn seek(&mut self, position: u64) {
        self.position = position.min(i64::MAX as u64);
    }
}

fn u32_at(bytes: &[u8; 12], offset: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[offset + index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(path: &Path) -> (Vec<String>, bool) {
        let mut reader = FrameReader::<String>::open(path).unwrap().unwrap();
        (
            std::iter::from_fn(|| reader.read().unwrap()).collect(),
            reader.is_finished(),
        )
    }

    #[test]
    fn a_file_cut_at_any_byte_gives_a_prefix_and_is_not_finished() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let values = ["one".to_owned(), "two".repeat(50)];
        let mut writer = FrameWriter::create(&path).unwrap();
        values
            .iter()
            .for_each(|value| writer.append(value).unwrap());
        writer.finish().unwrap();
        assert_eq!(read_all(&path), (values.to_vec(), true));
        for length in (0..writer.position()).rev() {
            writer.file().set_len(length).unwrap();
            let (read, finished) = read_all(&path);
            assert!(values.starts_with(&read) && !finished, "cut at {length}");
        }
    }

    #[test]
    fn a_newer_version_is_refused_with_the_remedy() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, [&MAGIC[..], &99u32.to_le_bytes()].concat()).unwrap();
        let message = FrameReader::<String>::open(&path)
            .err()
            .unwrap()
            .to_string();
        assert!(
            message.contains("version 99") && message.contains("upgrade"),
            "{message}"
        );
    }
}
