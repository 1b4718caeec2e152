//! Finds the *targets* of a plan: the objects that rules could place so as to carry out each fix.
//!
//! A rule places whole blocks. So a pool's objects and small named ranges count towards the block
//! that *holds* them, and that block is judged afresh by all that is in it.

use super::decision::LeftAlone;
use super::subjects::{is_placeable_range, obstacle};
use crate::analysis::Analysis;
use crate::diagnosis::{Diagnosis, ObjectUsage, Pattern, ProposedFix, main_users};
use crate::traffic::{Access, NodeView};
use crate::what_if::{Axis, Placement, Reading, Scope, WhatIf};
use memprof_profile::ObjectIndex;
use std::collections::{BTreeMap, BTreeSet};

/// Objects that are to have one placement.
pub struct Target<'a> {
    /// The objects, each of which a rule can name. There is at least one.
    pub objects: Vec<ObjectIndex>,
    /// All the accesses that a rule for them would affect, by object and then by block.
    pub accesses: Vec<Access<'a>>,
    /// The pattern of the finding that they answer.
    pub pattern: Pattern,
    /// The placement that would suit them best, whether or not a rule can express it.
    pub ideal: Placement,
}

/// Returns the targets, and notes each object that no rule can name.
pub fn find_targets<'a>(
    analysis: &Analysis,
    diagnosis: &Diagnosis,
    view: &'a NodeView<'a>,
    left_alone: &mut LeftAlone,
) -> Vec<Target<'a>> {
    let mut held = held_accesses(view);
    let mut can_be_named = |object| match obstacle(analysis, object) {
        Some(obstacle) => {
            left_alone.add(object, obstacle);
            false
        }
        None => true,
    };

    let mut targets = Vec::new();
    let mut holders: BTreeMap<ObjectIndex, Pattern> = BTreeMap::new();
    for proposed in diagnosis
        .proposal
        .fixes
        .iter()
        .filter(|proposed| proposed.pays)
    {
        let mut objects = Vec::new();
        for &object in &proposed.objects {
            let mut own_holders = holders_of(view, object);
            if held.contains_key(&object) {
                own_holders.insert(object);
            }
            if own_holders.is_empty() && can_be_named(object) {
                objects.push(object);
            }
            for holder in own_holders {
                holders.entry(holder).or_insert(proposed.pattern);
            }
        }
        if gives_each_block_a_node(&proposed.fix.placement) {
            let alone = |object| Target::of_fix(view, proposed, vec![object]);
            targets.extend(objects.into_iter().map(alone));
        } else if !objects.is_empty() {
            targets.push(Target::of_fix(view, proposed, objects));
        }
    }

    let what_if = WhatIf {
        view,
        seats: diagnosis.proposal.seats.clone(),
    };
    for (holder, pattern) in holders {
        if can_be_named(holder) {
            let inside = held.remove(&holder).unwrap_or_default();
            targets.extend(Target::of_holder(&what_if, holder, pattern, inside));
        }
    }
    targets
}

/// Each object of such a fix needs a rule of its own.
fn gives_each_block_a_node(placement: &Placement) -> bool {
    let Placement::Mapped(map) = placement else {
        return false;
    };
    matches!(
        (map.layout.scope, map.layout.axis),
        (Scope::Block, Axis::Undivided) | (_, Axis::BlockAddress)
    )
}

/// Returns the accesses to pools' objects and named ranges, as accesses to what holds them.
fn held_accesses<'a>(view: &NodeView<'a>) -> BTreeMap<ObjectIndex, Vec<Access<'a>>> {
    let mut by_holder: BTreeMap<ObjectIndex, Vec<Access>> = BTreeMap::new();
    for access in view
        .accesses
        .iter()
        .filter_map(|access| on_holder(view, access))
    {
        by_holder
            .entry(access.block.object)
            .or_default()
            .push(access);
    }
    by_holder
}

/// Returns `None` for an access to a large named range, which gets a rule of its own.
fn on_holder<'a>(view: &NodeView<'a>, access: &Access<'a>) -> Option<Access<'a>> {
    let is_placeable = is_placeable_range(&view.profile.objects[access.block.object]);
    access.on_holder(view.profile).filter(|_| !is_placeable)
}

fn holders_of(view: &NodeView, object: ObjectIndex) -> BTreeSet<ObjectIndex> {
    let accesses = view.accesses_of(object).iter();
    let on_holders = accesses.filter_map(|access| on_holder(view, access));
    on_holders.map(|access| access.block.object).collect()
}

impl<'a> Target<'a> {
    fn of_fix(
        view: &NodeView<'a>,
        proposed: &ProposedFix,
        objects: Vec<ObjectIndex>,
    ) -> Target<'a> {
        let accesses = objects.iter().flat_map(|&object| view.accesses_of(object));
        Target {
            accesses: accesses.copied().collect(),
            objects,
            pattern: proposed.pattern,
            ideal: proposed.fix.placement.clone(),
        }
    }

    /// `inside` are the accesses to what the holder holds.
    fn of_holder(
        what_if: &WhatIf<'a>,
        holder: ObjectIndex,
        pattern: Pattern,
        inside: Vec<Access<'a>>,
    ) -> Option<Target<'a>> {
        let mut accesses = inside;
        accesses.extend(what_if.view.accesses_of(holder));
        accesses.sort_by_key(|access| (access.block_id, access.id));

        let judged = ObjectUsage::new(what_if, &accesses).judged;
        let ideal = match what_if.read(judged.clone()) {
            Reading::Owned(scored) => scored.fix.placement,
            Reading::Shared => Placement::Over(main_users(what_if, &judged)),
            Reading::Undecided(_) => return None,
        };
        Some(Target {
            objects: vec![holder],
            accesses,
            pattern,
            ideal,
        })
    }
}
