//! Gives the whole pages inside a block a memory policy, and takes it away.

use super::Rule;
use crate::sys::{self, Errno, PAGE};
use core::ops::Range;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use memprof_trace::plan::compiled::Outcome;
use memprof_trace::plan::{Action, MAX_PARTS};

const MPOL_PREFERRED_MANY: i32 = 5;
const MPOL_WEIGHTED_INTERLEAVE: i32 = 6;
const MPOL_MF_MOVE: usize = 2;
const HUGE_PAGE: usize = 2 << 20;

/// How many more pieces we may cut the address space into.
static SPARE_PIECES: AtomicIsize = AtomicIsize::new(0);

pub fn find_limit() {
    let mut text = [0; 16];
    let limit = core::str::from_utf8(sys::read_file(c"/proc/sys/vm/max_map_count", &mut text).trim_ascii());
    SPARE_PIECES.store(limit.ok().and_then(|limit| limit.parse().ok()).unwrap_or(65_530) / 4, Relaxed);
}

pub fn whole_pages(block: &Range<usize>) -> Range<usize> {
    block.start.next_multiple_of(PAGE)..block.end & !(PAGE - 1)
}

fn mbind(pages: &Range<usize>, mode: i32, nodes: impl IntoIterator<Item = u32>, flags: usize) -> Result<(), Errno> {
    let mut mask = [0u64; 16];
    nodes.into_iter().for_each(|node| mask[node as usize / 64 % 16] |= 1 << (node % 64));
    let arguments = [pages.start, pages.len(), mode as usize, mask.as_ptr() as usize, 64 * mask.len() + 1, flags];
    // SAFETY: a policy changes where pages lie, and never what they hold.
    unsafe { sys::call(libc::SYS_mbind, arguments) }.map(drop)
}

/// A huge page moves whole, and one at either end may be partly a neighbour's. Advice on part of one splits it.
fn split_huge_pages_at_ends(pages: &Range<usize>) {
    for (edge, page) in [(pages.start, pages.start), (pages.end, pages.end - PAGE)] {
        if !edge.is_multiple_of(HUGE_PAGE) {
            // SAFETY: it only makes one page a likelier candidate for reclaim.
            _ = unsafe { sys::call(libc::SYS_madvise, [page, PAGE, libc::MADV_COLD as usize]) };
        }
    }
}

impl Rule {
    /// Whether different parts of one block get different policies.
    pub fn cuts_blocks(&self) -> bool {
        self.spec.action == Action::Split || !self.spec.weights.is_empty()
    }

    /// Each part of `pages`, with its node.
    fn parts(&self, pages: Range<usize>) -> impl Iterator<Item = (Range<usize>, u32)> {
        let weighted = self.spec.places.iter().zip(self.spec.weights.iter().copied().chain(core::iter::repeat(1)));
        let round: usize = weighted.clone().map(|(_, weight)| usize::from(weight)).sum();
        // The kernel's own weights are a system setting, so given ones are laid out as stripes.
        let rounds = match self.spec.action {
            Action::Split => 1,
            _ => (pages.len() / HUGE_PAGE / round.max(1)).min(MAX_PARTS / self.spec.places.iter().len().max(1)).max(1),
        };
        let edge = move |weight: usize| pages.start + pages.len() / PAGE * weight / (round * rounds).max(1) * PAGE;
        let parts =
            weighted.cycle().take(rounds * self.spec.places.iter().len()).scan(0, move |sum, (node, weight)| {
                let start = core::mem::replace(sum, *sum + usize::from(weight));
                Some((edge(start)..edge(*sum), node))
            });
        parts.filter(|(part, _)| !part.is_empty())
    }

    pub fn bind(&self, pages: &Range<usize>) -> Result<(), Errno> {
        let (mut nodes, turn) = (self.spec.places.iter(), self.turn.fetch_add(1, Relaxed));
        let prefer = |pages: &Range<usize>, node: Option<u32>| mbind(pages, libc::MPOL_PREFERRED, node, MPOL_MF_MOVE);
        split_huge_pages_at_ends(pages);
        let mode = match self.spec.action {
            _ if self.cuts_blocks() => {
                return self.parts(pages.clone()).try_for_each(|(part, node)| prefer(&part, Some(node)));
            }
            Action::Local => return prefer(pages, nodes.nth(sys::current_node())),
            Action::InTurn => return prefer(pages, nodes.nth(turn % nodes.len().max(1))),
            Action::Prefer if nodes.len() == 1 => libc::MPOL_PREFERRED,
            Action::Prefer => MPOL_PREFERRED_MANY,
            Action::Interleave => libc::MPOL_INTERLEAVE,
            Action::WeightedInterleave => MPOL_WEIGHTED_INTERLEAVE,
            Action::Bind | Action::Split | Action::Pin => libc::MPOL_BIND,
        };
        mbind(pages, mode, nodes, MPOL_MF_MOVE)
    }

    /// The most that placing these pages adds to the process's count of mappings.
    fn pieces(&self, pages: &Range<usize>) -> isize {
        1 + if self.cuts_blocks() { self.parts(pages.clone()).count() as isize } else { 1 }
    }
}

/// Returns whether the block was placed. It then counts against the limit on mappings until it is [`undo`]ne.
pub fn apply(rule: &Rule, block: Range<usize>) -> bool {
    let pages = whole_pages(&block);
    if pages.is_empty() {
        rule.count(Outcome::TooSmall, 1);
        return false;
    }
    let pieces = rule.pieces(&pages);
    if SPARE_PIECES.fetch_update(Relaxed, Relaxed, |spare| (spare >= pieces).then(|| spare - pieces)).is_err() {
        rule.count(Outcome::TooMany, 1);
        return false;
    }
    let result = rule.bind(&pages);
    rule.note(result, pages.len());
    if result.is_err() {
        undo(rule, block, Pages::Stay);
    }
    result.is_ok()
}

/// What becomes of the pages that a policy has placed.
#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    Stay,
    MoveBack,
    /// Their contents are dead.
    Discard,
}

pub fn undo(rule: &Rule, block: Range<usize>, fate: Pages) {
    let pages = whole_pages(&block);
    // SAFETY: the program has given these bytes up, and the allocator has not yet got them back.
    let discard = || unsafe { sys::call(libc::SYS_madvise, [pages.start, pages.len(), libc::MADV_DONTNEED as usize]) };
    let moves = fate == Pages::MoveBack || fate == Pages::Discard && discard().is_err();
    _ = mbind(&pages, libc::MPOL_DEFAULT, None, if moves { MPOL_MF_MOVE } else { 0 });
    forget(rule, block);
}

/// The block's mapping has gone, and its policy with it.
pub fn forget(rule: &Rule, block: Range<usize>) {
    SPARE_PIECES.fetch_add(rule.pieces(&whole_pages(&block)), Relaxed);
}

pub fn clear(pages: &Range<usize>) {
    _ = mbind(pages, libc::MPOL_DEFAULT, None, 0);
}
