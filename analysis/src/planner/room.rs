//! Keeps count of the bytes on each node, so that a plan gives none more than it has.
//!
//! Each object counts at its largest, as if all were alive at once. Where its bytes lie today is
//! known only from its samples.

use super::decision::ObjectPlacement;
use crate::counting::{Frequencies, count_distinct, share};
use crate::diagnosis::{fill_if_full, resident_bytes};
use crate::traffic::{Access, NodeView, frequencies_of};
use crate::what_if::{Placement, Seats, WhatIf};
use memprof_plan::PlanAction;
use memprof_profile::ObjectIndex;
use memprof_trace::NodeId;
use memprof_trace::topology::Node;
use std::cell::LazyCell;
use std::collections::BTreeMap;

/// The kernel and other programs need the rest of a node's memory.
const USABLE_SHARE: f64 = 0.9;

/// The bytes that each node has, and those that the program would have on it.
#[derive(Clone)]
pub struct Room {
    /// A node that is imagined, or whose size is not known, has no entry.
    capacities: BTreeMap<NodeId, f64>,
    used: NodeBytes,
}

impl Room {
    /// Counts every object as it would lie with some seats and no rules.
    pub fn new(what_if: &WhatIf) -> Room {
        Room {
            capacities: capacities(what_if.view),
            used: NodeBytes::as_touched(what_if),
        }
    }

    /// Returns what the room would be if a rule placed an object, whose accesses are given.
    pub fn with_rule(
        &self,
        what_if: &WhatIf,
        object: ObjectIndex,
        accesses: &[Access],
        rule: &ObjectPlacement,
    ) -> Room {
        let bytes = resident_bytes(what_if.view, object) as f64;
        let homes = if rule.action == PlanAction::Local {
            frequencies_of(accesses, |access| {
                what_if.node_for(&Placement::WithAllocator, access)
            })
        } else {
            let weights = rule.weights.iter().copied().chain(std::iter::repeat(1));
            rule.nodes
                .iter()
                .copied()
                .zip(weights.map(u64::from))
                .collect()
        };
        let mut room = self.clone();
        room.used.add(-bytes, &homes_as_touched(what_if, accesses));
        room.used.add(bytes, &homes);
        room
    }

    /// Tells whether each node's bytes either fit, or are no more than they were `before`.
    pub fn is_no_fuller_than_allowed(&self, before: &Room) -> bool {
        let mut capacities = self.capacities.iter();
        capacities
            .all(|(&node, &capacity)| self.used.on(node) <= capacity.max(before.used.on(node)))
    }
}

/// The program's bytes on each node.
#[derive(Clone, Default)]
struct NodeBytes(BTreeMap<NodeId, f64>);

impl NodeBytes {
    fn as_touched(what_if: &WhatIf) -> NodeBytes {
        let view = what_if.view;
        let mut used = NodeBytes::default();
        let usual_homes = homes_as_touched(what_if, &view.accesses);
        for object in 0..view.profile.objects.len() {
            let own_homes = homes_as_touched(what_if, view.accesses_of(object));
            let homes = if own_homes.distinct() > 0 {
                &own_homes
            } else {
                &usual_homes
            };
            used.add(resident_bytes(view, object) as f64, homes);
        }
        used
    }

    fn on(&self, node: NodeId) -> f64 {
        self.0.get(&node).copied().unwrap_or(0.0)
    }

    fn add(&mut self, bytes: f64, homes: &Frequencies<NodeId>) {
        let all_weight = homes.total_weight();
        for (node, weight) in homes.clone().by_value() {
            *self.0.entry(node).or_default() += bytes * share(weight, all_weight);
        }
    }
}

/// Returns the bytes that the program may have on each node.
fn capacities(view: &NodeView) -> BTreeMap<NodeId, f64> {
    let runs = &view.profile.runs;
    let Some(run) = runs.first().filter(|_| view.assumption.is_none()) else {
        return BTreeMap::new();
    };
    // The objects of a job's ranks are summed, so its hosts' nodes are too.
    let hosts = count_distinct(runs.iter().map(|run| &run.setup.host)) as f64;
    let held = LazyCell::new(|| {
        let seats = Seats::default();
        NodeBytes::as_touched(&WhatIf { view, seats })
    });

    let capacity_of = |node: &Node| match fill_if_full(run, node.id) {
        // Other programs or cached files have the rest of its memory.
        Some(fill) => Some(held.on(node.id) + USABLE_SHARE * fill.free_bytes as f64),
        None => Some(USABLE_SHARE * hosts * node.memory_bytes? as f64),
    };
    let nodes = run.setup.topology.nodes.iter();
    nodes
        .filter_map(|node| Some((node.id, capacity_of(node)?)))
        .collect()
}

/// Each page counts once, however often it was sampled.
fn homes_as_touched(what_if: &WhatIf, accesses: &[Access]) -> Frequencies<NodeId> {
    let page_size = what_if.view.profile.page_size();
    let mut pages = Vec::new();
    for access in accesses {
        let page = page_size.page_of(access.sample.address);
        pages.extend(
            what_if
                .node_for(&Placement::AsTouched, access)
                .map(|home| (page, home)),
        );
    }
    pages.sort_unstable();
    pages.dedup();
    pages.into_iter().map(|(_, home)| (home, 1)).collect()
}
