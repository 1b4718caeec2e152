//! The hook for `sigaltstack`, which keeps the program from seeing or removing our signal stack.
//!
//! Where we sample threads by timer signals, our handler runs on that stack. After the program's
//! call, ours is put back unless the program has set one that is large enough to share. If `old`
//! describes ours, it is rewritten to describe what the program last set.

use crate::process::thread_state;
use crate::runtime::sys;
use libc::{c_int, stack_t};

#[unsafe(no_mangle)]
extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: these are the program's arguments.
    let result = unsafe { sys::call(libc::SYS_sigaltstack, [new as usize, old as usize]) };
    if let Err(error) = result {
        return sys::fail_as_libc(error);
    }

    // SAFETY: it is null, or the kernel has just written it.
    let old = unsafe { old.as_mut() };
    thread_state::current().signal_stack.after_program_call(old);
    0
}
