//! System calls on signals. Unlike glibc's wrappers, they also reach the signals that it keeps for
//! itself.

use super::errors::{Errno, call};
use crate::runtime::arch::SignalAction;
use libc::stack_t;

/// The signal mask that blocks every signal.
pub const ALL_SIGNALS: u64 = u64::MAX;
/// The size of the kernel's signal mask, which each call that takes one must be told.
pub(super) const SIGNAL_MASK_BYTES: usize = size_of::<u64>();

/// Sets which signals this thread blocks, and returns the mask that was there.
pub fn replace_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [
        libc::SIG_SETMASK as usize,
        &raw const mask as usize,
        &raw mut old as usize,
        SIGNAL_MASK_BYTES,
    ];
    // It cannot fail with these arguments.
    // SAFETY: the kernel reads one word and writes one.
    _ = unsafe { call(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// Returns the address of a signal's handler, or else `SIG_DFL` or `SIG_IGN`.
pub fn signal_handler(signal: i32) -> usize {
    let mut action = SignalAction::default();
    let arguments = [
        signal as usize,
        0,
        &raw mut action as usize,
        SIGNAL_MASK_BYTES,
    ];
    // It cannot fail for a signal that exists.
    // SAFETY: the kernel writes one action.
    _ = unsafe { call(libc::SYS_rt_sigaction, arguments) };
    action.handler
}

/// Installs a signal's handler.
///
/// # Safety
/// The handler must be of the type that the action's flags call for, and must never be unloaded.
pub unsafe fn set_signal_action(signal: i32, action: &SignalAction) {
    let arguments = [
        signal as usize,
        &raw const *action as usize,
        0,
        SIGNAL_MASK_BYTES,
    ];
    // It cannot fail for a signal that may be caught.
    // SAFETY: the caller vouches for the handler.
    _ = unsafe { call(libc::SYS_rt_sigaction, arguments) };
}

/// Returns this thread's alternate signal stack, whose size is 0 if it has none.
pub fn alternate_stack() -> stack_t {
    let mut stack = stack_t {
        ss_sp: core::ptr::null_mut(),
        ss_flags: libc::SS_DISABLE,
        ss_size: 0,
    };
    // It cannot fail when it only asks.
    // SAFETY: the kernel writes one `stack_t`.
    _ = unsafe { call(libc::SYS_sigaltstack, [0, &raw mut stack as usize]) };
    stack
}

/// Changes this thread's alternate signal stack. It fails while a handler is running on that.
///
/// # Safety
/// The memory must be used for nothing else until it has been replaced.
pub unsafe fn set_alternate_stack(stack: &stack_t) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the memory.
    unsafe { call(libc::SYS_sigaltstack, [&raw const *stack as usize, 0]) }?;
    Ok(())
}
