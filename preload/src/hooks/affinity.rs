//! The hooks for the calls that set a thread's CPUs, after which a plan's choice is applied again.
//!
//! They make the system call themselves, because an older `dlsym` finds the versions of these
//! functions that take no size.

use crate::placement::pinning;
use crate::runtime::sys::{self, Errno};
use core::ffi::{c_int, c_void};
use libc::{pid_t, pthread_t};

#[unsafe(no_mangle)]
extern "C" fn sched_setaffinity(task: pid_t, bytes: usize, cpus: *const c_void) -> c_int {
    match set_affinity(task as usize, bytes, cpus) {
        Ok(()) => 0,
        Err(error) => sys::fail_as_libc(error),
    }
}

#[unsafe(no_mangle)]
extern "C" fn pthread_setaffinity_np(
    target: pthread_t,
    bytes: usize,
    cpus: *const c_void,
) -> c_int {
    // SAFETY: the program must pass a valid thread to this function.
    let Some(tid) = (unsafe { sys::tid_of(target) }) else {
        return libc::ESRCH;
    };
    match set_affinity(tid.0 as usize, bytes, cpus) {
        Ok(()) => 0,
        Err(Errno(error)) => error,
    }
}

#[inline(always)]
fn set_affinity(task: usize, bytes: usize, cpus: *const c_void) -> Result<(), Errno> {
    // SAFETY: these are the program's arguments, and the kernel only reads the mask.
    let result = unsafe { sys::call(libc::SYS_sched_setaffinity, [task, bytes, cpus as usize]) };
    pinning::after_affinity_change();
    result?;
    Ok(())
}
