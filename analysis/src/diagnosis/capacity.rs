//! Finds memory that is held badly: given back and faulted in again at every step, or kept in DRAM
//! and hardly used.
//!
//! An object's *blocks* are its separate allocations. A long run keeps only some samples, and each
//! one's *weight* is how many it stands for.

use super::advice::Advice;
use super::finding::{Conclusion, Finding, FindingDetail};
use crate::counting::{Frequencies, Proportion, saturating_sum, share};
use crate::kernel;
use memprof_profile::{Allocated, Object, ObjectIndex, ObjectKind, Profile, Sample};
use memprof_trace::Time;
use memprof_trace::machine::PageSize;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// From this size on, glibc may give a freed block back to the kernel.
const RETURNED_BYTES: u64 = 128 << 10;
/// An object is reallocated only if it has this many blocks.
const MANY_ALLOCATIONS: u64 = 10;
/// An object is reallocated only if each page that it holds at once is faulted in this many times.
const FAULTS_FOR_EACH_PAGE: u64 = 5;
/// Reallocation is worth a word only if it causes this many faults.
const MANY_FAULTS: u64 = 10_000;
/// Reallocation is worth a word only if it causes this share of the objects' faults.
const NOTICEABLE_FAULT_SHARE: f64 = 0.25;
/// Reallocation is worth a word only if the kernel took this share of the CPU time.
const NOTICEABLE_KERNEL_SHARE: f64 = 0.05;

/// A block smaller than this is not worth calling cold.
const LARGE_BYTES: u64 = 32 << 20;
/// A cold object has less than this share of the later half of the samples.
const COLD_LATE_SHARE: f64 = 0.005;
/// A cold object has less than this share of the earlier half, in which it may have been filled.
const COLD_EARLY_SHARE: f64 = 0.3;
/// The later half must have this many kept samples for their absence to mean anything.
const ENOUGH_TO_CALL_COLD: usize = 400;
/// A block is kept if it lives for the run's length divided by this.
const KEPT_LIFETIME_DIVISOR: u64 = 10;

/// Looks for large blocks that are allocated, faulted in and freed, again and again.
pub fn find_reallocated(profile: &Profile) -> Option<Finding> {
    let mut objects = Vec::new();
    for (index, object) in profile.objects.iter().enumerate() {
        if is_faulted_in_repeatedly(object, profile.page_size()) {
            objects.push(index);
        }
    }
    objects.sort_by_key(|&index| Reverse(profile.objects[index].faults().minor));

    let their_faults = saturating_sum(
        objects
            .iter()
            .map(|&index| profile.objects[index].faults().minor),
    );
    let all_faults = saturating_sum(profile.objects.iter().map(|object| object.faults().minor));
    let kernel_share = kernel::share_of_cpu_time(profile)?;
    if their_faults < MANY_FAULTS
        || kernel_share < NOTICEABLE_KERNEL_SHARE
        || share(their_faults, all_faults) < NOTICEABLE_FAULT_SHARE
    {
        return None;
    }

    let conclusion = Conclusion {
        detail: FindingDetail::Reallocated { kernel_share },
        objects,
        advice: vec![Advice::Retain],
        evidence: Proportion::exact(their_faults, profile.kernel.faults.minor),
    };
    Some(finding_from_all_samples(profile, conclusion))
}

/// Looks for large objects that are kept and hardly used, if the machine has somewhere slower to
/// put them.
pub fn find_cold(profile: &Profile) -> Option<Finding> {
    let mut nodes = profile
        .runs
        .iter()
        .flat_map(|run| &run.setup.topology.nodes);
    let slow_node = nodes.find(|node| node.kind.is_slow())?;

    let (earlier, later) = profile.samples.split_at(halfway(profile));
    if later.len() < ENOUGH_TO_CALL_COLD {
        return None;
    }
    let early_use = HalfOfTheRun::new(profile, earlier);
    let late_use = HalfOfTheRun::new(profile, later);

    let mut objects = Vec::new();
    let mut bytes: u64 = 0;
    for (index, object) in profile.objects.iter().enumerate() {
        let Some(allocated) = own_blocks(object) else {
            continue;
        };
        // Address space that was never touched takes no memory.
        let is_resident =
            early_use.weight_of(index) > 0 || has_faulted_in_much(object, profile.page_size());
        let is_in_dram = object.tally().places.tiered == 0;
        let is_idle = late_use.share_of(index) < COLD_LATE_SHARE
            && early_use.share_of(index) < COLD_EARLY_SHARE;
        if is_resident
            && is_in_dram
            && is_idle
            && is_large_and_kept(object.kind, allocated, profile.duration)
        {
            objects.push(index);
            bytes = bytes.saturating_add(allocated.bytes);
        }
    }
    if objects.is_empty() {
        return None;
    }

    let conclusion = Conclusion {
        detail: FindingDetail::Cold { bytes },
        advice: vec![Advice::Demote {
            node: slow_node.id,
            kind: slow_node.kind,
        }],
        evidence: Proportion {
            part: saturating_sum(objects.iter().map(|&index| late_use.weight_of(index))),
            whole: late_use.all_weight,
            observed: later.len() as u64,
        },
        objects,
    };
    Some(finding_from_all_samples(profile, conclusion))
}

/// Returns the totals of an object's blocks, if it has any and the program itself asked for them.
fn own_blocks(object: &Object) -> Option<Allocated> {
    if !matches!(
        object.kind,
        ObjectKind::Heap | ObjectKind::Mmap | ObjectKind::Static
    ) {
        return None;
    }
    object.allocated.filter(|allocated| allocated.count > 0)
}

fn finding_from_all_samples(profile: &Profile, conclusion: Conclusion) -> Finding {
    let objects: FxHashSet<ObjectIndex> = conclusion.objects.iter().copied().collect();
    let samples = profile.samples.iter();
    let their_samples = samples.filter(|sample| objects.contains(&profile.object_of(sample)));
    Finding::new(profile, conclusion, their_samples.collect())
}

fn is_faulted_in_repeatedly(object: &Object, page_size: PageSize) -> bool {
    let Some(allocated) = own_blocks(object) else {
        return false;
    };
    let block_bytes = allocated.bytes / allocated.count;
    let held_bytes = block_bytes
        .max(allocated.peak_bytes)
        .max(allocated.unfreed_bytes);
    let held_pages = held_bytes / page_size.bytes();
    allocated.count >= MANY_ALLOCATIONS
        && block_bytes >= RETURNED_BYTES
        && object.faults().minor / FAULTS_FOR_EACH_PAGE >= held_pages
}

/// Tells whether an object took enough faults to fill a large block, if each brought a huge page.
fn has_faulted_in_much(object: &Object, page_size: PageSize) -> bool {
    let huge_page_bytes = page_size.bytes() * page_size.pages_in_a_huge_page();
    object.faults().minor >= LARGE_BYTES.div_ceil(huge_page_bytes)
}

fn is_large_and_kept(kind: ObjectKind, allocated: Allocated, duration: Time) -> bool {
    if allocated.bytes / allocated.count < LARGE_BYTES {
        return false;
    }
    if kind == ObjectKind::Static || allocated.unfreed_bytes > 0 {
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

/// Returns how many of the first kept samples stand for the earlier half of all the samples.
fn halfway(profile: &Profile) -> usize {
    let half = profile.total.samples / 2;
    let mut weight_so_far = 0;
    for (position, sample) in profile.samples.iter().enumerate() {
        weight_so_far += sample.weight;
        if weight_so_far > half {
            return position;
        }
    }
    profile.samples.len()
}

/// How much each object was used in one half of the run.
struct HalfOfTheRun {
    objects: Frequencies<ObjectIndex>,
    all_weight: u64,
}

impl HalfOfTheRun {
    fn new(profile: &Profile, samples: &[Sample]) -> HalfOfTheRun {
        let mut objects = Frequencies::default();
        for sample in samples {
            objects.add(profile.object_of(sample), sample.weight);
        }
        HalfOfTheRun {
            all_weight: objects.total_weight(),
            objects,
        }
    }

    fn weight_of(&self, object: ObjectIndex) -> u64 {
        self.objects.weight_of(&object).unwrap_or(0)
    }

    fn share_of(&self, object: ObjectIndex) -> f64 {
        share(self.weight_of(object), self.all_weight)
    }
}
