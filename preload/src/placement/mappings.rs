//! Places the mappings that a plan is for, and advises on their pages' size.
//!
//! A memory policy keeps a mapping from joining its neighbours, and a rule with *stripes*, which
//! are parts with different policies, cuts it into pieces that `mremap` refuses. So each placed
//! mapping is remembered, and is made whole again first.
//!
//! Placing draws on a budget of extra kernel mappings, and `refund` gives a mapping's cost back. If
//! one is cut in two, the piece from `shrunk_to` keeps the cost, and the one from `part` has none.
//! A policy is *in force* until the program sets another kind.

use super::mapped_memory::MappedMemory;
use super::mapping_table::{
    audit_matching, claim_entry, may_have_named_ranges, overlap, take_matching,
};
use super::policy::{self, PlacedRange, Placement};
use super::table::TakenEntry;
use super::treatment::Treatment;
use super::{audit, layout, sites};
use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::sys::{self, ExistingPages};
use core::num::NonZero;
use core::ops::Range;
use memprof_plan::compiled::RuleCounter;

/// Treats a mapping that the calling hook has just made, if a rule covers it.
#[inline(never)]
pub fn after_map(start: usize, length: usize, memory: MappedMemory) {
    let rules = sites::rules_for_mapping(arch::current_frame(), length, memory);
    // The program may have protected, locked or shared a mapping by calls that we do not see, and
    // may count on its addresses being free afterwards. So none is ever kept.
    if let Some(rule) = rules.retention {
        rule.count(RuleCounter::Mappings, 1);
    }

    let mut treatment = Treatment::by(rules);
    let mut pages = start..start + length;
    if let Some(placement) = &mut treatment.placement {
        // The kernel rounds a mapping of reserved huge pages up, and a policy must cover whole
        // ones.
        let page_bytes = memory.page_bytes(start);
        pages.end = start + length.next_multiple_of(page_bytes);
        placement.page_bytes = NonZero::new(page_bytes).unwrap_or(layout::SMALL_PAGE);
        placement.is_private = memory.is_private() && page_bytes == PAGE_BYTES;
        memory.map_existing(&pages);
    }

    // Advice on a whole mapping follows it through `mremap`, and goes when it goes.
    if let Some(advice) = treatment.advice(&pages) {
        advice.give_for_good(&pages);
    }
    place_pages(&treatment, pages);
    if treatment.placement.is_some_and(must_be_whole_in_a_child) {
        memory.drop_copy_of_first_page(start);
    }
}

/// Gives some pages a treatment's placement, if it has one, and remembers them.
pub fn place_pages(treatment: &Treatment, pages: Range<usize>) {
    if let Some(placement) = treatment.placement
        && place(placement, pages.clone(), None)
    {
        treatment.spread_existing(&pages);
        // A service may never unmap it, and may be killed before it exits.
        audit_matching(|extent| *extent == pages);
    }
}

/// Forgets pages that are about to be unmapped.
pub fn before_unmap(pages: Range<usize>) {
    audit_matching(|extent| pages.start <= extent.start && extent.end <= pages.end);
    forget_pages(&pages, |_| {});
}

/// Forgets the shared memory segment at `start`, which is about to go as a whole.
pub fn before_detach(start: usize) {
    for taken in take_matching(|extent| extent.start == start) {
        audit::check(&taken.object);
        taken.object.refund();
    }
}

/// Takes our policies off pages that are about to be remapped, and leaves the pages where they are.
///
/// If all of them had been placed as one, it returns what to pass to [`after_remap`].
pub fn before_remap(pages: Range<usize>) -> Option<PlacedRange> {
    let mut whole = None;
    forget_pages(&pages, |part| {
        if may_be_in_force(&part) {
            policy::clear(&part.extent, ExistingPages::Stay);
            if part.extent == pages {
                whole = Some(part);
            }
        }
    });
    whole
}

/// Places a mapping again, at the `pages` that it has after the call.
pub fn after_remap(former: &PlacedRange, pages: Range<usize>) {
    place(former.placement, pages, Some(former));
}

/// Makes each striped mapping whole, because in a child its pieces could never join up.
pub extern "C" fn before_fork() {
    for TakenEntry {
        claim,
        object: placed,
    } in take_matching(|_| true)
    {
        if !may_be_in_force(&placed) {
            placed.refund();
            continue;
        }
        if must_be_whole_in_a_child(placed.placement) {
            policy::clear(&placed.extent, ExistingPages::Stay);
        }
        claim.fill(placed);
    }
}

/// Gives those mappings their stripes again.
pub extern "C" fn after_fork_in_parent() {
    for TakenEntry {
        claim,
        object: placed,
    } in take_matching(|_| true)
    {
        if must_be_whole_in_a_child(placed.placement) {
            // If this fails, the pages that have been placed so far still stay where they are.
            _ = placed.bind();
        }
        claim.fill(placed);
    }
}

/// A named range may have put its own policy on the page that would be asked about.
fn may_be_in_force(placed: &PlacedRange) -> bool {
    may_have_named_ranges() || placed.is_in_force()
}

/// The pieces of shared memory can always join up again, and its policy is that of every process.
fn must_be_whole_in_a_child(placement: Placement) -> bool {
    placement.is_private && layout::cuts_mappings(&placement.rule.spec)
}

/// Returns whether the mapping could be placed.
fn place(placement: Placement, pages: Range<usize>, former: Option<&PlacedRange>) -> bool {
    let rule = placement.rule;
    let Some(claim) = claim_entry() else {
        rule.count(RuleCounter::TooMany, 1);
        return false;
    };

    // Pieces join up again only if they come from a mapping that had already been written to.
    if must_be_whole_in_a_child(placement)
        && former.is_none()
        && !pages.is_empty()
        && let Err(cause) = sys::populate(pages.start, PAGE_BYTES)
        // Linux cannot populate before 5.14.
        && sys::write_from_kernel(pages.start).is_err()
    {
        rule.count_attempt(Err(cause), pages.len());
        return false;
    }

    let Some(placed) = policy::apply(placement, pages, former) else {
        return false;
    };
    claim.fill(placed);
    true
}

/// Forgets `pages`, after showing each placed part of them to `visit`. What is left of a mapping
/// keeps its policy.
fn forget_pages(pages: &Range<usize>, mut visit: impl FnMut(PlacedRange)) {
    for TakenEntry {
        claim,
        object: placed,
    } in take_matching(|extent| overlap(extent, pages))
    {
        let Range { start, end } = placed.extent;
        visit(placed.part(start.max(pages.start)..end.min(pages.end)));

        let below = start..pages.start;
        let above = pages.end..end;
        if below.is_empty() && above.is_empty() {
            placed.refund();
        } else if above.is_empty() {
            claim.fill(placed.shrunk_to(below));
        } else if below.is_empty() {
            claim.fill(placed.shrunk_to(above));
        } else {
            claim.fill(placed.shrunk_to(below));
            if let Some(second_claim) = claim_entry() {
                second_claim.fill(placed.part(above));
            }
        }
    }
}
