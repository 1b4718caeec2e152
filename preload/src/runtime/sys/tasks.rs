//! System calls that ask about this process and this thread, or that wait for another process.

use super::errors::call;
use core::sync::atomic::AtomicU64;
use memprof_trace::Tid;
use memprof_trace::joined::Usage;

/// Returns the id of this process, or 0 if a filter forbids asking.
pub fn pid() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0) as u32
}

/// Returns the id of this thread, or 0 if a filter forbids asking.
pub fn tid() -> Tid {
    // SAFETY: the call has no arguments.
    Tid(unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0) as u32)
}

/// Returns the id of any thread of this process, unless it has ended.
///
/// # Safety
/// The thread must not have been joined, nor have ended while detached.
pub unsafe fn tid_of(thread: libc::pthread_t) -> Option<Tid> {
    /// A CPU clock's id is the bitwise complement of its thread's id, shifted left by this much.
    const CLOCK_KIND_BITS: u32 = 3;

    // The id of its CPU clock is the only public place that holds a thread's id.
    let mut clock = 0;
    // SAFETY: the caller vouches for the thread, and the call writes one clock id.
    let error = unsafe { libc::pthread_getcpuclockid(thread, &mut clock) };
    if error != 0 {
        return None;
    }
    Some(Tid(!(clock >> CLOCK_KIND_BITS) as u32))
}

/// Returns this thread's name, in `buffer`.
pub fn thread_name(buffer: &mut [u8; 16]) -> &[u8] {
    let arguments = [libc::PR_GET_NAME as usize, buffer.as_mut_ptr() as usize];
    // SAFETY: the kernel writes at most 16 bytes.
    if unsafe { call(libc::SYS_prctl, arguments) }.is_err() {
        return &[];
    }
    buffer.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Returns whether a descendant whose parent has ended becomes a child of this process.
pub fn adopts_orphans() -> bool {
    let mut is_subreaper = 0i32;
    let arguments = [
        libc::PR_GET_CHILD_SUBREAPER as usize,
        &raw mut is_subreaper as usize,
    ];
    // A kernel that rejects this has no subreapers.
    // SAFETY: the kernel writes one int.
    _ = unsafe { call(libc::SYS_prctl, arguments) };
    pid() == 1 || is_subreaper != 0
}

/// Returns the soft limit on one of the `RLIMIT_` resources, which is `u64::MAX` for none.
pub fn soft_limit(resource: u32) -> u64 {
    let mut limits = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    let arguments = [resource as usize, &raw mut limits as usize];
    // A limit that cannot be read counts as none.
    // SAFETY: the kernel writes one `rlimit`.
    _ = unsafe { call(libc::SYS_getrlimit, arguments) };
    limits.rlim_cur
}

/// Returns the CPU time that this process has used.
pub fn cpu_usage() -> Usage {
    // SAFETY: zero is valid for every field.
    let mut usage: libc::rusage = unsafe { core::mem::zeroed() };
    let arguments = [libc::RUSAGE_SELF as usize, &raw mut usage as usize];
    // If a filter forbids the call, both times stay 0.
    // SAFETY: the kernel writes one `rusage`.
    _ = unsafe { call(libc::SYS_getrusage, arguments) };

    Usage {
        user_ns: nanoseconds(usage.ru_utime),
        kernel_ns: nanoseconds(usage.ru_stime),
    }
}

fn nanoseconds(time: libc::timeval) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
}

/// Sleeps for a time that is under a second, or until a signal comes.
pub fn sleep(duration_ns: i64) {
    let never_woken = AtomicU64::new(0);
    wait_for_change(&never_woken, 0, duration_ns);
}

/// Sleeps until another process wakes `word`, unless its low half already differs from that of
/// `seen`. The time limit must be under a second. It may also return for no reason.
pub fn wait_for_change(word: &AtomicU64, seen: u64, limit_ns: i64) {
    let timeout = libc::timespec {
        tv_sec: 0,
        tv_nsec: limit_ns,
    };
    let arguments = [
        word.as_ptr() as usize,
        libc::FUTEX_WAIT as usize,
        seen as u32 as usize,
        &raw const timeout as usize,
    ];
    // The errors only say why the wait ended, and the caller looks at the word again in any case.
    // SAFETY: the kernel only reads the word and the timeout.
    _ = unsafe { call(libc::SYS_futex, arguments) };
}

/// Wakes every process that is waiting for `word` to change.
pub fn wake_waiters(word: &AtomicU64) {
    const EVERY_WAITER: usize = i32::MAX as usize;

    let arguments = [
        word.as_ptr() as usize,
        libc::FUTEX_WAKE as usize,
        EVERY_WAITER,
    ];
    // Every wait has a short time limit, so a failure only delays the waiter.
    // SAFETY: the call changes no memory.
    _ = unsafe { call(libc::SYS_futex, arguments) };
}
