//! Tells a signal that was sent to our whole process group, which the program has had too, from one sent to us alone.
//! Nothing in a signal says which it was, so an idle process in the group is asked whether it got one.

use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// A service manager signals a cgroup's processes one by one.
const PATIENCE_NS: i64 = 10_000_000;

pub struct Witness(UnixStream);

/// Where this process's command line lies.
fn arguments() -> Option<(usize, usize)> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let mut fields = stat
        .rsplit(')')
        .next()?
        .split_whitespace()
        .skip(45)
        .map(|field| field.parse().ok());
    fields
        .next()?
        .zip(fields.next()?)
        .filter(|(start, end)| 0 < *start && start < end)
}

impl Witness {
    /// The signals in question must be blocked. It ends when this is dropped.
    pub fn start() -> Option<Witness> {
        let ((ours, theirs), (start, end)) = (UnixStream::pair().ok()?, arguments()?);
        // SAFETY: the child only makes system calls, and clears its own copy of the command line so that `pkill` misses it.
        unsafe {
            let pid = libc::fork();
            if pid != 0 {
                return (pid > 0).then_some(Witness(ours));
            }
            libc::prctl(libc::PR_SET_NAME, c"group-witness".as_ptr());
            (start as *mut u8).write_bytes(0, end - start);
            libc::close(ours.as_raw_fd());
            let (mut byte, mut set) = (0u8, MaybeUninit::uninit());
            while libc::read(theirs.as_raw_fd(), (&raw mut byte).cast(), 1) == 1 {
                libc::sigemptyset(set.as_mut_ptr());
                libc::sigaddset(set.as_mut_ptr(), byte.into());
                let patience = libc::timespec {
                    tv_sec: 0,
                    tv_nsec: PATIENCE_NS,
                };
                byte =
                    u8::from(libc::sigtimedwait(set.as_ptr(), std::ptr::null_mut(), &patience) > 0);
                libc::write(theirs.as_raw_fd(), (&raw const byte).cast(), 1);
            }
            libc::_exit(0)
        }
    }

    pub fn also_got(&mut self, signal: i32) -> bool {
        let mut answer = [0];
        self.0
            .write_all(&[signal as u8])
            .and_then(|()| self.0.read_exact(&mut answer))
            .is_ok()
            && answer == [1]
    }
}
