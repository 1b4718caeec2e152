//! An append-only file of frames, each of which holds one compressed and checksummed value.
//!
//! ```text
//! file:   "memprof\x01"  version:4  frame  frame  ...  empty frame
//! frame:  packed length:4  plain length:4  CRC-32:4  LZ4 block
//! ```
//!
//! A reader sees only whole frames, so a file can be read while it grows or after its writer was
//! killed. The empty frame marks a file as finished.

use crate::version::FORMAT_VERSION;
use crate::{RecordingError, Result};
use minicbor::{Decode, Encode};
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MAGIC: [u8; 8] = *b"memprof\x01";
const FILE_HEADER_BYTES: u64 = 12;
const FRAME_HEADER_BYTES: u64 = 12;
/// LZ4 cannot expand its input further, so a larger claim is damage.
const MAX_EXPANSION: usize = 256;
const MAX_PLAIN_BYTES: usize = i32::MAX as usize;

/// A type that fills the frames of one of a recording's files.
pub trait FrameValue: Encode<()> + for<'a> Decode<'a, ()> {
    /// Converts the contents of a frame that was written in format 1.
    fn from_version_1(bytes: &[u8]) -> Option<Self>;
}

/// Appends values to a file.
pub struct FrameWriter<T> {
    file: File,
    path: PathBuf,
    length: u64,
    /// The next value is likely to be about as long as this.
    latest_plain_bytes: usize,
    value: PhantomData<fn(&T)>,
}

/// The CBOR of one value. minicbor's own writer for a list is not inlined, and copies each byte by
/// a call to `memcpy`.
struct PlainBytes(Vec<u8>);

impl minicbor::encode::Write for PlainBytes {
    type Error = Infallible;

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> std::result::Result<(), Infallible> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl<T: FrameValue> FrameWriter<T> {
    /// Creates the file, or empties it, and makes it readable by its owner only.
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)
            .map_err(RecordingError::io(path))?;
        let mut writer = FrameWriter {
            file,
            path: path.to_owned(),
            length: 0,
            latest_plain_bytes: 0,
            value: PhantomData,
        };
        writer.write(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        Ok(writer)
    }

    /// Appends one value. After a failure no reader sees any of it, and the call may be repeated.
    pub fn append(&mut self, value: &T) -> Result<()> {
        let mut plain = PlainBytes(Vec::with_capacity(self.latest_plain_bytes * 5 / 4));
        minicbor::encode(value, &mut plain).map_err(|error| self.failure(error.to_string()))?;
        self.latest_plain_bytes = plain.0.len();
        self.append_encoded(&plain.0)
    }

    /// Appends a frame whose contents are already CBOR.
    pub fn append_encoded(&mut self, plain: &[u8]) -> Result<()> {
        if plain.len() > MAX_PLAIN_BYTES {
            return Err(self.failure("a record is larger than 2 GiB".into()));
        }
        self.write(&frame(&lz4_flex::compress(plain), plain.len()))
    }

    /// Marks the file as whole.
    pub fn finish(&mut self) -> Result<()> {
        self.write(&frame(&[], 0))
    }

    /// Returns the offset at which the next frame will start.
    pub fn position(&self) -> u64 {
        self.length
    }

    /// Returns the open file, for locking.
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

    fn failure(&self, what: String) -> RecordingError {
        RecordingError::io(&self.path)(io::Error::other(what))
    }
}

fn frame(packed: &[u8], plain_length: usize) -> Vec<u8> {
    let packed_length = packed.len() as u32;
    let plain_length = plain_length as u32;
    let header = [packed_length, plain_length, checksum(packed, plain_length)];
    [header.map(u32::to_le_bytes).as_flattened(), packed].concat()
}

fn checksum(packed: &[u8], plain_length: u32) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&(packed.len() as u32).to_le_bytes());
    hasher.update(&plain_length.to_le_bytes());
    hasher.update(packed);
    hasher.finalize()
}

/// Reads the values of a file of any released version, in today's types.
pub struct FrameReader<T> {
    file: File,
    path: PathBuf,
    /// This is `None` for as long as the file is too short to say.
    version: Option<u32>,
    position: u64,
    is_finished: bool,
    value: PhantomData<fn() -> T>,
}

impl<T: FrameValue> FrameReader<T> {
    /// Opens the file, or returns `None` if there is none.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(RecordingError::io(path)(cause)),
        };
        let mut reader = FrameReader {
            file,
            path: path.to_owned(),
            version: None,
            position: FILE_HEADER_BYTES,
            is_finished: false,
            value: PhantomData,
        };
        reader.version = reader.read_version()?;
        Ok(Some(reader))
    }

    /// Returns the next value, or `None` where the whole frames end. Call it again once the file
    /// has grown.
    pub fn read(&mut self) -> Result<Option<T>> {
        let start = self.position;
        match self.read_encoded()? {
            Some(plain) => self.decode(&plain, start).map(Some),
            None => Ok(None),
        }
    }

    /// Decodes the contents of the frame that starts at the offset `start`.
    pub(crate) fn decode(&self, plain: &[u8], start: u64) -> Result<T> {
        let value = match self.version {
            Some(1) => T::from_version_1(plain),
            _ => minicbor::decode(plain).ok(),
        };
        value.ok_or_else(|| self.nonsense_at(start))
    }

    /// Returns the contents of the next frame without decoding them.
    pub fn read_encoded(&mut self) -> Result<Option<Vec<u8>>> {
        if self.version.is_none() {
            self.version = self.read_version()?;
        }
        if self.version.is_none() || self.is_finished {
            return Ok(None);
        }

        let mut header = [[0; 4]; 3];
        if !self.fill(header.as_flattened_mut(), self.position)? {
            return Ok(None);
        }
        let [packed_length, plain_length, stored_checksum] = header.map(u32::from_le_bytes);
        let body = self.position + FRAME_HEADER_BYTES;
        let end = body + u64::from(packed_length);
        if end > self.file_length()? {
            return Ok(None);
        }

        let mut packed = vec![0; packed_length as usize];
        if !self.fill(&mut packed, body)? || checksum(&packed, plain_length) != stored_checksum {
            return Ok(None);
        }
        if packed.is_empty() {
            self.is_finished = true;
            return Ok(None);
        }
        if plain_length as usize > packed.len() * MAX_EXPANSION {
            return Err(self.nonsense_at(self.position));
        }
        let plain = lz4_flex::decompress(&packed, plain_length as usize)
            .map_err(|_| self.nonsense_at(self.position))?;
        self.position = end;
        Ok(Some(plain))
    }

    /// Returns the file's format version, unless the file ends inside its header.
    pub fn version(&self) -> Option<u32> {
        self.version
    }

    /// Tells whether reading has reached the mark of a whole file.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Returns the length that the file has now.
    pub fn file_length(&self) -> Result<u64> {
        let metadata = self.file.metadata();
        Ok(metadata.map_err(RecordingError::io(&self.path))?.len())
    }

    /// Returns the offset of the next frame.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes on from an offset that [`Self::position`] gave earlier.
    pub fn seek(&mut self, position: u64) {
        // The offset may come from a damaged file, and the system refuses any beyond this.
        const LARGEST_OFFSET: u64 = i64::MAX as u64 - FRAME_HEADER_BYTES;
        self.position = position.min(LARGEST_OFFSET);
        self.is_finished = false;
    }

    fn read_version(&self) -> Result<Option<u32>> {
        let mut header = [0; FILE_HEADER_BYTES as usize];
        if !self.fill(&mut header, 0)? {
            return Ok(None);
        }
        let [magic @ .., byte_0, byte_1, byte_2, byte_3] = header;
        let version = u32::from_le_bytes([byte_0, byte_1, byte_2, byte_3]);
        if magic != MAGIC {
            let what = "it does not start as a memprof file does";
            return Err(RecordingError::damaged(&self.path, what));
        }
        if version > FORMAT_VERSION {
            return Err(RecordingError::Newer {
                path: self.path.clone(),
                version: version.into(),
            });
        }
        Ok(Some(version))
    }

    /// Fills `buffer` from `offset`, and returns false if the file ends first.
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<bool> {
        match self.file.read_exact_at(buffer, offset) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(false),
            Err(cause) => Err(RecordingError::io(&self.path)(cause)),
        }
    }

    fn nonsense_at(&self, position: u64) -> RecordingError {
        let what = format!("the frame at byte {position} makes no sense");
        RecordingError::damaged(&self.path, what)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl FrameValue for String {
        fn from_version_1(bytes: &[u8]) -> Option<String> {
            postcard::from_bytes(bytes).ok()
        }
    }

    /// Returns the values, and whether the file is finished.
    fn read_all(path: &Path) -> (Vec<String>, bool) {
        let mut reader = FrameReader::<String>::open(path).unwrap().unwrap();
        let values = std::iter::from_fn(|| reader.read().unwrap()).collect();
        (values, reader.is_finished())
    }

    #[test]
    fn a_file_cut_at_any_byte_gives_a_prefix_and_is_not_finished() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let values = ["one".to_owned(), "two".repeat(50)];
        let mut writer = FrameWriter::create(&path).unwrap();
        for value in &values {
            writer.append(value).unwrap();
        }
        writer.finish().unwrap();
        assert_eq!(read_all(&path), (values.to_vec(), true));

        for length in (0..writer.position()).rev() {
            writer.file().set_len(length).unwrap();
            let (read, is_finished) = read_all(&path);
            assert!(values.starts_with(&read) && !is_finished, "cut at {length}");
        }
    }

    #[test]
    fn a_file_that_is_opened_while_empty_is_read_once_it_has_grown() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let mut reader = FrameReader::<String>::open(&path).unwrap().unwrap();
        assert_eq!(reader.read().unwrap(), None);

        let value = "late".to_owned();
        FrameWriter::create(&path).unwrap().append(&value).unwrap();
        assert_eq!(reader.read().unwrap(), Some(value));
    }

    #[test]
    fn a_newer_version_is_refused_with_the_remedy() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, [&MAGIC[..], &99u32.to_le_bytes()].concat()).unwrap();
        let error = FrameReader::<String>::open(&path).err().unwrap();
        let message = error.to_string();
        assert!(message.contains("version 99"), "{message}");
        assert!(message.contains("upgrade"), "{message}");
    }
}
