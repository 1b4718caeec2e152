//! The system-call layer: the only `unsafe` code outside the preload library.

mod mapping;
pub mod memory;
pub mod perf;
pub mod policy;
pub mod process;
mod shared_log;
mod witness;

pub use shared_log::SharedLog;

use memprof_trace::Time;
use memprof_trace::machine::PageSize;
use std::io;

fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Returns the size of this machine's ordinary pages.
pub fn page_size() -> PageSize {
    // SAFETY: the call takes no pointer, and reads a value that the kernel gave at exec.
    let bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    PageSize::from_bytes(bytes as u64).expect("Linux has pages of 4 to 256 KiB")
}

pub fn now() -> Time {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes one timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Time(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// Sleeps until one of the descriptors is readable or hung up, and says which have hung up.
pub fn poll(descriptors: impl Iterator<Item = std::os::fd::RawFd>, timeout_ms: i32) -> Vec<bool> {
    let mut polled: Vec<_> = descriptors
        .map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        })
        .collect();
    // SAFETY: the kernel writes only within the list.
    unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as u64, timeout_ms) };
    polled
        .iter()
        .map(|entry| entry.revents & libc::POLLHUP != 0)
        .collect()
}
