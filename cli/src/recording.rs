//! Makes the folder of a new recording, for the commands that name it with `-o`.

use anyhow::{Result, anyhow};
use memprof_recorder::LiveRecording;
use std::io::ErrorKind;
use std::path::Path;

/// The minimum size that leaves no block out.
pub const EVERY_BLOCK: u64 = 0;

/// Makes a recording at `path`, in which blocks of at least `min_size` bytes are to be tracked.
/// An earlier recording is never overwritten.
pub fn create(path: &Path, min_size: u64) -> Result<LiveRecording> {
    LiveRecording::create(path, min_size).map_err(|error| {
        let name = path.display();
        if error.kind() == ErrorKind::AlreadyExists && path.is_dir() {
            anyhow!(
                "{name} already holds a recording; delete it, or name another folder with -o \
                 (under MPI, with %r in it)"
            )
        } else {
            anyhow!("cannot record into {name}: {error}; name another folder with -o")
        }
    })
}
