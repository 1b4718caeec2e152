//! Lists the rules that come nearest to the placement that would suit some objects.
//!
//! A rule can say less than a fitted placement can: it is the same in every process, and knows
//! blocks only by the order in which they are allocated. So each option comes with the placement
//! that the library would really make of it, and that is what is replayed.

use super::decision::{ObjectPlacement, PlacementReason};
use super::targets::Target;
use crate::counting::share;
use crate::diagnosis::main_users;
use crate::traffic::{Access, by_block, weight_of};
use crate::what_if::{
    Axis, Layout, NodeMap, Piece, Placement, Position, Scope, WHOLE_BLOCK, WhatIf,
};
use memprof_plan::{MAX_PARTS, PlanAction};
use memprof_profile::Profile;
use memprof_trace::NodeId;
use std::collections::BTreeSet;

/// Blocks are their allocating threads' own if those make this share of the accesses.
const NEARLY_ALL: f64 = 0.85;
/// Uneven parts are given as percentages of the longest.
const LONGEST_WEIGHT: f64 = 100.0;
/// Lengths are whole multiples of the shortest if they are within this much of being so.
const ROUNDING: f64 = 0.01;

/// One rule that could be written for each of a target's objects.
pub struct RuleOption {
    /// What the rule says.
    pub rule: ObjectPlacement,
    /// Where it would put the pages.
    pub effect: Placement,
    /// It helps only while the threads stay on their nodes.
    pub needs_seats: bool,
}

/// Returns the options for a target, the nearest to its ideal first.
pub fn options_for(what_if: &WhatIf, target: &Target) -> Vec<RuleOption> {
    let reason = PlacementReason::Answers(target.pattern);
    let mut options = Vec::new();
    let mut fallback_reason = PlacementReason::NearestPossible(target.pattern);
    match &target.ideal {
        // Pinning the threads is all that it takes.
        Placement::AsTouched => return options,
        Placement::Over(nodes) => options.extend(over(nodes.clone(), reason)),
        Placement::WithAllocator => options.push(with_allocator(target, reason)),
        Placement::Copied => fallback_reason = PlacementReason::CannotReplicate,
        Placement::Mapped(map) => {
            options.extend(following_map(what_if, target, map, reason));
            if is_used_by_its_allocators(target) {
                options.push(with_allocator(target, reason));
            }
        }
    }

    let steady: Vec<&Access> = target
        .accesses
        .iter()
        .filter(|access| !access.is_set_up)
        .collect();
    let users = main_users(what_if, &steady);
    if users.len() > 1 {
        options.extend(over(users, fallback_reason));
    }
    options
}

fn over(nodes: Vec<NodeId>, reason: PlacementReason) -> Option<RuleOption> {
    let action = match nodes.len() {
        0 => return None,
        1 => PlanAction::Prefer,
        _ => PlanAction::Interleave,
    };
    Some(RuleOption {
        rule: ObjectPlacement::new(action, nodes.clone(), reason),
        effect: Placement::Over(nodes),
        needs_seats: action == PlanAction::Prefer,
    })
}

fn is_used_by_its_allocators(target: &Target) -> bool {
    let steady = || target.accesses.iter().filter(|access| !access.is_set_up);
    let own =
        steady().filter(|access| access.block.allocating_thread == Some(access.sample.thread));
    share(weight_of(own), weight_of(steady())) >= NEARLY_ALL
}

fn with_allocator(target: &Target, reason: PlacementReason) -> RuleOption {
    RuleOption {
        rule: ObjectPlacement::new(PlanAction::Local, Vec::new(), reason),
        effect: Placement::WithAllocator,
        // A thread seldom changes node between allocating a block and using it.
        needs_seats: !is_used_by_its_allocators(target),
    }
}

fn following_map(
    what_if: &WhatIf,
    target: &Target,
    map: &NodeMap,
    reason: PlacementReason,
) -> Option<RuleOption> {
    let profile = what_if.view.profile;
    let accesses = target.accesses.iter();
    let nodes: BTreeSet<NodeId> = accesses.filter_map(|access| map.node_of(access)).collect();
    match map.layout.axis {
        Axis::Time => None,
        _ if nodes.len() == 1 => over(nodes.into_iter().collect(), reason),
        Axis::Offset => split(profile, target, map.by_scope().next()?, reason),
        Axis::Undivided | Axis::BlockAddress => in_turn(profile, target, map, reason),
    }
}

/// `parts` are those of one block, in order.
fn split(
    profile: &Profile,
    target: &Target,
    parts: &[Piece],
    reason: PlacementReason,
) -> Option<RuleOption> {
    if parts.len() > MAX_PARTS {
        return None;
    }
    let ends = parts
        .iter()
        .skip(1)
        .map(|part| part.start.along)
        .chain([WHOLE_BLOCK]);
    let lengths: Vec<f64> = parts
        .iter()
        .zip(ends)
        .map(|(part, end)| (end - part.start.along) as f64)
        .collect();
    let weights = weights_of(&lengths);
    let all_weight: u64 = weights.iter().copied().map(u64::from).sum();

    let processes: BTreeSet<u32> = target
        .accesses
        .iter()
        .map(|access| access.block.process.0)
        .collect();
    let mut pieces = Vec::new();
    for scope in processes {
        let mut weight_so_far = 0;
        for (part, &weight) in parts.iter().zip(&weights) {
            let along = WHOLE_BLOCK / all_weight * weight_so_far;
            pieces.push(Piece {
                start: Position { scope, along },
                node: part.node,
            });
            weight_so_far += u64::from(weight);
        }
    }

    let nodes = parts.iter().map(|part| part.node).collect();
    let mut rule = ObjectPlacement::new(PlanAction::Split, nodes, reason);
    if weights.iter().any(|&weight| weight != 1) {
        rule.weights = weights;
    }
    Some(mapped(profile, rule, Scope::Process, Axis::Offset, pieces))
}

/// Returns small whole numbers in about the proportions of `lengths`.
fn weights_of(lengths: &[f64]) -> Vec<u8> {
    let shortest = lengths.iter().copied().fold(f64::MAX, f64::min);
    let longest = lengths.iter().copied().fold(0.0, f64::max);
    let is_multiple = |length: &f64| {
        let times = length / shortest;
        times <= LONGEST_WEIGHT && (times - times.round()).abs() <= ROUNDING
    };
    let unit = if lengths.iter().all(is_multiple) {
        shortest
    } else {
        longest / LONGEST_WEIGHT
    };
    lengths
        .iter()
        .map(|length| (length / unit).round().max(1.0) as u8)
        .collect()
}

/// Gives consecutive blocks to the nodes in a list. That needs one object whose blocks were all
/// sampled, and were allocated by one thread, so that their order is the same in the next run.
fn in_turn(
    profile: &Profile,
    target: &Target,
    map: &NodeMap,
    reason: PlacementReason,
) -> Option<RuleOption> {
    let [object] = target.objects[..] else {
        return None;
    };
    let mut blocks: Vec<&Access> = by_block(&target.accesses).map(|block| &block[0]).collect();
    let allocator = blocks.first()?.block.allocating_thread;
    let have_one_allocator = blocks
        .iter()
        .all(|access| access.block.allocating_thread == allocator);
    let all_were_sampled = profile.objects[object].allocated?.count == blocks.len() as u64;
    if !all_were_sampled || !have_one_allocator || blocks.len() > MAX_PARTS {
        return None;
    }

    let mut pieces = Vec::new();
    for access in &blocks {
        let start = Position {
            scope: access.block_id,
            along: 0,
        };
        pieces.push(Piece {
            start,
            node: map.node_of(access)?,
        });
    }
    blocks.sort_by_key(|access| access.block.born);
    let nodes = blocks
        .iter()
        .filter_map(|access| map.node_of(access))
        .collect();
    let rule = ObjectPlacement::new(PlanAction::InTurn, nodes, reason);
    Some(mapped(profile, rule, Scope::Block, Axis::Undivided, pieces))
}

fn mapped(
    profile: &Profile,
    rule: ObjectPlacement,
    scope: Scope,
    axis: Axis,
    pieces: Vec<Piece>,
) -> RuleOption {
    let layout = Layout {
        scope,
        axis,
        page_size: profile.page_size(),
    };
    RuleOption {
        rule,
        effect: Placement::Mapped(NodeMap { layout, pieces }),
        needs_seats: true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_are_as_small_as_the_lengths_allow() {
        assert_eq!(weights_of(&[7.0, 7.0, 7.0]), [1, 1, 1]);
        assert_eq!(weights_of(&[3.0, 1.0]), [3, 1]);
        assert_eq!(weights_of(&[0.26, 0.74]), [35, 100]);
    }
}
