//! Gives heap blocks advice on the size of their pages.
//!
//! The allocator will give a block's addresses to other blocks later, which must not inherit the
//! advice. So each advised block is remembered until it is freed.

use super::block_table::BlockTable;
use super::page_size::{self, PageAdvice};
use super::rules::ActiveRule;
use super::table::HasExtent;
use crate::process::allocator;
use crate::runtime::arch;
use core::ops::Range;
use memprof_plan::compiled::RuleCounter;

static ADVISED: BlockTable<AdvisedBlock> = BlockTable::new();

/// A heap block whose pages have advice.
#[derive(Clone)]
pub struct AdvisedBlock {
    /// The advice.
    pub advice: PageAdvice,
    /// The addresses of the block.
    pub extent: Range<usize>,
    pages: Range<usize>,
    has_own_mapping: bool,
}

impl HasExtent for AdvisedBlock {
    fn extent(&self) -> Range<usize> {
        self.extent.clone()
    }
}

/// Makes room for the blocks that are to be advised.
pub fn prepare() {
    ADVISED.create();
}

/// Returns the rule by which the block at `start` has been advised, if there is one.
pub fn rule_of(start: usize) -> Option<&'static ActiveRule> {
    ADVISED.get(start)?.advice.rule()
}

/// Advises a live block. `former` is what it was before it was resized.
pub fn advise(advice: PageAdvice, extent: Range<usize>, former: Option<&AdvisedBlock>) {
    // Another block may have had this address, and been freed by a call that we do not see.
    withdraw(extent.start);

    // Advice for only a part of a mapping would cut it into pieces, which realloc cannot remap.
    // SAFETY: the block is live.
    let own_mapping = unsafe { allocator::own_mapping(extent.start) };
    let block = AdvisedBlock {
        advice,
        has_own_mapping: own_mapping.is_some(),
        pages: own_mapping.unwrap_or(arch::pages_inside(&extent)),
        extent,
    };

    let Some(claim) = ADVISED.claim(block.extent.start) else {
        advice.count(RuleCounter::TooMany, 1);
        return;
    };
    if !advice.give(&block.pages) {
        return;
    }

    if !former.is_some_and(|former| has_kept_its_pages(former, &block)) {
        advice.convert_existing(&block.pages);
    }
    // A block that has been resized has been counted once, so only its growth is new.
    let former_bytes = former.map_or(0, |former| former.extent.len());
    let growth = block.extent.len().saturating_sub(former_bytes);
    advice.count(RuleCounter::Bytes, growth);
    if former.is_none() {
        advice.count(RuleCounter::Applied, 1);
    }
    claim.fill(block);
}

/// Returns whether resizing left a block in place or remapped it, and so did not copy it.
fn has_kept_its_pages(former: &AdvisedBlock, block: &AdvisedBlock) -> bool {
    former.extent.start == block.extent.start || (former.has_own_mapping && block.has_own_mapping)
}

/// Makes a block's advice cover a new size, for which the block already has room.
pub fn refit(extent: Range<usize>) {
    if let Some(block) = ADVISED.get(extent.start)
        && arch::pages_inside(&extent).end > block.pages.end
    {
        advise(block.advice, extent, Some(&block));
    }
}

/// Takes the advice off a block that is about to be freed, if it has any.
pub fn before_free(start: usize) {
    if let Some(block) = ADVISED.remove(start)
        && !block.has_own_mapping
    {
        page_size::withdraw(&block.pages);
    }
}

/// Takes the advice off the block at `start`, if it has any, and returns the block.
pub fn withdraw(start: usize) -> Option<AdvisedBlock> {
    let block = ADVISED.remove(start)?;
    page_size::withdraw(&block.pages);
    Some(block)
}
