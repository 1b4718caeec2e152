//! Decides what signals do to this process.
//!
//! `signal(2)` fails only for a signal that cannot be caught. That one has its default action
//! already, so the results are not checked.

use super::signal_set::SignalSet;
use libc::{
    SIG_DFL, SIG_IGN, SIGABRT, SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT,
    SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so the setting that a program of ours ought to
/// inherit is noted earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE_AT_START: extern "C" fn() = note_sigpipe;

extern "C" fn note_sigpipe() {
    // SAFETY: no handler is installed, and the runtime is about to ignore the signal anyway.
    let previous = unsafe { libc::signal(SIGPIPE, SIG_IGN) };
    SIGPIPE_WAS_IGNORED.store(previous == SIG_IGN, Relaxed);
}

/// Gives SIGPIPE the action that it had when this process started.
pub fn restore_sigpipe() {
    if SIGPIPE_WAS_IGNORED.load(Relaxed) {
        ignore(SIGPIPE);
    } else {
        use_default_action(SIGPIPE);
    }
}

/// Makes this process ignore a signal.
pub fn ignore(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, SIG_IGN) };
}

/// Gives a signal its default action.
pub fn use_default_action(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, SIG_DFL) };
}

/// Returns the signals that are blocked while a child runs: those that are passed on to it, and
/// SIGCHLD, which says that it has ended.
pub fn held_for_child() -> SignalSet {
    let named = [
        SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGABRT,
        SIGCONT,
    ];
    let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
    SignalSet::of(named.into_iter().chain(real_time))
}

/// Takes a signal that asks this process to end, if one is being held for a child.
pub fn is_asked_to_end() -> bool {
    // One that `nohup` or a shell has us ignore stays pending too while it is blocked.
    let heeded = [SIGHUP, SIGINT, SIGQUIT, SIGTERM]
        .into_iter()
        .filter(|&signal| !is_ignored(signal));
    SignalSet::of(heeded).take_within(Duration::ZERO)
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zero is valid for the structure.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: the call only writes that structure.
    unsafe { libc::sigaction(signal, std::ptr::null(), &mut action) };
    action.sa_sigaction == SIG_IGN
}

/// Lets the signals that were passed on to a child act on the calling thread again.
pub fn take_signals_again() {
    let held = held_for_child();
    // Those that are pending are dropped first, since the child has had its share of them.
    while held.take_within(Duration::ZERO) {}
    held.unblock();
}

/// From now on Ctrl-C, a hang-up or a polite kill only makes [`was_interrupted`] true.
pub fn catch_interrupts() {
    extern "C" fn note_interrupt(_signal: i32) {
        WAS_INTERRUPTED.store(true, Relaxed);
    }

    let handler = note_interrupt as *const () as libc::sighandler_t;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        let previous = unsafe { libc::signal(signal, handler) };
        // A hang-up that `nohup` has us ignore stays ignored.
        if signal == SIGHUP && previous == SIG_IGN {
            ignore(SIGHUP);
        }
    }
}

/// Returns whether one of the signals of [`catch_interrupts`] has come.
pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Relaxed)
}
