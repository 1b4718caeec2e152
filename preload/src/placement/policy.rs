//! Gives the whole pages inside an object the memory policy that a rule of the plan asks for, and
//! takes it away again.
//!
//! To the kernel, pages with a policy of their own are a separate mapping, and a process may have
//! only so many. So placing draws on a *budget* of mappings, which leaves most for the program.

use super::layout;
use super::rules::ActiveRule;
use crate::runtime::arch::{self, HUGE_PAGE_BYTES, PAGE_BYTES};
use crate::runtime::procfs;
use crate::runtime::sys::{self, Errno, ExistingPages, NodeMask};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memprof_plan::PlanAction;
use memprof_plan::compiled::RuleCounter;

/// How many more mappings we may cut the address space into.
static BUDGET: AtomicUsize = AtomicUsize::new(0);

/// Sets the budget to a quarter of the mappings that the kernel allows.
pub fn set_budget() {
    const KERNELS_DEFAULT: usize = 65_530;
    BUDGET.store(
        procfs::max_map_count().unwrap_or(KERNELS_DEFAULT) / 4,
        Relaxed,
    );
}

/// Takes `mappings` from the budget if it has that many, and returns whether it did.
fn spend(mappings: usize) -> bool {
    BUDGET
        .fetch_update(Relaxed, Relaxed, |budget| budget.checked_sub(mappings))
        .is_ok()
}

/// An object that has a rule's policy. It counts against the budget until [`Self::refund`].
#[derive(Clone)]
pub struct PlacedRange {
    /// The rule that placed it.
    pub rule: &'static ActiveRule,
    /// The addresses of the whole object. Only the pages that lie wholly inside have the policy.
    pub extent: Range<usize>,
    /// Which of the rule's nodes is this object's, if the rule gives each object only one.
    node_index: usize,
    /// How many mappings it has taken from the budget.
    cost: usize,
}

/// Places the object at `extent`. If that cannot be done, the rule's counters say why.
///
/// `former` is what the object was before it was resized, if it had been placed then.
pub fn apply(
    rule: &'static ActiveRule,
    extent: Range<usize>,
    former: Option<&PlacedRange>,
) -> Option<PlacedRange> {
    let pages = arch::pages_inside(&extent);
    if pages.is_empty() {
        rule.count(RuleCounter::TooSmall, 1);
        return None;
    }
    let cost = layout::added_mappings(&rule.spec, &pages);
    if !spend(cost) {
        rule.count(RuleCounter::TooMany, 1);
        return None;
    }

    let node_index = match former {
        Some(former) => former.node_index,
        None => choose_node_index(rule),
    };
    let placed = PlacedRange {
        rule,
        extent,
        node_index,
        cost,
    };

    if let Err(cause) = placed.bind() {
        rule.count_attempt(Err(cause), pages.len());
        // Some of its stripes may have got their policies.
        clear(&pages, ExistingPages::Stay);
        placed.refund();
        return None;
    }

    match former {
        // It has been counted once, so only its growth is new.
        Some(former) => {
            let growth = pages.len().saturating_sub(former.pages().len());
            rule.count(RuleCounter::Bytes, growth as u64);
        }
        None => rule.count_attempt(Ok(()), pages.len()),
    }
    Some(placed)
}

fn choose_node_index(rule: &ActiveRule) -> usize {
    match rule.spec.action {
        // Entry `n` of such a rule's `places` is the node whose memory is local to node `n`.
        PlanAction::Local => sys::current_node(),
        // Successive objects take the rule's nodes in turn. Only `InTurn` uses the result.
        _ => rule.take_turn() % layout::node_count(&rule.spec).max(1),
    }
}

/// Gives some pages the default policy again.
pub fn clear(pages: &Range<usize>, existing: ExistingPages) {
    // If this fails the policy stays, which may cost speed but changes no contents.
    _ = sys::set_memory_policy(pages, libc::MPOL_DEFAULT, &NodeMask::EMPTY, existing);
}

impl PlacedRange {
    /// Returns the addresses of the pages that have the policy.
    pub fn pages(&self) -> Range<usize> {
        arch::pages_inside(&self.extent)
    }

    /// Sets the policy, and moves the pages that already exist.
    pub fn bind(&self) -> Result<(), Errno> {
        let rule = &self.rule.spec;
        let mode = layout::policy_mode(rule);
        let pages = self.pages();
        split_huge_pages_at_ends(&pages);

        // *Stripes* are consecutive parts of the object that each prefer one node.
        if layout::has_stripes(rule) {
            for stripe in layout::stripes(rule, pages) {
                bind_pages(&stripe.pages, mode, [stripe.node])?;
            }
            return Ok(());
        }

        let mut nodes = rule.places.iter();
        match rule.action {
            PlanAction::Local | PlanAction::InTurn => {
                bind_pages(&pages, mode, nodes.nth(self.node_index))
            }
            _ => bind_pages(&pages, mode, nodes),
        }
    }

    /// Returns false once the program has set another kind of policy of its own there.
    pub fn is_in_force(&self) -> bool {
        sys::memory_policy_at(self.pages().start) == Ok(layout::policy_mode(&self.rule.spec))
    }

    /// Returns a part of the object, which the rest goes on paying for.
    pub fn part(&self, extent: Range<usize>) -> PlacedRange {
        PlacedRange {
            extent,
            cost: 0,
            ..*self
        }
    }

    /// Returns what is left of the object, which takes over its cost.
    pub fn shrunk_to(&self, extent: Range<usize>) -> PlacedRange {
        PlacedRange { extent, ..*self }
    }

    /// Gives its mappings back to the budget, once it no longer has the policy.
    pub fn refund(&self) {
        BUDGET.fetch_add(self.cost, Relaxed);
    }
}

fn bind_pages(
    pages: &Range<usize>,
    mode: i32,
    nodes: impl IntoIterator<Item = u32>,
) -> Result<(), Errno> {
    let mut mask = NodeMask::EMPTY;
    mask.extend(nodes);
    sys::set_memory_policy(pages, mode, &mask, ExistingPages::Move)
}

/// A huge page moves whole, and one at either end of an object may be partly a neighbour's.
fn split_huge_pages_at_ends(pages: &Range<usize>) {
    if !pages.start.is_multiple_of(HUGE_PAGE_BYTES) {
        split_huge_page_around(pages.start);
    }
    if !pages.end.is_multiple_of(HUGE_PAGE_BYTES) {
        split_huge_page_around(pages.end - PAGE_BYTES);
    }
}

/// The kernel splits a huge page when it is told that only a part of it is cold.
fn split_huge_page_around(page: usize) {
    // If the kernel does not know this advice, the huge page merely stays whole.
    // SAFETY: it only makes one page a likelier candidate for reclaim.
    _ = unsafe { sys::advise(page, PAGE_BYTES, libc::MADV_COLD) };
}
