//! Finds out whether a whole process belongs on one node.
//!
//! An operator can move a whole process with common tools, however small or nameless its blocks
//! are. That is safe only if all its work is done from that node, and the node has room.

use super::constraints::fill_if_full;
use super::remedy::main_nodes;
use crate::traffic::{Access, frequencies_of, weight_of};
use crate::what_if::WhatIf;
use memprof_profile::Profile;
use memprof_trace::{NodeId, ProcessId};

/// All of a process's work is done from one node if this share of it is.
const NEARLY_ALL: f64 = 0.95;

/// Memory in a slow tier is taken to be there on purpose if it is one part in this many.
const PARTS_IN_A_SLOW_TIER: u64 = 50;

/// A process that has one node to belong on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WholeProcess {
    /// The process in question.
    pub process: ProcessId,
    /// The node that does its work.
    pub node: NodeId,
    /// The other nodes that have more than a trifle of its memory, in order.
    pub strayed_to: Vec<NodeId>,
    /// Its threads may run on other nodes too.
    pub is_free: bool,
}

/// Returns the program's one working process, if it has only one and that belongs on one node.
pub fn find_whole_process(what_if: &WhatIf) -> Option<WholeProcess> {
    let view = what_if.view;
    let profile = view.profile;
    if view.assumption.is_some() || profile.runs.len() != 1 {
        return None;
    }

    let steady = || view.accesses.iter().filter(|access| !access.is_set_up);
    let places = frequencies_of(steady(), |access| {
        Some((
            profile.thread(access.sample.thread).process,
            what_if.user(access)?,
        ))
    });
    let (process, node) = places.most_frequent()?;
    if (places.top_weight() as f64) < NEARLY_ALL * weight_of(steady()) as f64 {
        return None;
    }

    let surroundings = profile.processes[process.index()].surroundings.as_ref()?;
    if !surroundings.allows(node) || !can_all_move_to(profile, node) {
        return None;
    }

    let is_free = |access: &&Access| view.is_free(access.sample.thread);
    let held = profile.residency.as_ref()?.by_node.0.iter();
    let nodes = main_nodes(
        held.filter_map(|&(node, bytes)| Some((node?, bytes)))
            .filter(|&(other, _)| other != node)
            .collect(),
    );
    Some(WholeProcess {
        process,
        node,
        strayed_to: nodes,
        is_free: 2 * weight_of(steady().filter(is_free)) > weight_of(steady()),
    })
}

fn can_all_move_to(profile: &Profile, node: NodeId) -> bool {
    let run = &profile.runs[0];
    let Some(residency) = &profile.residency else {
        return false;
    };
    let mut elsewhere: u64 = 0;
    let mut in_slow_tiers: u64 = 0;
    for &(other, bytes) in &residency.by_node.0 {
        if other != Some(node) {
            elsewhere = elsewhere.saturating_add(bytes);
        }
        let kind = other
            .and_then(|id| run.setup.topology.node(id))
            .map(|node| node.kind);
        if kind.is_some_and(|kind| kind.is_slow()) {
            in_slow_tiers = in_slow_tiers.saturating_add(bytes);
        }
    }

    let fill = run.node_fills.iter().find(|fill| fill.node == node);
    let room = fill.map_or(0, |fill| fill.free_bytes.saturating_add(fill.cache_bytes));
    elsewhere <= room
        && fill_if_full(run, node).is_none()
        && in_slow_tiers <= residency.by_node.total() / PARTS_IN_A_SLOW_TIER
}
