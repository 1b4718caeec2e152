//! The locks by which the writers and the readers of a recording see each other.
//!
//! Each is on one byte of the log, which is always on storage that has locks if any is to be had.
//! They belong to an open file and not to a process, and so last until that is closed and unmapped.

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{self, flock};
use std::fs::File;
use std::io;

/// What a lock shows. Its number is that of its byte.
#[derive(Clone, Copy)]
pub enum LogLock {
    /// A profiled process has the log mapped.
    Writer,
    /// The recorder is at work.
    Recorder,
    /// A reader needs the files to stay as they are, or the recorder is changing them.
    Reader,
    /// A live view is reading `joined` as it grows.
    Follower,
}

impl LogLock {
    /// Returns what `fcntl` takes in order to share this lock.
    pub fn shared(self) -> flock {
        self.request(libc::F_RDLCK)
    }

    /// Shares the lock, and returns false if another has it to itself.
    pub fn try_share(self, log: &File) -> io::Result<bool> {
        try_lock(log, &self.shared())
    }

    /// Takes the lock for this file alone, and returns false if another has it. The file must be
    /// open for writing.
    pub fn try_take(self, log: &File) -> io::Result<bool> {
        try_lock(log, &self.request(libc::F_WRLCK))
    }

    /// Tells whether another open file has the lock. Asking takes none, so those who ask at the
    /// same moment do not see each other.
    pub fn is_held(self, log: &File) -> io::Result<bool> {
        let mut request = self.request(libc::F_WRLCK);
        fcntl(log, FcntlArg::F_OFD_GETLK(&mut request))?;
        Ok(request.l_type != libc::F_UNLCK as i16)
    }

    fn request(self, kind: libc::c_int) -> flock {
        flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: self as i64,
            l_len: 1,
            l_pid: 0,
        }
    }
}

fn try_lock(log: &File, request: &flock) -> io::Result<bool> {
    match fcntl(log, FcntlArg::F_OFD_SETLK(request)) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
