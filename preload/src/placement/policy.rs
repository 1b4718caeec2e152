//! Gives the whole pages inside an object the memory policy that a rule of the plan asks for, and
//! takes it away again.
//!
//! Placing draws on a *budget* of the kernel's mappings, which leaves most for the program.

use super::rules::ActiveRule;
use super::table::HasExtent;
use super::{budget, layout, moving, page_size};
use crate::runtime::arch;
use crate::runtime::sys::{self, Errno, ExistingPages, NodeMask};
use core::num::NonZero;
use core::ops::Range;
use memprof_plan::PlanAction;
use memprof_plan::compiled::RuleCounter;

/// Where one object's pages are to go.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Placement {
    /// The rule that says so.
    pub rule: &'static ActiveRule,
    /// Which of the rule's nodes is this object's, if the rule gives each object only one.
    node_index: usize,
    /// The size of the pages that the object cannot be cut finer than.
    pub page_bytes: NonZero<usize>,
    /// What is written to it stays in this process.
    pub is_private: bool,
}

impl Placement {
    /// Returns the placement of a new object that this thread is allocating.
    pub fn choose(rule: &'static ActiveRule) -> Placement {
        let node_index = match rule.spec.action {
            // Entry `n` of such a rule's `places` is the node whose memory is local to node `n`.
            PlanAction::Local => sys::current_node(),
            PlanAction::InTurn => rule.take_turn() % layout::node_count(&rule.spec).max(1),
            _ => 0,
        };
        Placement {
            rule,
            node_index,
            page_bytes: layout::SMALL_PAGE,
            is_private: true,
        }
    }

    /// Returns those of an object's pages that the rule places.
    pub fn part_of(&self, pages: Range<usize>) -> Range<usize> {
        let Some((part, page_bytes)) = self
            .rule
            .spec
            .part
            .zip(NonZero::new(self.page_bytes.get() as u64))
        else {
            return pages;
        };
        let part = part.of(pages.start as u64..pages.end as u64, page_bytes);
        part.start as usize..part.end as usize
    }
}

/// An object that has a rule's policy. It counts against the budget until [`Self::refund`].
#[derive(Clone)]
pub struct PlacedRange {
    /// Where its pages go.
    pub placement: Placement,
    /// The addresses of the whole object. Only the pages that lie wholly inside have the policy.
    pub extent: Range<usize>,
    /// How many mappings it has taken from the budget.
    cost: usize,
}

impl HasExtent for PlacedRange {
    fn extent(&self) -> Range<usize> {
        self.extent.clone()
    }
}

/// Places the object at `extent`. If that cannot be done, the rule's counters say why.
///
/// `former` is what the object was before it was resized, if it had been placed then.
pub fn apply(
    placement: Placement,
    extent: Range<usize>,
    former: Option<&PlacedRange>,
) -> Option<PlacedRange> {
    let rule = placement.rule;
    let pages = arch::pages_inside(&extent);
    if pages.is_empty() {
        rule.count(RuleCounter::TooSmall, 1);
        return None;
    }
    let cost = layout::added_mappings(&rule.spec, &pages);
    if !budget::spend(cost) {
        rule.count(RuleCounter::TooMany, 1);
        return None;
    }

    let placed = PlacedRange {
        placement,
        extent,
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
            let growth = placed
                .bound_pages()
                .len()
                .saturating_sub(former.bound_pages().len());
            rule.count(RuleCounter::Bytes, growth as u64);
        }
        None => rule.count_attempt(Ok(()), placed.bound_pages().len()),
    }
    Some(placed)
}

/// Gives some pages the default policy again.
pub fn clear(pages: &Range<usize>, existing: ExistingPages) {
    // If this fails the policy stays, which may cost speed but changes no contents.
    _ = moving::set_policy(pages, libc::MPOL_DEFAULT, &NodeMask::EMPTY, existing);
}

impl PlacedRange {
    /// Returns the addresses of the pages that lie wholly inside the object.
    pub fn pages(&self) -> Range<usize> {
        arch::pages_inside(&self.extent)
    }

    /// Returns those of them that have the policy.
    pub fn bound_pages(&self) -> Range<usize> {
        self.placement.part_of(self.pages())
    }

    /// Tells whether the rule is content with a page at `address` being on `node`.
    pub fn wants(&self, address: usize, node: u32) -> bool {
        let rule = &self.placement.rule.spec;
        if layout::has_stripes(rule) {
            let mut stripes = layout::stripes(rule, self.pages(), self.placement.page_bytes);
            return stripes.any(|stripe| stripe.node == node && stripe.pages.contains(&address));
        }
        let mut nodes = rule.places.iter();
        match rule.action {
            PlanAction::Local | PlanAction::InTurn => {
                nodes.nth(self.placement.node_index) == Some(node)
            }
            _ => nodes.any(|wanted| wanted == node),
        }
    }

    /// Sets the policy, and moves the pages that already exist.
    pub fn bind(&self) -> Result<(), Errno> {
        let rule = &self.placement.rule.spec;
        let mode = layout::policy_mode(rule);
        let pages = self.bound_pages();

        // *Stripes* are consecutive parts of the object that each prefer one node.
        if layout::has_stripes(rule) {
            for stripe in layout::stripes(rule, pages, self.placement.page_bytes) {
                bind_pages(&stripe.pages, mode, [stripe.node])?;
            }
            return Ok(());
        }

        let mut nodes = rule.places.iter();
        match rule.action {
            PlanAction::Local | PlanAction::InTurn => {
                bind_pages(&pages, mode, nodes.nth(self.placement.node_index))
            }
            _ => bind_pages(&pages, mode, nodes),
        }
    }

    /// Returns false once the program has set another kind of policy of its own there.
    pub fn is_in_force(&self) -> bool {
        let rule = &self.placement.rule.spec;
        // Where a part lay is not known once some of the object has been unmapped.
        rule.part.is_some()
            || sys::memory_policy_at(self.pages().start) == Ok(layout::policy_mode(rule))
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
        budget::refund(self.cost);
    }
}

fn bind_pages(
    pages: &Range<usize>,
    mode: i32,
    nodes: impl IntoIterator<Item = u32>,
) -> Result<(), Errno> {
    // A huge page moves whole, and one at either end may be partly another object's or stripe's.
    page_size::split_huge_pages_at_ends(pages);

    let mut mask = NodeMask::EMPTY;
    mask.extend(nodes);
    moving::set_policy(pages, mode, &mask, ExistingPages::Move)
}
