//! A timer cannot tell a cache hit from DRAM. An object is taken to live in a cache if no other node writes it and
//! everything that its thread was using at the time fits.

use super::Access;
use crate::tally::by_frequency;
use crate::units::share;
use memprof_profile::{ObjectIndex, ObjectKind, Profile, Sample};
use memprof_trace::topology::{Locality, Topology};
use memprof_trace::{PAGE_SIZE, ThreadId};
use std::collections::{HashMap, HashSet};

const WINDOW_NS: u64 = 250_000_000;
const NEARLY_ALL: f64 = 0.9;

pub struct WorkingSets(HashSet<(ThreadId, u64)>);

fn window(sample: &Sample) -> (ThreadId, u64) {
    (sample.thread, sample.time.0 / WINDOW_NS)
}

/// Half of one CPU's share of the last level, and no more than the private caches of a large core could back up.
fn budget(topology: &Topology) -> u64 {
    let sharers = topology
        .nodes
        .iter()
        .map(|node| node.cpus.len())
        .max()
        .unwrap_or(1)
        .max(1);
    (topology.cache_bytes.unwrap_or(0) / sharers as u64 / 2).clamp(512 << 10, 2 << 20)
}

/// What a thread's samples of one object suggest that it was using.
fn bytes_in_use(profile: &Profile, object: ObjectIndex, samples: &[&Sample]) -> u64 {
    let object = &profile.objects[object];
    if matches!(
        object.kind,
        ObjectKind::Allocator | ObjectKind::Binary | ObjectKind::Stack
    ) {
        return by_frequency(samples.iter().map(|sample| sample.address.page())).len() as u64
            * PAGE_SIZE;
    }
    let mut extents: HashMap<u32, (u64, u64, u64)> = HashMap::new();
    for sample in samples {
        let (low, high, count) = extents.entry(sample.instance).or_insert((u64::MAX, 0, 0));
        (*low, *high, *count) = (
            sample.address.0.min(*low),
            sample.address.0.max(*high),
            *count + 1,
        );
    }
    // A few samples say little of how much of a block was used.
    let extent = |(&instance, &(low, high, count)): (&u32, &(u64, u64, u64))| {
        if count < 4 {
            profile.instances[instance as usize].size
        } else {
            high - low + 64
        }
    };
    let seen = extents.iter().map(extent).fold(0, u64::saturating_add);
    // If blocks are seldom sampled twice, most of those in use were not sampled at all.
    let unseen = object
        .allocated
        .filter(|_| extents.len() * 2 > samples.len())
        .map_or(0, |allocated| allocated.peak_bytes);
    seen.max(unseen)
}

impl WorkingSets {
    pub fn new(profile: &Profile) -> WorkingSets {
        let mut windows: HashMap<(ThreadId, u64), HashMap<ObjectIndex, Vec<&Sample>>> =
            HashMap::new();
        for sample in &profile.samples {
            windows
                .entry(window(sample))
                .or_default()
                .entry(profile.instance_of(sample).object)
                .or_default()
                .push(sample);
        }
        let fits =
            |((thread, _), objects): &((ThreadId, u64), HashMap<ObjectIndex, Vec<&Sample>>)| {
                let bytes = objects
                    .iter()
                    .map(|(&object, samples)| bytes_in_use(profile, object, samples))
                    .fold(0, u64::saturating_add);
                bytes <= budget(&profile.setup_of(*thread).topology)
            };
        WorkingSets(
            windows
                .into_iter()
                .filter(fits)
                .map(|(window, _)| window)
                .collect(),
        )
    }

    /// `accesses` are one object's, grouped by instance.
    pub fn holds(&self, accesses: &[Access]) -> bool {
        let nearly_all = |test: &dyn Fn(&Access) -> bool| {
            share(
                accesses.iter().filter(|access| test(access)).count() as u64,
                accesses.len() as u64,
            ) >= NEARLY_ALL
        };
        if accesses
            .iter()
            .any(|access| access.sample.hardware().is_some())
        {
            // Unfiltered, even a huge array is mostly hits. What matters is where its waiting was.
            let wait = |cached: bool| -> f64 {
                let samples = accesses
                    .iter()
                    .filter(|access| (access.locality == Locality::Cached) == cached)
                    .map(|access| access.sample);
                samples
                    .filter_map(|sample| {
                        Some(f64::from(sample.hardware()?.latency_cycles?) * sample.period as f64)
                    })
                    .sum()
            };
            return nearly_all(&|access| access.locality == Locality::Cached)
                && wait(false) <= (1.0 - NEARLY_ALL) * wait(true);
        }
        !is_written_across_nodes(accesses)
            && nearly_all(&|access| self.0.contains(&window(access.sample)))
    }
}

/// Whether a write from one node takes an instance's lines away from another.
pub fn is_written_across_nodes(accesses: &[Access]) -> bool {
    let is_contended = |instance: &[Access]| {
        instance.iter().any(|access| access.sample.write)
            && instance
                .iter()
                .any(|access| access.node != instance[0].node)
    };
    accesses
        .chunk_by(|left, right| left.sample.instance == right.sample.instance)
        .any(is_contended)
}
