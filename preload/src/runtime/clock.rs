//! The two clocks of a recording.
//!
//! *Time* is the kernel's monotonic clock, in nanoseconds. Events are stamped with *ticks*, which
//! are cheaper to read: they come from the CPU's time-stamp counter (TSC) where that can be
//! trusted, and are otherwise the same as time. A reader converts them by means of clock points.

use super::{arch, sys};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memprof_trace::arch::{CLOCK_SOURCES_PATH, TSC_SHIFT, tsc_is_trustworthy};
use memprof_trace::{ClockPoint, Ticks, Time};

/// How many nanoseconds make a second.
pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

static USES_TSC: AtomicBool = AtomicBool::new(false);

/// Returns whether the kernel trusts the time-stamp counter.
pub fn tsc_is_usable() -> bool {
    let mut buffer = [0; 256];
    tsc_is_trustworthy(sys::read_file(CLOCK_SOURCES_PATH, &mut buffer))
}

/// Chooses where ticks come from. Every process of a recording must make the same choice.
pub fn set_uses_tsc(uses_tsc: bool) {
    USES_TSC.store(uses_tsc, Relaxed);
}

/// Returns the stamp for an event that happens now.
#[inline(always)]
pub fn ticks() -> Ticks {
    if USES_TSC.load(Relaxed) {
        // Coarser ticks let most gaps between events fit the log's short encoding.
        Ticks(arch::cycle_counter() >> TSC_SHIFT)
    } else {
        Ticks(time().0)
    }
}

/// Returns the time on the monotonic clock.
#[cold]
pub fn time() -> Time {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes one timespec, and cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };

    let whole_seconds = (now.tv_sec as u64).wrapping_mul(NANOSECONDS_PER_SECOND);
    Time(whole_seconds.wrapping_add(now.tv_nsec as u64))
}

/// Returns what both clocks say now.
pub fn point() -> ClockPoint {
    let time = time();
    let ticks = if USES_TSC.load(Relaxed) {
        ticks()
    } else {
        Ticks(time.0)
    };
    ClockPoint { time, ticks }
}
