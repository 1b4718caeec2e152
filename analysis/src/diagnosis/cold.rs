//! Finds large objects that are kept in DRAM and hardly used.
//!
//! An object is cold if it has far fewer accesses for each byte than the program's memory as a
//! whole, over the whole run. Most pages of any large object have no sample, so pages are never
//! counted. The samples of pools' objects and named ranges count for the block that holds them.

use super::advice::Advice;
use super::finding::{Conclusion, Finding, FindingDetail};
use super::sizes::{is_asked_for, resident_bytes, samples_with_held};
use crate::counting::{Proportion, saturating_sum, share};
use crate::traffic::{NodeView, weight_of};
use memprof_profile::{Frame, Object, ObjectIndex, ObjectKind, Profile};
use memprof_trace::Time;
use std::collections::{BTreeMap, BTreeSet};

/// A block smaller than this is not worth calling cold.
const LARGE_BYTES: u64 = 32 << 20;
/// A cold object has less than this share of the whole program's accesses for each byte.
const COLD_DENSITY: f64 = 0.2;
/// The cold objects together have less than this share of the samples, so moving them costs little.
const COLD_SHARE: f64 = 0.05;
/// A block is kept if it lives for the run's length divided by this.
const KEPT_LIFETIME_DIVISOR: u64 = 10;

/// Looks for cold objects, if the machine has somewhere slower to put them. `is_spoken_for` tells
/// whether an object has other advice already.
pub fn find_cold(view: &NodeView, is_spoken_for: impl Fn(ObjectIndex) -> bool) -> Option<Finding> {
    let profile = view.profile;
    let mut nodes = profile
        .runs
        .iter()
        .flat_map(|run| &run.setup.topology.nodes);
    let slow_node = nodes.find(|node| node.kind.is_slow())?;

    // Samples that a cache served would make all of the memory seem idle.
    let hits = weight_of(view.accesses.iter().filter(|access| access.is_cached));
    let all_samples = profile.total.samples.saturating_sub(hits);
    let all_bytes =
        saturating_sum((0..profile.objects.len()).map(|index| resident_bytes(view, index)));
    let unlocated = profile.unlocated_pool_samples();
    let mut candidates = Vec::new();
    for (index, object) in profile.objects.iter().enumerate() {
        let is_in_dram = object.tally().places.tiered == 0;
        if !is_large_and_kept(object, profile.duration)
            || !is_in_dram
            || is_spoken_for(index)
            || is_in_use(object)
            || !lies_in_dram(profile, object)
        {
            continue;
        }
        let bytes = resident_bytes(view, index);
        let samples = samples_with_held(object).saturating_add(unlocated);
        // With few samples in the run, an object that has none may still be busy.
        let highest_share = Proportion::of_samples(profile, samples.min(all_samples), all_samples)
            .interval()
            .high;
        if bytes >= LARGE_BYTES / 2 && highest_share < COLD_DENSITY * share(bytes, all_bytes) {
            candidates.push((highest_share / bytes as f64, index));
        }
    }
    let seeming_cold: BTreeSet<ObjectIndex> = candidates.iter().map(|&(_, index)| index).collect();
    let fillings_of_busy = fillings_that_may_hide_others(profile, &seeming_cold);
    candidates.retain(|&(_, index)| {
        let is_twin = |own: Filling| fillings_of_busy.iter().any(|busy| own.is_beside(busy));
        !Filling::of(profile, index).is_some_and(is_twin)
    });
    candidates.sort_by(|left, right| left.0.total_cmp(&right.0));

    let mut objects = Vec::new();
    let mut their_samples = 0;
    for (_, index) in candidates {
        let with_this = their_samples + samples_with_held(&profile.objects[index]);
        if share(with_this, all_samples) < COLD_SHARE {
            objects.push(index);
            their_samples = with_this;
        }
    }
    if objects.is_empty() {
        return None;
    }

    let accesses = objects.iter().flat_map(|&object| view.accesses_of(object));
    let samples = accesses.map(|access| access.sample).collect();
    let conclusion = Conclusion {
        detail: FindingDetail::Cold {
            bytes: saturating_sum(objects.iter().map(|&index| resident_bytes(view, index))),
        },
        advice: vec![Advice::Demote {
            node: slow_node.id,
            kind: slow_node.kind,
        }],
        evidence: Proportion::of_samples(profile, their_samples, all_samples),
        objects,
        gain: None,
    };
    Some(Finding::new(profile, conclusion, samples))
}

/// Tells whether most of an object was measured to be in use, however few samples it has.
fn is_in_use(object: &Object) -> bool {
    let Some(resident) = &object.resident else {
        return false;
    };
    resident
        .used
        .is_some_and(|used| used.at_least > resident.bytes() / 2)
}

/// An object that no census found is taken to.
fn lies_in_dram(profile: &Profile, object: &Object) -> bool {
    let Some(resident) = &object.resident else {
        return true;
    };
    let is_slow = |id| {
        profile.runs[0]
            .setup
            .topology
            .node(id)
            .is_some_and(|node| node.kind.is_slow())
    };
    let parts = resident
        .by_node
        .0
        .iter()
        .filter(|(node, _)| node.is_some_and(is_slow));
    saturating_sum(parts.map(|&(_, bytes)| bytes)) <= resident.bytes() / 2
}

/// Returns each array that has hardly any samples and yet may be busy, with the sampled array that
/// it seems to be swept beside.
pub fn busy_twins(profile: &Profile) -> BTreeMap<ObjectIndex, ObjectIndex> {
    let busy = fillings_that_may_hide_others(profile, &BTreeSet::new());
    let samples_of = |index: ObjectIndex| profile.objects[index].tally().samples;

    let mut twins = BTreeMap::new();
    for (index, object) in profile.objects.iter().enumerate() {
        if !is_large_and_kept(object, profile.duration) {
            continue;
        }
        let Some(own) = Filling::of(profile, index) else {
            continue;
        };
        let beside = busy.iter().filter(|other| own.is_beside(other));
        if let Some(twin) = beside
            .map(|other| other.object)
            .max_by_key(|&other| samples_of(other))
            && (samples_of(index) as f64) < COLD_DENSITY * samples_of(twin) as f64
        {
            twins.insert(index, twin);
        }
    }
    twins
}

/// How the program's own code filled an object.
struct Filling<'a> {
    object: ObjectIndex,
    block_bytes: u64,
    line: &'a Frame,
}

impl<'a> Filling<'a> {
    /// Returns `None` if that was not seen, or if a library's function such as `memset` did it.
    fn of(profile: &'a Profile, index: ObjectIndex) -> Option<Filling<'a>> {
        let allocated = profile.objects[index].allocated?;
        let fault_stacks = profile.kernel.fault_stacks_of(index).iter();
        let busiest = fault_stacks.max_by_key(|stack| stack.faults);
        let of_huge_page = profile.kernel.first_huge_faults.get(&index).copied();
        let code = of_huge_page.or(busiest.map(|busiest| busiest.stack))?;
        let line = profile.stacks.frames(code).next()?;
        (!line.is_library()).then_some(Filling {
            object: index,
            block_bytes: allocated.mean_bytes(),
            line,
        })
    }

    /// Tells whether two arrays look like those that one loop sweeps side by side.
    fn is_beside(&self, other: &Filling) -> bool {
        self.block_bytes == other.block_bytes
            && self.line.function() == other.line.function()
            && self.line.source.line != other.line.source.line
    }
}

/// A loop that waits for its arrays is sampled in each of them. One that does not may always be
/// caught at the same access, and then its other arrays have no samples however busy they are.
fn fillings_that_may_hide_others<'a>(
    profile: &'a Profile,
    seeming_cold: &BTreeSet<ObjectIndex>,
) -> Vec<Filling<'a>> {
    let mut fillings = Vec::new();
    for (index, object) in profile.objects.iter().enumerate() {
        let tally = object.tally();
        let is_seldom_stalled = 2 * tally.stalled < tally.samples;
        if is_seldom_stalled
            && is_large_and_kept(object, profile.duration)
            && !seeming_cold.contains(&index)
        {
            fillings.extend(Filling::of(profile, index));
        }
    }
    fillings
}

fn is_large_and_kept(object: &Object, duration: Time) -> bool {
    let Some(allocated) = object.allocated.filter(|allocated| allocated.count > 0) else {
        // This is a mapping of a program that was attached to.
        return object.kind == ObjectKind::Mmap && object.resident_bytes() >= Some(LARGE_BYTES);
    };
    if !is_asked_for(object) || allocated.bytes / allocated.count < LARGE_BYTES {
        return false;
    }
    if object.kind == ObjectKind::Static || allocated.unfreed_bytes > 0 {
        return true;
    }

    // The second bucket of lifetimes starts at a microsecond, and each later one at ten times more.
    let mut bucket_start_ns = 1000;
    for &blocks in &allocated.lifetimes[1..] {
        if blocks > 0 && bucket_start_ns >= duration.0 / KEPT_LIFETIME_DIVISOR {
            return true;
        }
        bucket_start_ns *= 10;
    }
    false
}
