//! Checks that a placed object's pages really are where its rule wants them.
//!
//! The kernel accepts a policy and then falls short in silence: a node is full, a cpuset lacks it,
//! or another process has the page too. So some pages of each object are looked at.

use super::layout;
use super::policy::PlacedRange;
use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::sys;
use memprof_plan::PlanAction;
use memprof_plan::compiled::RuleCounter;

const PAGES_LOOKED_AT: usize = 64;

/// Once a rule has had this many pages checked, only its large objects are.
const ENOUGH_PAGES: u64 = 1 << 14;
const LARGE_BYTES: usize = 16 << 20;

/// With fewer pages than this, chance can leave an interleaved object looking uneven.
const FEWEST_TO_SHOW_UNEVENNESS: usize = 32;

/// Multiples of the golden ratio, here as a fraction of 2³², fall evenly and in step with no
/// stripes.
const GOLDEN_RATIO: u32 = 0x9e37_79b9;

/// Looks at some of an object's pages, and adds what it finds to the rule's counters.
// It is kept out of line so that its callers' frames hold no lists.
#[inline(never)]
pub fn check(placed: &PlacedRange) {
    let rule = placed.placement.rule;
    let pages = placed.bound_pages();
    if rule.counted(RuleCounter::CheckedPages) >= ENOUGH_PAGES && pages.len() < LARGE_BYTES {
        return;
    }

    let page_count = pages.len() / PAGE_BYTES;
    let mut addresses = [0; PAGES_LOOKED_AT];
    for (turn, address) in (0u32..).zip(&mut addresses) {
        let fraction = u128::from(turn.wrapping_mul(GOLDEN_RATIO));
        *address =
            pages.start + ((page_count as u128 * fraction) >> u32::BITS) as usize * PAGE_BYTES;
    }
    let mut nodes = [-1; PAGES_LOOKED_AT];
    if sys::find_nodes(&addresses, &mut nodes).is_err() {
        return;
    }

    let mut present = 0;
    let mut stray = 0;
    for (&address, &node) in addresses.iter().zip(&nodes) {
        if let Ok(node) = u32::try_from(node) {
            present += 1;
            stray += usize::from(!placed.wants(address, node));
        }
    }
    // In a small object the same few pages have been looked at again and again.
    let can_show_unevenness = present.min(page_count) >= FEWEST_TO_SHOW_UNEVENNESS;
    if rule.spec.action == PlanAction::Interleave && can_show_unevenness {
        stray += count_surplus(placed, &nodes, present);
    }
    rule.count(RuleCounter::CheckedPages, present as u64);
    rule.count(RuleCounter::StrayPages, stray as u64);
}

/// Counts the pages that are too many on each node that has over one and a half times its share.
fn count_surplus(placed: &PlacedRange, nodes: &[i32], present: usize) -> usize {
    let rule = &placed.placement.rule.spec;
    let even_share = present.div_ceil(layout::node_count(rule).max(1));
    // With many nodes each has so few of the pages that chance moves its count by more than half.
    let most = even_share + (even_share / 2).max(FEWEST_TO_SHOW_UNEVENNESS / 3);

    let mut surplus = 0;
    for wanted in rule.places.iter() {
        let count = nodes.iter().filter(|&&node| node == wanted as i32).count();
        if count > most {
            surplus += count - even_share;
        }
    }
    surplus.min(present)
}
