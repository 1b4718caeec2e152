//! The files of a recording.

use crate::{RecordingError, Result};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

pub const LIFETIMES: &str = "lifetimes";
pub const SAMPLES: &str = "samples";
pub const JOINED: &str = "joined";
pub const SYMBOLS: &str = "symbols";
/// What the recorder had to say of its own work, as text.
pub const RECORDER_LOG: &str = "recorder.log";
/// The compiled plan, while a run that has one lasts.
pub const PLAN: &str = "plan";
/// Written in turn, so that one is whole whenever the recorder dies.
pub const CHECKPOINTS: [&str; 2] = ["checkpoint.0", "checkpoint.1"];

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> Result<Folder> {
        std::fs::metadata(path).map_err(RecordingError::io(path))?;
        match std::fs::metadata(path.join(LIFETIMES)) {
            Ok(_) => Ok(Folder(path.to_owned())),
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                Err(RecordingError::io(path)(cause))
            }
            Err(_) => Err(RecordingError::NotARecording(path.to_owned())),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Stops the recorder from reusing or deleting anything until the result is dropped.
    pub fn hold_for_reading(&self) -> Option<File> {
        let folder = File::open(&self.0).ok()?;
        folder.lock_shared().ok().map(|()| folder)
    }

    /// The recorder's side of [`Self::hold_for_reading`]: `None` while a reader is at work.
    pub fn try_exclude_readers(&self) -> Option<File> {
        let folder = File::open(&self.0).ok()?;
        (!matches!(folder.try_lock(), Err(TryLockError::WouldBlock))).then_some(folder)
    }

    /// The recorder locks the symbols file for as long as it lives.
    pub fn recorder_is_running(&self) -> bool {
        File::open(self.file(SYMBOLS))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Each process's mapping of the log keeps a shared lock on it.
    pub fn program_is_running(&self) -> bool {
        File::open(self.file(LIFETIMES))
            .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }
}
