//! Between the library's ticks and the kernel's nanoseconds.

use memprof_trace::{ClockPoint, Ticks, Time};

/// Converts between the clocks along the straight line through two points.
#[derive(Clone, Copy)]
pub struct Segment {
    from: ClockPoint,
    /// Nanoseconds for each tick, in units of 2⁻³².
    rate: u64,
}

impl Segment {
    pub fn new(from: ClockPoint, first: ClockPoint, second: ClockPoint) -> Segment {
        let rate = (u128::from(second.time.since(first.time)) << 32)
            .checked_div(second.ticks.0.saturating_sub(first.ticks.0).into());
        Segment {
            from,
            rate: rate.map_or(1 << 32, |rate| rate as u64).max(1),
        }
    }

    #[inline(always)]
    pub fn time(self, ticks: Ticks) -> Time {
        self.from.time.plus(
            ((u128::from(ticks.0.saturating_sub(self.from.ticks.0)) * u128::from(self.rate)) >> 32)
                as u64,
        )
    }

    pub fn ticks(self, time: Time) -> Ticks {
        Ticks(self.from.ticks.0.saturating_add(
            ((u128::from(time.since(self.from.time)) << 32) / u128::from(self.rate)) as u64,
        ))
    }
}
