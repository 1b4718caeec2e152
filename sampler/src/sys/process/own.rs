//! Reads and sets this process's own limits, and reads what it has used.

use super::signal_set::SignalSet;
use super::signals;
use crate::sys::errno::check;

/// Returns the id of the user as whom this process acts.
pub fn user_id() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// What this process has used so far.
pub struct OwnUsage {
    /// Its CPU time, in its own code and in the kernel.
    pub cpu_ns: u64,
    /// The most memory that it has held.
    pub peak_bytes: u64,
}

/// Returns what this process has used so far.
pub fn own_usage() -> OwnUsage {
    // SAFETY: zero is valid for the structure.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel writes one structure. With these arguments it cannot fail.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) };

    let cpu_ns = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
    let peak_bytes = usage.ru_maxrss as u64 * 1024;
    OwnUsage { cpu_ns, peak_bytes }
}

fn nanoseconds(time: libc::timeval) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
}

/// Lets this process open an event for each CPU, get an error and not a signal from a file size
/// limit, and receive every signal, whatever its parent had blocked.
pub fn prepare_to_record() {
    raise_descriptor_limit();
    keep_freed_memory();
    signals::ignore(libc::SIGXFSZ);
    SignalSet::of([]).block_only();
}

/// Makes this process ignore the signals by which a service is asked to stop. Those go to all of
/// its processes at once, and a recorder must see the program out.
pub fn outlast_the_program() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
        signals::ignore(signal);
    }
}

/// Each round frees what the next allocates. glibc would hand that back to the kernel in between,
/// and the page faults would cost a fifth of the recorder's time.
fn keep_freed_memory() {
    const KEPT_BYTES: i32 = 16 << 20;
    // SAFETY: the calls only change settings. If one fails, the recorder is merely slower.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_BYTES);
        libc::mallopt(libc::M_MMAP_THRESHOLD, KEPT_BYTES / 4);
    }
}

/// Lets this process have as many descriptors as its hard limit allows. Fork the user's program
/// first, since that should keep its own limit.
pub fn raise_descriptor_limit() {
    let mut limit = limit_on(libc::RLIMIT_NOFILE);
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: it only reads the limit.
    if let Err(error) = check(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }) {
        log::warn!("cannot raise the limit on open descriptors: {error}");
    }
}

/// Keeps this process from writing a core file.
pub fn forbid_core_dump() {
    let nothing = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: it only reads the limit. Lowering one cannot fail.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &nothing) };
}

/// Returns the length in bytes of the longest file that this process may make.
pub fn file_size_limit() -> u64 {
    limit_on(libc::RLIMIT_FSIZE).rlim_cur
}

/// Returns how many bytes this process may lock in memory.
pub fn locked_memory_limit() -> u64 {
    limit_on(libc::RLIMIT_MEMLOCK).rlim_cur
}

fn limit_on(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: it writes one limit. With these arguments it cannot fail.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit
}
