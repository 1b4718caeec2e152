//! Chooses the accesses by which each sampled object's placement is judged.
//!
//! Those are the ones after its *set-up*, or first filling, that no cache served. Of these, the
//! ones made while several threads worked come first: a serial check of a result must not hide how
//! the solve uses it.

use crate::counting::ENOUGH_SAMPLES;
use crate::traffic::{Access, is_cache_resident};
use crate::what_if::WhatIf;
use memprof_profile::{ObjectIndex, ObjectKind};

/// A few parallel accesses are judged by themselves if they are one in this many.
const NOTABLE_FRACTION: usize = 10;

/// How one sampled object is used.
pub struct ObjectUsage<'a> {
    /// The object in question.
    pub object: ObjectIndex,
    /// All its kept accesses, by block and then by time.
    pub all: &'a [Access<'a>],
    /// Those that it is judged by.
    pub judged: Vec<&'a Access<'a>>,
    /// It is written after its set-up.
    pub is_written: bool,
    /// It lives in a cache.
    pub cache_resident: bool,
    /// Moving it to another node could make a difference, and advice could name it.
    pub is_worth_placing: bool,
}

impl<'a> ObjectUsage<'a> {
    /// `all` are one object's accesses, by block and then by time. There is at least one.
    pub fn new(what_if: &WhatIf<'a>, all: &'a [Access<'a>]) -> ObjectUsage<'a> {
        let object = all[0].block.object;
        let steady = || {
            all.iter()
                .filter(|access| !access.is_set_up && access.is_located())
        };
        let in_memory: Vec<&Access> = steady().filter(|access| !access.is_cached).collect();

        // These are leftovers, in no live block and no named variable.
        let kind = what_if.view.profile.objects[object].kind;
        let is_nameless = matches!(kind, ObjectKind::Allocator | ObjectKind::Binary);
        let cache_resident = is_cache_resident(all);
        let is_worth_placing = !is_nameless && !cache_resident && !in_memory.is_empty();

        let judged = if is_worth_placing {
            parallel_if_telling(what_if, in_memory)
        } else {
            // Its pattern is still named, but a thread's use of its own stack is no pattern.
            let is_on_own_stack = |access: &&Access| {
                kind == ObjectKind::Stack && access.block.is_stack_of(access.sample.thread)
            };
            steady().filter(|access| !is_on_own_stack(access)).collect()
        };
        ObjectUsage {
            object,
            all,
            judged,
            is_written: all
                .iter()
                .any(|access| access.sample.write && !access.is_set_up),
            cache_resident,
            is_worth_placing,
        }
    }
}

/// Returns only the accesses of parallel work, a straggler's included, unless they are a trifle or
/// the threads take turns.
fn parallel_if_telling<'a>(what_if: &WhatIf<'a>, all: Vec<&'a Access<'a>>) -> Vec<&'a Access<'a>> {
    let accesses = || all.iter().copied();
    let parallel: Vec<&Access> = accesses()
        .filter(|access| access.is_of_parallel_work())
        .collect();
    let are_enough = parallel.len() as u64 >= ENOUGH_SAMPLES;
    if !are_enough && parallel.len() * NOTABLE_FRACTION < all.len() {
        return all;
    }

    let alone: Vec<&Access> = accesses().filter(|access| !access.is_parallel).collect();
    if 2 * alone.len() > all.len() && what_if.read_turns(alone).is_some() {
        return all;
    }
    parallel
}
