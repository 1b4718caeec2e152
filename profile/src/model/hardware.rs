//! The totals of what the CPU measured of the accesses that it sampled itself.

use super::count::add_to;
use memprof_trace::sample::{HardwareDetail, MemoryLevel};
use rustc_hash::FxHashMap;

/// In a long run, a histogram with more different latencies than this rounds them from then on.
const MAX_EXACT_LATENCIES: usize = 1024;
/// A rounded latency keeps this many of its leading bits, and so is under 1.6% too low.
const SIGNIFICANT_BITS: u32 = 7;

/// Sums over hardware samples.
#[derive(Clone, Default)]
pub struct HardwareTally {
    /// How many found their cache line modified by another core.
    pub hitm: u64,
    /// How many needed an address translation that was not cached.
    pub tlb_misses: u64,
    /// How long they took.
    pub latency: LatencyHistogram,
    by_level: [u64; MemoryLevel::ALL.len()],
}

impl HardwareTally {
    /// Returns every level, from the nearest, with the number of samples that it served.
    pub fn levels(&self) -> impl Iterator<Item = (MemoryLevel, u64)> {
        MemoryLevel::ALL.into_iter().zip(self.by_level)
    }

    /// Counts `samples` samples of one kind, each of which stands for `period` accesses.
    pub fn add(&mut self, detail: HardwareDetail, samples: u64, period: u64) {
        add_to(&mut self.by_level[detail.level as usize], samples);
        if detail.hitm {
            add_to(&mut self.hitm, samples);
        }
        if detail.tlb_miss {
            add_to(&mut self.tlb_misses, samples);
        }
        if let Some(cycles) = detail.latency_cycles {
            let accesses = samples.saturating_mul(period.max(1));
            self.latency.add(cycles, accesses);
        }
    }

    /// Adds all of another's counts.
    pub fn merge(&mut self, other: &HardwareTally) {
        for (count, more) in self.by_level.iter_mut().zip(other.by_level) {
            add_to(count, more);
        }
        add_to(&mut self.hitm, other.hitm);
        add_to(&mut self.tlb_misses, other.tlb_misses);
        self.latency.merge(&other.latency);
    }
}

/// How many accesses took each number of cycles. Its maximum and total are always exact.
#[derive(Clone, Default)]
pub struct LatencyHistogram {
    accesses_by_cycles: FxHashMap<u32, u64>,
    is_rounded: bool,
    max_cycles: u32,
    total_cycles: u64,
}

impl LatencyHistogram {
    /// Returns the latency that this percentage of the accesses did not exceed, if there were any.
    pub fn percentile(&self, percent: u32) -> Option<u32> {
        let mut counts: Vec<(u32, u128)> = Vec::new();
        for (&cycles, &accesses) in &self.accesses_by_cycles {
            counts.push((cycles, accesses.into()));
        }
        counts.sort_unstable();

        let all: u128 = counts.iter().map(|(_, accesses)| accesses).sum();
        let mut so_far = 0;
        for (cycles, accesses) in counts {
            so_far += accesses;
            if so_far * 100 >= all * u128::from(percent) {
                return Some(cycles);
            }
        }
        None
    }

    /// Returns the longest latency, or 0 if none was measured.
    pub fn max_cycles(&self) -> u32 {
        self.max_cycles
    }

    /// Returns the sum of the latencies of all the accesses that the samples stand for.
    pub fn total_cycles(&self) -> u64 {
        self.total_cycles
    }

    fn add(&mut self, cycles: u32, accesses: u64) {
        self.max_cycles = self.max_cycles.max(cycles);
        add_to(
            &mut self.total_cycles,
            accesses.saturating_mul(cycles.into()),
        );
        self.count(cycles, accesses);
    }

    fn merge(&mut self, other: &LatencyHistogram) {
        self.max_cycles = self.max_cycles.max(other.max_cycles);
        add_to(&mut self.total_cycles, other.total_cycles);
        for (&cycles, &accesses) in &other.accesses_by_cycles {
            self.count(cycles, accesses);
        }
    }

    fn count(&mut self, cycles: u32, accesses: u64) {
        let key = if self.is_rounded {
            round_down(cycles)
        } else {
            cycles
        };
        add_to(self.accesses_by_cycles.entry(key).or_default(), accesses);
    }

    /// Starts rounding, if there are many different latencies. Only a long run needs that.
    #[inline]
    pub(crate) fn limit_size(&mut self) {
        if !self.is_rounded && self.accesses_by_cycles.len() > MAX_EXACT_LATENCIES {
            self.is_rounded = true;
            for (cycles, accesses) in std::mem::take(&mut self.accesses_by_cycles) {
                self.count(cycles, accesses);
            }
        }
    }
}

fn round_down(cycles: u32) -> u32 {
    let length = u32::BITS - cycles.leading_zeros();
    let dropped_bits = length.saturating_sub(SIGNIFICANT_BITS);
    cycles >> dropped_bits << dropped_bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_percentiles_are_weighted_by_period() {
        let mut tally = HardwareTally::default();
        for (cycles, period) in [(10, 95), (400, 3), (500, 2)] {
            let detail = HardwareDetail {
                latency_cycles: Some(cycles),
                ..HardwareDetail::default()
            };
            tally.add(detail, 1, period);
        }
        let percentiles = [50, 90, 99].map(|percent| tally.latency.percentile(percent));
        assert_eq!(percentiles, [10, 10, 500].map(Some));
        assert_eq!(tally.latency.total_cycles(), 950 + 1200 + 1000);
    }

    #[test]
    fn latencies_are_exact_unless_their_number_is_limited() {
        let mut histogram = LatencyHistogram::default();
        for cycles in 1..=10_100 {
            histogram.add(cycles, 1);
        }
        assert_eq!(histogram.percentile(99), Some(9999));
    }

    #[test]
    fn many_different_latencies_are_rounded_by_under_two_percent() {
        let mut histogram = LatencyHistogram::default();
        for cycles in 1..=60_000 {
            histogram.add(cycles, 1);
            histogram.limit_size();
        }
        assert!(histogram.accesses_by_cycles.len() <= MAX_EXACT_LATENCIES);
        for percent in [1, 50, 90, 99] {
            let ratio =
                f64::from(histogram.percentile(percent).unwrap()) / f64::from(600 * percent);
            assert!((0.984..=1.0).contains(&ratio), "{percent}%: {ratio}");
        }
        assert_eq!(histogram.max_cycles(), 60_000);
        assert_eq!(histogram.total_cycles(), 60_000 * 60_001 / 2);
    }
}
