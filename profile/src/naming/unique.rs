//! Makes the names of objects distinct: by their variables, else by a call, else by their ids.

use crate::model::{NameSuffix, Object, ObjectIndex};
use memprof_symbols::{FrameId, StackTable};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A caller that is further from the site than this would not be recognised.
const CALLERS_TRIED: usize = 8;

/// Gives each object that shares its name what it needs to be told from the others.
pub fn tell_namesakes_apart(objects: &mut [Object], stacks: &StackTable) {
    let mut by_name: FxHashMap<&Arc<str>, Vec<ObjectIndex>> = FxHashMap::default();
    for (index, object) in objects.iter().enumerate() {
        by_name.entry(&object.name).or_default().push(index);
    }
    let shared = Vec::from_iter(by_name.into_values().filter(|list| list.len() > 1));
    let mut calls = Calls::new(stacks);

    for mut namesakes in shared {
        namesakes.sort_unstable_by_key(|&index| adds_to_name(&objects[index]));
        let is_alike = |&one: &ObjectIndex, &other: &ObjectIndex| {
            adds_to_name(&objects[one]) == adds_to_name(&objects[other])
        };
        let groups: Vec<&[ObjectIndex]> = namesakes.chunk_by(is_alike).collect();
        for group in &groups {
            let suffixes = calls.suffixes(group, objects);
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

/// Which of some namesakes have a call on their stacks.
#[derive(Clone, Copy, PartialEq)]
enum Users {
    None,
    /// It is the one at this position among them, which has it at this position of its stack.
    One(usize, usize),
    Several,
}

/// Finds the calls that only one of some namesakes has.
struct Calls<'a> {
    stacks: &'a StackTable,
    /// Each frame has the first that reads the same, as the copies of a template do.
    first_alike: Vec<Option<FrameId>>,
    by_label: FxHashMap<String, FrameId>,
    /// It is indexed by those first frames, and is all `None` between uses.
    users: Vec<Users>,
}

impl Calls<'_> {
    fn new(stacks: &StackTable) -> Calls<'_> {
        Calls {
            stacks,
            first_alike: vec![None; stacks.frame_count()],
            by_label: FxHashMap::default(),
            users: vec![Users::None; stacks.frame_count()],
        }
    }

    fn suffixes(&mut self, group: &[ObjectIndex], objects: &[Object]) -> Vec<NameSuffix> {
        if group.len() == 1 {
            return vec![NameSuffix::NONE];
        }
        let mut seen = Vec::new();
        for (member, &index) in group.iter().enumerate() {
            self.add_user(member, &objects[index], &mut seen);
        }

        let mut best = FxHashMap::default();
        for call in seen {
            let users = std::mem::replace(&mut self.users[call as usize], Users::None);
            if let Users::One(member, position) = users {
                let choice = (self.rank(call, position, &objects[group[member]]), position);
                let so_far = best.entry(member).or_insert(choice);
                *so_far = choice.min(*so_far);
            }
        }
        let mut suffixes = vec![NameSuffix::ID; group.len()];
        for (member, (_, position)) in best {
            suffixes[member] = NameSuffix::frame(position);
        }
        suffixes
    }

    /// Counts an object as a user of its calls, and adds those that had none to `seen`.
    fn add_user(&mut self, member: usize, object: &Object, seen: &mut Vec<FrameId>) {
        let stacks = self.stacks;
        let mut last_position = usize::MAX;
        for (position, frame) in stacks.frame_ids(object.stack).enumerate() {
            let first_with_label = || {
                let label = stacks.frame(frame).label();
                *self.by_label.entry(label).or_insert(frame)
            };
            let call = *self.first_alike[frame as usize].get_or_insert_with(first_with_label);
            let users = &mut self.users[call as usize];
            match *users {
                Users::None => {
                    *users = Users::One(member, position);
                    seen.push(call);
                }
                Users::One(user, _) if user == member => {}
                _ => *users = Users::Several,
            }

            if object.site == Some(frame) {
                last_position = last_position.min(position + CALLERS_TRIED);
            }
            if position == last_position {
                break;
            }
        }
    }

    /// A line of Python says the most, and then a caller of the user's. The best rank is the least.
    fn rank(&self, call: FrameId, position: usize, object: &Object) -> (bool, bool, usize) {
        let mut frames = self.stacks.frame_ids(object.stack);
        let site = frames
            .position(|frame| Some(frame) == object.site)
            .unwrap_or(0);
        let frame = self.stacks.frame(call);
        let is_users_caller = position > site && !frame.is_in_package && frame.is_the_users();
        (
            !frame.is_python(),
            !is_users_caller,
            position.abs_diff(site),
        )
    }
}
