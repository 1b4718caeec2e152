//! Decides whether threads that take turns with some memory should all run on one node.
//!
//! That is safe only if they take turns with all their work. Threads that run at the same time
//! would have to share one node's CPUs, caches and bandwidth.

use super::grouping::Group;
use super::pattern::Pattern;
use super::remedy::is_no_worse;
use crate::traffic::{Access, Flow, frequencies_of};
use crate::what_if::{ScoredFix, WhatIf};
use memprof_profile::ObjectIndex;
use memprof_trace::NodeId;
use rustc_hash::FxHashSet;

/// Nodes take turns with all their work if no more than this share of it is out of turn.
const OUT_OF_TURN: f64 = 0.1;

/// Seats every working thread on one node if that is safe and called for, and returns the node.
pub fn gather_turn_takers(what_if: &mut WhatIf, groups: &[Group]) -> Option<NodeId> {
    let view = what_if.view;
    let alternating = groups
        .iter()
        .filter(|group| group.is_worth_placing && group.pattern == Pattern::Alternating);
    let cpu_nodes = view.distances.cpu_nodes();
    let homes = frequencies_of(
        alternating.flat_map(|group| group.judged.iter().copied()),
        |access| access.home.filter(|home| cpu_nodes.contains(home)),
    );
    let node = homes.most_frequent()?;

    let gathered = WhatIf {
        view,
        seats: what_if.seats.gathered_on(view, node),
    };
    if !nodes_take_turns(what_if)
        || !has_a_cpu_for_each(what_if, node)
        || harms_another(&gathered, groups)
    {
        return None;
    }
    what_if.seats = gathered.seats;
    Some(node)
}

fn nodes_take_turns(what_if: &WhatIf) -> bool {
    let view = what_if.view;
    let steady: Vec<&Access> = view
        .accesses
        .iter()
        .filter(|access| !access.is_set_up)
        .collect();
    let most_excess = OUT_OF_TURN * view.distances.typical_excess();
    let are_strict = |turns: ScoredFix| turns.excess <= most_excess;
    what_if.read_turns(steady).is_some_and(are_strict)
        || what_if
            .read_turns_in_windows(view.window_accesses())
            .is_some_and(are_strict)
}

/// A thread that waits for its turn may be spinning.
fn has_a_cpu_for_each(what_if: &WhatIf, node: NodeId) -> bool {
    let view = what_if.view;
    // An imagined node has as many CPUs as it needs.
    if view.assumption.is_some() {
        return true;
    }
    let workers = view.crew.posts.values().map(Vec::len).sum::<usize>();
    let runs = view.profile.runs.iter();
    runs.map(|run| run.setup.topology.node(node))
        .all(|node| node.is_some_and(|node| node.cpus.len() >= workers))
}

/// Tells whether an object that gets no fix of its own would be left behind by its threads.
fn harms_another(gathered: &WhatIf, groups: &[Group]) -> bool {
    let view = gathered.view;
    let mut left_alone: FxHashSet<ObjectIndex> = FxHashSet::default();
    for group in groups {
        if matches!(group.pattern, Pattern::Local | Pattern::InsufficientData) {
            left_alone.extend(&group.objects);
        }
    }
    view.by_object()
        .filter(|accesses| left_alone.contains(&accesses[0].block.object))
        .any(|accesses| {
            let today = Flow::today(&view.distances, accesses);
            !is_no_worse(&today, &gathered.flow_as_touched(accesses), accesses.len())
        })
}
