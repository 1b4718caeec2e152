//! The timers of the `signal` source, which samples a program where perf events are forbidden.
//!
//! Each thread has a timer on its own CPU time, which sends it the signal that glibc keeps for
//! `setuid`. glibc lets no program block, catch or wait for that one, so every thread is sampled
//! and none of the program's signal calls needs a hook. At an exec the kernel deletes the timers,
//! and any signal that is still pending from them.

use crate::log::file;
use crate::runtime::clock::NANOSECONDS_PER_SECOND;
use crate::runtime::sys::{self, Errno};
use core::cell::Cell;
use memprof_trace::Tid;
use memprof_trace::log::header::HeaderField;

/// The signal that the timers send.
pub const SIGSETXID: i32 = 33;

/// Returns the CPU time between samples, or `None` if the recorder has not asked for this source.
pub fn period_ns() -> Option<u64> {
    let period = file::header()?.get(HeaderField::SignalPeriod);
    (period != 0).then_some(period)
}

/// One thread's timer. All zeros is a thread that has none.
pub struct SignalTimer {
    is_running: Cell<bool>,
    /// The kernel's id for it.
    id: Cell<u32>,
}

impl SignalTimer {
    /// Starts a timer for the calling thread, whose id is `tid`.
    pub fn start(&self, tid: Tid, period_ns: u64) -> Result<(), Errno> {
        let id = create_timer(tid)?;
        self.id.set(id);
        self.is_running.set(true);

        let period = libc::timespec {
            tv_sec: (period_ns / NANOSECONDS_PER_SECOND) as i64,
            tv_nsec: (period_ns % NANOSECONDS_PER_SECOND) as i64,
        };
        let schedule = libc::itimerspec {
            it_interval: period,
            it_value: period,
        };
        let arguments = [id as usize, 0, &raw const schedule as usize];
        // It cannot fail for a timer that exists and a time that is valid.
        // SAFETY: the kernel only reads the schedule.
        _ = unsafe { sys::call(libc::SYS_timer_settime, arguments) };
        Ok(())
    }

    /// Deletes the timer, if there is one.
    pub fn stop(&self) {
        if self.is_running.replace(false) {
            // It fails only if the timer has gone already.
            // SAFETY: the timer is ours.
            _ = unsafe { sys::call(libc::SYS_timer_delete, [self.id.get() as usize]) };
        }
    }

    /// Forgets a timer that does not exist in this process.
    pub fn forget(&self) {
        self.is_running.set(false);
    }
}

/// Creates a timer on the calling thread's CPU time, and returns its id.
fn create_timer(tid: Tid) -> Result<u32, Errno> {
    // SAFETY: zero is valid for every field.
    let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
    event.sigev_signo = SIGSETXID;
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_notify_thread_id = tid.0 as i32;

    let mut id = 0u32;
    let clock = libc::CLOCK_THREAD_CPUTIME_ID as usize;
    let arguments = [clock, &raw const event as usize, &raw mut id as usize];
    // SAFETY: the kernel reads the event, and writes one id.
    unsafe { sys::call(libc::SYS_timer_create, arguments) }?;
    Ok(id)
}
