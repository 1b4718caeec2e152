//! Heap blocks. The allocator will reuse their pages, so each is remembered until it is freed.

use super::policy::{self, Pages};
use super::table::Entry;
use super::{Rule, sites};
use crate::hooks::heap;
use crate::sys::PAGE;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memprof_trace::plan::compiled::Outcome;
use memprof_unwind::Frame;

const BUCKETS: usize = 4096;
const WAYS: usize = 8;

/// How full each bucket is. Small enough to stay in the cache, since every free looks here.
static COUNTS: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];
static PLACED: [[Entry; WAYS]; BUCKETS] = [const { [const { Entry::vacant() }; WAYS] }; BUCKETS];

#[inline(always)]
fn bucket(start: usize) -> usize {
    start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())
}

fn find(start: usize) -> Option<&'static Entry> {
    PLACED[bucket(start)].iter().find(|entry| entry.get().is_some_and(|(_, block)| block.start == start))
}

#[inline(never)]
pub fn allocated(start: usize, size: usize, caller: Frame) {
    if let Some(rule) = sites::rule_for(caller, size) {
        place(rule, start, size);
    }
}

pub fn place(rule: &'static Rule, start: usize, size: usize) {
    if find(start).is_some() {
        return;
    }
    let Some(entry) = PLACED[bucket(start)].iter().find(|entry| entry.claim()) else {
        return rule.count(Outcome::TooMany, 1);
    };
    if policy::apply(rule, start..start + size) {
        entry.fill(rule, start..start + size);
        COUNTS[bucket(start)].fetch_add(1, Relaxed);
    } else {
        entry.vacate();
    }
}

#[inline(always)]
pub fn may_be_placed(start: usize) -> bool {
    COUNTS[bucket(start)].load(Relaxed) != 0
}

/// The next user of these addresses must find neither the policy nor the pages that it placed.
pub fn freeing(start: usize) {
    release(start, Pages::Discard);
}

/// Returns the block's rule and size, so that it can be placed again.
pub fn resizing(start: usize) -> Option<(&'static Rule, usize)> {
    may_be_placed(start).then(|| release(start, Pages::MoveBack))?
}

#[cold]
fn release(start: usize, fate: Pages) -> Option<(&'static Rule, usize)> {
    let entry = find(start)?;
    let (rule, block) = entry.get()?;
    entry.vacate();
    COUNTS[bucket(start)].fetch_sub(1, Relaxed);
    policy::undo(rule, block.clone(), if has_own_mapping(start) { Pages::Stay } else { fate });
    Some((rule, block.len()))
}

/// The pages of such a block go with it, so nobody else gets them.
fn has_own_mapping(start: usize) -> bool {
    const IS_MMAPPED: usize = 2;
    // SAFETY: the word before the block is in the same page, and glibc keeps its flags there.
    start % PAGE == 16 && heap::is_glibcs() && unsafe { *((start - 8) as *const usize) } & IS_MMAPPED != 0
}
