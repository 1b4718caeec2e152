//! Makes the names of objects distinct: by their variables, else by a call, else by their ids.

use crate::model::{NameSuffix, Object, ObjectIndex};
use memprof_symbols::{FrameId, StackTable};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A caller that is further from the site than this would not be recognised.
const CALLERS_TRIED: usize = 16;

/// Gives each object that shares its name what it needs to be told from the others.
pub fn tell_namesakes_apart(objects: &mut [Object], stacks: &StackTable) {
    let mut by_name: FxHashMap<Arc<str>, Vec<ObjectIndex>> = FxHashMap::default();
    for (index, object) in objects.iter().enumerate() {
        by_name.entry(object.name.clone()).or_default().push(index);
    }
    let labels = by_label(stacks);

    for mut namesakes in by_name.into_values().filter(|list| list.len() > 1) {
        namesakes.sort_unstable_by_key(|&index| adds_to_name(&objects[index]));
        let is_alike = |&one: &ObjectIndex, &other: &ObjectIndex| {
            adds_to_name(&objects[one]) == adds_to_name(&objects[other])
        };
        let groups: Vec<&[ObjectIndex]> = namesakes.chunk_by(is_alike).collect();
        for group in &groups {
            let suffixes = suffixes(group, objects, stacks, &labels);
            for (&index, suffix) in group.iter().zip(suffixes) {
                objects[index].distinction.has_variable = groups.len() > 1;
                objects[index].distinction.suffix = suffix;
            }
        }
    }
}

/// A static is named for its variable already.
fn adds_to_name(object: &Object) -> Option<&str> {
    object.variable().filter(|_| object.site.is_some())
}

/// Returns for each frame the first that reads the same, as the copies of a template do.
fn by_label(stacks: &StackTable) -> Vec<FrameId> {
    let mut first_with = FxHashMap::default();
    let ids = 0..stacks.frame_count() as FrameId;
    ids.map(|id| *first_with.entry(stacks.frame(id).label()).or_insert(id))
        .collect()
}

fn suffixes(
    group: &[ObjectIndex],
    objects: &[Object],
    stacks: &StackTable,
    labels: &[FrameId],
) -> Vec<NameSuffix> {
    if group.len() == 1 {
        return vec![NameSuffix::NONE];
    }
    let site_position = |object: &Object| {
        let mut frames = stacks.frame_ids(object.stack);
        frames
            .position(|frame| Some(frame) == object.site)
            .unwrap_or(0)
    };
    let calls = |object: &Object| {
        let frames = stacks
            .frame_ids(object.stack)
            .take(site_position(object) + 1 + CALLERS_TRIED);
        frames.map(|frame| labels[frame as usize]).enumerate()
    };

    // A call that several of them have maps to `None`.
    let mut only_user: FxHashMap<FrameId, Option<ObjectIndex>> = FxHashMap::default();
    for &index in group {
        for (_, call) in calls(&objects[index]) {
            let user = only_user.entry(call).or_insert(Some(index));
            user.take_if(|user| *user != index);
        }
    }
    let suffix = |object: &Object| {
        let site = site_position(object);
        let own = calls(object).filter(|(_, call)| only_user[call].is_some());
        let best = own.min_by_key(|&(position, call)| {
            let frame = stacks.frame(call);
            let is_users_caller = position > site && frame.is_the_users() && !frame.is_in_package;
            (
                !frame.is_python(),
                !is_users_caller,
                position.abs_diff(site),
            )
        });
        best.map_or(NameSuffix::ID, |(position, _)| NameSuffix::frame(position))
    };
    group.iter().map(|&index| suffix(&objects[index])).collect()
}
