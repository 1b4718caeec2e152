//! Anonymous mappings. A policy keeps a mapping from joining its neighbours, and several cut it into pieces, which
//! `mremap` refuses. So each is remembered, and made whole again first.

use super::policy::{self, Pages, Placed};
use super::table::{Claim, Entry};
use super::{Rule, sites};
use crate::{arch, sys};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memprof_plan::compiled::RuleCounter;

static PLACED: [Entry; 4096] = [const { Entry::vacant() }; 4096];
/// No later entry has ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

fn claim() -> Option<Claim> {
    let (index, claim) = PLACED
        .iter()
        .enumerate()
        .find_map(|(index, entry)| Some((index, entry.claim()?)))?;
    USED.fetch_max(index + 1, Relaxed);
    Some(claim)
}

fn take(is_wanted: impl Fn(Range<usize>) -> bool) -> impl Iterator<Item = (Claim, Placed)> {
    PLACED
        .iter()
        .take(USED.load(Relaxed))
        .filter_map(move |entry| entry.take_if(&is_wanted))
}

#[inline(never)]
pub fn mapped(start: usize, length: usize) {
    if let Some(rule) = sites::rule_for(arch::current_frame(), length) {
        place(rule, start..start + length, None);
    }
}

pub fn place(rule: &'static Rule, pages: Range<usize>, former: Option<&Placed>) {
    let Some(claim) = claim() else {
        return rule.count(RuleCounter::TooMany, 1);
    };
    // Pieces join up again only if they come from a mapping that had already been written to.
    // SAFETY: populating changes no contents.
    let write = || unsafe {
        sys::call(
            libc::SYS_madvise,
            [pages.start, sys::PAGE, libc::MADV_POPULATE_WRITE as usize],
        )
    };
    match rule.cuts_blocks().then(write) {
        Some(Err(cause)) => rule.note(Err(cause), 0),
        _ => _ = policy::apply(rule, pages, former).map(|placed| claim.fill(placed)),
    }
}

/// Forgets these pages, after showing each placed part of them to `visit`. What is left of a mapping keeps its policy.
fn remove(pages: &Range<usize>, mut visit: impl FnMut(Placed)) {
    for (entry, placed) in take(|block| block.start < pages.end && pages.start < block.end) {
        let Range { start, end } = placed.block;
        visit(placed.part(start.max(pages.start)..end.min(pages.end)));
        let mut rest = [start..pages.start, pages.end..end]
            .into_iter()
            .filter(|side| !side.is_empty());
        match rest.next() {
            Some(block) => entry.fill(placed.shrunk_to(block)),
            None => placed.forget(),
        }
        if let Some((block, entry)) = rest.next().and_then(|block| Some((block, claim()?))) {
            entry.fill(placed.part(block));
        }
    }
}

pub fn unmapping(pages: Range<usize>) {
    remove(&pages, |_| {});
}

/// A shared memory segment goes whole.
pub fn detaching(start: usize) {
    take(|block| block.start == start).for_each(|(_, placed)| placed.forget());
}

/// Takes our policies off the pages, and leaves them where they are. Returns what to place again afterwards.
pub fn remapping(pages: Range<usize>) -> Option<Placed> {
    let mut whole = None;
    remove(&pages, |part| {
        if part.is_in_force() {
            policy::clear(&part.block, Pages::Stay);
            whole = Some(part).filter(|part| part.block == pages);
        }
    });
    whole
}

/// In a child the pieces could never join up, so it gets each mapping whole.
pub extern "C" fn before_fork() {
    for (entry, placed) in take(|_| true) {
        if !placed.is_in_force() {
            placed.forget();
            continue;
        }
        if placed.rule.cuts_blocks() {
            policy::clear(&placed.block, Pages::Stay);
        }
        entry.fill(placed);
    }
}

pub extern "C" fn after_fork_in_parent() {
    for (entry, placed) in take(|_| true) {
        _ = placed.rule.cuts_blocks().then(|| placed.bind());
        entry.fill(placed);
    }
}
