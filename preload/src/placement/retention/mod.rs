//! Applies `retain` rules. A heap block that the program frees is kept, with its pages and its
//! treatment, and serves a later allocation under the same rule.
//!
//! To the allocator such a block stays live all along. It is either among the `loans`, which the
//! program has, or on the `shelf`, until `eviction` really frees it.

mod block;
mod eviction;
mod loans;
mod shelf;
mod surplus;

pub use block::{BlockClass, BlockForm, DeleteFunction, RetainedBlock, UnsizedDelete};

use crate::placement::layout;
use crate::placement::rules::{ActiveRule, NO_BLOCK_MATCHES};
use crate::placement::table::HasExtent;
use crate::placement::treatment::{self, Treatment};
use crate::process::allocator;
use crate::runtime::sys;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use memprof_plan::PlanAction;
use memprof_plan::compiled::RuleCounter;
use shelf::WantedSize;

static MIN_SIZE: AtomicUsize = AtomicUsize::new(NO_BLOCK_MATCHES);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Lets the hooks retain blocks, if any rule says to.
pub fn start(rules: &[ActiveRule]) {
    let retaining = rules
        .iter()
        .filter(|rule| rule.spec.action == PlanAction::Retain);
    if let Some(smallest) = retaining.map(|rule| rule.spec.min_size).min() {
        loans::create();
        shelf::create();
        surplus::prepare();
        MIN_SIZE.store(smallest as usize, Relaxed);
    }
}

/// Returns the size of the smallest block that a `retain` rule can match.
#[inline(always)]
pub fn min_size() -> usize {
    MIN_SIZE.load(Relaxed)
}

/// Returns whether there is any `retain` rule.
#[inline(always)]
pub fn is_in_force() -> bool {
    min_size() != NO_BLOCK_MATCHES
}

/// Returns the class of a block that this thread asks for, or `None` if it cannot be retained.
pub fn class_of(
    rule: &'static ActiveRule,
    form: BlockForm,
    treatment: Treatment,
) -> Option<BlockClass> {
    if !allocator::tells_sizes() {
        rule.count(RuleCounter::Unsupported, 1);
        return None;
    }
    // It is for the allocator to refuse any other alignment, or to round it.
    if !form.alignment.is_power_of_two() {
        return None;
    }

    let placement = treatment.placement;
    let is_same_for_all = placement.is_some_and(|chosen| layout::fixes_nodes(&chosen.rule.spec));
    Some(BlockClass {
        rule,
        form,
        treatment,
        home: (!is_same_for_all).then(sys::current_node),
    })
}

/// Returns the address of a kept block that now serves a request for `size` bytes, if one can.
///
/// A block that is too small is grown, unless it has fewer bytes than `least_to_grow`.
pub fn reuse(class: &BlockClass, size: usize, least_to_grow: usize) -> Option<usize> {
    let wanted = WantedSize {
        size,
        most_surplus: surplus::most_for(class.rule, size),
        least_to_grow,
    };
    let mut kept = shelf::take_best(class, &wanted)?;
    // The shelf goes by a hash of the class.
    if kept.class.key() != class.key() {
        kept.give_back();
        return None;
    }
    kept.class = *class;

    let mut block = RetainedBlock { size, ..kept };
    if serves_as_it_is(&block) {
        treatment::refit(block.extent());
    } else {
        eviction::make_room(class.rule, size);
        block = kept.remap(size)?;
    }

    if !loans::lend(block) {
        block.give_back();
        return None;
    }
    class.rule.count_attempt(Ok(()), size);
    Some(block.start)
}

fn serves_as_it_is(block: &RetainedBlock) -> bool {
    block.size <= block.capacity() && (block.surplus() == 0 || !surplus::is_harmful())
}

/// Gives back what the rule may no longer keep, since the allocator is about to be asked for
/// `bytes` more.
pub fn before_allocation(class: &BlockClass, bytes: usize) {
    eviction::make_room(class.rule, bytes);
}

/// Notes that the program has got a new block from the allocator, which is to be kept when freed.
pub fn after_allocation(class: &BlockClass, start: usize, size: usize) {
    if lend_from_allocator(class, start, size) {
        class.rule.count(RuleCounter::Fresh, 1);
    }
}

/// Does as [`after_allocation`] does for a block that the allocator has resized.
pub fn after_resize(class: &BlockClass, start: usize, size: usize, former: Option<RetainedBlock>) {
    if former.is_some() {
        lend_from_allocator(class, start, size);
    } else {
        after_allocation(class, start, size);
    }
}

fn lend_from_allocator(class: &BlockClass, start: usize, size: usize) -> bool {
    loans::lend(RetainedBlock {
        class: *class,
        start,
        allocated: size,
        size,
    })
}

/// Returns the rule under which the program has the live block at `start`, if there is one.
pub fn rule_of(start: usize) -> Option<&'static ActiveRule> {
    Some(loans::find(start)?.class.rule)
}

/// Forgets a live block that the allocator is about to resize, and returns what was known of it.
pub fn before_resize(start: usize) -> Option<RetainedBlock> {
    loans::recall(start)
}

/// Undoes [`before_resize`], when the block could not be resized after all.
pub fn restore(former: RetainedBlock) {
    loans::lend(former);
}

/// Resizes a live block without the allocator, if it is under a rule and has the room. Returns
/// whether it did.
pub fn resize_in_place(class: &BlockClass, start: usize, size: usize) -> bool {
    let Some(former) = loans::recall(start) else {
        return false;
    };
    let block = RetainedBlock { size, ..former };
    let can_stay = former.class.rule == class.rule
        && former.class.treatment == class.treatment
        && (size >= former.size || block.surplus() <= surplus::most_for(class.rule, size))
        && serves_as_it_is(&block);
    if !can_stay {
        loans::lend(former);
        return false;
    }

    treatment::refit(block.extent());
    loans::lend(block);
    true
}

/// Takes over a live block that the program is freeing, if it is under a rule. Returns whether it
/// did, in which case the caller must not free the block.
pub fn keep(start: usize) -> bool {
    let Some(mut block) = loans::recall(start) else {
        return false;
    };
    block.class.home = home_when_freed(&block);

    let rule = block.class.rule;
    if IS_EXITING.load(Relaxed) {
        block.give_back();
    } else if shelf::put(block) {
        eviction::make_room(rule, 0);
    } else {
        rule.count(RuleCounter::TooMany, 1);
        block.give_back();
    }
    true
}

/// A block's pages are taken to be on the node that asked for it. But if another node frees it,
/// that one may have been the first to touch them.
fn home_when_freed(block: &RetainedBlock) -> Option<usize> {
    let home = block.class.home?;
    let here = sys::current_node();
    if here != home && sys::node_of_page(block.start + block.size / 2) == Some(here) {
        return Some(here);
    }
    Some(home)
}

/// Makes another attempt at something that failed for want of memory, after giving every kept block
/// back. `attempt` returns `None` if it fails, and is not called if there is no `retain` rule.
#[cold]
#[inline(never)]
pub fn retry_with_nothing_kept<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    if !is_in_force() {
        return None;
    }
    eviction::retry(attempt)
}

/// Gives every kept block back, since a sanitizer's allocator would report them as leaks.
pub fn before_exit() {
    if is_in_force() && !allocator::is_glibc() {
        IS_EXITING.store(true, Relaxed);
        eviction::give_all_back();
    }
}
