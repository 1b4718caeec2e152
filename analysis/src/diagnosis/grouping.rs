//! Sorts the sampled objects into *groups* that have one cause and are used alike, and names each
//! group's pattern.
//!
//! A *cause* is the function that first touched an object, or else the one that allocated it. An
//! object's *judged* accesses are those after its set-up that bear on its placement.

use super::first_touch::first_touch_lines;
use super::pattern::{Pattern, are_local_enough};
use super::usage::ObjectUsage;
use crate::counting::{ENOUGH_SAMPLES, Proportion};
use crate::traffic::{Access, kept_places, weight_of, weighted_places};
use crate::what_if::{Pool, PoolMember, Reading, WhatIf, pool};
use memprof_profile::{ObjectIndex, ObjectKind, Profile};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Objects that cannot be judged are worth a word if their accesses that are not local are this
/// share of all the samples.
const NOTABLE_SHARE: f64 = 0.05;

/// Objects that have one cause, and are used alike.
pub struct Group<'a> {
    /// The cause. It is empty if the objects could only be judged together with other causes'.
    pub cause: String,
    /// The objects, of which there is at least one.
    pub objects: Vec<ObjectIndex>,
    /// The judged accesses of them all.
    pub judged: Vec<&'a Access<'a>>,
    /// Which placement would suit them.
    pub reading: Reading,
    /// How they are used.
    pub pattern: Pattern,
    /// Moving them could make a difference.
    pub is_worth_placing: bool,
}

/// Objects that are often not local, and have too few samples to say what would help.
#[derive(Clone)]
pub struct Shortage {
    /// The objects, the one with the most samples first.
    pub objects: Vec<ObjectIndex>,
    /// The share of their samples after set-up that was not local.
    pub non_local: Proportion,
    /// A run that is this many times as long should be enough.
    pub times_longer: u64,
}

/// Returns groups that between them have every object.
pub fn group_objects<'a>(what_if: &WhatIf<'a>, usages: &[ObjectUsage<'a>]) -> Vec<Group<'a>> {
    let mut groups = Vec::new();
    let mut by_cause: BTreeMap<(String, Sort), Vec<PoolMember>> = BTreeMap::new();
    for usage in usages {
        let is_local = are_local_enough(what_if.view, &usage.judged);
        let is_plainly_local = is_local && usage.judged.len() as u64 >= ENOUGH_SAMPLES;
        let member = PoolMember {
            object: usage.object,
            judged: usage.judged.clone(),
            is_written: usage.is_written,
            alone: read_unless(is_local, what_if, usage),
        };
        if usage.is_worth_placing && !is_plainly_local {
            let key = (cause(what_if.view.profile, usage), Sort::of(&member));
            by_cause.entry(key).or_default().push(member);
        } else {
            let mut group = Group::new(what_if, String::new(), Pool::of_one(member));
            group.is_worth_placing = false;
            groups.push(group);
        }
    }

    // What its cause's objects cannot decide joins others of its size, as the fields of a grid are.
    let mut by_size: BTreeMap<(u64, Sort), Vec<PoolMember>> = BTreeMap::new();
    for ((cause, sort), members) in by_cause {
        for pooled in pool(what_if, members) {
            let is_plainly_slow =
                sort.is_in_slow_tier && pooled.accesses().count() as u64 >= ENOUGH_SAMPLES;
            if is_plainly_slow || !matches!(pooled.reading, Reading::Undecided(_)) {
                groups.push(Group::new(what_if, cause.clone(), pooled));
                continue;
            }
            for member in pooled.members {
                let size = member.judged.first().map_or(0, |access| access.block.size);
                by_size.entry((size, sort)).or_default().push(member);
            }
        }
    }
    for members in by_size.into_values() {
        let pools = pool(what_if, members).into_iter();
        groups
            .extend(pools.map(|pooled| Group::new(what_if, String::new(), only_if_owned(pooled))));
    }
    groups
}

/// Unrelated objects that all have owners are a find. That they have none together says nothing.
fn only_if_owned(mut pooled: Pool) -> Pool {
    if matches!(pooled.reading, Reading::Shared) {
        let enough = 2 * ENOUGH_SAMPLES as usize * pooled.members.len();
        pooled.reading = Reading::Undecided(enough);
    }
    pooled
}

/// Trying the candidates takes time, and most objects of most runs need none.
fn read_unless<'a>(is_local: bool, what_if: &WhatIf<'a>, usage: &ObjectUsage<'a>) -> Reading {
    if is_local {
        return Reading::Undecided(ENOUGH_SAMPLES as usize);
    }
    let reading = what_if.read(usage.judged.clone());

    // The kept samples of a long run can be too far apart to show short turns. Its windows, which
    // were kept whole, do show them.
    let in_windows = what_if.view.window_accesses_of(usage.object);
    if matches!(reading, Reading::Shared)
        && let Some(turns) = what_if.read_turns_in_windows(in_windows)
    {
        return Reading::Owned(turns.without_placement());
    }
    reading
}

/// Only objects of one sort are judged together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sort {
    is_in_slow_tier: bool,
    /// An array that is only filled fits any pool, and is no part of its problem.
    is_used_in_parallel: bool,
}

impl Sort {
    fn of(member: &PoolMember) -> Sort {
        let mut accesses = member.judged.iter().copied();
        let places = kept_places(accesses.clone());
        Sort {
            is_in_slow_tier: places.tiered > places.remote,
            is_used_in_parallel: accesses.any(|access| access.is_of_parallel_work()),
        }
    }
}

fn cause(profile: &Profile, usage: &ObjectUsage) -> String {
    let object = &profile.objects[usage.object];
    let samples = usage.all.iter().map(|access| access.sample);
    let touches = first_touch_lines(profile, usage.object, samples);
    match touches.first().copied().or(object.site) {
        Some(frame) => profile.stacks.frame(frame).function(),
        // A mapping whose making was not seen is named for its address, which says nothing.
        None if object.kind == ObjectKind::Mmap && !object.is_shared() => "mappings".to_owned(),
        None => object.name.to_string(),
    }
}

impl<'a> Group<'a> {
    fn new(what_if: &WhatIf, cause: String, pooled: Pool<'a>) -> Group<'a> {
        let judged: Vec<&Access> = pooled.accesses().collect();
        let is_written = pooled.members.iter().any(|member| member.is_written);
        let pattern = if are_local_enough(what_if.view, &judged) {
            Pattern::Local
        } else if (judged.len() as u64) < ENOUGH_SAMPLES {
            Pattern::InsufficientData
        } else {
            Pattern::of(&judged, &pooled.reading, is_written)
        };
        Group {
            cause,
            objects: pooled.members.iter().map(|member| member.object).collect(),
            judged,
            reading: pooled.reading,
            pattern,
            is_worth_placing: true,
        }
    }

    /// Takes out the objects that must not be said to have the group's pattern. If that is all of
    /// them, they stay, and the group is no longer worth placing.
    pub fn withdraw(&mut self, is_barred: impl Fn(ObjectIndex, Pattern) -> bool) {
        let pattern = self.pattern;
        if self
            .objects
            .iter()
            .all(|&object| is_barred(object, pattern))
        {
            self.is_worth_placing = false;
        } else {
            self.objects.retain(|&object| !is_barred(object, pattern));
            self.judged
                .retain(|access| !is_barred(access.block.object, pattern));
        }
    }
}

/// Sums up the groups that could not be judged, if they might matter.
pub fn find_shortage(what_if: &WhatIf, groups: &[Group]) -> Option<Shortage> {
    let view = what_if.view;
    let mut objects = Vec::new();
    let mut judged: Vec<&Access> = Vec::new();
    let mut needed = 0;
    for group in groups {
        if group.is_worth_placing
            && group.pattern == Pattern::InsufficientData
            && let Reading::Undecided(enough) = group.reading
        {
            objects.extend(&group.objects);
            judged.extend(&group.judged);
            needed += enough;
        }
    }

    let places = weighted_places(judged.iter().copied());
    if (places.non_local() as f64) <= NOTABLE_SHARE * view.profile.total.samples as f64 {
        return None;
    }
    objects.sort_by_cached_key(|&object| Reverse(weight_of(view.accesses_of(object))));
    Some(Shortage {
        objects,
        non_local: Proportion {
            part: places.non_local(),
            whole: places.known(),
            observed: judged.len() as u64,
        },
        times_longer: needed.div_ceil(judged.len()).max(2) as u64,
    })
}
