//! The recorder's view of the *log*: the file of a recording to which the profiled processes append
//! their allocations.
//!
//! The log starts with a header of shared settings and the ring of the `signal` source's samples,
//! which are mapped here. The rest is *chunks*, which the processes claim and fill with events.
//!
//! Chunks are numbered from the start of the file. The header and the ring take the room of those
//! before `FIRST_CHUNK`.

use super::clock::{self, LibraryClock};
use super::shared_mapping::{SharedMapping, WORD_BYTES};
use super::{machine, process};
use crate::logging::limited_warn;
use memprof_trace::folder::{self, Folder, LIFETIMES};
use memprof_trace::log::header::{HEADER_WORDS, HeaderCopy, HeaderField, LogHeader, NewLog};
use memprof_trace::log::signal_ring::{self, SignalRing};
use memprof_trace::log::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use memprof_trace::{ClockPoint, RecordingError, Result};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

const HEADER_BYTES: usize = HEADER_WORDS * WORD_BYTES;

/// An open log, whose header and signal ring are shared with the profiled processes.
pub struct SharedLog {
    file: File,
    mapping: SharedMapping,
}

impl SharedLog {
    /// Makes a recording's folder and its log, in which heap blocks of under `min_size` bytes are
    /// not to be recorded. Fails with `AlreadyExists` if there is a recording there.
    pub fn create(folder: &Path, min_size: u64) -> io::Result<SharedLog> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;

        let path = folder.join(LIFETIMES);
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;

        let created = Self::initialise(file, min_size);
        if created.is_err() {
            remove_unfinished(folder, &path);
        }
        created
    }

    fn initialise(file: File, min_size: u64) -> io::Result<SharedLog> {
        let bytes = grow_sparsely(&file)?;
        // Writing gets the header's disk space, so that a store to the mapping cannot fail.
        file.write_all_at(&[0; HEADER_BYTES], 0)?;
        let log = Self::map(file)?;

        let clock = LibraryClock::best();
        log::info!("the log has room for {bytes} bytes, and its clock is {clock:?}");
        log.header().initialise(&NewLog {
            bytes,
            uses_tsc: clock == LibraryClock::TimeStampCounter,
            now: clock.point(),
            min_size,
            pid_namespace: machine::pid_namespace(),
            machine: machine::describe(),
        });
        Ok(log)
    }

    /// Opens the log of an existing recording.
    pub fn open(folder: &Folder) -> Result<SharedLog> {
        let path = folder.file(LIFETIMES);
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(&path)
            .map_err(RecordingError::io(&path))?;

        // Reading the header checks that this is a log, before it is mapped.
        HeaderCopy::read(&file, &path)?;
        Self::map(file).map_err(RecordingError::io(&path))
    }

    fn map(file: File) -> io::Result<SharedLog> {
        let mapping = SharedMapping::new(&file, FIRST_CHUNK as usize * CHUNK_BYTES)?;
        Ok(SharedLog { file, mapping })
    }

    /// Returns the name by which the kernel calls a mapping of the log.
    pub(crate) fn mapping_name(&self) -> io::Result<String> {
        let path = std::fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        Ok(path.to_string_lossy().into_owned())
    }

    /// Returns the header, through which the recorder and the processes talk.
    pub fn header(&self) -> LogHeader<'_> {
        let words = self.mapping.words().first_chunk();
        LogHeader(words.expect("the mapping starts with the header"))
    }

    /// Gets the ring's disk space, so that a signal handler's write cannot fail.
    pub(crate) fn reserve_signal_ring(&self) -> io::Result<()> {
        let zeros = vec![0; signal_ring::BYTES];
        self.file.write_all_at(&zeros, signal_ring::OFFSET as u64)
    }

    /// Returns the ring in which the library's signal handlers leave their samples.
    pub(crate) fn signal_ring(&self) -> SignalRing<'_> {
        let words = self.mapping.words()[signal_ring::OFFSET / WORD_BYTES..].first_chunk();
        SignalRing {
            header: self.header(),
            words: words.expect("the mapping holds the ring"),
        }
    }

    /// Reads the library's clock and the kernel's at one moment.
    pub fn clock_point(&self) -> ClockPoint {
        if self.header().get(HeaderField::UsesTsc) == 1 {
            LibraryClock::TimeStampCounter.point()
        } else {
            LibraryClock::Nanoseconds.point()
        }
    }

    /// Offers a chunk whose events are no longer needed to the processes, to be filled again.
    pub fn recycle(&self, chunk: u64) {
        // A chunk's first word is its label, which is 0 while nobody has claimed it.
        let start = chunk * CHUNK_BYTES as u64;
        match self.file.write_all_at(&[0; WORD_BYTES], start) {
            Ok(()) => self.header().give_chunk(chunk),
            Err(error) => limited_warn!("chunk {chunk} of the log cannot be reused: {error}"),
        }
    }

    /// Gives back the disk space of some chunks that no process may be writing to.
    pub fn discard_chunks(&self, chunks: Range<u64>) {
        let bytes = chunks.start * CHUNK_BYTES as u64..chunks.end * CHUNK_BYTES as u64;
        if let Err(error) = folder::discard_bytes(&self.file, bytes) {
            limited_warn!("the log's disk space comes back only at the end: {error}");
        }
    }

    /// Returns how much disk space the log takes, or 0 if that cannot be told.
    pub fn disk_bytes(&self) -> u64 {
        const BLOCK_BYTES: u64 = 512;
        self.file
            .metadata()
            .map_or(0, |metadata| metadata.blocks() * BLOCK_BYTES)
    }

    /// Returns whether some process has the log mapped, which it shows by holding a lock on it.
    /// This works even if the folder has been deleted.
    pub fn is_in_use(&self) -> bool {
        folder::has_writer(&self.file).unwrap_or_else(|error| {
            limited_warn!("cannot see the log's locks, so it is taken to be unused: {error}");
            false
        })
    }

    /// Returns whether the log's file has been deleted.
    pub fn is_deleted(&self) -> bool {
        match self.file.metadata() {
            Ok(metadata) => metadata.nlink() == 0,
            Err(error) => {
                limited_warn!("cannot tell whether the log has been deleted: {error}");
                false
            }
        }
    }

    /// Cuts off the unused part of the file, and with `keep_chunks` false every chunk too.
    ///
    /// This must not be called while the log [is in use](Self::is_in_use), or a process would get
    /// SIGBUS.
    pub fn trim(&self, keep_chunks: bool) -> io::Result<()> {
        let header = self.header();
        let end_chunk = if keep_chunks {
            header.get(HeaderField::NextChunk)
        } else {
            FIRST_CHUNK
        };
        header.set(HeaderField::CapacityChunks, end_chunk);
        header.set(HeaderField::NextChunk, end_chunk);

        // With no chunk after it, the signal ring can go too.
        let bytes = if end_chunk == FIRST_CHUNK {
            HEADER_BYTES as u64
        } else {
            end_chunk * CHUNK_BYTES as u64
        };
        self.file.set_len(bytes)
    }

    /// Sleeps until a field of the header is woken, unless it no longer holds `seen`.
    ///
    /// The sleep may also end by the timeout or by a signal. The caller reads the field again in
    /// every case, so the reason is not returned.
    pub fn wait(&self, field: HeaderField, seen: u64, timeout: Duration) {
        let word = self.header().word(field).as_ptr();
        let timeout = clock::timespec(timeout);
        // A futex compares only the low half of the word.
        let expected = seen as u32;
        // SAFETY: the word and the timeout are valid for the call.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, expected, &timeout) };
    }

    /// Wakes every thread, of any process, that is waiting on a field of the header.
    pub fn wake(&self, field: HeaderField) {
        let word = self.header().word(field).as_ptr();
        // SAFETY: the word is valid for the call, which therefore cannot fail.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, i32::MAX) };
    }
}

/// Makes the file as long as the limits allow, which takes no disk space, and returns its length.
fn grow_sparsely(file: &File) -> io::Result<u64> {
    let mut bytes = MAX_LOG_BYTES.min(process::file_size_limit());
    while bytes / CHUNK_BYTES as u64 > FIRST_CHUNK {
        match file.set_len(bytes) {
            Ok(()) => return Ok(bytes),
            Err(error) => log::info!("the log cannot be {bytes} bytes long: {error}"),
        }
        bytes /= 2;
    }
    Err(io::Error::other(
        "the file size limit, ulimit -f, is too low",
    ))
}

/// Removes a log that could not be set up, and its folder if that holds nothing else.
fn remove_unfinished(folder: &Path, log_path: &Path) {
    if let Err(error) = std::fs::remove_file(log_path) {
        log::warn!("cannot remove {}: {error}", log_path.display());
    }
    if let Err(error) = std::fs::remove_dir(folder) {
        log::debug!("{} is left in place: {error}", folder.display());
    }
}
