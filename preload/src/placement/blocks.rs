//! Places the heap blocks that a plan names.
//! To *place* a block is to give its pages the NUMA memory policy that a rule of the plan asks for.
//!
//! The allocator will give a block's pages to other blocks later, which must not inherit its memory
//! policy. So each placed block is remembered, in a hash table by its address, until it is freed.

use super::block_table::BlockTable;
use super::policy::{self, PlacedRange, Placement};
use super::{audit, layout};
use crate::process::allocator;
use crate::runtime::sys::ExistingPages;
use core::ops::Range;
use memprof_plan::compiled::RuleCounter;

static PLACED: BlockTable<PlacedRange> = BlockTable::new();

/// Why a block is giving up its policy.
#[derive(Clone, Copy)]
enum ReleaseCause {
    /// It is about to be freed.
    Free,
    /// It is about to be resized to this many bytes.
    Resize(usize),
    /// It is about to be placed again. Or else another block has its address, so it was freed by a
    /// call that we do not see.
    Replaced,
}

/// A block that has given up its policy.
pub struct ReleasedBlock {
    /// How it had been placed.
    pub placed: PlacedRange,
    /// What became of its pages.
    pub fate: ExistingPages,
}

/// Makes room for the blocks that are to be placed.
pub fn prepare() {
    PLACED.create();
}

/// Returns how the block at `start` has been placed, if it has.
pub fn placement_of(start: usize) -> Option<Placement> {
    Some(PLACED.get(start)?.placement)
}

/// Places a block, and returns whether it could. `former` is what it was before it was resized.
pub fn place(placement: Placement, extent: Range<usize>, former: Option<&PlacedRange>) -> bool {
    release(extent.start, ReleaseCause::Replaced);

    let Some(claim) = PLACED.claim(extent.start) else {
        placement.rule.count(RuleCounter::TooMany, 1);
        return false;
    };
    let Some(placed) = policy::apply(placement, extent, former) else {
        return false;
    };
    claim.fill(placed);
    true
}

/// Checks the blocks that are still placed.
pub fn audit_all() {
    PLACED.for_each(audit::check);
}

/// Makes a block's policy suit a new size, for which the block already has room.
pub fn refit(extent: Range<usize>) {
    let Some(placed) = PLACED.get(extent.start) else {
        return;
    };
    // Where stripes lie depends on the size. Any other policy has only to cover the block.
    let is_suitable = if layout::cuts_mappings(&placed.placement.rule.spec) {
        extent == placed.extent
    } else {
        extent.end <= placed.extent.end
    };
    if !is_suitable {
        place(placed.placement, extent, Some(&placed));
    }
}

/// Takes the policy off a block that is about to be freed, if it has one.
pub fn before_free(start: usize) {
    release(start, ReleaseCause::Free);
}

/// Takes the policy off a block that is about to be resized, if it has one, and returns it.
pub fn before_resize(start: usize, new_size: usize) -> Option<ReleasedBlock> {
    release(start, ReleaseCause::Resize(new_size))
}

/// Forgets the placed block at `start`, if there is one, and clears its policy unless the program
/// has set another kind since. It refunds the block's share of the mappings that placing may add.
fn release(start: usize, cause: ReleaseCause) -> Option<ReleasedBlock> {
    let placed = PLACED.remove(start)?;
    let fate = fate_of_pages(&placed, cause);
    audit::check(&placed);
    if placed.is_in_force() {
        policy::clear(&placed.pages(), fate);
    }
    placed.refund();
    Some(ReleasedBlock { placed, fate })
}

/// Decides whether the pages go back to where they would have been. As a rule they do, so that the
/// next user of these addresses finds neither the policy nor the pages that it placed.
fn fate_of_pages(placed: &PlacedRange, cause: ReleaseCause) -> ExistingPages {
    // What is replaced may be a variable, which has no header to look at.
    if matches!(cause, ReleaseCause::Replaced) {
        return ExistingPages::Stay;
    }
    // The pages of a block with a mapping to itself go with it, so nobody else gets them.
    // SAFETY: a live block starts at this address.
    if unsafe { allocator::own_mapping(placed.extent.start) }.is_some() {
        return ExistingPages::Stay;
    }

    let size = placed.extent.len();
    match cause {
        // Moving every page back and forth for each small step would take quadratic time.
        ReleaseCause::Resize(new_size) if new_size.abs_diff(size) < size / 8 => ExistingPages::Stay,
        _ => ExistingPages::Move,
    }
}
