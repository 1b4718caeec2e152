use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, RecordingError>;

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("{}: {cause}{}", path.display(), remedy(cause))]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a recording (it has no `lifetimes` file); name the folder that memprof wrote", .0.display())]
    NotARecording(PathBuf),
    #[error("{} is damaged: {what}; copy the recording again, or record again", path.display())]
    Damaged { path: PathBuf, what: String },
    #[error(
        "{} has format version {version}, and this memprof reads up to {}; upgrade memprof to open it",
        path.display(), crate::FORMAT_VERSION
    )]
    Newer { path: PathBuf, version: u64 },
}

impl RecordingError {
    pub fn io(path: &Path) -> impl Fn(io::Error) -> RecordingError {
        move |cause| RecordingError::Io {
            path: path.to_owned(),
            cause,
        }
    }

    pub fn damaged(path: &Path, what: impl Into<String>) -> RecordingError {
        RecordingError::Damaged {
            path: path.to_owned(),
            what: what.into(),
        }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    const TOO_MANY_OPEN_FILES: i32 = 24;
    match cause.kind() {
        _ if cause.raw_os_error() == Some(TOO_MANY_OPEN_FILES) => "; raise `ulimit -n`",
        io::ErrorKind::PermissionDenied => {
            "; a recording is open to its owner only, so run as that user or chown it"
        }
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space, or record to another disk"
        }
        _ => "",
    }
}
