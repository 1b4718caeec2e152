//! Anonymous mappings. One policy for a whole mapping moves and ends with it. Several cut it into pieces, and
//! `mremap` refuses those, so such a mapping is remembered and made whole again first.

use super::policy::{self, Pages};
use super::table::Entry;
use super::{Rule, sites};
use crate::{arch, sys};
use core::ops::Range;
use memprof_trace::plan::compiled::Outcome;

static CUT: [Entry; 256] = [const { Entry::vacant() }; 256];

#[inline(never)]
pub fn mapped(start: usize, length: usize) {
    if let Some(rule) = sites::rule_for(arch::current_frame(), length) {
        place(rule, start..start + length);
    }
}

pub fn place(rule: &'static Rule, pages: Range<usize>) {
    if !rule.cuts_blocks() {
        if policy::apply(rule, pages.clone()) {
            policy::forget(rule, pages);
        }
        return;
    }
    // Pieces join up again only if they come from a mapping that had already been written to.
    // SAFETY: populating changes no contents.
    let written = unsafe { sys::call(libc::SYS_madvise, [pages.start, sys::PAGE, libc::MADV_POPULATE_WRITE as usize]) };
    if let Err(cause) = written {
        return rule.note(Err(cause), 0);
    }
    match CUT.iter().find(|entry| entry.claim()) {
        Some(entry) if policy::apply(rule, pages.clone()) => entry.fill(rule, pages),
        Some(entry) => entry.vacate(),
        None => rule.count(Outcome::TooMany, 1),
    }
}

/// Makes whole every mapping that `pages` overlaps, leaving its pages where they are. Returns the rule of one.
pub fn unmapping(pages: Range<usize>) -> Option<&'static Rule> {
    let mut found = None;
    for entry in CUT.iter().take_while(|_| super::is_active()) {
        if let Some((rule, cut)) = entry.get().filter(|(_, cut)| cut.start < pages.end && pages.start < cut.end) {
            entry.vacate();
            policy::undo(rule, cut, Pages::Stay);
            found = Some(rule);
        }
    }
    found
}

/// Neighbouring mappings would have been one without us. Returns whether the call is worth trying again.
pub fn remap_was_refused(pages: Range<usize>) -> bool {
    let is_ours = super::is_active() && sys::errno() == libc::EFAULT;
    is_ours.then(|| policy::clear(&pages)).is_some()
}

/// In a child the pieces could never join up, so it gets each mapping whole.
pub extern "C" fn before_fork() {
    CUT.iter().filter_map(Entry::get).for_each(|(_, pages)| policy::clear(&pages));
}

pub extern "C" fn after_fork_in_parent() {
    for (entry, (rule, pages)) in CUT.iter().filter_map(|entry| Some((entry, entry.get()?))) {
        _ = rule.bind(&pages);
        // Another thread may have unmapped it meanwhile.
        if entry.get().is_none_or(|(_, now)| now != pages) {
            policy::clear(&pages);
        }
    }
}
