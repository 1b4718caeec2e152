//! Keeps a bounded part of one recording's samples, with the blocks that they fell on.
//!
//! A block, or [`Instance`], is one allocation, mapping or variable. An object is all the blocks
//! that a report shows in one row. Two sets of samples are kept:
//!
//! - The *spread* samples are drawn at random, to show who uses which part of an object. The
//!   busiest objects are cut down to one common number, so a rare object keeps all of its own.
//! - The *windows* are all the samples of some short stretches of time, to show what happened next
//!   to what, such as a cache line being handed back and forth.
//!
//! Each set is a [`Reservoir`], which keeps the items of each group whose priorities are lowest. A
//! kept sample's *weight* is the number of its group's samples that it stands for.

use super::reservoir::{Draw, Reservoir};
use crate::model::{Instance, Sample};
use crate::options::SampleLimit;
use memprof_trace::Address;
use rustc_hash::FxHashMap;

/// An object's first samples show who set it up, which a random draw from a long run would miss. So
/// this many of them are drawn from as if they were an object of their own.
const OPENING_SAMPLES: u64 = 1024;
/// A window is long enough to hold a thread's turn at an object, and short enough that dozens fit.
const WINDOW_NS: u64 = 32_000_000;
/// Multiples of the golden ratio, here as a fraction of 2³², fall evenly however many are taken.
/// Ranking windows by them therefore spreads the kept ones over the run, with no fixed period.
const GOLDEN_RATIO: u32 = 0x9e37_79b9;

/// A sample whose block does not have its number yet. Numbering every block that is ever sampled
/// would take memory without bound.
struct OfferedSample {
    sample: Sample,
    instance: Instance,
    /// Few programs have pools, so this is kept out of line.
    holder: Option<Box<Instance>>,
}

/// Chooses among the samples of one recording. The same stream always gives the same choice.
pub struct SampleKeeper {
    spread: Reservoir<OfferedSample>,
    windows: Reservoir<OfferedSample>,
    /// They are kept from the same stretches of time as the windows.
    spins: Reservoir<OfferedSample>,
    random: fastrand::Rng,
    /// This shifts the ranks of the windows, so that recordings of one job keep different ones.
    window_offset: u32,
    /// How many samples have been offered. It wraps.
    sequence: u32,
}

/// What a [`SampleKeeper`] has kept.
pub struct KeptSamples {
    pub spread: Vec<Sample>,
    /// This is `None` if `spread` has every sample.
    pub windows: Option<Vec<Sample>>,
    pub spins: Vec<Sample>,
    pub instances: Vec<Instance>,
}

impl SampleKeeper {
    /// Starts on the recording that is at position `run` among its profile's.
    pub fn new(limit: SampleLimit, run: usize) -> SampleKeeper {
        let mut random = fastrand::Rng::with_seed(run as u64);
        // Windows are of use only if some samples are dropped. Fewer findings need them, so they
        // get half the room.
        let window_limit = match limit {
            SampleLimit::UNLIMITED => 0,
            SampleLimit(limit) => limit / 2,
        };
        SampleKeeper {
            spread: Reservoir::new(limit.0, Draw::ByWeight),
            windows: Reservoir::new(window_limit, Draw::RegardlessOfWeight),
            spins: Reservoir::new(window_limit / 2, Draw::RegardlessOfWeight),
            window_offset: random.u32(..),
            random,
            sequence: 0,
        }
    }

    /// Offers a sample that fell on `instance`, whose object has had `earlier_samples` before it.
    /// `holder` is the block that `instance` lies in, if it is a pool's object or a named range.
    #[inline]
    pub fn offer(
        &mut self,
        sample: &Sample,
        instance: &Instance,
        holder: Option<&Instance>,
        earlier_samples: u64,
    ) {
        let copy = || OfferedSample {
            sample: *sample,
            instance: *instance,
            holder: holder.copied().map(Box::new),
        };
        let is_opening = earlier_samples < OPENING_SAMPLES;
        let group = 2 * instance.object as u64 + u64::from(is_opening);
        self.spread
            .offer(group, self.random.u64(..), sample.weight, copy);
        let priority = self.priority_in_windows(sample);
        self.windows.offer(0, priority, sample.weight, copy);
    }

    /// Offers the sample of a thread that was spinning on `instance`.
    pub fn offer_spin(&mut self, sample: &Sample, instance: &Instance) {
        let priority = self.priority_in_windows(sample);
        self.spins
            .offer(0, priority, sample.weight, || OfferedSample {
                sample: *sample,
                instance: *instance,
                holder: None,
            });
    }

    #[inline]
    fn priority_in_windows(&mut self, sample: &Sample) -> u64 {
        // Within a window the earlier samples are preferred, so a window that does not fit loses
        // only its end.
        let window = (sample.time.0 / WINDOW_NS) as u32;
        let rank = window
            .wrapping_mul(GOLDEN_RATIO)
            .wrapping_add(self.window_offset);
        let priority = u64::from(rank) << 32 | u64::from(self.sequence);
        self.sequence = self.sequence.wrapping_add(1);
        priority
    }

    /// Tells whether the run has proved too long for all its samples to be kept.
    pub fn has_dropped_any(&self) -> bool {
        self.spread.has_dropped_any()
    }

    /// Gives the kept samples their weights, and numbers their blocks.
    pub fn finish(self) -> KeptSamples {
        let needs_windows = !self.spread.keeps_everything();
        let windows = needs_windows.then_some(self.windows);
        let mut instances = InstanceTable::default();
        let spread = instances.number(self.spread);
        let windows = windows.map(|windows| instances.number(windows));
        KeptSamples {
            spread,
            windows,
            spins: instances.number(self.spins),
            instances: instances.list,
        }
    }
}

/// What tells one block from every other.
#[derive(PartialEq, Eq, Hash)]
struct InstanceKey {
    object: usize,
    process: u32,
    start: u64,
    born: u64,
}

#[derive(Default)]
struct InstanceTable {
    list: Vec<Instance>,
    positions: FxHashMap<InstanceKey, u32>,
}

impl InstanceTable {
    fn number(&mut self, kept: Reservoir<OfferedSample>) -> Vec<Sample> {
        let complete = |(offered, weight): (OfferedSample, u64)| Sample {
            weight,
            instance: self.position_of_block(&offered),
            ..offered.sample
        };
        // Collecting reuses the reservoir's own memory, so the samples are never there twice.
        let mut samples: Vec<Sample> = kept.finish().map(complete).collect();
        samples.shrink_to_fit();
        samples
    }

    fn position_of_block(&mut self, offered: &OfferedSample) -> u32 {
        let address = offered.sample.address;
        let holder = offered.holder.as_deref();
        let instance = Instance {
            holder: holder.map(|&holder| self.position(holder, address)),
            ..offered.instance
        };
        self.position(instance, address)
    }

    /// `address` is that of a sample on `instance`.
    fn position(&mut self, instance: Instance, address: Address) -> u32 {
        let key = InstanceKey {
            object: instance.object,
            process: instance.process.0,
            start: instance.start.0,
            born: instance.born.0,
        };
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.list.push(instance);
            self.list.len() as u32 - 1
        });

        // A mapping that only the kernel reports, such as the heap, can grow.
        let offset = address.0.wrapping_sub(instance.start.0);
        let size = &mut self.list[position as usize].size;
        *size = (*size).max(instance.size).max(offset.saturating_add(1));
        position
    }
}
