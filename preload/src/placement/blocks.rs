//! Heap blocks. The allocator will reuse their pages, so each is remembered until it is freed.

use super::policy::{self, Pages, Placed};
use super::table::Entry;
use super::{Rule, sites};
use crate::hooks::heap;
use crate::sys::PAGE;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memprof_plan::compiled::RuleCounter;
use memprof_unwind::FrameRegisters;

const BUCKETS: usize = 4096;
const WAYS: usize = 8;

/// How full each bucket is. Small enough to stay in the cache, since every free looks here.
static COUNTS: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];
static PLACED: [[Entry; WAYS]; BUCKETS] = [const { [const { Entry::vacant() }; WAYS] }; BUCKETS];

#[inline(always)]
fn bucket(start: usize) -> usize {
    start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())
}

#[inline(never)]
pub fn allocated(start: usize, size: usize, caller: FrameRegisters) {
    if let Some(rule) = sites::rule_for(caller, size) {
        place(rule, start..start + size, None);
    }
}

fn place(rule: &'static Rule, block: Range<usize>, former: Option<&Placed>) {
    // An earlier block here was freed by a call that we do not see.
    release(block.start, |_| Pages::Stay);
    let Some(claim) = PLACED[bucket(block.start)].iter().find_map(Entry::claim) else {
        return rule.count(RuleCounter::TooMany, 1);
    };
    if let Some(placed) = policy::apply(rule, block, former) {
        COUNTS[bucket(placed.block.start)].fetch_add(1, Relaxed);
        claim.fill(placed);
    }
}

#[inline(always)]
pub fn may_be_placed(start: usize) -> bool {
    COUNTS[bucket(start)].load(Relaxed) != 0
}

/// The next user of these addresses must find neither the policy nor the pages that it placed.
pub fn freeing(start: usize) {
    release(start, |_| Pages::MoveBack);
}

/// Returns what to pass to [`resized`].
#[inline(always)]
pub fn resizing(start: usize, size: usize) -> Option<Placed> {
    // Moving every page back and forth for each small step would take quadratic time.
    let is_small_step =
        |placed: &Placed| size.abs_diff(placed.block.len()) < placed.block.len() / 8;
    may_be_placed(start).then(|| {
        release(start, |placed| {
            if is_small_step(placed) {
                Pages::Stay
            } else {
                Pages::MoveBack
            }
        })
    })?
}

/// It is still the object that the plan placed, wherever the call that resized it is. The free of a smaller block
/// than any rule's would not be looked at.
#[cold]
pub fn resized(former: &Placed, block: Range<usize>) {
    if block.len() as u64 >= former.rule.spec.min_size {
        place(former.rule, block, Some(former));
    }
}

#[cold]
fn release(start: usize, fate: impl Fn(&Placed) -> Pages) -> Option<Placed> {
    let (_vacated, placed) = PLACED[bucket(start)]
        .iter()
        .find_map(|entry| entry.take_if(|block| block.start == start))?;
    COUNTS[bucket(start)].fetch_sub(1, Relaxed);
    if placed.is_in_force() {
        policy::clear(
            &policy::whole_pages(&placed.block),
            if has_own_mapping(start) {
                Pages::Stay
            } else {
                fate(&placed)
            },
        );
    }
    placed.forget();
    Some(placed)
}

/// The pages of such a block go with it, so nobody else gets them.
fn has_own_mapping(start: usize) -> bool {
    const IS_MMAPPED: usize = 2;
    // SAFETY: the word before the block is in the same page, and glibc keeps its flags there.
    start % PAGE == 16
        && heap::is_glibcs()
        && unsafe { *((start - 8) as *const usize) } & IS_MMAPPED != 0
}
