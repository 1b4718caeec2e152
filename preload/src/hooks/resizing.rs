//! What the hook for realloc does around the real call: log the block, and let a plan follow it.

use super::heap_events;
use super::{bootstrap, heap_calls};
use crate::placement::retention::{self, BlockClass, BlockForm};
use crate::placement::rules::{self, MatchedRules};
use crate::placement::treatment::{self, Treatment};
use crate::placement::{block_table, mapping_table, named_ranges, sites};
use crate::process::{allocator, threads};
use crate::runtime::arch::Caller;
use crate::runtime::next::{FREE, REALLOC, forward};
use crate::runtime::this_thread;
use core::ffi::c_void;
use core::ptr::null_mut;
use memprof_trace::log::event::RareEvent;

/// Does what realloc does, for `caller`. The block must not be the bootstrap arena's.
#[inline(always)]
pub fn resize(old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    if is_planned(old, size) {
        return resize_under_plan(old, size, caller);
    }
    call_and_log(realloc(old, size), old, size, caller)
}

/// Does the same for a function of the allocator's own, which `real` calls. That may ask for
/// anything, so the block is not retained.
pub fn resize_by(real: impl Resize, old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    if !is_planned(old, size) {
        return call_and_log(real, old, size, caller);
    }
    let treatment = Treatment::when_resized(old as usize, size, rules_at(caller, size));
    resize_by_allocator(real, &treatment, None, old, size, caller)
}

/// A call that resizes a block, and returns it or null.
pub trait Resize: Fn() -> *mut c_void + Copy {}

impl<F: Fn() -> *mut c_void + Copy> Resize for F {}

/// Ends any named ranges in the block, and returns whether a plan may have more to do with it.
#[inline(always)]
fn is_planned(old: *mut c_void, size: usize) -> bool {
    let min_planned = rules::min_size();
    if min_planned == rules::NO_BLOCK_MATCHES {
        return false;
    }
    if mapping_table::may_have_named_ranges() {
        named_ranges::before_block_goes(old as usize);
    }
    (size >= min_planned || block_table::may_be_tracked(old as usize))
        && !this_thread::is_in_allocator()
}

#[inline(always)]
fn call_and_log(real: impl Resize, old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    // The old block is logged as freed before the call, because afterwards another thread may have
    // its address.
    let is_free_logged = heap_events::log_free(old);
    let new = if size == 0 {
        heap_events::call_allocator_once(real)
    } else {
        heap_events::call_allocator(real)
    };

    if new.is_the_programs() {
        heap_events::log_if_large(new.address, size, caller);
    } else if has_failed(new.address, size) && is_free_logged {
        threads::log_event(&RareEvent::Undo);
    }
    new.address
}

#[inline(always)]
fn realloc(old: *mut c_void, size: usize) -> impl Resize {
    move || forward!(REALLOC(old, size), else bootstrap_realloc(old, size))
}

fn rules_at(caller: Caller, size: usize) -> MatchedRules {
    if size >= rules::min_size() {
        sites::rules_for(caller.frame(), size)
    } else {
        MatchedRules::default()
    }
}

/// For a size of 0, null means that the block has been freed. Otherwise it is still there.
#[inline(always)]
fn has_failed(new: *mut c_void, size: usize) -> bool {
    new.is_null() && size != 0
}

/// Stands in for realloc while there is no real one. It can make a first block, but not resize one.
#[inline(always)]
fn bootstrap_realloc(old: *mut c_void, size: usize) -> *mut c_void {
    if old.is_null() {
        bootstrap::allocate(size)
    } else {
        null_mut()
    }
}

#[inline(never)]
fn resize_under_plan(old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    let at_call = rules_at(caller, size);
    let treatment = Treatment::when_resized(old as usize, size, at_call);
    let class = retention::rule_of(old as usize)
        .filter(|rule| rule.takes(size))
        .or(at_call.retention)
        .and_then(|rule| retention::class_of(rule, BlockForm::PLAIN, treatment));

    if let Some(class) = &class
        && let Some(new) = resize_without_allocator(class, old, size, caller)
    {
        return new;
    }
    resize_by_allocator(
        realloc(old, size),
        &treatment,
        class.as_ref(),
        old,
        size,
        caller,
    )
}

/// Resizes a block that a `retain` rule is for, in place or into a kept block, if it can.
#[inline(never)]
fn resize_without_allocator(
    class: &BlockClass,
    old: *mut c_void,
    size: usize,
    caller: Caller,
) -> Option<*mut c_void> {
    if retention::resize_in_place(class, old as usize, size) {
        heap_events::log_free(old);
        heap_events::log_if_large(old, size, caller);
        return Some(old);
    }

    let old_bytes = if old.is_null() {
        0
    } else {
        // SAFETY: the program's block is live, and there is a class only if sizes are told.
        unsafe { allocator::usable_bytes(old as usize) }
    };
    if size <= old_bytes {
        return None;
    }

    // The allocator can grow the old block too, and so a kept one must save more than it copies.
    let Some(start) = retention::reuse(class, size, old_bytes.saturating_mul(2)) else {
        retention::before_allocation(class, size - old_bytes);
        return None;
    };
    let new = start as *mut c_void;
    if !old.is_null() {
        // SAFETY: they are two live blocks, and the new one is the larger.
        unsafe { core::ptr::copy_nonoverlapping(old.cast::<u8>(), new.cast(), old_bytes) };
        heap_calls::release(old, || forward!(FREE(old), else ()));
    }
    heap_events::log_if_large(new, size, caller);
    Some(new)
}

#[inline(never)]
fn resize_by_allocator(
    real: impl Resize,
    treatment: &Treatment,
    class: Option<&BlockClass>,
    old: *mut c_void,
    size: usize,
    caller: Caller,
) -> *mut c_void {
    // The plan lets go of the old block before the call, because afterwards another thread may have
    // its address.
    let former_loan = retention::before_resize(old as usize);
    let former_treatment = treatment::before_resize(old as usize, size);
    let new = call_and_log(real, old, size, caller);

    if has_failed(new, size) {
        former_treatment.restore();
        if let Some(loan) = former_loan {
            retention::restore(loan);
        }
    } else if !new.is_null() {
        let start = new as usize;
        treatment.apply_to_block(start..start + size, &former_treatment);
        if let Some(class) = class {
            retention::after_resize(class, start, size, former_loan);
        }
    }
    new
}
