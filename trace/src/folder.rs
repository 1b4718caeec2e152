//! The files of a recording, and the locks by which its writers and readers see each other.
//!
//! The library is preloaded into the program, and the recorder is a process beside it. The join
//! combines what the two wrote, to give each sample its object. Once that result is stored, the
//! recorder reuses the parts of the log that it has read.

use crate::{RecordingError, Result};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::{FlockType, fcntl_getlk};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The log of what the library saw: allocations, frees, mappings and threads.
pub const LIFETIMES: &str = "lifetimes";
/// What the recorder learnt from the kernel.
pub const SAMPLES: &str = "samples";
/// Samples with their objects, and totals of allocations and faults.
pub const JOINED: &str = "joined";
/// The names of the addresses that occur in the recording.
pub const SYMBOLS: &str = "symbols";
/// What the recorder had to say of its own work, as text.
pub const RECORDER_LOG: &str = "recorder.log";
/// The compiled plan, while a run that has one lasts.
pub const PLAN: &str = "plan";
/// Snapshots of the join. They are written in turn, so that one is whole if the recorder dies.
pub const CHECKPOINTS: [&str; 2] = ["checkpoint.0", "checkpoint.1"];

/// A recorder keeps readers out only for a moment, unless it has been stopped meanwhile.
const LOCK_WAIT_LIMIT: Duration = Duration::from_secs(5);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// What came of asking for a reader's lock.
pub enum ReaderLock {
    /// It is held until this is dropped.
    Held(File),
    /// The file system has no locks. A finished recording must open there all the same.
    Unavailable,
    /// The recorder did not let go in time. While it stays stopped, it changes nothing.
    KeptByRecorder,
}

/// A folder that holds a recording.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// Checks that `path` holds a recording.
    pub fn open(path: &Path) -> Result<Folder> {
        fs::metadata(path).map_err(RecordingError::io(path))?;
        match fs::metadata(path.join(LIFETIMES)) {
            Ok(_) => Ok(Folder(path.to_owned())),
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                Err(RecordingError::io(path)(cause))
            }
            Err(_) => Err(RecordingError::NotARecording(path.to_owned())),
        }
    }

    /// Returns the folder's path, as it was given.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the path of one of the recording's files.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Stops the recorder from reusing or deleting anything until the result is dropped.
    pub fn hold_for_reading(&self) -> ReaderLock {
        lock_shared(&self.0)
    }

    /// Keeps readers out until the result is dropped. Returns `None` while one is at work.
    pub fn try_exclude_readers(&self) -> Option<File> {
        let folder = File::open(&self.0).ok()?;
        if is_held_by_another(folder.try_lock()) {
            return None;
        }
        Some(folder)
    }

    /// Tells the recorder, until the result is dropped, that a live view is reading `joined` as it
    /// grows. The recorder then writes totals promptly, and is never held up.
    pub fn announce_follower(&self) -> ReaderLock {
        lock_shared(&self.file(JOINED))
    }

    /// Tells whether a live view has called [`Self::announce_follower`].
    pub fn has_follower(&self) -> bool {
        File::open(self.file(JOINED)).is_ok_and(|file| is_held_by_another(file.try_lock()))
    }

    /// Tells whether the recorder lives. It locks the symbols file for that long.
    pub fn recorder_is_running(&self) -> bool {
        File::open(self.file(SYMBOLS)).is_ok_and(|file| is_held_by_another(file.try_lock_shared()))
    }

    /// Tells whether any profiled process lives.
    pub fn program_is_running(&self) -> bool {
        let answer = File::open(self.file(LIFETIMES)).and_then(|log| has_writer(&log));
        answer.unwrap_or(false)
    }
}

/// Tells whether any process has this log mapped. Each one's mapping keeps a read lock on it.
///
/// Asking takes no lock, so those who ask at the same moment do not take each other for a writer.
pub fn has_writer(log: &File) -> io::Result<bool> {
    let in_the_way = fcntl_getlk(log, &FlockType::WriteLock.into())?;
    Ok(in_the_way.is_some())
}

/// Gives back the disk space of a part of a file, which then reads as zeros.
pub fn discard_bytes(file: &File, bytes: Range<u64>) -> io::Result<()> {
    let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(fallocate(file, mode, bytes.start, bytes.end - bytes.start)?)
}

fn lock_shared(path: &Path) -> ReaderLock {
    let Ok(file) = File::open(path) else {
        return ReaderLock::Unavailable;
    };
    let start = Instant::now();
    while start.elapsed() < LOCK_WAIT_LIMIT {
        match file.try_lock_shared() {
            Ok(()) => return ReaderLock::Held(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL_INTERVAL),
            Err(TryLockError::Error(_)) => return ReaderLock::Unavailable,
        }
    }
    ReaderLock::KeptByRecorder
}

/// Any other failure means that the file system has no locks, and so nobody holds one.
fn is_held_by_another(attempt: std::result::Result<(), TryLockError>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_ask_after_the_program_do_not_take_each_other_for_it() {
        let path = tempfile::tempdir().unwrap();
        File::create(path.path().join(LIFETIMES)).unwrap();
        let folder = Folder::open(path.path()).unwrap();

        let ask_often = || (0..20_000).any(|_| folder.program_is_running());
        std::thread::scope(|scope| {
            let askers = [scope.spawn(ask_often), scope.spawn(ask_often)];
            for asker in askers {
                assert!(!asker.join().unwrap());
            }
        });
    }
}
