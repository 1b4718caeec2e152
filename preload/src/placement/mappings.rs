//! Places the anonymous mappings that a plan names, and gives them advice on their pages' size.
//!
//! A memory policy keeps a mapping from joining its neighbours, and a rule with *stripes*, which
//! are parts with different policies, cuts it into pieces that `mremap` refuses. So each placed
//! mapping is remembered, and is made whole again first.
//!
//! Placing draws on a budget of extra kernel mappings, and `refund` gives a mapping's cost back. If
//! one is cut in two, the piece from `shrunk_to` keeps the cost, and the one from `part` has none.
//! A policy is *in force* until the program sets another kind. An entry that is taken out of the
//! table is left vacant unless its `claim` is filled again.

use super::policy::{self, PlacedRange, Placement};
use super::table::{EntryClaim, TableEntry, TakenEntry};
use super::treatment::Treatment;
use super::{layout, sites};
use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::sys::{self, ExistingPages};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memprof_plan::compiled::RuleCounter;

const TABLE_ENTRIES: usize = 4096;

static TABLE: [TableEntry<PlacedRange>; TABLE_ENTRIES] =
    [const { TableEntry::vacant() }; TABLE_ENTRIES];
/// No entry from this one on has ever been used.
static ENTRIES_USED: AtomicUsize = AtomicUsize::new(0);

/// Treats a mapping that the calling hook has just made, if a rule covers it.
#[inline(never)]
pub fn after_map(start: usize, length: usize) {
    let rules = sites::rules_for(arch::current_frame(), length);
    // The program may have protected, locked or shared a mapping by calls that we do not see, and
    // may count on its addresses being free afterwards. So none is ever kept.
    if let Some(rule) = rules.retention {
        rule.count(RuleCounter::Mappings, 1);
    }

    let pages = start..start + length;
    let treatment = Treatment::by(rules);
    // Advice on a whole mapping follows it through `mremap`, and goes when it goes.
    if let Some(advice) = treatment.advice(&pages) {
        advice.give_for_good(&pages);
    }
    if let Some(placement) = treatment.placement
        && place(placement, pages.clone(), None)
    {
        treatment.spread_existing(&pages);
    }
}

/// Forgets pages that are about to be unmapped.
pub fn before_unmap(pages: Range<usize>) {
    forget_pages(&pages, |_| {});
}

/// Forgets the shared memory segment at `start`, which is about to go as a whole.
pub fn before_detach(start: usize) {
    for taken in take_matching(|extent| extent.start == start) {
        taken.object.refund();
    }
}

/// Takes our policies off pages that are about to be remapped, and leaves the pages where they are.
///
/// If all of them had been placed as one, it returns what to pass to [`after_remap`].
pub fn before_remap(pages: Range<usize>) -> Option<PlacedRange> {
    let mut whole = None;
    forget_pages(&pages, |part| {
        if part.is_in_force() {
            policy::clear(&part.extent, ExistingPages::Stay);
            whole = (part.extent == pages).then_some(part);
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
        if !placed.is_in_force() {
            placed.refund();
            continue;
        }
        if layout::has_stripes(&placed.placement.rule.spec) {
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
        if layout::has_stripes(&placed.placement.rule.spec) {
            // If this fails, the pages that have been placed so far still stay where they are.
            _ = placed.bind();
        }
        claim.fill(placed);
    }
}

/// Returns whether the mapping could be placed.
fn place(placement: Placement, pages: Range<usize>, former: Option<&PlacedRange>) -> bool {
    let rule = placement.rule;
    let Some(claim) = claim_entry() else {
        rule.count(RuleCounter::TooMany, 1);
        return false;
    };

    // Pieces join up again only if they come from a mapping that had already been written to.
    if layout::has_stripes(&rule.spec)
        && let Err(cause) = sys::populate(pages.start, PAGE_BYTES)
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
    let overlaps = |extent: &Range<usize>| extent.start < pages.end && pages.start < extent.end;

    for TakenEntry {
        claim,
        object: placed,
    } in take_matching(overlaps)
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

fn claim_entry() -> Option<EntryClaim<PlacedRange>> {
    for (index, entry) in TABLE.iter().enumerate() {
        if let Some(claim) = entry.claim_if_vacant() {
            ENTRIES_USED.fetch_max(index + 1, Relaxed);
            return Some(claim);
        }
    }
    None
}

/// Takes out, one at a time, each mapping whose addresses satisfy `is_wanted`.
fn take_matching(
    is_wanted: impl Fn(&Range<usize>) -> bool,
) -> impl Iterator<Item = TakenEntry<PlacedRange>> {
    TABLE
        .iter()
        .take(ENTRIES_USED.load(Relaxed))
        .filter_map(move |entry| entry.take_if(&is_wanted))
}
