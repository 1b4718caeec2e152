//! The totals of a set of samples, such as all those of one object.
//!
//! A sample's weight is the number of samples that it stands for, which is above 1 only where a
//! long run was thinned to a part of them. Its period is what one sample stands for: nanoseconds of
//! CPU time, or a number of hardware events.

use super::count::add_to;
use super::hardware::HardwareTally;
use super::places::Places;
use super::profile::Profile;
use super::sample::Sample;
use memprof_trace::sample::{AddressEvidence, Setup};
use memprof_trace::topology::Locality;

/// Sums over samples, each of which counts for its weight.
#[derive(Clone, Default)]
pub struct Tally {
    /// How many there were.
    pub samples: u64,
    /// How many caught a thread that was waiting for the access, as far as a timer can tell.
    pub stalled: u64,
    /// Their counts by [`Sample::locality`].
    pub places: Places,
    /// Their counts by [`Sample::locality_for_cost`].
    pub places_for_cost: Places,
    /// The nanoseconds stalled, or the cycles of latency, on memory that was not local.
    pub cost: u64,
    /// The same on any memory, near or far, but for the accesses that a cache is known to have
    /// served.
    pub waiting: u64,
    /// The sum of the periods of those that [count as memory](Sample::counts_as_memory).
    pub periods_in_memory: u64,
    /// What the hardware said of them, if it took any, but for the stores that are counted apart.
    pub hardware: Option<Box<HardwareTally>>,
    /// What it said of those stores.
    pub stores: Option<Box<HardwareTally>>,
    /// How many of those stores were to a page that is not local, and not known to hit a cache.
    pub far_stores: u64,
    periods: u128,
    periods_writing: u128,
}

impl Tally {
    /// Sums some kept samples. In a thinned profile the result is an estimate.
    pub fn of<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Tally {
        let mut tally = Tally::default();
        for sample in samples {
            tally.add(sample);
        }
        tally
    }

    /// Returns the share of the accesses that were writes, from 0 to 1, if `profile` can tell.
    pub fn write_share(&self, profile: &Profile) -> Option<f64> {
        let mut setups = profile.runs.iter().map(|run| &run.setup);
        let is_known = self.samples > 0 && setups.all(Setup::samples_loads_and_stores_alike);
        is_known.then(|| self.periods_writing as f64 / self.periods.max(1) as f64)
    }

    /// Tells whether any was a write.
    pub fn has_writes(&self) -> bool {
        self.periods_writing > 0
    }

    /// Tells whether the places, the levels and the latencies are those of stores.
    pub fn is_of_stores(&self) -> bool {
        self.has_writes() && self.periods_writing == self.periods && self.places.stores == 0
    }

    #[inline]
    pub(crate) fn add(&mut self, sample: &Sample) {
        let weight = sample.weight;
        let periods = sample.period.saturating_mul(weight);
        add_to(&mut self.samples, weight);
        self.places.add(sample.locality, weight);
        self.places_for_cost.add(sample.locality_for_cost, weight);
        self.periods += u128::from(periods);
        if sample.write {
            self.periods_writing += u128::from(periods);
        }
        if sample.counts_as_memory() {
            add_to(&mut self.periods_in_memory, periods.max(weight));
        }

        match sample.evidence {
            AddressEvidence::Upcoming => {}
            AddressEvidence::Stalled => add_to(&mut self.stalled, weight),
            AddressEvidence::Hardware(detail) => {
                let hardware = self.hardware.get_or_insert_default();
                let of_its_kind = match sample.locality {
                    Locality::Store => self.stores.get_or_insert_default(),
                    _ => hardware,
                };
                of_its_kind.add(detail, weight, sample.period);
            }
        }

        let waited = sample.waiting();
        if sample.counts_as_memory() {
            add_to(&mut self.waiting, waited);
        }
        if sample.locality_for_cost.is_non_local() {
            add_to(&mut self.cost, waited);
        }
    }

    pub(crate) fn merge(&mut self, other: &Tally) {
        add_to(&mut self.samples, other.samples);
        add_to(&mut self.stalled, other.stalled);
        self.places.merge(other.places);
        self.places_for_cost.merge(other.places_for_cost);
        add_to(&mut self.cost, other.cost);
        add_to(&mut self.waiting, other.waiting);
        add_to(&mut self.periods_in_memory, other.periods_in_memory);
        self.periods += other.periods;
        self.periods_writing += other.periods_writing;
        if let Some(hardware) = &other.hardware {
            self.hardware.get_or_insert_default().merge(hardware);
        }
        if let Some(stores) = &other.stores {
            self.stores.get_or_insert_default().merge(stores);
        }
        add_to(&mut self.far_stores, other.far_stores);
    }
}
