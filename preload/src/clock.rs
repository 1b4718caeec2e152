use crate::{arch, sys};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memprof_trace::arch::{CLOCK_SOURCES_PATH, TSC_SHIFT, tsc_is_trustworthy};
use memprof_trace::{ClockPoint, Ticks, Time};

pub static USES_TSC: AtomicBool = AtomicBool::new(false);

pub fn tsc_is_usable() -> bool {
    tsc_is_trustworthy(sys::read_file(CLOCK_SOURCES_PATH, &mut [0; 256]))
}

#[inline(always)]
pub fn ticks() -> Ticks {
    Ticks(if USES_TSC.load(Relaxed) {
        arch::cycle_counter() >> TSC_SHIFT
    } else {
        time().0
    })
}

#[cold]
pub fn time() -> Time {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes one timespec, and cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Time(
        (now.tv_sec as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(now.tv_nsec as u64),
    )
}

pub fn point() -> ClockPoint {
    let time = time();
    ClockPoint {
        time,
        ticks: if USES_TSC.load(Relaxed) {
            ticks()
        } else {
            Ticks(time.0)
        },
    }
}
