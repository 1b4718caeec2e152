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
use super::{log_storage, machine, process};
use crate::logging::limited_warn;
use memprof_settings::launch_number;
use memprof_trace::folder::{self, Folder, LIFETIMES};
use memprof_trace::locks::LogLock;
use memprof_trace::log::header::{HEADER_WORDS, HeaderCopy, HeaderField, LogHeader, NewLog};
use memprof_trace::log::signal_ring::{self, SignalRing};
use memprof_trace::log::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use memprof_trace::{ClockPoint, RecordingError, Result};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const HEADER_BYTES: usize = HEADER_WORDS * WORD_BYTES;
/// Each look at a file on a shared file system may be a request to its server.
const LOOK_AWAY_INTERVAL: Duration = Duration::from_secs(1);

/// An open log, whose header and signal ring are shared with the profiled processes.
pub struct SharedLog {
    folder: Folder,
    file: File,
    mapping: SharedMapping,
    /// This is `None` if the log is in the recording's own folder.
    away: Option<LogAway>,
}

/// What is needed of a log that is in a live folder.
struct LogAway {
    live_folder: PathBuf,
    /// The file that has the log's name in the recording, and a copy of its first header.
    stand_in: File,
    /// When that file was last seen to exist.
    seen_at: Mutex<Instant>,
}

impl SharedLog {
    /// Makes a recording's folder and its log, in which heap blocks of under `min_size` bytes are
    /// not to be recorded. Fails with `AlreadyExists` if there is a recording there.
    pub fn create(path: &Path, min_size: u64) -> io::Result<SharedLog> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let mut file = log_storage::create_private(&path.join(LIFETIMES))?;
        if !log_storage::suits_a_log(&file) {
            file = log_storage::create_elsewhere(path).unwrap_or(file);
        }

        let folder = Folder::open(path).map_err(io::Error::other)?;
        let created = Self::initialise(&folder, file, min_size);
        if created.is_err() {
            remove_unfinished(&folder);
        }
        created
    }

    fn initialise(folder: &Folder, file: File, min_size: u64) -> io::Result<SharedLog> {
        let bytes = grow_sparsely(&file)?;
        // Writing gets the header's disk space, so that a store to the mapping cannot fail.
        file.write_all_at(&[0; HEADER_BYTES], 0)?;
        let log = Self::map(folder, file)?;

        let clock = LibraryClock::best();
        log::info!("the log has room for {bytes} bytes, and its clock is {clock:?}");
        let launch = launch_number(|name| std::env::var(name).ok().filter(|text| !text.is_empty()));
        log.header().set(HeaderField::Launch, launch);
        log.header().initialise(&NewLog {
            bytes,
            uses_tsc: clock == LibraryClock::TimeStampCounter,
            now: clock.point(),
            min_size,
            pid_namespace: machine::pid_namespace(),
            machine: machine::describe(),
        });
        if log.away.is_some() {
            // Other hosts are sure to see a file's contents only once it has been closed.
            std::fs::write(
                folder.file(LIFETIMES),
                log.header().to_bytes().as_flattened(),
            )?;
        }
        Ok(log)
    }

    /// Opens the log of an existing recording.
    pub fn open(folder: &Folder) -> Result<SharedLog> {
        let path = folder.log_path();
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(&path)
            .map_err(RecordingError::io(&path))?;

        // Reading the header checks that this is a log, before it is mapped.
        HeaderCopy::read(&file, &path)?;
        Self::map(folder, file).map_err(RecordingError::io(&path))
    }

    fn map(folder: &Folder, file: File) -> io::Result<SharedLog> {
        let mut away = None;
        if let Some(live_folder) = folder.live_folder() {
            away = Some(LogAway {
                live_folder,
                stand_in: File::open(folder.file(LIFETIMES))?,
                seen_at: Mutex::new(Instant::now()),
            });
        }
        Ok(SharedLog {
            folder: folder.clone(),
            mapping: SharedMapping::new(&file, FIRST_CHUNK as usize * CHUNK_BYTES)?,
            file,
            away,
        })
    }

    /// Returns the recording that it is the log of.
    pub fn folder(&self) -> &Folder {
        &self.folder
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

    /// Returns whether some process shows, by its lock, that it has the log mapped. This works even
    /// if the folder has been deleted.
    pub fn is_in_use(&self) -> bool {
        LogLock::Writer.is_held(&self.file).unwrap_or_else(|error| {
            limited_warn!(
                "cannot see the log's locks, so only known processes are waited for: {error}"
            );
            false
        })
    }

    /// Returns whether the recording has been deleted. Ask only before it has been closed.
    pub fn is_deleted(&self) -> bool {
        let Some(away) = &self.away else {
            return has_no_name(&self.file);
        };
        let mut seen_at = away.seen_at.lock().unwrap_or_else(PoisonError::into_inner);
        if seen_at.elapsed() < LOOK_AWAY_INTERVAL {
            return false;
        }
        let is_deleted = has_no_name(&away.stand_in);
        if !is_deleted {
            *seen_at = Instant::now();
        }
        is_deleted
    }

    /// Removes the live folder, if there is one.
    pub fn remove_live_folder(&self) {
        if let Some(away) = &self.away {
            log_storage::remove_live_folder(&away.live_folder, &self.folder);
        }
    }

    /// Leaves the used part of the log in the recording's folder, or with `keep_chunks` false only
    /// its header.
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
        // A process that still had the log mapped would get SIGBUS from a shorter file.
        let is_known_unused = matches!(LogLock::Writer.is_held(&self.file), Ok(false));
        if self.away.is_none() && is_known_unused {
            return self.file.set_len(bytes);
        }
        log_storage::copy_into(&self.folder, &self.file, bytes)?;
        self.remove_live_folder();
        Ok(())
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

fn has_no_name(file: &File) -> bool {
    match file.metadata() {
        Ok(metadata) => metadata.nlink() == 0,
        // This is how NFS says that another host has deleted it.
        Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => true,
        Err(error) => {
            limited_warn!("cannot tell whether the log has been deleted: {error}");
            false
        }
    }
}

/// Removes a log that could not be set up, and its folder if that holds nothing else.
fn remove_unfinished(folder: &Folder) {
    if let Some(live_folder) = folder.live_folder() {
        log_storage::remove_live_folder(&live_folder, folder);
    }
    let name = folder.path().display();
    if let Err(error) = std::fs::remove_file(folder.file(LIFETIMES)) {
        log::warn!("cannot remove the log in {name}: {error}");
    }
    if let Err(error) = std::fs::remove_dir(folder.path()) {
        log::debug!("{name} is left in place: {error}");
    }
}
