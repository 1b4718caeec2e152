//! Reads the clock that samples are stamped with, and relates it to the preload library's clock.

use crate::x86_64::tsc;
use memprof_trace::{ClockPoint, Ticks, Time};
use std::time::Duration;

/// How many times to read the two clocks together. The quickest try is kept, since it is the least
/// likely to have been interrupted.
const PAIRING_TRIES: usize = 3;

/// Returns the time of `CLOCK_MONOTONIC`.
pub fn now() -> Time {
    let mut now = timespec(Duration::ZERO);
    // SAFETY: it writes one timespec. With a clock that every kernel has, it cannot fail.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Time(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// Returns a length of time in the form that system calls take.
pub fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: duration.as_secs() as libc::time_t,
        tv_nsec: duration.subsec_nanos().into(),
    }
}

/// What the library counts in the ticks with which it stamps its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryClock {
    /// It reads the CPU's time-stamp counter, which is cheaper.
    TimeStampCounter,
    /// It reads the same clock as [`now`].
    Nanoseconds,
}

impl LibraryClock {
    /// Returns the cheapest clock that can be trusted on this machine.
    pub fn best() -> LibraryClock {
        if tsc::is_trustworthy() {
            LibraryClock::TimeStampCounter
        } else {
            LibraryClock::Nanoseconds
        }
    }

    /// Reads this clock and [`now`] at one moment.
    pub fn point(self) -> ClockPoint {
        match self {
            LibraryClock::TimeStampCounter => pair_with_counter(),
            LibraryClock::Nanoseconds => {
                let time = now();
                ClockPoint {
                    ticks: Ticks(time.0),
                    time,
                }
            }
        }
    }
}

fn pair_with_counter() -> ClockPoint {
    let mut best = ClockPoint::default();
    let mut least_spread = None;
    for _ in 0..PAIRING_TRIES {
        let before = tsc::read();
        let time = now();
        let after = tsc::read();

        let spread = after.wrapping_sub(before);
        if least_spread.is_none_or(|least| spread < least) {
            least_spread = Some(spread);
            best = ClockPoint {
                ticks: tsc::to_ticks(before.midpoint(after)),
                time,
            };
        }
    }
    best
}
