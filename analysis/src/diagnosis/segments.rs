//! Decides whether a *segment*, which is memory that several processes use, is to be interleaved.
//!
//! Each of its pages lies with whichever process came to it first, which differs at every start. So
//! one run's luck is no reason to leave it alone. Nor is it weighed against the processes' own
//! memory, which goes with them from node to node, or by its filling, which a server does once.

use super::remedy::is_no_worse;
use crate::counting::share;
use crate::traffic::{Access, Flow};
use crate::what_if::{Fix, Placement, WhatIf};
use memprof_profile::{ObjectIndex, Profile, Resident};
use memprof_trace::NodeId;
use memprof_trace::policy::PolicyMode;

/// A segment lies evenly if each node has this much of its even share.
const NEARLY_EVEN: f64 = 0.95;

/// Returns `None` unless the fix interleaves a segment.
pub fn segment_needs_spreading<'a>(
    what_if: &WhatIf,
    fix: &Fix,
    accesses: impl Iterator<Item = &'a Access<'a>> + Clone,
) -> Option<bool> {
    let view = what_if.view;
    let (segment, nodes) = interleaved_segment(view.profile, fix, accesses.clone())?;
    let resident = view.profile.objects[segment].resident.as_deref();
    let is_spread = view.assumption.is_none()
        && resident.is_some_and(|resident| is_spread_over(nodes, resident));

    let steady = accesses.filter(|access| !access.is_set_up);
    let today = Flow::today(&view.distances, steady.clone());
    let spread = what_if.flow(fix, steady.clone());
    // The node that holds it may happen to be somewhat the busier, which is luck too.
    let is_harmless = spread.cost() <= today.cost() || is_no_worse(&today, &spread, steady.count());
    Some(!is_spread && is_harmless)
}

/// Returns the segment that a fix interleaves, if it does that, with the nodes.
pub fn interleaved_segment<'a, 'f>(
    profile: &Profile,
    fix: &'f Fix,
    mut accesses: impl Iterator<Item = &'a Access<'a>>,
) -> Option<(ObjectIndex, &'f [NodeId])> {
    let nodes = match &fix.placement {
        Placement::Over(nodes) if nodes.len() > 1 => nodes,
        _ => return None,
    };
    let by_another_process = accesses
        .find(|access| profile.thread(access.sample.thread).process != access.block.process)?;
    Some((by_another_process.block.object, nodes))
}

fn is_spread_over(nodes: &[NodeId], resident: &Resident) -> bool {
    let has_its_share = |&node: &NodeId| {
        let mut by_node = resident.by_node.0.iter();
        let bytes = by_node
            .find(|(holder, _)| *holder == Some(node))
            .map_or(0, |&(_, bytes)| bytes);
        share(bytes, resident.bytes()) * nodes.len() as f64 >= NEARLY_EVEN
    };
    let is_interleaved = resident
        .policy
        .as_ref()
        .is_some_and(|policy| policy.mode == PolicyMode::Interleave);
    is_interleaved || nodes.iter().all(has_its_share)
}
