//! What can go wrong with a recording's files. Each message names the file and the remedy.

use crate::version::FORMAT_VERSION;
use std::io;
use std::path::{Path, PathBuf};

/// The result of reading or writing a recording.
pub type Result<T> = std::result::Result<T, RecordingError>;

/// A recording could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    /// The system refused an operation on a file.
    #[error("{}: {cause}{}", path.display(), remedy(cause))]
    Io {
        /// The file or folder in question.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The folder holds no recording.
    #[error(
        "{} is not a recording (it has no `lifetimes` file); name the folder that memprof wrote",
        .0.display()
    )]
    NotARecording(PathBuf),
    /// A file's contents make no sense.
    #[error("{} is damaged: {what}; copy the recording again, or record again", path.display())]
    Damaged {
        /// The damaged file.
        path: PathBuf,
        /// What is wrong with it, as a clause.
        what: String,
    },
    /// A later release wrote the file, in a format that this one does not know.
    #[error(
        "{} has format version {version}, and this memprof reads up to {FORMAT_VERSION}; \
         upgrade memprof to open it",
        path.display()
    )]
    Newer {
        /// The file that is too new.
        path: PathBuf,
        /// The version that it declares.
        version: u64,
    },
}

impl RecordingError {
    /// Returns a function for `map_err` that adds `path` to a system error.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> RecordingError {
        move |cause| RecordingError::Io {
            path: path.to_owned(),
            cause,
        }
    }

    /// Reports that the file at `path` is damaged.
    pub fn damaged(path: &Path, what: impl Into<String>) -> RecordingError {
        RecordingError::Damaged {
            path: path.to_owned(),
            what: what.into(),
        }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    /// This is `EMFILE`, for which the standard library has no kind.
    const TOO_MANY_OPEN_FILES: i32 = 24;

    if cause.raw_os_error() == Some(TOO_MANY_OPEN_FILES) {
        return "; raise `ulimit -n`";
    }
    match cause.kind() {
        io::ErrorKind::PermissionDenied => {
            "; a recording is open to its owner only, so run as that user or chown it"
        }
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space, or record to another disk"
        }
        _ => "",
    }
}
