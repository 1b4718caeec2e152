//! Keeps our wait at a program's exit from turning that exit into a crash.
//!
//! By then the program has freed its data, and counts on any threads that are left being dead at
//! once. The wait lets them run on, into that data: a daemon thread of Python 3.10 does so within
//! five milliseconds. So a thread that crashes from now on is held until the process has gone.

use crate::runtime::arch::SignalAction;
use crate::runtime::{clock, sys};
use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const CRASH_SIGNALS: [c_int; 5] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
];
/// A process that is still there after this long is waiting for the thread, so its crash stands.
const LONGEST_HOLD_NS: u64 = 2_000_000_000;
const SLEEP_NS: i64 = 100_000_000;

static EXITING_TID: AtomicU32 = AtomicU32::new(0);

/// Holds back any crash of another thread than this one, unless the program has a handler for it.
pub fn hold_back() {
    EXITING_TID.store(sys::tid().0, Relaxed);
    let action = SignalAction::new(on_crash as *const () as usize, 0, 0);
    for signal in CRASH_SIGNALS {
        if sys::signal_handler(signal) == libc::SIG_DFL {
            // SAFETY: the handler takes only the signal's number, and is never unloaded.
            unsafe { sys::set_signal_action(signal, &action) };
        }
    }
}

extern "C" fn on_crash(signal: c_int) {
    if sys::tid().0 != EXITING_TID.load(Relaxed) {
        let start = clock::time();
        while clock::time().since(start) < LONGEST_HOLD_NS {
            sys::sleep(SLEEP_NS);
        }
    }
    // SAFETY: the default action has no handler, and `raise` may be called in one. The signal comes
    // again as this returns.
    unsafe {
        sys::set_signal_action(signal, &SignalAction::default());
        libc::raise(signal);
    }
}
