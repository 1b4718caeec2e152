//! Remembers the mappings and the named ranges that have been placed.
//!
//! An entry that is taken out of the table is left vacant unless its `claim` is filled again.

use super::audit;
use super::policy::PlacedRange;
use super::table::{EntryClaim, TableEntry, TakenEntry};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

const TABLE_ENTRIES: usize = 4096;

static TABLE: [TableEntry<PlacedRange>; TABLE_ENTRIES] =
    [const { TableEntry::vacant() }; TABLE_ENTRIES];
/// No entry from this one on has ever been used.
static ENTRIES_USED: AtomicUsize = AtomicUsize::new(0);

/// A named range has been placed at some time.
static HAS_NAMED_RANGES: AtomicBool = AtomicBool::new(false);

/// Returns a vacant entry, unless the table is full.
pub fn claim_entry() -> Option<EntryClaim<PlacedRange>> {
    for (index, entry) in TABLE.iter().enumerate() {
        if let Some(claim) = entry.claim_if_vacant() {
            ENTRIES_USED.fetch_max(index + 1, Relaxed);
            return Some(claim);
        }
    }
    None
}

/// Takes out, one at a time, each mapping whose addresses satisfy `is_wanted`.
pub fn take_matching(
    is_wanted: impl Fn(&Range<usize>) -> bool,
) -> impl Iterator<Item = TakenEntry<PlacedRange>> {
    TABLE
        .iter()
        .take(ENTRIES_USED.load(Relaxed))
        .filter_map(move |entry| entry.take_if(&is_wanted))
}

/// Returns whether two ranges have an address in common.
pub fn overlap(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.start < right.end && right.start < left.end
}

/// Checks the mappings that are still placed.
pub fn audit_all() {
    audit_matching(|_| true);
}

/// Checks those whose addresses satisfy `is_wanted`.
pub fn audit_matching(is_wanted: impl Fn(&Range<usize>) -> bool) {
    for TakenEntry { claim, object } in take_matching(is_wanted) {
        audit::check(&object);
        claim.fill(object);
    }
}

/// Notes that a named range is about to be placed.
pub fn note_named_range() {
    HAS_NAMED_RANGES.store(true, Relaxed);
}

/// Returns whether any heap block may hold a named range that has been placed.
#[inline(always)]
pub fn may_have_named_ranges() -> bool {
    HAS_NAMED_RANGES.load(Relaxed)
}
