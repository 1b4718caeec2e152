//! Places the ranges that the program names, and takes their policies off when their blocks go.

use super::mapping_table::{self, take_matching};
use super::rules::{self, MatchedRules};
use super::table::TakenEntry;
use super::treatment::Treatment;
use super::{audit, mappings, policy};
use crate::process::allocator;
use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::sys::ExistingPages;
use core::ops::Range;
use memprof_plan::compiled::CompiledSubject;

/// Treats a range that the program has just named, if a rule is for that name.
#[inline(never)]
pub fn after_naming(extent: Range<usize>, name: &[u8]) {
    let mut matched = MatchedRules::default();
    for rule in rules::all() {
        if let CompiledSubject::NamedRange(wanted) = rule.spec.subject
            && wanted.as_bytes() == name
        {
            matched.add(rule);
        }
    }

    release_named(&extent, ExistingPages::Stay);
    if matched.placement.is_some() {
        mapping_table::note_named_range();
    }
    mappings::treat(&Treatment::by(matched), arch::pages_inside(&extent));
}

/// Takes the policies off the named ranges in a heap block that is about to be freed or resized.
#[inline(never)]
pub fn before_block_goes(start: usize) {
    if start == 0 || !allocator::tells_sizes() {
        return;
    }
    // SAFETY: the block is live, and the allocator tells sizes.
    let bytes = unsafe { allocator::usable_bytes(start) };
    if bytes < PAGE_BYTES {
        return;
    }
    // SAFETY: the block is live.
    let fate = match unsafe { allocator::own_mapping(start) } {
        Some(_) => ExistingPages::Stay,
        None => ExistingPages::Move,
    };
    release_named(&(start..start + bytes), fate);
}

fn release_named(range: &Range<usize>, fate: ExistingPages) {
    let overlaps = |extent: &Range<usize>| extent.start < range.end && range.start < extent.end;
    for TakenEntry {
        claim,
        object: placed,
    } in take_matching(overlaps)
    {
        if matches!(
            placed.placement.rule.spec.subject,
            CompiledSubject::NamedRange(_)
        ) {
            audit::check(&placed);
            policy::clear(&placed.extent, fate);
            placed.refund();
        } else {
            claim.fill(placed);
        }
    }
}
