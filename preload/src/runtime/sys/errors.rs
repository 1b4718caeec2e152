//! Makes a system call whose error is a value, and guards the program's own `errno`.

use crate::runtime::arch;
use core::fmt;

/// The kernel returns errors as small negative numbers, down to this one.
const LOWEST_ERROR: isize = -4095;

/// An error number from the kernel.
#[derive(Clone, Copy, PartialEq)]
pub struct Errno(pub i32);

/// The words are those for a log that could not be created, which is the only error that we show.
impl fmt::Display for Errno {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let words = match self.0 {
            libc::EACCES | libc::EPERM => "permission denied",
            libc::ENOENT => "no such folder",
            libc::ENOTDIR => "not a folder",
            libc::EROFS => "read-only file system",
            libc::ENOSPC | libc::EDQUOT | libc::EFAULT => "no space left",
            libc::EFBIG => "the file size limit, ulimit -f, is too low",
            libc::ENODEV | libc::EINVAL => {
                "the file system has no shared mappings, and nor has any temporary folder"
            }
            libc::ENOMEM => "out of memory or address space",
            libc::ENAMETOOLONG => "the name is too long",
            other => return write!(formatter, "error {other}"),
        };
        formatter.write_str(words)
    }
}

/// Makes a system call, and leaves `errno` alone.
///
/// # Safety
/// The arguments must be valid for that system call. Those that are left out are 0.
pub unsafe fn call<const N: usize>(number: i64, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the caller vouches for the arguments.
    let result = unsafe { arch::syscall(number, arguments) };
    match result {
        LOWEST_ERROR..0 => Err(Errno(-result as i32)),
        _ => Ok(result as usize),
    }
}

/// Returns the program's `errno`.
pub fn errno() -> i32 {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *libc::__errno_location() }
}

/// Sets the program's `errno`, for a hook that fails a call itself.
pub fn set_errno(value: i32) {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *libc::__errno_location() = value };
}

/// Sets the program's `errno`, and returns the -1 by which a libc function reports failure.
pub fn fail_as_libc(error: Errno) -> i32 {
    set_errno(error.0);
    -1
}

/// Runs libc calls of our own without the program seeing their `errno`.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = errno();
    let result = work();
    set_errno(saved);
    result
}
