//! Studies how one sampled object is used, which is what the findings about placement start from.
//!
//! An object is a variable, or all the *blocks* that one call stack allocates. A sample's
//! `instance` says which block it fell on.

use super::access::{LocatedAccess, weight_of};
use super::cache::{self, WorkingSets};
use super::pattern::{Pattern, name_pattern};
use super::set_up::without_set_up;
use super::view::NodeView;
use crate::counting::{saturating_sum, share};
use memprof_profile::{ObjectIndex, ObjectKind, Profile};
use std::collections::BTreeSet;

/// A tiny object matters only if nodes fight over it in this share of all samples.
const HOT_SHARE: f64 = 0.1;
/// A hot object no larger than this stays in a core's own cache, whatever else streams past.
const TINY_BYTES: u64 = 64 << 10;

/// How one sampled object is used.
pub struct ObjectUsage<'a> {
    /// The object in question.
    pub object: ObjectIndex,
    /// All its kept accesses, in time order.
    pub all: &'a [LocatedAccess<'a>],
    /// Those that come after the filling of their block, grouped by block.
    pub steady: Vec<LocatedAccess<'a>>,
    /// The best reading of its pattern, however few the samples.
    pub pattern: Pattern,
    /// It lives in a cache.
    pub cache_resident: bool,
    /// Moving it to another node could make a difference.
    pub is_worth_placing: bool,
}

/// Studies each sampled object, in the order of their positions in the profile.
pub fn study_objects<'a>(view: &'a NodeView<'a>) -> Vec<ObjectUsage<'a>> {
    let profile = view.profile;
    let working_sets = WorkingSets::new(profile);

    let mut usages = Vec::new();
    for all in view.by_object() {
        let object = view.object_of(&all[0]);
        let steady = without_set_up(all);
        let cache_resident = working_sets.is_cache_resident(&steady);
        usages.push(ObjectUsage {
            object,
            all,
            pattern: name_pattern(profile, &steady, view.window_visits.of_object(object)),
            cache_resident,
            is_worth_placing: !cache_resident && placement_matters(profile, object, &steady),
            steady,
        });
    }
    usages
}

/// Tells whether the memory that `accesses` fell on is small enough to stay in a core's own cache.
pub fn is_tiny(profile: &Profile, index: ObjectIndex, accesses: &[LocatedAccess]) -> bool {
    let object = &profile.objects[index];
    let samples = accesses.iter().map(|access| access.sample);
    if object.kind == ObjectKind::Stack {
        return cache::bytes_of_sampled_pages(profile, samples) <= TINY_BYTES;
    }

    let blocks: BTreeSet<u32> = samples.map(|sample| sample.instance).collect();
    let sizes = blocks
        .iter()
        .map(|&block| profile.instances[block as usize].size);
    saturating_sum(sizes).max(cache::peak_bytes(object)) <= TINY_BYTES
}

fn placement_matters(profile: &Profile, object: ObjectIndex, steady: &[LocatedAccess]) -> bool {
    // These are leftovers, in no live block and no named variable, so advice has nothing to name.
    if matches!(
        profile.objects[object].kind,
        ObjectKind::Allocator | ObjectKind::Binary
    ) {
        return false;
    }
    // The hardware has said which accesses missed the caches, so size is no guide.
    if cache::has_hardware_samples(steady) {
        return true;
    }

    let is_hot = share(weight_of(steady), profile.total.samples) >= HOT_SHARE;
    let is_fought_over = is_hot && cache::is_written_across_nodes(steady);
    is_fought_over || !is_tiny(profile, object, steady)
}
