//! Estimates how much memory an object takes. An object's *blocks* are its separate allocations.

use crate::counting::saturating_sum;
use crate::traffic::{NodeView, by_block, peak_bytes};
use memprof_profile::{Faults, Object, ObjectIndex, ObjectKind, Profile};

/// Estimates the most bytes that an object has at one time.
pub fn bytes_at_once(view: &NodeView, index: ObjectIndex) -> u64 {
    let object = &view.profile.objects[index];
    let sizes = by_block(view.accesses_of(index)).map(|block| block[0].block.size);
    let Some(allocated) = object.allocated.filter(|allocated| allocated.count > 0) else {
        return saturating_sum(sizes);
    };
    // Its own peak need not be when the whole heap was largest.
    let one_block = sizes
        .max()
        .unwrap_or(0)
        .max(allocated.bytes / allocated.count);
    one_block
        .max(peak_bytes(object))
        .max(allocated.unfreed_bytes)
}

/// Returns how many of those bytes have pages, which is estimated if no census found the object.
/// One that a system call filled may show no faults, so one that was sampled counts whole.
pub fn resident_bytes(view: &NodeView, index: ObjectIndex) -> u64 {
    let object = &view.profile.objects[index];
    let faulted = faulted_bytes(view.profile, object.faults());
    if let Some(counted) = object
        .resident_bytes()
        .filter(|_| object.kind != ObjectKind::Pool)
    {
        // A census may have come before the object was filled.
        let live = object.allocated.map_or(0, |allocated| allocated.live_bytes);
        return counted.max(faulted.min(live));
    }
    if !is_asked_for(object) || (faulted == 0 && samples_with_held(object) == 0) {
        return 0;
    }
    match faulted {
        0 => bytes_at_once(view, index),
        _ => bytes_at_once(view, index).min(faulted),
    }
}

/// Returns the bytes that some faults brought in. Where the kernel did not say how large the pages
/// were, they are taken to be small.
pub fn faulted_bytes(profile: &Profile, faults: Faults) -> u64 {
    let of_known_size = faults
        .small_page_bytes
        .saturating_add(faults.huge_page_bytes);
    of_known_size.max(faults.minor.saturating_mul(profile.page_size().bytes()))
}

/// Counts an object's samples, with those of the pools' objects and named ranges in it.
pub fn samples_with_held(object: &Object) -> u64 {
    object
        .tally()
        .samples
        .saturating_add(object.details().held.samples)
}

/// Tells whether the program itself asked for an object's memory.
pub fn is_asked_for(object: &Object) -> bool {
    matches!(
        object.kind,
        ObjectKind::Heap | ObjectKind::Mmap | ObjectKind::Static
    )
}
