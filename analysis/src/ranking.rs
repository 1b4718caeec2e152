//! Puts the objects in the order in which reports list them, the most costly first.
//!
//! An object's *excess* is the modelled cost of its distance from its users: each access that is
//! not local counts by how far it goes. A *stalled* sample is a timer's that caught a thread
//! waiting for the access.

use crate::analysis::Analysis;
use crate::counting::share;
use crate::diagnosis::Diagnosis;
use memprof_profile::{Filter, Object, ObjectIndex};
use std::cmp::Reverse;

/// What orders the sampled objects. Earlier fields count for more, and the greater comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Importance {
    measured_harm: u64,
    predicted_harm: u64,
    /// Objects that live in a cache come after the other sampled ones.
    is_outside_caches: bool,
    non_local_samples: u64,
    stalled_samples: u64,
    samples: u64,
    size: SizeAndId,
}

/// What orders the objects that have no samples. There can be millions, so it is small.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SizeAndId {
    bytes: u64,
    id: u64,
}

/// Returns the objects whose kinds pass the filter: first the sampled ones, the most costly first,
/// and then the others, the largest first.
pub fn rank_objects(analysis: &Analysis, filter: &Filter) -> Vec<ObjectIndex> {
    let objects = &analysis.profile.objects;
    let mut ranking = Vec::new();
    let mut unsampled = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        if !filter.keeps_kind(object.kind) {
            continue;
        }
        if object.tally().samples > 0 {
            ranking.push(index);
        } else {
            unsampled.push(index);
        }
    }

    ranking.sort_by_cached_key(|&index| Reverse(importance(analysis, index)));
    unsampled.sort_by_cached_key(|&index| Reverse(size_and_id(&objects[index])));
    ranking.append(&mut unsampled);
    ranking
}

fn importance(analysis: &Analysis, index: ObjectIndex) -> Importance {
    let object = &analysis.profile.objects[index];
    let tally = object.tally();
    Importance {
        measured_harm: harm(analysis, &analysis.measured, index),
        predicted_harm: analysis
            .predicted
            .as_ref()
            .map_or(0, |predicted| harm(analysis, predicted, index)),
        is_outside_caches: !analysis.measured.verdict(index).cache_resident,
        non_local_samples: tally.places.non_local(),
        stalled_samples: tally.stalled,
        samples: tally.samples,
        size: size_and_id(object),
    }
}

/// Returns the cycles of latency on far memory, where the hardware measured them. Otherwise it is
/// the excess, and up to twice that if the samples are stalled: under emulation hardly any is.
fn harm(analysis: &Analysis, diagnosis: &Diagnosis, index: ObjectIndex) -> u64 {
    /// This keeps the fractions of small amounts.
    const SCALE: f64 = 1000.0;

    let hardware = analysis.profile.total.hardware.as_ref();
    let has_latencies = hardware.is_some_and(|hardware| hardware.latency.total_cycles() > 0);
    if has_latencies && !diagnosis.is_predicted() {
        return analysis.cost(index);
    }
    let tally = analysis.profile.objects[index].tally();
    let stalled_share = share(tally.stalled, tally.samples);
    (SCALE * diagnosis.verdict(index).excess * (1.0 + stalled_share)) as u64
}

fn size_and_id(object: &Object) -> SizeAndId {
    SizeAndId {
        bytes: object.allocated.map_or(0, |allocated| allocated.bytes),
        id: object.id,
    }
}
