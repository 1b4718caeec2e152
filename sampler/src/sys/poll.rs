//! Sleeps on many descriptors at once.

use super::errno::check;
use std::os::fd::RawFd;

/// Sleeps until `alarm` or one of `watched` is readable or hangs up, or the time is up.
///
/// Those that have hung up are removed from `watched`, since they would end every later sleep.
pub fn wait_for_input(watched: &mut Vec<RawFd>, alarm: Option<RawFd>, timeout_ms: i32) {
    let mut entries = Vec::with_capacity(watched.len() + 1);
    for &fd in watched.iter().chain(&alarm) {
        entries.push(libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
    }

    let count = entries.len() as libc::nfds_t;
    // SAFETY: the kernel writes only within the list.
    if let Err(error) = check(unsafe { libc::poll(entries.as_mut_ptr(), count, timeout_ms) }) {
        // A signal does this, and the caller only wakes early.
        log::debug!("the wait for samples ended early: {error}");
        return;
    }

    entries.truncate(watched.len());
    watched.clear();
    for entry in entries {
        if entry.revents & libc::POLLHUP == 0 {
            watched.push(entry.fd);
        }
    }
}
