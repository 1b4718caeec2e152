//! Says how much memory each object really takes over time.
//!
//! A *footprint* is a size for each equal period of the run, so objects that are never alive
//! together can share the same room. Address space that has no pages takes none.

use crate::diagnosis::faulted_bytes;
use memprof_profile::{FOOTPRINT_PERIODS, Footprint, Object, ObjectKind, Profile};

/// The footprint of nothing.
pub const EMPTY_FOOTPRINT: Footprint = [0; FOOTPRINT_PERIODS];

/// Returns an object's resident bytes over time, without code and without the large ranges that the
/// program has named in it.
pub fn footprint_of(profile: &Profile, object: &Object) -> Footprint {
    let live = match (&object.details().footprint, object.allocated) {
        // A footprint allows for a block that came before its forerunner went, which the peak may
        // rule out.
        (Some(footprint), Some(allocated)) => {
            Some(footprint.map(|bytes| bytes.min(allocated.live_bytes)))
        }
        (Some(footprint), None) => Some(**footprint),
        (None, Some(allocated)) => Some([allocated.bytes; FOOTPRINT_PERIODS]),
        (None, None) => None,
    };
    let Some(resident) = &object.resident else {
        return live
            .filter(|_| may_have_gone_unseen(profile, object))
            .unwrap_or(EMPTY_FOOTPRINT);
    };

    let footprint = match (live, &resident.footprint) {
        // A segment outlives the process that made it, whose mapping is all that counts as alive.
        (Some(live), Some(counted)) if object.is_shared() => {
            let made = as_resident(profile, object, &live);
            std::array::from_fn(|period| made[period].max(counted[period]))
        }
        (Some(live), _) => as_resident(profile, object, &live),
        (None, Some(counted)) => **counted,
        (None, None) => [resident.bytes(); FOOTPRINT_PERIODS],
    };
    let not_its_own = resident.named_bytes.saturating_add(resident.code_bytes);
    footprint.map(|bytes| bytes.saturating_sub(not_its_own))
}

/// Scales an object's live bytes to its pages. Those can be more, if forked processes have copies.
fn as_resident(profile: &Profile, object: &Object, live: &Footprint) -> Footprint {
    let most_live = peak(live).max(1);
    // A census may have come before the object was filled, and the faults show the rest.
    let filled = faulted_bytes(profile, object.faults()).min(most_live);
    let most = object.resident_bytes().unwrap_or(0).max(filled);
    let scale = |bytes: u64| u128::from(bytes) * u128::from(most) / u128::from(most_live);
    live.map(|bytes| scale(bytes) as u64)
}

/// Tells whether an object that no census found must be taken to have had all its pages. It may
/// have lived between two censuses, or the recording may have none.
fn may_have_gone_unseen(profile: &Profile, object: &Object) -> bool {
    match object.kind {
        ObjectKind::Heap | ObjectKind::Mmap | ObjectKind::Pool => true,
        ObjectKind::Static => profile.residency.is_none(),
        ObjectKind::File => profile.residency.is_some() && object.faults().minor > 0,
        _ => false,
    }
}

/// Returns the part of the allocators' pages that is resident beside those of the objects.
///
/// An allocator makes its next blocks of the pages that it has kept, so a census can find a page
/// spare that an object has later in the same period. Together they take no more than the fullest
/// census found.
pub fn spare_part(
    profile: &Profile,
    of_allocators: &Footprint,
    of_objects: &Footprint,
) -> Footprint {
    let Some(residency) = &profile.residency else {
        return *of_allocators;
    };
    let most = residency
        .by_node
        .total()
        .saturating_sub(residency.code_bytes);
    std::array::from_fn(|period| {
        let room = most.saturating_sub(of_objects[period]);
        of_allocators[period].min(room)
    })
}

/// Returns a share of a footprint, and at most all of it.
pub fn scaled(footprint: &Footprint, share: f64) -> Footprint {
    footprint.map(|bytes| bytes.min((bytes as f64 * share).ceil() as u64))
}

/// Adds one footprint to another.
pub fn add_footprint(total: &mut Footprint, part: &Footprint) {
    for (bytes, more) in total.iter_mut().zip(part) {
        *bytes = bytes.saturating_add(*more);
    }
}

/// Takes a footprint out of a sum that has it.
pub fn remove_footprint(total: &mut Footprint, part: &Footprint) {
    for (bytes, less) in total.iter_mut().zip(part) {
        *bytes = bytes.saturating_sub(*less);
    }
}

/// Returns the most bytes at one time.
pub fn peak(footprint: &Footprint) -> u64 {
    footprint.iter().copied().max().unwrap_or(0)
}

/// Returns the mean bytes over the whole run, and at least 1.
pub fn mean_bytes(footprint: &Footprint) -> f64 {
    let sum: f64 = footprint.iter().map(|&bytes| bytes as f64).sum();
    (sum / FOOTPRINT_PERIODS as f64).max(1.0)
}

/// Returns the share of `footprint` that has room beside `used` in every period in which it is
/// alive.
pub fn share_that_fits(footprint: &Footprint, used: &Footprint, capacity: u64) -> f64 {
    let mut share: f64 = 1.0;
    for (&own, &used) in footprint.iter().zip(used) {
        let room = capacity.saturating_sub(used);
        if own > room {
            share = share.min(room as f64 / own as f64);
        }
    }
    share
}
