//! Finds a node whose memory serves nearly every access, although several nodes are at work.
//!
//! An access's `home` is the node of its page, and its `user` is the node of its thread. An
//! object's `steady` accesses are those after its set-up, in which it is first filled.

use super::access::{LocatedAccess, frequencies_of};
use super::advice::Advice;
use super::finding::{Conclusion, Finding, FindingDetail};
use super::usage::ObjectUsage;
use crate::counting::{ENOUGH_SAMPLES, Proportion, share};
use memprof_profile::Profile;
use memprof_trace::topology::Locality;

/// A node that serves this share of some accesses carries their load.
pub const CARRIES_THE_LOAD: f64 = 0.75;
/// The share of the accesses that the node serves must exceed the share that it makes by this much.
const LEAST_IMBALANCE: f64 = 0.2;

/// Looks for an overloaded node. `placement_findings` are those that may already explain it.
pub fn find_overloaded_node(
    profile: &Profile,
    usages: &[ObjectUsage],
    placement_findings: &[Finding],
) -> Option<Finding> {
    let homes = frequencies_of(accesses_to_memory(usages), |access| access.home);
    let users = frequencies_of(accesses_to_memory(usages), |access| access.user);
    let node = homes.most_frequent()?;
    let kept_with_home = accesses_to_memory(usages).filter(|access| access.home.is_some());
    let evidence = Proportion {
        part: homes.top_weight(),
        whole: homes.total_weight(),
        observed: kept_with_home.count() as u64,
    };

    let own_share = share(users.weight_of(&node)?, evidence.whole);
    // Of two nodes, both are at work only if each makes a fair part of the accesses.
    let is_evenly_shared = (1.0 - CARRIES_THE_LOAD..=CARRIES_THE_LOAD).contains(&own_share);
    let several_nodes_work = is_evenly_shared || users.distinct() > 2;
    if !several_nodes_work
        || evidence.observed < 3 * ENOUGH_SAMPLES
        || evidence.interval().low < CARRIES_THE_LOAD
        || evidence.share() - own_share < LEAST_IMBALANCE
    {
        return None;
    }

    let is_explained = !placement_findings.is_empty();
    let mut advice = Vec::new();
    if !is_explained {
        advice.push(Advice::InterleaveEverything);
    }
    let conclusion = Conclusion {
        detail: FindingDetail::OverloadedNode {
            node,
            own_share,
            is_explained,
        },
        objects: Vec::new(),
        advice,
        evidence,
    };
    let samples = accesses_to_memory(usages).map(|access| access.sample);
    Some(Finding::new(profile, conclusion, samples.collect()))
}

/// Returns the accesses after set-up that no cache served, to the objects whose node matters.
fn accesses_to_memory<'a>(
    usages: &'a [ObjectUsage<'a>],
) -> impl Iterator<Item = &'a LocatedAccess<'a>> {
    usages
        .iter()
        .filter(|usage| usage.is_worth_placing)
        .flat_map(|usage| &usage.steady)
        .filter(|access| access.locality != Locality::Cached)
}
