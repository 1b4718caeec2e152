//! The hooks for the calls that set a thread's CPUs, after which a plan's choice is applied again.

use crate::placement::pinning;
use crate::runtime::next::{forward, next_functions};
use crate::runtime::sys::{self, Errno};
use core::ffi::{c_int, c_void};
use libc::{pid_t, pthread_t};

next_functions! {
    /// Looks up the real functions that set a thread's CPUs.
    pub fn resolve;

    SET_FOR_TASK = c"sched_setaffinity": fn(pid_t, usize, *const c_void) -> c_int;
    SET_FOR_THREAD = c"pthread_setaffinity_np": fn(pthread_t, usize, *const c_void) -> c_int;
}

#[unsafe(no_mangle)]
extern "C" fn sched_setaffinity(task: pid_t, bytes: usize, cpus: *const c_void) -> c_int {
    let result =
        forward!(SET_FOR_TASK(task, bytes, cpus), else sys::fail_as_libc(Errno(libc::ENOSYS)));
    pinning::after_affinity_change();
    result
}

#[unsafe(no_mangle)]
extern "C" fn pthread_setaffinity_np(
    target: pthread_t,
    bytes: usize,
    cpus: *const c_void,
) -> c_int {
    let error = forward!(SET_FOR_THREAD(target, bytes, cpus), else libc::ENOSYS);
    pinning::after_affinity_change();
    error
}
