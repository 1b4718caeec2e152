//! Counting samples.

use memprof_profile::Sample;
use memprof_trace::sample::MemoryLevel;
use memprof_trace::topology::Locality;
use serde::Serialize;
use std::collections::BTreeMap;

pub use memprof_profile::{Places, Tally};

pub fn is_non_local(locality: Locality) -> bool {
    matches!(locality, Locality::Remote | Locality::Tiered)
}

#[derive(Default, Serialize)]
pub struct Hardware {
    pub levels: BTreeMap<MemoryLevel, u64>,
    pub hitm: u64,
    pub tlb_misses: u64,
    pub latency: Option<Latency>,
}

/// In cycles. Each sample counts for as many accesses as its period.
#[derive(Serialize)]
pub struct Latency {
    pub p50: u32,
    pub p90: u32,
    pub p99: u32,
    pub max: u32,
    pub total: u64,
}

pub fn write_share<'a>(samples: impl Iterator<Item = &'a Sample>) -> f64 {
    Tally::of(samples).write_share()
}

impl Hardware {
    pub fn of(tally: &memprof_profile::HardwareTally) -> Hardware {
        let histogram = &tally.latency;
        let latency = || {
            Some(Latency {
                p50: histogram.percentile(50)?,
                p90: histogram.percentile(90)?,
                p99: histogram.percentile(99)?,
                max: histogram.max_cycles(),
                total: histogram.total_cycles(),
            })
        };
        Hardware {
            levels: tally.levels().collect(),
            hitm: tally.hitm,
            tlb_misses: tally.tlb_misses,
            latency: latency(),
        }
    }
}

/// Each value with how often it occurs, the most frequent first.
pub fn by_frequency<T: Ord>(values: impl Iterator<Item = T>) -> Vec<(T, u64)> {
    by_weight(values.map(|value| (value, 1)))
}

pub fn by_weight<T: Ord>(values: impl Iterator<Item = (T, u64)>) -> Vec<(T, u64)> {
    let mut totals = BTreeMap::new();
    values.for_each(|(value, weight)| {
        _ = totals
            .entry(value)
            .and_modify(|total: &mut u64| *total = total.saturating_add(weight))
            .or_insert(weight)
    });
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|(_, total)| std::cmp::Reverse(*total));
    totals
}

pub fn most_frequent<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    by_frequency(values)
        .into_iter()
        .next()
        .map(|(value, _)| value)
}

/// The 95% Wilson interval for a share.
pub fn confidence_interval(part: u64, whole: u64) -> [f64; 2] {
    const Z: f64 = 1.96;
    let (share, count) = (crate::units::share(part, whole), whole.max(1) as f64);
    let (centre, spread) = (
        share + Z * Z / (2.0 * count),
        Z * (share * (1.0 - share) / count + Z * Z / (4.0 * count * count)).sqrt(),
    );
    [centre - spread, centre + spread].map(|bound| (bound / (1.0 + Z * Z / count)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_matches_a_worked_value() {
        let [low, high] = confidence_interval(50, 100);
        assert!(
            (low - 0.4038).abs() < 1e-3 && (high - 0.5962).abs() < 1e-3,
            "{low} {high}"
        );
    }
}
