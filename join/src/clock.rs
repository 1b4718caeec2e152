//! Converts between the library's ticks and the kernel's nanoseconds.

use memprof_trace::{ClockPoint, Ticks, Time};

/// A rate is a fixed-point number with this many bits after the point.
const FRACTION_BITS: u32 = 32;

/// A straight line that relates the two clocks for a while.
#[derive(Clone, Copy)]
pub struct ClockLine {
    /// The line passes through this point, and holds from it on.
    start: ClockPoint,
    /// The nanoseconds in one tick, in fixed point. It is never 0.
    rate: u64,
}

impl ClockLine {
    /// Returns the line from `start` on, at the rate at which the clocks ran from `earlier` to
    /// `later`. If no tick passed between those, a tick is taken to be a nanosecond.
    pub fn new(start: ClockPoint, earlier: ClockPoint, later: ClockPoint) -> ClockLine {
        let nanoseconds = u128::from(later.time.since(earlier.time));
        let ticks = u128::from(later.ticks.0.saturating_sub(earlier.ticks.0));
        let rate = (nanoseconds << FRACTION_BITS)
            .checked_div(ticks)
            .unwrap_or(1 << FRACTION_BITS);
        ClockLine {
            start,
            rate: (rate as u64).max(1),
        }
    }

    /// Converts ticks to the kernel's time.
    #[inline(always)]
    pub fn time(self, ticks: Ticks) -> Time {
        let elapsed = u128::from(ticks.0.saturating_sub(self.start.ticks.0));
        let nanoseconds = (elapsed * u128::from(self.rate)) >> FRACTION_BITS;
        self.start.time.plus(nanoseconds as u64)
    }

    /// Converts the kernel's time to ticks.
    pub fn ticks(self, time: Time) -> Ticks {
        let elapsed = u128::from(time.since(self.start.time));
        let ticks = (elapsed << FRACTION_BITS) / u128::from(self.rate);
        Ticks(self.start.ticks.0.saturating_add(ticks as u64))
    }
}
