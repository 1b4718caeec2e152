//! A *treatment* is what a plan does to an object's pages: a memory policy, advice on their size,
//! or both.
//!
//! The advice always comes first, because a huge page can move only as a whole.

use super::advised_blocks::{self, AdvisedBlock};
use super::blocks::{self, ReleasedBlock};
use super::page_size::{self, PageAdvice};
use super::policy::Placement;
use super::rules::{ActiveRule, MatchedRules};
use super::{layout, mapping_table, rules, sites, spreading};
use crate::process::allocator;
use crate::runtime::arch::{self, HUGE_PAGE_BYTES, PAGE_BYTES};
use crate::runtime::sys::ExistingPages;
use core::num::NonZero;
use core::ops::Range;
use memprof_plan::PlanAction;
use memprof_unwind::FrameRegisters;

/// What is to be done to one object's pages.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Treatment {
    /// Where they go.
    pub placement: Option<Placement>,
    page_size: Option<&'static ActiveRule>,
}

/// What had been done to a block before it was resized.
#[derive(Default)]
pub struct FormerTreatment {
    released: Option<ReleasedBlock>,
    advised: Option<AdvisedBlock>,
}

impl Treatment {
    /// Returns the treatment of a new object that has these rules.
    pub fn by(rules: MatchedRules) -> Treatment {
        Treatment {
            placement: rules.placement.map(Placement::choose),
            page_size: rules.page_size,
        }
    }

    /// Returns the treatment that the block at `start` is to have once it has `size` bytes.
    ///
    /// It is still the object that the plan treated, wherever the call that resizes it is. So the
    /// rules of that call, `at_call`, only fill the gaps.
    pub fn when_resized(start: usize, size: usize, at_call: MatchedRules) -> Treatment {
        // The hooks might miss the free of a block below a rule's size, and its policy would stay.
        let placement = blocks::placement_of(start).filter(|former| former.rule.takes(size));
        let page_size = advised_blocks::rule_of(start).filter(|rule| rule.takes(size));
        Treatment {
            placement: placement.or_else(|| at_call.placement.map(Placement::choose)),
            page_size: page_size.or(at_call.page_size),
        }
    }

    /// Returns the advice for an object that has these pages, if it needs any.
    pub fn advice(&self, pages: &Range<usize>) -> Option<PageAdvice> {
        if let Some(rule) = self.page_size {
            return Some(PageAdvice::ByRule(rule));
        }
        let needs_small_pages = page_size::is_huge_by_default()
            && arch::holds_huge_page(pages)
            && layout::interleaves_small_pages(&self.placement?.rule.spec, pages.len());
        needs_small_pages.then_some(PageAdvice::ForInterleaving)
    }

    /// Treats a static variable, which is never freed.
    pub fn apply_to_variable(&self, extent: Range<usize>) {
        let pages = arch::pages_inside(&extent);
        if let Some(advice) = self.advice(&pages) {
            advice.give_for_good(&pages);
        }
        if let Some(placement) = self.placement
            && blocks::place(placement, extent, None)
        {
            self.spread_existing(&pages);
        }
    }

    /// Treats a live heap block. `former` is empty unless the block has just been resized.
    pub fn apply_to_block(&self, extent: Range<usize>, former: &FormerTreatment) {
        let pages = arch::pages_inside(&extent);
        if let Some(advice) = self.advice(&pages) {
            advised_blocks::advise(advice, extent.clone(), former.advised.as_ref());
        }
        let placed = former.released.as_ref().map(|released| &released.placed);
        if let Some(placement) = self.placement
            && blocks::place(placement, extent.clone(), placed)
            && !former.has_left_placed_pages_at(extent.start)
        {
            self.spread_existing(&pages);
        }
    }

    /// Deals out the pages that an object had before it was placed, if it is to be interleaved.
    pub fn spread_existing(&self, pages: &Range<usize>) {
        let Some(placement) = self.placement else {
            return;
        };
        let rule = placement.rule;
        if rule.spec.action != PlanAction::Interleave || !layout::has_several_nodes(&rule.spec) {
            return;
        }

        let wants_huge_pages = self
            .advice(pages)
            .is_some_and(PageAdvice::is_for_huge_pages);
        let is_small = layout::interleaves_small_pages(&rule.spec, pages.len());
        let turn_bytes = if is_small && !wants_huge_pages {
            PAGE_BYTES
        } else {
            HUGE_PAGE_BYTES
        };
        if let Some(turn_bytes) = NonZero::new(turn_bytes) {
            let turn_bytes = turn_bytes.max(placement.page_bytes);
            spreading::spread(
                &placement.part_of(pages.clone()),
                rule.spec.places,
                turn_bytes,
            );
        }
    }
}

impl FormerTreatment {
    /// Treats the block as before, when it could not be resized after all.
    pub fn restore(&self) {
        if let Some(advised) = &self.advised {
            advised_blocks::advise(advised.advice, advised.extent.clone(), Some(advised));
        }
        if let Some(ReleasedBlock { placed, .. }) = &self.released {
            blocks::place(placed.placement, placed.extent.clone(), Some(placed));
        }
    }

    /// Returns whether the block, which is now at `start`, still has its pages where it was placed.
    fn has_left_placed_pages_at(&self, start: usize) -> bool {
        let Some(ReleasedBlock { placed, fate }) = &self.released else {
            return false;
        };
        // SAFETY: the block at `start` is live.
        let has_own_mapping = unsafe { allocator::own_mapping(start) }.is_some();
        let was_not_copied = has_own_mapping || placed.extent.start == start;
        was_not_copied && matches!(fate, ExistingPages::Stay)
    }
}

/// Treats a new block, if a rule covers it.
#[inline(never)]
pub fn after_allocation(start: usize, size: usize, caller: FrameRegisters) {
    let treatment = Treatment::by(sites::rules_for(caller, size));
    treatment.apply_to_block(start..start + size, &FormerTreatment::default());
}

/// Makes a block's treatment suit a new size, for which the block already has room.
pub fn refit(extent: Range<usize>) {
    advised_blocks::refit(extent.clone());
    blocks::refit(extent);
}

/// Undoes the treatment of a block that is about to be freed, if it has one.
pub fn before_free(start: usize) {
    blocks::before_free(start);
    advised_blocks::before_free(start);
}

/// Undoes the treatment of a block that is about to be resized, if it has one, and returns it.
pub fn before_resize(start: usize, new_size: usize) -> FormerTreatment {
    FormerTreatment {
        released: blocks::before_resize(start, new_size),
        advised: advised_blocks::withdraw(start),
    }
}

/// Checks where the pages of every object that is still placed have ended up.
pub fn before_exit() {
    if rules::are_in_force() {
        blocks::audit_all();
        mapping_table::audit_all();
    }
}
