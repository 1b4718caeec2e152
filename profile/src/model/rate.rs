//! How fully a run was sampled: whether the recorder lowered its rate, and what time it missed.

use super::count::add_to;
use memprof_trace::Time;

/// Less missed time than this share, or than this many periods, may be chance.
const NOTABLE_MISSED_SHARE: f64 = 0.25;
const NOTABLE_MISSED_PERIODS: u64 = 100;

/// The *weights* of a run's samples. A weight is how many samples of the full rate one stands for.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleWeights {
    /// How many samples were taken.
    pub taken: u64,
    /// The largest weight.
    pub largest: u64,
    /// When the first sample was taken whose weight is above 1, if there is one.
    pub lowered_at: Option<Time>,
    sum: u64,
    sum_of_squares: u64,
}

impl SampleWeights {
    #[inline]
    pub(crate) fn add(&mut self, time: Time, weight: u64) {
        self.merge(SampleWeights {
            taken: 1,
            largest: weight,
            lowered_at: (weight > 1).then_some(time),
            sum: weight,
            sum_of_squares: weight * weight,
        });
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: SampleWeights) {
        add_to(&mut self.taken, other.taken);
        add_to(&mut self.sum, other.sum);
        add_to(&mut self.sum_of_squares, other.sum_of_squares);
        self.largest = self.largest.max(other.largest);
        if let Some(time) = other.lowered_at {
            self.lowered_at = Some(self.lowered_at.map_or(time, |known| known.min(time)));
        }
    }

    /// Returns how many samples of equal weight would tell as much as those behind a count do.
    pub fn evidence_of(&self, count: u64) -> u64 {
        if self.sum_of_squares <= self.sum {
            return count;
        }
        (u128::from(count) * u128::from(self.sum) / u128::from(self.sum_of_squares)) as u64
    }
}

/// The time that a run's processes spent in their own code, and how much of it a timer sampled.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampledTime {
    /// They used at least this much while sampling was on.
    pub used_ns: u64,
    /// The samples stand for this much.
    pub sampled_ns: u64,
}

impl SampledTime {
    /// Returns the share of the time used that no sample stands for, from 0 to 1.
    pub fn missed_share(self) -> f64 {
        self.missed_ns() as f64 / self.used_ns.max(1) as f64
    }

    /// Tells whether more is missing than chance explains, with samples this far apart.
    pub(crate) fn misses_much(self, period_ns: u64) -> bool {
        self.missed_share() >= NOTABLE_MISSED_SHARE
            && self.missed_ns() / period_ns.max(1) >= NOTABLE_MISSED_PERIODS
    }

    fn missed_ns(self) -> u64 {
        self.used_ns.saturating_sub(self.sampled_ns)
    }
}
