//! Reasons about which accesses a cache served, in which case the page's node hardly matters.
//!
//! Hardware samples say which level served them. A timer cannot tell a cache hit from DRAM, so a
//! timed access is taken for a hit in three cases:
//!
//! - Its object is tiny.
//! - Its page is *hot*: its thread comes back to that page too often for it to be pushed out.
//! - No other node writes its object, and its thread's *working set*, which is everything that the
//!   thread was using at the time, fits.
//!
//! An object is made of *blocks*, one for each allocation. A long run's profile is *thinned*: it
//! keeps only some samples, each weighted by how many it stands for, and a few *windows* of time
//! whole.

use super::access::{Access, by_block, weight_of, weighted_places};
use crate::counting::{Frequencies, saturating_sum, share};
use memprof_profile::{Object, ObjectKind, Profile, Sample};
use memprof_trace::topology::{Locality, Topology};
use memprof_trace::{NodeId, ThreadId};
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
/// An object no larger than this stays in a core's own cache, whatever else streams past.
const TINY_BYTES: u64 = 64 << 10;
/// Fewer samples than this say little of how much of a block was used, or of how hot a page is.
const ENOUGH_TO_SHOW_USE: usize = 4;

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
            // With a handful of samples, most of what the thread used went unseen.
            let is_known = of_period.len() >= 2 * ENOUGH_TO_SHOW_USE;
            // At a lowered rate even a busy thread may have so few, so earlier periods must tell.
            let lowered_at = profile.weights.lowered_at;
            if !is_known && lowered_at.is_some_and(|time| of_period[0].time >= time) {
                continue;
            }
            let topology = &profile.setup_of(period.thread).topology;
            fits.insert(
                period,
                is_known && bytes <= cache_bytes_of_a_thread(topology),
            );
        }
        WorkingSets { fits }
    }

    /// Marks the timed accesses to one object that a cache is reasoned to have served. They are
    /// grouped by block, and there is at least one.
    pub fn mark_hits(&self, profile: &Profile, accesses: &mut [Access]) {
        if has_hardware_samples(accesses) {
            return;
        }
        let object = &profile.objects[accesses[0].block.object];
        let all_hit = (!is_region(object) && is_tiny(object, accesses))
            || (!is_written_across_nodes(accesses) && self.share_that_fits(accesses) >= NEARLY_ALL);

        for block in accesses.chunk_by_mut(|left, right| left.block_id == right.block_id) {
            let samples = block.iter().map(|access| access.sample);
            if all_hit || (is_region(object) && bytes_of_pages(profile, samples) <= TINY_BYTES) {
                for access in block {
                    access.is_cached = true;
                }
            } else {
                mark_hot_pages(profile, block);
            }
        }
    }

    /// Returns the share of the steady accesses that were made while the working set fitted.
    fn share_that_fits(&self, accesses: &[Access]) -> f64 {
        let mut judged_weight = 0;
        let mut fitting_weight = 0;
        for access in accesses.iter().filter(|access| !access.is_set_up) {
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

/// If a page has one in N of a thread's samples, the thread goes through about N pages before it
/// comes back to that one. The page is hot if so many fit in the cache.
fn mark_hot_pages(profile: &Profile, block: &mut [Access]) {
    if block.len() < ENOUGH_TO_SHOW_USE {
        return;
    }
    let page_size = profile.page_size();
    let key_of = |access: &Access| {
        (
            access.sample.thread,
            page_size.page_of(access.sample.address),
        )
    };
    let mut counts: FxHashMap<(ThreadId, u64), usize> = FxHashMap::default();
    for access in block.iter() {
        *counts.entry(key_of(access)).or_default() += 1;
    }

    let pages_that_fit = LEAST_CACHE_BYTES / page_size.bytes();
    for access in block {
        let count = counts[&key_of(access)];
        let weight = (count as u64).saturating_mul(access.sample.weight);
        let thread_weight = profile.thread(access.sample.thread).places.all();
        if count >= ENOUGH_TO_SHOW_USE && weight.saturating_mul(pages_that_fit) >= thread_weight {
            access.is_cached = true;
        }
    }
}

/// Tells whether an object lives in a cache. `accesses` are its own, with the hits marked.
pub fn is_cache_resident(accesses: &[Access]) -> bool {
    let steady: Vec<Access> = accesses
        .iter()
        .filter(|access| !access.is_set_up)
        .copied()
        .collect();
    if has_hardware_samples(&steady) {
        return is_served_by_caches(&steady);
    }

    // A line that one node writes and another uses has to travel, however hot it is.
    let mut hits: Vec<&Access> = steady.iter().filter(|access| access.is_cached).collect();
    let line_of = |access: &Access| (access.block_id, access.sample.address.0 / LINE_BYTES);
    hits.sort_by_key(|access| line_of(access));
    let lines = hits.chunk_by(|left, right| line_of(left) == line_of(right));
    let staying = lines.filter(|line| !has_a_write_and_two_users(line.iter().copied()));
    share(weight_of(staying.flatten().copied()), weight_of(&steady)) >= NEARLY_ALL
}

fn has_hardware_samples(accesses: &[Access]) -> bool {
    accesses
        .iter()
        .any(|access| access.sample.hardware().is_some())
}

fn has_a_write_and_two_users<'a>(accesses: impl Iterator<Item = &'a Access<'a>>) -> bool {
    let mut is_written = false;
    let mut users: Frequencies<Option<NodeId>> = Frequencies::default();
    let mut threads: Frequencies<ThreadId> = Frequencies::default();
    for access in accesses {
        is_written |= access.sample.write;
        users.add(access.user, 1);
        threads.add(access.sample.thread, 1);
    }
    // One thread that changes node takes its lines along only once.
    is_written && users.distinct() > 1 && threads.distinct() > 1
}

/// Tells whether a write from one node may take a block's lines away from another.
fn is_written_across_nodes(accesses: &[Access]) -> bool {
    by_block(accesses)
        .any(|block| has_a_write_and_two_users(block.iter().filter(|access| !access.is_set_up)))
}

/// Tells whether an object is a whole region, such as a stack, of which very little may be in use.
fn is_region(object: &Object) -> bool {
    matches!(
        object.kind,
        ObjectKind::Allocator | ObjectKind::Binary | ObjectKind::Stack
    )
}

fn is_tiny(object: &Object, accesses: &[Access]) -> bool {
    let sizes = by_block(accesses).map(|block| block[0].block.size);
    saturating_sum(sizes).max(peak_bytes(object)) <= TINY_BYTES
}

/// Estimates the bytes of all the pages that were in use, sampled or not, by Chao's formula. If
/// pages are seldom sampled twice, most of them were not sampled at all.
fn bytes_of_pages<'a>(profile: &Profile, samples: impl Iterator<Item = &'a Sample>) -> u64 {
    let page_size = profile.page_size();
    let mut pages: Vec<u64> = samples
        .map(|sample| page_size.page_of(sample.address))
        .collect();
    pages.sort_unstable();

    let mut seen: u64 = 0;
    let mut seen_once: u64 = 0;
    let mut seen_twice: u64 = 0;
    for of_page in pages.chunk_by(|left, right| left == right) {
        seen += 1;
        seen_once += u64::from(of_page.len() == 1);
        seen_twice += u64::from(of_page.len() == 2);
    }
    let unseen = seen_once * seen_once.saturating_sub(1) / (2 * (seen_twice + 1));
    (seen + unseen).saturating_mul(page_size.bytes())
}

/// Tells from hardware samples whether caches served nearly every access, and nearly all the
/// waiting.
fn is_served_by_caches(accesses: &[Access]) -> bool {
    let places = weighted_places(accesses);
    if share(places.cached, places.placed()) < NEARLY_ALL {
        return false;
    }

    // If the hardware samples fast accesses as well as slow ones, even a huge array is mostly hits.
    // So the cycles of waiting are compared too.
    let mut cycles_in_caches = 0.0;
    let mut cycles_in_memory = 0.0;
    for access in accesses {
        let sample = access.sample;
        let Some(latency) = sample.latency_cycles() else {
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

/// Estimates how much of one object some samples were drawn from. They are grouped by block, and
/// there is at least one.
fn bytes_in_use(profile: &Profile, samples: &[&Sample]) -> u64 {
    let object = &profile.objects[profile.object_of(samples[0])];
    if is_region(object) {
        return bytes_of_pages(profile, samples.iter().copied());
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
    if samples.len() < ENOUGH_TO_SHOW_USE {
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
