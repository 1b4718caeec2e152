//! The files of a recording, and how its writers and readers see each other.
//!
//! The library is preloaded into the program, and the recorder is a process beside it. The join
//! combines what the two wrote, to give each sample its object. Once that result is stored, the
//! recorder reuses the parts of the log that it has read.

use crate::locks::LogLock;
use crate::storage::{LIVE_FOLDER_PREFIX, TO_LIVE_FOLDER, TO_RECORDING};
use crate::{RecordingError, Result};
use rustix::fs::{FallocateFlags, fallocate};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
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
/// The compiled plan, while a run that has one lasts. It lies beside the log.
pub const PLAN: &str = "plan";
/// What the recorder was asked to do, while it runs. Recordings made inside this one do the same.
pub const SETTINGS: &str = "settings";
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

    /// Returns the recording that has its log at `path`.
    pub fn of_log(path: &Path) -> Result<Folder> {
        let beside = path.parent().unwrap_or(path);
        Folder::open(&read_path(&beside.join(TO_RECORDING)).unwrap_or(beside.to_owned()))
    }

    /// Returns the [live folder](crate::storage) if it has one, even on another host.
    pub fn live_folder(&self) -> Option<PathBuf> {
        // It is removed in the end, so a damaged file must not lead to just any folder.
        let is_ours = |name: &OsStr| name.as_bytes().starts_with(LIVE_FOLDER_PREFIX.as_bytes());
        read_path(&self.file(TO_LIVE_FOLDER)).filter(|path| path.file_name().is_some_and(is_ours))
    }

    /// Returns the path of the log. If that is on another host, it is that of a copy of its header.
    pub fn log_path(&self) -> PathBuf {
        let live_log = self.live_folder().map(|folder| folder.join(LIFETIMES));
        live_log
            .filter(|path| path.is_file())
            .unwrap_or(self.file(LIFETIMES))
    }

    /// Returns the path of the compiled plan.
    pub fn plan_path(&self) -> PathBuf {
        self.log_path().with_file_name(PLAN)
    }

    /// Returns the recordings that have been made inside this one by processes that could not join
    /// it, such as the ranks of a job on several hosts.
    pub fn inner_recordings(&self) -> Vec<Folder> {
        // A folder that cannot be listed has none that could be read.
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut inner =
            Vec::from_iter(folders.filter_map(|entry| Folder::open(&entry.path()).ok()));
        inner.sort_by(|left, right| left.0.cmp(&right.0));
        inner
    }

    /// Stops the recorder from reusing or deleting anything until the result is dropped.
    pub fn hold_for_reading(&self) -> ReaderLock {
        self.share(LogLock::Reader)
    }

    /// Keeps readers out until the result is dropped. Returns `None` while one is at work.
    pub fn try_exclude_readers(&self) -> Option<File> {
        self.try_take(LogLock::Reader)
    }

    /// Tells the recorder, until the result is dropped, that a live view is reading `joined` as it
    /// grows. The recorder then writes totals promptly, and is never held up.
    pub fn announce_follower(&self) -> ReaderLock {
        self.share(LogLock::Follower)
    }

    /// Tells whether a live view has called [`Self::announce_follower`].
    pub fn has_follower(&self) -> bool {
        self.is_held(LogLock::Follower)
    }

    /// Tells readers, until the result is dropped, that the recorder is at work.
    pub fn announce_recorder(&self) -> Option<File> {
        self.try_take(LogLock::Recorder)
    }

    /// Tells whether the recorder lives.
    pub fn recorder_is_running(&self) -> bool {
        self.is_held(LogLock::Recorder)
    }

    /// Tells whether any profiled process lives.
    pub fn program_is_running(&self) -> bool {
        self.is_held(LogLock::Writer)
    }

    /// Where there are no locks, nobody holds one.
    fn is_held(&self, lock: LogLock) -> bool {
        let answer = File::open(self.log_path()).and_then(|log| lock.is_held(&log));
        answer.unwrap_or(false)
    }

    fn try_take(&self, lock: LogLock) -> Option<File> {
        let log = File::options().write(true).open(self.log_path()).ok()?;
        lock.try_take(&log).unwrap_or(true).then_some(log)
    }

    fn share(&self, lock: LogLock) -> ReaderLock {
        let Ok(log) = File::open(self.log_path()) else {
            return ReaderLock::Unavailable;
        };
        let start = Instant::now();
        while start.elapsed() < LOCK_WAIT_LIMIT {
            match lock.try_share(&log) {
                Ok(true) => return ReaderLock::Held(log),
                Ok(false) => std::thread::sleep(LOCK_POLL_INTERVAL),
                Err(_) => return ReaderLock::Unavailable,
            }
        }
        ReaderLock::KeptByRecorder
    }
}

/// Returns the path that a file holds, if there is such a file.
fn read_path(file: &Path) -> Option<PathBuf> {
    let bytes = fs::read(file)
        .ok()
        .filter(|bytes| bytes.starts_with(b"/"))?;
    Some(OsString::from_vec(bytes).into())
}

/// Gives back the disk space of a part of a file, which then reads as zeros.
pub fn discard_bytes(file: &File, bytes: Range<u64>) -> io::Result<()> {
    let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(fallocate(file, mode, bytes.start, bytes.end - bytes.start)?)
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
