//! The hook for `pthread_setname_np`, by which one thread can name another.

use crate::process::threads;
use crate::runtime::next::{forward, next_functions};
use crate::runtime::sys;
use crate::startup::begin::ensure_started;
use core::ffi::{CStr, c_char, c_int};
use libc::pthread_t;
use memprof_trace::log::event::RareEvent;

next_functions! {
    /// Looks up the real `pthread_setname_np`.
    pub fn resolve;

    SET_NAME = c"pthread_setname_np": fn(pthread_t, *const c_char) -> c_int;
}

#[unsafe(no_mangle)]
extern "C" fn pthread_setname_np(target: pthread_t, name: *const c_char) -> c_int {
    let error = forward!(SET_NAME(target, name), else libc::ENOSYS);
    if error != 0 {
        return error;
    }

    // SAFETY: the real call has just accepted this thread.
    if let Some(tid) = unsafe { sys::tid_of(target) } {
        // SAFETY: the real call has just accepted this name.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        ensure_started();
        threads::log_event(&RareEvent::ThreadName { tid, name });
    }
    0
}
