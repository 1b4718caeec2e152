//! Finds a node whose memory serves far more of the accesses than its own threads make.
//!
//! An access's `home` is the node of its page, and its `user` is the node of its thread. A group's
//! *judged* accesses are those after its set-up that no cache served.

use super::advice::Advice;
use super::finding::{Conclusion, Finding, FindingDetail};
use super::gain::{RunTime, Saving};
use super::promise::{Promise, notable_phases};
use super::remedy::{is_no_worse, is_worth_it, main_users};
use super::usage::ObjectUsage;
use crate::counting::{ENOUGH_SAMPLES, Proportion, share};
use crate::traffic::{Access, Flow, frequencies_of};
use crate::what_if::{Fix, Placement, WhatIf};
use memprof_trace::NodeId;

/// A node is overloaded only if it serves this many times its even share of the accesses.
const TIMES_ITS_SHARE: f64 = 1.5;
/// The share of the accesses that the node serves must exceed the share that it makes by this much.
const LEAST_IMBALANCE: f64 = 0.2;

/// What else the diagnosis has to say about placement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OtherFindings {
    /// Some objects are known to be misplaced.
    Misplaced,
    /// None is, but some have too few samples to tell.
    Undecided,
    /// No object is to blame.
    None,
}

/// Looks for an overloaded node.
pub fn find_overloaded_node(
    what_if: &WhatIf,
    time: &RunTime,
    usages: &[ObjectUsage],
    others: OtherFindings,
) -> Option<Finding> {
    let view = what_if.view;
    let worth_placing = usages.iter().filter(|usage| usage.is_worth_placing);
    let mut accesses: Vec<&Access> = worth_placing
        .flat_map(|usage| usage.judged.iter().copied())
        .collect();
    accesses.retain(|access| access.home.is_some() && access.user.is_some());

    let homes = frequencies_of(accesses.iter().copied(), |access| access.home);
    let users = frequencies_of(accesses.iter().copied(), |access| access.user);
    let node = homes.most_frequent()?;
    let evidence = Proportion {
        part: homes.top_weight(),
        whole: homes.total_weight(),
        observed: accesses.len() as u64,
    };
    let own_share = share(users.weight_of(&node).unwrap_or(0), evidence.whole);
    let even_share = 1.0 / view.distances.cpu_nodes().len().max(2) as f64;
    let least_share = (TIMES_ITS_SHARE * even_share).max(own_share + LEAST_IMBALANCE);
    // High-bandwidth memory is local to CPUs of another node.
    let is_far = |access: &&Access| access.home == Some(node) && access.locality.is_non_local();
    if evidence.observed < 3 * ENOUGH_SAMPLES
        || evidence.interval().low < least_share
        || !accesses.iter().any(is_far)
    {
        return None;
    }

    let conclusion = Conclusion {
        detail: FindingDetail::OverloadedNode {
            node,
            own_share,
            is_explained: others == OtherFindings::Misplaced,
        },
        objects: Vec::new(),
        advice: Vec::new(),
        evidence,
        gain: None,
    };
    let samples = accesses.iter().map(|access| access.sample);
    let mut finding = Finding::new(view.profile, conclusion, samples.collect());
    finding.phases = notable_phases(view.profile, &accesses);
    if others == OtherFindings::None {
        advise_on_all_memory(what_if, time, &accesses, &mut finding);
    }
    Some(finding)
}

/// Advises spreading all memory over the nodes that work, if a replay says that this harms nothing.
fn advise_on_all_memory(
    what_if: &WhatIf,
    time: &RunTime,
    judged: &[&Access],
    finding: &mut Finding,
) {
    let nodes = main_users(what_if, judged);
    if let Some(saving) = replay_all_memory_on(what_if, time, &nodes) {
        finding.gain = Some(saving.gain(time, nodes.len() > 1));
        finding.advice.push(Advice::InterleaveEverything { nodes });
        finding.promise = Some(Promise {
            non_local_before: saving.before.non_local_share(),
            non_local_after: saving.after.non_local_share(),
            busiest_before: saving.before.busiest_share(),
            busiest_after: saving.after.busiest_share(),
            share_of_all_non_local: 1.0,
            by_phase: Vec::new(),
        });
    }
}

/// Returns what spreading all memory over some nodes would save, if it pays and harms no object.
pub fn replay_all_memory_on(what_if: &WhatIf, time: &RunTime, nodes: &[NodeId]) -> Option<Saving> {
    let view = what_if.view;
    let fix = Fix::from(Placement::Over(nodes.to_vec()));
    let mut saving = Saving::new(view);
    saving.add(time, what_if, &fix, view.accesses.iter());

    let is_harmless = view.by_object().all(|accesses| {
        let today = Flow::today(&view.distances, accesses);
        is_no_worse(&today, &what_if.flow(&fix, accesses), accesses.len())
    });
    (is_harmless && is_worth_it(&saving.before, &saving.before, &saving.after)).then_some(saving)
}
