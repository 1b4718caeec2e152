//! Turns the C convention for failure into a `Result`.

use std::io;

/// Returns the result of a system call, or the error in `errno` if the result is negative.
pub fn check<T: From<i8> + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::from(0) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
