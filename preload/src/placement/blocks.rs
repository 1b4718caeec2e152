//! Places the heap blocks that a plan names.
//! To *place* a block is to give its pages the NUMA memory policy that a rule of the plan asks for.
//!
//! The allocator will give a block's pages to other blocks later, which must not inherit its memory
//! policy. So each placed block is remembered, in a hash table by its address, until it is freed.

use super::policy::{self, PlacedRange};
use super::rules::ActiveRule;
use super::sites;
use super::table::{PlacedEntry, TakenEntry};
use crate::process::allocator;
use crate::runtime::sys::ExistingPages;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use memprof_plan::compiled::RuleCounter;
use memprof_unwind::FrameRegisters;

const BUCKETS: usize = 4096;
const ENTRIES_PER_BUCKET: usize = 8;

static TABLE: [[PlacedEntry; ENTRIES_PER_BUCKET]; BUCKETS] =
    [const { [const { PlacedEntry::vacant() }; ENTRIES_PER_BUCKET] }; BUCKETS];
/// How full each bucket is. Every free looks here, so it is small enough to stay in the cache.
static BUCKET_COUNTS: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];

/// Why a block is giving up its policy.
#[derive(Clone, Copy)]
enum ReleaseCause {
    /// It is about to be freed.
    Free,
    /// It is about to be resized to this many bytes.
    Resize(usize),
    /// Another block has its address, so it was freed by a call that we do not see.
    Replaced,
}

#[inline(always)]
fn bucket_of(start: usize) -> usize {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    start.wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - BUCKETS.ilog2())
}

/// Returns false if the block at `start` is certainly not a placed one.
#[inline(always)]
pub fn may_be_placed(start: usize) -> bool {
    BUCKET_COUNTS[bucket_of(start)].load(Relaxed) != 0
}

/// Places a new block, if a rule covers it.
#[inline(never)]
pub fn after_allocation(start: usize, size: usize, caller: FrameRegisters) {
    if let Some(rule) = sites::rule_for(caller, size) {
        place(rule, start..start + size, None);
    }
}

/// Takes the policy off a block that is about to be freed, if it has one.
pub fn before_free(start: usize) {
    release(start, ReleaseCause::Free);
}

/// Takes the policy off a block that is about to be resized, if it has one. Returns what to pass to
/// [`after_resize`].
#[inline(always)]
pub fn before_resize(start: usize, new_size: usize) -> Option<PlacedRange> {
    if !may_be_placed(start) {
        return None;
    }
    release(start, ReleaseCause::Resize(new_size))
}

/// Places a block again at its new `extent`. It is still the object that the plan placed, wherever
/// the call that resized it is.
#[cold]
pub fn after_resize(former: &PlacedRange, extent: Range<usize>) {
    // The hooks might miss the free of a block below the rule's size, and its policy would stay.
    if extent.len() as u64 >= former.rule.spec.min_size {
        place(former.rule, extent, Some(former));
    }
}

fn place(rule: &'static ActiveRule, extent: Range<usize>, former: Option<&PlacedRange>) {
    release(extent.start, ReleaseCause::Replaced);

    let bucket = bucket_of(extent.start);
    let Some(claim) = TABLE[bucket].iter().find_map(PlacedEntry::claim_if_vacant) else {
        rule.count(RuleCounter::TooMany, 1);
        return;
    };
    if let Some(placed) = policy::apply(rule, extent, former) {
        BUCKET_COUNTS[bucket].fetch_add(1, Relaxed);
        claim.fill(placed);
    }
}

/// Forgets the placed block at `start`, if there is one, and clears its policy unless the program
/// has set another kind since. It refunds the block's share of the mappings that placing may add.
#[cold]
fn release(start: usize, cause: ReleaseCause) -> Option<PlacedRange> {
    let bucket = bucket_of(start);
    let TakenEntry { claim, placed } = TABLE[bucket]
        .iter()
        .find_map(|entry| entry.take_if(|extent| extent.start == start))?;
    BUCKET_COUNTS[bucket].fetch_sub(1, Relaxed);

    if placed.is_in_force() {
        policy::clear(&placed.pages(), fate_of_pages(&placed, cause));
    }
    placed.refund();
    drop(claim);
    Some(placed)
}

/// Decides whether the pages go back to where they would have been. As a rule they do, so that the
/// next user of these addresses finds neither the policy nor the pages that it placed.
fn fate_of_pages(placed: &PlacedRange, cause: ReleaseCause) -> ExistingPages {
    // The pages of a block with a mapping to itself go with it, so nobody else gets them.
    // SAFETY: whatever the cause, a live block starts at this address.
    if unsafe { allocator::has_own_mapping(placed.extent.start) } {
        return ExistingPages::Stay;
    }

    let size = placed.extent.len();
    match cause {
        // Moving every page back and forth for each small step would take quadratic time.
        ReleaseCause::Resize(new_size) if new_size.abs_diff(size) < size / 8 => ExistingPages::Stay,
        ReleaseCause::Resize(_) | ReleaseCause::Free => ExistingPages::Move,
        ReleaseCause::Replaced => ExistingPages::Stay,
    }
}
