//! Decides whether an object lives in a cache, in which case its node hardly matters.
//!
//! Hardware samples say which level served them. A timer cannot tell a cache hit from DRAM, so a
//! timed object is taken to live in a cache if no other node writes it, and if its thread's
//! *working set*, which is everything that the thread was using at the time, fits.
//!
//! An object is made of *blocks*, one for each allocation, and a sample's `instance` says which it
//! fell on. An access's `user` is its thread's node. A long run's profile is *thinned*: it keeps
//! only some samples, each weighted by how many it stands for, and a few *windows* of time whole.

use super::access::{LocatedAccess, by_block, weighted_places};
use crate::counting::{count_distinct, saturating_sum, share};
use memprof_profile::{Object, ObjectKind, Profile, Sample};
use memprof_trace::ThreadId;
use memprof_trace::topology::{Locality, Topology};
use rustc_hash::FxHashMap;

/// The size of a cache line.
pub const LINE_BYTES: u64 = 64;
/// A working set is what one thread uses in one period of this length.
const PERIOD_NS: u64 = 250_000_000;
/// An object lives in a cache if this share of its accesses does.
const NEARLY_ALL: f64 = 0.9;
/// Every core is taken to have at least this much cache to itself.
const LEAST_CACHE_BYTES: u64 = 512 << 10;
/// The private caches of a large core could back up no more than this.
const MOST_CACHE_BYTES: u64 = 2 << 20;
/// Fewer samples than this say little of how much of a block was used.
const ENOUGH_TO_SHOW_EXTENT: usize = 4;

/// One thread in one period of the run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ThreadPeriod {
    thread: ThreadId,
    period: u64,
}

impl ThreadPeriod {
    fn of(sample: &Sample) -> ThreadPeriod {
        ThreadPeriod {
            thread: sample.thread,
            period: sample.time.0 / PERIOD_NS,
        }
    }
}

/// Knows when each thread's working set fitted in its cache.
pub struct WorkingSets {
    /// A thinned profile has an entry only for the periods of which it kept a stretch whole.
    fits: FxHashMap<ThreadPeriod, bool>,
}

impl WorkingSets {
    /// Measures the working sets. That needs every sample of a stretch of time, so it goes by the
    /// profile's windows.
    pub fn new(profile: &Profile) -> WorkingSets {
        let mut samples: Vec<&Sample> = profile.windows().iter().collect();
        samples.sort_by_cached_key(|sample| {
            (
                ThreadPeriod::of(sample),
                profile.object_of(sample),
                sample.instance,
            )
        });

        let mut fits = FxHashMap::default();
        for of_period in
            samples.chunk_by(|left, right| ThreadPeriod::of(left) == ThreadPeriod::of(right))
        {
            let period = ThreadPeriod::of(of_period[0]);
            let by_object = of_period
                .chunk_by(|left, right| profile.object_of(left) == profile.object_of(right));
            let bytes = saturating_sum(by_object.map(|samples| bytes_in_use(profile, samples)));
            let topology = &profile.setup_of(period.thread).topology;
            fits.insert(period, bytes <= cache_bytes_of_a_thread(topology));
        }
        WorkingSets { fits }
    }

    /// Tells whether an object lives in a cache. `accesses` are its own, grouped by block.
    pub fn is_cache_resident(&self, accesses: &[LocatedAccess]) -> bool {
        if has_hardware_samples(accesses) {
            return is_served_by_caches(accesses);
        }
        !is_written_across_nodes(accesses) && self.share_that_fits(accesses) >= NEARLY_ALL
    }

    /// Returns the share of the accesses that were made while their thread's working set fitted.
    fn share_that_fits(&self, accesses: &[LocatedAccess]) -> f64 {
        let mut judged_weight = 0;
        let mut fitting_weight = 0;
        for access in accesses {
            // An access whose period was not kept says nothing either way.
            let Some(&fits) = self.fits.get(&ThreadPeriod::of(access.sample)) else {
                continue;
            };
            judged_weight += access.sample.weight;
            if fits {
                fitting_weight += access.sample.weight;
            }
        }
        share(fitting_weight, judged_weight)
    }
}

/// Tells whether the CPU itself sampled any of the accesses.
pub fn has_hardware_samples(accesses: &[LocatedAccess]) -> bool {
    accesses
        .iter()
        .any(|access| access.sample.hardware().is_some())
}

/// Tells whether a write from one node takes a block's lines away from another. `accesses` are
/// grouped by block.
pub fn is_written_across_nodes(accesses: &[LocatedAccess]) -> bool {
    for block in by_block(accesses) {
        let is_written = block.iter().any(|access| access.sample.write);
        let has_several_users = block.iter().any(|access| access.user != block[0].user);
        if is_written && has_several_users {
            return true;
        }
    }
    false
}

/// Returns the bytes of all the pages that the samples fell on.
pub fn bytes_of_sampled_pages<'a>(
    profile: &Profile,
    samples: impl Iterator<Item = &'a Sample>,
) -> u64 {
    let page_size = profile.page_size();
    let pages = count_distinct(samples.map(|sample| page_size.page_of(sample.address)));
    pages as u64 * page_size.bytes()
}

/// Tells from hardware samples whether caches served nearly every access, and nearly all the
/// waiting.
fn is_served_by_caches(accesses: &[LocatedAccess]) -> bool {
    let places = weighted_places(accesses);
    if share(places.cached, places.all()) < NEARLY_ALL {
        return false;
    }

    // If the hardware samples fast accesses as well as slow ones, even a huge array is mostly hits.
    // So the cycles of waiting are compared too.
    let mut cycles_in_caches = 0.0;
    let mut cycles_in_memory = 0.0;
    for access in accesses {
        let sample = access.sample;
        let Some(latency) = sample.hardware().and_then(|detail| detail.latency_cycles) else {
            continue;
        };
        let cycles = f64::from(latency) * sample.period as f64 * sample.weight as f64;
        if access.locality == Locality::Cached {
            cycles_in_caches += cycles;
        } else {
            cycles_in_memory += cycles;
        }
    }
    cycles_in_memory <= (1.0 - NEARLY_ALL) * cycles_in_caches
}

/// Returns half of one CPU's share of the last level of cache, within bounds.
fn cache_bytes_of_a_thread(topology: &Topology) -> u64 {
    let cpus_in_a_node = topology.nodes.iter().map(|node| node.cpus.len()).max();
    let sharers = cpus_in_a_node.unwrap_or(1).max(1) as u64;
    let own_share = topology.cache_bytes.unwrap_or(0) / sharers;
    (own_share / 2).clamp(LEAST_CACHE_BYTES, MOST_CACHE_BYTES)
}

/// Estimates how much of one object a thread was using. `samples` are grouped by block, and there
/// is at least one.
fn bytes_in_use(profile: &Profile, samples: &[&Sample]) -> u64 {
    let object = &profile.objects[profile.object_of(samples[0])];
    // These are whole regions, such as a stack, of which a thread may use very little.
    if matches!(
        object.kind,
        ObjectKind::Allocator | ObjectKind::Binary | ObjectKind::Stack
    ) {
        return bytes_of_sampled_pages(profile, samples.iter().copied());
    }

    let mut sampled_blocks = 0;
    let mut bytes: u64 = 0;
    for of_block in samples.chunk_by(|left, right| left.instance == right.instance) {
        sampled_blocks += 1;
        bytes = bytes.saturating_add(extent_in_use(profile, of_block));
    }

    // If blocks are seldom sampled twice, most of those in use were not sampled at all.
    if sampled_blocks * 2 > samples.len() {
        return bytes.max(peak_bytes(object));
    }
    bytes
}

/// Returns the bytes of an object that were alive when its process's heap was largest.
pub fn peak_bytes(object: &Object) -> u64 {
    object.allocated.map_or(0, |allocated| allocated.peak_bytes)
}

/// Estimates how much of one block a thread was using, from at least one sample.
fn extent_in_use(profile: &Profile, samples: &[&Sample]) -> u64 {
    if samples.len() < ENOUGH_TO_SHOW_EXTENT {
        return profile.instance_of(samples[0]).size;
    }
    let mut lowest = u64::MAX;
    let mut highest = 0;
    for sample in samples {
        lowest = lowest.min(sample.address.0);
        highest = highest.max(sample.address.0);
    }
    (highest - lowest).saturating_add(LINE_BYTES)
}
