//! Places the ranges that the program names, and takes their policies off when their blocks go.

use super::mapping_table::{self, overlap, take_matching};
use super::rules::{self, MatchedRules};
use super::table::TakenEntry;
use super::treatment::Treatment;
use super::{audit, mappings, policy};
use crate::process::allocator;
use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::procfs;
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

    let pages = arch::pages_inside(&extent);
    let mut treatment = Treatment::by(matched);
    let Some(placement) = &mut treatment.placement else {
        let is_renamed = |old: &Range<usize>| pages.start <= old.start && old.end <= pages.end;
        release_named(is_renamed, ExistingPages::Stay);
        return;
    };

    release_named(|old| overlap(old, &pages), ExistingPages::Stay);
    mapping_table::note_named_range();
    // Most memory is private, and taking that for shared could make the program's `mremap` fail.
    placement.is_private = pages.is_empty() || procfs::copies_on_write(pages.start) != Some(false);
    // It gets no advice on page size, which would cut its mapping for good.
    mappings::place_pages(&treatment, pages);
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
    release_named(|named| overlap(named, &(start..start + bytes)), fate);
}

fn release_named(is_wanted: impl Fn(&Range<usize>) -> bool, fate: ExistingPages) {
    for TakenEntry {
        claim,
        object: placed,
    } in take_matching(is_wanted)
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
