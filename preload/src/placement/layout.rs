//! Works out what a rule of the plan means for one object: which kind of memory policy it gets, and
//! how it is divided between nodes.
//!
//! Most rules give an object one policy. A `split`, or an interleaving with weights of its own,
//! cuts it into *stripes* that each prefer one node.
//!
//! A rule's `places` are its nodes, and its `weights` are their shares of the object's pages.

use crate::runtime::arch::{HUGE_PAGE_BYTES, PAGE_BYTES};
use core::num::NonZero;
use core::ops::Range;
use memprof_plan::compiled::{CompiledRule, CompiledSubject};
use memprof_plan::{MAX_PARTS, PlanAction};

const MPOL_PREFERRED_MANY: i32 = 5;
const MPOL_WEIGHTED_INTERLEAVE: i32 = 6;

/// The size of the pages of all but reserved huge ones.
pub const SMALL_PAGE: NonZero<usize> = NonZero::new(PAGE_BYTES).unwrap();

/// Some consecutive pages of an object, and the node that they belong on.
pub struct NodeStripe {
    /// The addresses of the pages.
    pub pages: Range<usize>,
    /// The node's id.
    pub node: u32,
}

#[derive(Clone, Copy)]
struct WeightedNode {
    node: u32,
    weight: usize,
}

/// Returns whether the rule gives different parts of one object different policies.
pub fn has_stripes(rule: &CompiledRule) -> bool {
    // The kernel's own weights are a system setting, so those of a plan are laid out as stripes.
    rule.action == PlanAction::Split || !rule.weights.is_empty()
}

/// Returns whether the rule cuts one of the kernel's mappings into several.
pub fn cuts_mappings(rule: &CompiledRule) -> bool {
    has_stripes(rule)
        || rule.part.is_some()
        || matches!(rule.subject, CompiledSubject::NamedRange(_))
}

/// Returns how many nodes the rule lists, counting repeats.
pub fn node_count(rule: &CompiledRule) -> usize {
    rule.places.iter().len()
}

/// Returns whether the rule lists two different nodes.
pub fn has_several_nodes(rule: &CompiledRule) -> bool {
    let mut nodes = rule.places.iter();
    let first = nodes.next();
    nodes.any(|node| Some(node) != first)
}

/// Returns whether an object's pages go to the same nodes whichever thread touches them.
pub fn fixes_nodes(rule: &CompiledRule) -> bool {
    match rule.action {
        // Of several nodes, the kernel takes the one that is nearest to the thread.
        PlanAction::Bind | PlanAction::Prefer => !has_several_nodes(rule),
        _ => true,
    }
}

/// Returns whether the rule has the kernel interleave an object of `bytes` bytes, which is too
/// small to be spread evenly in huge pages.
pub fn interleaves_small_pages(rule: &CompiledRule, bytes: usize) -> bool {
    /// With so many each, no node gets over a quarter more than another.
    const ENOUGH_HUGE_PAGES_FOR_A_NODE: usize = 4;

    let is_interleaved = matches!(
        policy_mode(rule),
        libc::MPOL_INTERLEAVE | MPOL_WEIGHTED_INTERLEAVE
    );
    let enough_bytes = node_count(rule) * ENOUGH_HUGE_PAGES_FOR_A_NODE * HUGE_PAGE_BYTES;
    is_interleaved && has_several_nodes(rule) && bytes < enough_bytes
}

/// Returns the `MPOL_` mode of the policies that the rule gives.
pub fn policy_mode(rule: &CompiledRule) -> i32 {
    if has_stripes(rule) {
        return libc::MPOL_PREFERRED;
    }
    match rule.action {
        PlanAction::Prefer if node_count(rule) > 1 => MPOL_PREFERRED_MANY,
        // `Local` and `InTurn` give each object just one of the rule's nodes.
        PlanAction::Prefer | PlanAction::Local | PlanAction::InTurn | PlanAction::Split => {
            libc::MPOL_PREFERRED
        }
        PlanAction::Interleave => libc::MPOL_INTERLEAVE,
        PlanAction::WeightedInterleave => MPOL_WEIGHTED_INTERLEAVE,
        PlanAction::Bind | PlanAction::Pin => libc::MPOL_BIND,
        PlanAction::Retain | PlanAction::HugePages | PlanAction::SmallPages => libc::MPOL_DEFAULT,
    }
}

/// Returns the most that placing `pages` can add to the process's count of mappings.
pub fn added_mappings(rule: &CompiledRule, pages: &Range<usize>) -> usize {
    let policies = if has_stripes(rule) {
        stripes(rule, pages.clone(), SMALL_PAGE).count()
    } else {
        1
    };
    // Each policy is a mapping to the kernel, and so is whatever follows the last of them.
    policies + 1
}

/// Divides `pages`, each of `page_bytes`, between the rule's nodes in proportion to their weights.
pub fn stripes(
    rule: &CompiledRule,
    pages: Range<usize>,
    page_bytes: NonZero<usize>,
) -> impl Iterator<Item = NodeStripe> {
    let round_weight: usize = weighted_nodes(rule).map(|node| node.weight).sum();
    let rounds = round_count(rule, pages.len(), round_weight);
    let total_weight = NonZero::new(round_weight * rounds).unwrap_or(NonZero::<usize>::MIN);

    let page_count = pages.len() / page_bytes;
    let boundary =
        move |weight| pages.start + page_count * weight / total_weight * page_bytes.get();

    let mut weight_so_far = 0;
    weighted_nodes(rule)
        .cycle()
        .take(rounds * node_count(rule))
        .map(move |WeightedNode { node, weight }| {
            let start = boundary(weight_so_far);
            weight_so_far += weight;
            let pages = start..boundary(weight_so_far);
            NodeStripe { pages, node }
        })
        .filter(|stripe| !stripe.pages.is_empty())
}

/// Returns how many times the stripes go round the rule's nodes, in an object of `bytes` bytes.
fn round_count(rule: &CompiledRule, bytes: usize, round_weight: usize) -> usize {
    if rule.action == PlanAction::Split {
        return 1;
    }
    // A stripe should be no smaller than a huge page, and there should not be too many.
    let by_size = bytes / HUGE_PAGE_BYTES / round_weight.max(1);
    let by_count = MAX_PARTS / node_count(rule).max(1);
    by_size.min(by_count).max(1)
}

/// If the rule gives no weights, each is 1.
fn weighted_nodes(rule: &CompiledRule) -> impl Iterator<Item = WeightedNode> + Clone {
    rule.places.iter().enumerate().map(|(index, node)| {
        let weight = rule.weights.get(index).copied().unwrap_or(1);
        WeightedNode {
            node,
            weight: usize::from(weight),
        }
    })
}
