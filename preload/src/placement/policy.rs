//! Gives the whole pages inside a block a memory policy, and takes it away.

use super::Rule;
use crate::sys::{self, Errno, PAGE};
use core::ops::Range;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use memprof_plan::compiled::RuleCounter;
use memprof_plan::{MAX_PARTS, PlanAction};

const MPOL_PREFERRED_MANY: i32 = 5;
const MPOL_WEIGHTED_INTERLEAVE: i32 = 6;
const MPOL_F_ADDR: usize = 2;
const MPOL_MF_MOVE: usize = 2;
const HUGE_PAGE: usize = 2 << 20;

/// How many more pieces we may cut the address space into.
static SPARE_PIECES: AtomicIsize = AtomicIsize::new(0);

pub fn find_limit() {
    let mut text = [0; 16];
    let limit =
        core::str::from_utf8(sys::read_file(c"/proc/sys/vm/max_map_count", &mut text).trim_ascii());
    SPARE_PIECES.store(
        limit
            .ok()
            .and_then(|limit| limit.parse().ok())
            .unwrap_or(65_530)
            / 4,
        Relaxed,
    );
}

pub fn whole_pages(block: &Range<usize>) -> Range<usize> {
    block.start.next_multiple_of(PAGE)..block.end & !(PAGE - 1)
}

fn mbind(
    pages: &Range<usize>,
    mode: i32,
    nodes: impl IntoIterator<Item = u32>,
    flags: usize,
) -> Result<(), Errno> {
    let mut mask = [0u64; 16];
    nodes
        .into_iter()
        .for_each(|node| mask[node as usize / 64 % 16] |= 1 << (node % 64));
    let arguments = [
        pages.start,
        pages.len(),
        mode as usize,
        mask.as_ptr() as usize,
        64 * mask.len() + 1,
        flags,
    ];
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
        self.spec.action == PlanAction::Split || !self.spec.weights.is_empty()
    }

    /// Each part of `pages`, with its node.
    fn parts(&self, pages: Range<usize>) -> impl Iterator<Item = (Range<usize>, u32)> {
        let weighted = self.spec.places.iter().zip(
            self.spec
                .weights
                .iter()
                .copied()
                .chain(core::iter::repeat(1)),
        );
        let round: usize = weighted
            .clone()
            .map(|(_, weight)| usize::from(weight))
            .sum();
        // The kernel's own weights are a system setting, so given ones are laid out as stripes.
        let rounds = match self.spec.action {
            PlanAction::Split => 1,
            _ => (pages.len() / HUGE_PAGE / round.max(1))
                .min(MAX_PARTS / self.spec.places.iter().len().max(1))
                .max(1),
        };
        let edge = move |weight: usize| {
            pages.start + pages.len() / PAGE * weight / (round * rounds).max(1) * PAGE
        };
        let parts = weighted
            .cycle()
            .take(rounds * self.spec.places.iter().len())
            .scan(0, move |sum, (node, weight)| {
                let start = core::mem::replace(sum, *sum + usize::from(weight));
                Some((edge(start)..edge(*sum), node))
            });
        parts.filter(|(part, _)| !part.is_empty())
    }

    fn mode(&self) -> i32 {
        match self.spec.action {
            _ if self.cuts_blocks() => libc::MPOL_PREFERRED,
            PlanAction::Prefer if self.spec.places.iter().len() > 1 => MPOL_PREFERRED_MANY,
            PlanAction::Prefer | PlanAction::Local | PlanAction::InTurn | PlanAction::Split => {
                libc::MPOL_PREFERRED
            }
            PlanAction::Interleave => libc::MPOL_INTERLEAVE,
            PlanAction::WeightedInterleave => MPOL_WEIGHTED_INTERLEAVE,
            PlanAction::Bind | PlanAction::Pin => libc::MPOL_BIND,
        }
    }

    /// The most that placing these pages adds to the process's count of mappings.
    fn pieces(&self, pages: &Range<usize>) -> isize {
        1 + if self.cuts_blocks() {
            self.parts(pages.clone()).count() as isize
        } else {
            1
        }
    }
}

/// A block that has a rule's policy. It counts against the limit on mappings until it is [`Placed::forget`]ten.
#[derive(Clone)]
pub struct Placed {
    pub rule: &'static Rule,
    pub block: Range<usize>,
    /// Which of the rule's nodes is this block's, where it gets only one.
    choice: usize,
    pieces: isize,
}

/// `former` is what the block was before it was resized, if it had been placed then.
pub fn apply(rule: &'static Rule, block: Range<usize>, former: Option<&Placed>) -> Option<Placed> {
    let pages = whole_pages(&block);
    if pages.is_empty() {
        rule.count(RuleCounter::TooSmall, 1);
        return None;
    }
    let pieces = rule.pieces(&pages);
    if SPARE_PIECES
        .fetch_update(Relaxed, Relaxed, |spare| {
            (spare >= pieces).then(|| spare - pieces)
        })
        .is_err()
    {
        rule.count(RuleCounter::TooMany, 1);
        return None;
    }
    let choose = || match rule.spec.action {
        PlanAction::Local => sys::current_node(),
        _ => rule.turn.fetch_add(1, Relaxed) % rule.spec.places.iter().len().max(1),
    };
    let placed = Placed {
        rule,
        block,
        choice: former.map_or_else(choose, |former| former.choice),
        pieces,
    };
    let result = placed.bind();
    match (result, former) {
        (Ok(()), Some(former)) => rule.count(
            RuleCounter::Bytes,
            pages.len().saturating_sub(whole_pages(&former.block).len()) as u64,
        ),
        _ => rule.note(result, pages.len()),
    }
    if result.is_err() {
        clear(&pages, Pages::Stay);
        placed.forget();
    }
    result.ok().map(|()| placed)
}

impl Placed {
    pub fn bind(&self) -> Result<(), Errno> {
        let (rule, pages) = (self.rule, whole_pages(&self.block));
        let mut nodes = rule.spec.places.iter();
        split_huge_pages_at_ends(&pages);
        match rule.spec.action {
            _ if rule.cuts_blocks() => rule
                .parts(pages)
                .try_for_each(|(part, node)| mbind(&part, rule.mode(), [node], MPOL_MF_MOVE)),
            PlanAction::Local | PlanAction::InTurn => {
                mbind(&pages, rule.mode(), nodes.nth(self.choice), MPOL_MF_MOVE)
            }
            _ => mbind(&pages, rule.mode(), nodes, MPOL_MF_MOVE),
        }
    }

    /// False once the program has set another kind of policy of its own there.
    pub fn is_in_force(&self) -> bool {
        let mut mode = -1i32;
        // SAFETY: the kernel writes one int.
        _ = unsafe {
            sys::call(
                libc::SYS_get_mempolicy,
                [
                    &raw mut mode as usize,
                    0,
                    0,
                    whole_pages(&self.block).start,
                    MPOL_F_ADDR,
                ],
            )
        };
        mode == self.rule.mode()
    }

    /// A part of it, whose pieces the rest goes on paying for.
    pub fn part(&self, block: Range<usize>) -> Placed {
        Placed {
            block,
            pieces: 0,
            ..*self
        }
    }

    pub fn shrunk_to(&self, block: Range<usize>) -> Placed {
        Placed { block, ..*self }
    }

    pub fn forget(&self) {
        SPARE_PIECES.fetch_add(self.pieces, Relaxed);
    }
}

/// What becomes of the pages that a policy has placed. They are never dropped: a block may have been freed behind our
/// back and its pages be another's by now, and a network card may have them pinned.
#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    Stay,
    MoveBack,
}

pub fn clear(pages: &Range<usize>, fate: Pages) {
    _ = mbind(
        pages,
        libc::MPOL_DEFAULT,
        None,
        if fate == Pages::MoveBack {
            MPOL_MF_MOVE
        } else {
            0
        },
    );
}
