//! The file that holds the recorder's log. It stays small however long the run is, and outlasts a
//! full disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const MAX_BYTES: usize = 1 << 20;
/// This much of [`MAX_BYTES`] is kept for panics, which matter most and may come last.
const BYTES_FOR_PANICS: usize = 32 << 10;
const CUT_OFF_NOTICE: &[u8] = b"the log is cut off here, since it has reached its size limit\n";

/// A log file that takes one whole line with each write, and never grows beyond [`MAX_BYTES`].
pub(super) struct BoundedFile<W = File> {
    file: W,
    /// The number of bytes that are in the file or in `unwritten`.
    length: usize,
    /// What the disk had no room for. It goes out before the next line, so that the log still tells
    /// of a full disk once there is room again.
    unwritten: Vec<u8>,
    is_cut_off: bool,
}

impl BoundedFile {
    /// Creates an empty file that only its owner can read.
    pub fn create(path: &Path) -> io::Result<BoundedFile> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?;
        Ok(BoundedFile::new(file))
    }
}

impl<W: Write> BoundedFile<W> {
    fn new(file: W) -> BoundedFile<W> {
        BoundedFile {
            file,
            length: 0,
            unwritten: Vec::new(),
            is_cut_off: false,
        }
    }

    /// Takes `line` if there is room for it. Once a line has been left out, the log's last line is
    /// always the notice that says so.
    fn accept(&mut self, line: &[u8]) {
        let needed = self.length + line.len() + CUT_OFF_NOTICE.len();
        let has_room = if std::thread::panicking() {
            needed <= MAX_BYTES
        } else {
            !self.is_cut_off && needed <= MAX_BYTES - BYTES_FOR_PANICS
        };

        if has_room {
            self.queue(line);
            // Only a panic gets here after the cut-off, and the notice must stay last.
            if self.is_cut_off {
                self.queue(CUT_OFF_NOTICE);
            }
        } else if !self.is_cut_off {
            self.is_cut_off = true;
            self.queue(CUT_OFF_NOTICE);
        }
    }

    fn queue(&mut self, bytes: &[u8]) {
        self.unwritten.extend_from_slice(bytes);
        self.length += bytes.len();
    }
}

impl<W: Write> Write for BoundedFile<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.accept(line);
        Ok(line.len())
    }

    /// The logger calls this after each line. It ignores an error, having nowhere to report it.
    fn flush(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            let written = self.file.write(&self.unwritten)?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.unwritten.drain(..written);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A disk that has room for so many bytes in all.
    struct SmallDisk {
        bytes: Vec<u8>,
        capacity: usize,
    }

    impl Write for SmallDisk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let room = self.capacity - self.bytes.len();
            if room == 0 {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.bytes.write(&bytes[..bytes.len().min(room)])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn lines_wait_for_room_on_the_disk() {
        let mut log = BoundedFile::new(SmallDisk {
            bytes: Vec::new(),
            capacity: 6,
        });
        log.write_all(b"one\n").unwrap();
        log.write_all(b"two\n").unwrap();
        assert!(log.flush().is_err());

        log.file.capacity = 100;
        log.write_all(b"three\n").unwrap();
        log.flush().unwrap();
        assert_eq!(log.file.bytes, b"one\ntwo\nthree\n");
    }

    #[test]
    fn a_disk_that_stays_full_costs_bounded_memory() {
        let mut log = BoundedFile::new(SmallDisk {
            bytes: Vec::new(),
            capacity: 0,
        });
        for _ in 0..MAX_BYTES {
            log.write_all(b"line\n").unwrap();
        }
        assert!(log.unwritten.len() <= MAX_BYTES);
        assert!(log.unwritten.ends_with(CUT_OFF_NOTICE));
    }
}
