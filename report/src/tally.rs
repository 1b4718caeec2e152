//! Counting samples.

use memprof_profile::Sample;
use memprof_trace::sample::{AddressEvidence, HardwareDetail, MemoryLevel};
use memprof_trace::topology::Locality;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Places {
    pub local: u64,
    pub remote: u64,
    pub tiered: u64,
    pub cached: u64,
    pub unknown: u64,
}

impl Places {
    pub const NAMES: [&str; 5] = ["local", "remote", "tiered", "cached", "unknown"];

    pub fn counts(self) -> [u64; 5] {
        [
            self.local,
            self.remote,
            self.tiered,
            self.cached,
            self.unknown,
        ]
    }

    pub fn add(&mut self, locality: Locality) {
        *match locality {
            Locality::Local => &mut self.local,
            Locality::Remote => &mut self.remote,
            Locality::Tiered => &mut self.tiered,
            Locality::Cached => &mut self.cached,
            Locality::Unknown => &mut self.unknown,
        } += 1;
    }

    pub fn non_local(self) -> u64 {
        self.remote + self.tiered
    }

    /// The accesses that went to memory on a known node.
    pub fn known(self) -> u64 {
        self.local + self.non_local()
    }

    pub fn non_local_share(self) -> f64 {
        crate::units::share(self.non_local(), self.known())
    }
}

impl FromIterator<Locality> for Places {
    fn from_iter<I: IntoIterator<Item = Locality>>(localities: I) -> Places {
        let mut places = Places::default();
        localities
            .into_iter()
            .for_each(|locality| places.add(locality));
        places
    }
}

pub fn is_non_local(locality: Locality) -> bool {
    matches!(locality, Locality::Remote | Locality::Tiered)
}

#[derive(Default)]
pub struct Tally {
    pub samples: u64,
    pub stalled: u64,
    pub places: Places,
    /// Nanoseconds stalled, or cycles of latency, on remote and tiered memory.
    pub cost: u64,
    /// Weighted by period, since loads and stores are sampled at different rates.
    pub write_share: f64,
    pub hardware: Option<Hardware>,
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

impl Tally {
    pub fn of<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> Tally {
        let mut tally = Tally {
            places: samples.clone().map(|sample| sample.locality).collect(),
            ..Tally::default()
        };
        for sample in samples.clone() {
            let cost = match sample.evidence {
                AddressEvidence::Stalled => sample.period,
                AddressEvidence::Upcoming => 0,
                AddressEvidence::Hardware(measured) => sample
                    .period
                    .saturating_mul(measured.latency_cycles.unwrap_or(0).into()),
            };
            tally.samples += 1;
            tally.stalled += u64::from(sample.evidence == AddressEvidence::Stalled);
            tally.cost = tally
                .cost
                .saturating_add(if is_non_local(sample.locality_for_cost) {
                    cost
                } else {
                    0
                });
        }
        tally.write_share = write_share(samples.clone());
        tally.hardware =
            Hardware::of(samples.filter_map(|sample| Some((sample.measured()?, sample.period))));
        tally
    }
}

pub fn write_share<'a>(samples: impl Iterator<Item = &'a Sample>) -> f64 {
    let weigh = |(writes, all), sample: &Sample| {
        (
            writes
                + if sample.write {
                    sample.period as f64
                } else {
                    0.0
                },
            all + sample.period as f64,
        )
    };
    let (writes, all) = samples.fold((0.0, 0.0), weigh);
    writes / f64::max(all, 1.0)
}

impl Hardware {
    /// `None` if there are no samples.
    pub fn of(samples: impl Iterator<Item = (HardwareDetail, u64)>) -> Option<Hardware> {
        let (mut hardware, mut weights) = (Hardware::default(), BTreeMap::<u32, u128>::new());
        for (measured, period) in samples {
            *hardware.levels.entry(measured.level).or_default() += 1;
            hardware.hitm += u64::from(measured.hitm);
            hardware.tlb_misses += u64::from(measured.tlb_miss);
            measured.latency_cycles.into_iter().for_each(|cycles| {
                *weights.entry(cycles).or_default() += u128::from(period.max(1))
            });
        }
        hardware.levels.first_key_value()?;
        MemoryLevel::ALL
            .into_iter()
            .for_each(|level| _ = hardware.levels.entry(level).or_default());
        hardware.latency = Latency::of(&weights);
        Some(hardware)
    }
}

impl Latency {
    fn of(weights: &BTreeMap<u32, u128>) -> Option<Latency> {
        let all: u128 = weights.values().sum();
        let percentile = |percent: u128| {
            let mut below = 0;
            weights
                .iter()
                .find(|(_, weight)| {
                    below += *weight;
                    below * 100 >= all * percent
                })
                .map(|(&cycles, _)| cycles)
        };
        let total: u128 = weights
            .iter()
            .map(|(&cycles, weight)| u128::from(cycles) * weight)
            .sum();
        Some(Latency {
            p50: percentile(50)?,
            p90: percentile(90)?,
            p99: percentile(99)?,
            max: percentile(100)?,
            total: total.try_into().unwrap_or(u64::MAX),
        })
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

    #[test]
    fn latency_percentiles_are_weighted_by_period() {
        let load = |cycles, period| {
            (
                HardwareDetail {
                    latency_cycles: Some(cycles),
                    ..HardwareDetail::default()
                },
                period,
            )
        };
        let latency = Hardware::of([load(10, 95), load(400, 3), load(500, 2)].into_iter())
            .unwrap()
            .latency
            .unwrap();
        assert_eq!(
            (latency.p50, latency.p90, latency.p99, latency.total),
            (10, 10, 500, 950 + 1200 + 1000)
        );
    }
}
