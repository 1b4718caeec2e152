//! Finds memory that is given back to the kernel and faulted in again, over and over.
//!
//! An object's *blocks* are its separate allocations. Its *needless* faults are those beyond the
//! ones that bring in what it holds at one time.

use super::advice::Advice;
use super::finding::{Conclusion, Finding, FindingDetail};
use super::gain::{Gain, GainBasis};
use super::sizes::{bytes_at_once, faulted_bytes};
use crate::counting::{Proportion, saturating_sum};
use crate::kernel;
use crate::traffic::NodeView;
use memprof_profile::{Object, ObjectIndex, ObjectKind, Profile};
use std::cmp::Reverse;

/// A block that grows by doubling faults in up to this many times what it holds in the end.
const GROWTH_FACTOR: u64 = 2;
/// A page that is read before it is written faults twice. Any more have another cause, such as a
/// fork.
const MOST_FAULTS_OF_A_NEW_PAGE: f64 = 2.0;
/// Faulting a page in and giving it back takes no longer than this for each byte, even in a virtual
/// machine. Any more of the kernel's time went on something else, such as input and output.
const MOST_NS_FOR_EACH_BYTE: f64 = 1.0;
/// Reallocation is worth a word only if it takes this share of the CPU time.
const NOTICEABLE_SHARE: f64 = 0.05;
/// The kernel accounts CPU time in ticks of up to 10 ms, so less than this is not known well.
const NOTICEABLE_NS: f64 = 20e6;
/// A block smaller than this is cheaper to allocate again than to retain.
const WORTH_RETAINING_BYTES: u64 = 64 << 10;
/// Clearing memory is at least this many times as fast as faulting it in.
const CLEARING_IS_FASTER_BY: u64 = 4;
/// An object is not named if the worst one has more than this many times its needless faults.
const TRIFLING_RATIO: u64 = 100;

/// Looks for blocks whose page faults cost a noticeable share of the run, and need not happen.
pub fn find_reallocated(view: &NodeView) -> Option<Finding> {
    let profile = view.profile;
    let mut needless: Vec<(ObjectIndex, u64)> = (0..profile.objects.len())
        .filter_map(|object| Some((object, needless_bytes(view, object)?)))
        .collect();
    needless.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let &(_, most_bytes) = needless.first()?;
    needless.retain(|&(_, bytes)| bytes >= most_bytes / TRIFLING_RATIO);

    let time = kernel::cpu_time(profile)?;
    let their_bytes = saturating_sum(needless.iter().map(|&(_, bytes)| bytes)) as f64;
    let all_bytes = faulted_bytes(profile, profile.kernel.faults) as f64;
    let share_of_faults = (their_bytes / all_bytes.max(1.0)).min(1.0);
    let at_most_ns = time.kernel_ns * share_of_faults;
    let likely_ns = at_most_ns.min(their_bytes * MOST_NS_FOR_EACH_BYTE);
    if likely_ns < NOTICEABLE_NS.max(NOTICEABLE_SHARE * time.all_ns) {
        return None;
    }

    let objects: Vec<ObjectIndex> = needless.into_iter().map(|(object, _)| object).collect();
    let their_faults = saturating_sum(
        objects
            .iter()
            .map(|&index| profile.objects[index].faults().minor),
    );
    let accesses = objects.iter().flat_map(|&object| view.accesses_of(object));
    let samples = accesses.map(|access| access.sample).collect();
    let conclusion = Conclusion {
        detail: FindingDetail::Reallocated {
            kernel_share: time.kernel_ns / time.all_ns,
        },
        advice: vec![Advice::Retain {
            can_be_planned: can_be_retained(&profile.objects[objects[0]], profile),
        }],
        objects,
        evidence: Proportion::exact(their_faults, profile.kernel.faults.minor),
        gain: Some(Gain {
            estimate: Some(likely_ns / time.all_ns),
            at_most: time.kernel_ns / time.all_ns,
            basis: GainBasis::PageFaults,
        }),
    };
    Some(Finding::new(profile, conclusion, samples))
}

/// Tells whether a plan that retains an object's blocks is sure to gain. The library can keep only
/// heap blocks, spends a microsecond on each, and must clear all of one that `calloc` is to return.
pub fn can_be_retained(object: &Object, profile: &Profile) -> bool {
    let allocated = object.allocated.unwrap_or_default();
    object.kind == ObjectKind::Heap
        && allocated.mean_bytes() >= WORTH_RETAINING_BYTES
        && faulted_bytes(profile, object.faults()) >= allocated.bytes / CLEARING_IS_FASTER_BY
}

/// Returns the bytes that an object faulted in needlessly, if it is reallocated at all.
fn needless_bytes(view: &NodeView, index: ObjectIndex) -> Option<u64> {
    let object = &view.profile.objects[index];
    let has_several_blocks = object.allocated?.count > 1;
    let can_be_kept = matches!(object.kind, ObjectKind::Heap | ObjectKind::Mmap);
    if !has_several_blocks || !can_be_kept || object.faults().minor == 0 {
        return None;
    }

    // Faults beyond the blocks' own size do not show that pages were given back.
    let faulted = faulted_bytes(view.profile, object.faults());
    let brought_in = faulted.min(object.allocated?.bytes);
    let held = bytes_at_once(view, index);
    if brought_in <= held.saturating_mul(GROWTH_FACTOR) {
        return None;
    }

    let faults_of_a_page = (faulted as f64 / brought_in as f64).min(MOST_FAULTS_OF_A_NEW_PAGE);
    Some(((brought_in - held) as f64 * faults_of_a_page) as u64)
}
