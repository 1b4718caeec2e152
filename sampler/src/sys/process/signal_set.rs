//! Blocks and waits for sets of signals. Nothing here allocates, so all of it may follow a fork.

use crate::sys::clock::timespec;
use std::mem::MaybeUninit;
use std::time::Duration;

/// A set of signals.
pub struct SignalSet(libc::sigset_t);

/// A signal that has been taken.
pub struct TakenSignal {
    /// The signal's number.
    pub number: i32,
    /// The process that sent it, or `None` if the kernel did, as it does for the terminal.
    pub sender: Option<libc::pid_t>,
}

impl SignalSet {
    /// Returns the set of these signals. A number that is no signal is left out.
    pub fn of(signals: impl IntoIterator<Item = i32>) -> SignalSet {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set before anything reads it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            SignalSet(set.assume_init())
        }
    }

    /// Blocks these signals in the calling thread, as well as those that are blocked already.
    pub fn block(&self) {
        self.change_mask(libc::SIG_BLOCK);
    }

    /// Unblocks these signals in the calling thread.
    pub fn unblock(&self) {
        self.change_mask(libc::SIG_UNBLOCK);
    }

    /// Blocks these signals in the calling thread, and unblocks all others.
    pub fn block_only(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    fn change_mask(&self, how: i32) {
        // SAFETY: it only reads the set. It can fail only if `how` is not one of the three above.
        unsafe { libc::sigprocmask(how, &self.0, std::ptr::null_mut()) };
    }

    /// Sleeps until one of these signals, which must be blocked, is pending, and takes it. Returns
    /// `None` if something else ended the sleep.
    pub fn take(&self) -> Option<TakenSignal> {
        // SAFETY: zero is valid for the structure.
        let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
        // SAFETY: the kernel writes only that structure.
        let number = unsafe { libc::sigwaitinfo(&self.0, &mut info) };
        if number <= 0 {
            return None;
        }

        let is_from_a_process = info.si_code <= 0;
        let sender = if is_from_a_process {
            // SAFETY: the structure is initialised, and any bits are a valid pid.
            Some(unsafe { info.si_pid() })
        } else {
            None
        };
        Some(TakenSignal { number, sender })
    }

    /// Takes one of these signals, which must be blocked. Returns whether one came in time.
    pub fn take_within(&self, timeout: Duration) -> bool {
        // SAFETY: it only reads the set and the timeout.
        unsafe { libc::sigtimedwait(&self.0, std::ptr::null_mut(), &timespec(timeout)) > 0 }
    }
}
