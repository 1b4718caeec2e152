//! What every hook of the heap does around the real call: log the block, and apply a plan to it.
//! A *plan* is a list of rules that say what is to be done with certain blocks.
//!
//! The usual case, in which no rule is concerned, is inlined into each hook.

use super::heap_events;
use super::retained_heap::{self, Request};
use crate::placement::{block_table, mapping_table, named_ranges, retention, rules, treatment};
use crate::runtime::arch::Caller;
use crate::runtime::this_thread;
use core::ffi::c_void;

/// Serves a request from `caller`, as a rule by calling `real`. Then it logs and treats the block.
///
/// `real` is called again if it fails while a plan is keeping freed blocks.
#[inline(always)]
pub fn allocate(
    request: Request,
    caller: Caller,
    real: impl Fn() -> *mut c_void + Copy,
) -> *mut c_void {
    let size = request.size;
    if size >= retention::min_size() && !this_thread::is_in_allocator() {
        // Copies made here keep the usual case from having to put the originals in memory.
        return retained_heap::allocate(&{ request }, caller, &{ real });
    }

    let new = heap_events::call_allocator(real);
    if new.is_the_programs() {
        heap_events::log_if_large(new.address, size, caller);
        if size >= rules::min_size() {
            treatment::after_allocation(new.address as usize, size, caller.frame());
        }
    }
    new.address
}

/// Logs the end of a block, and calls `real` to free it unless a plan keeps it.
#[inline(always)]
pub fn release(block: *mut c_void, real: impl FnOnce()) {
    // Once the block is kept another thread may have it, so this comes first.
    heap_events::log_free(block);

    if rules::min_size() != rules::NO_BLOCK_MATCHES {
        if mapping_table::may_have_named_ranges() {
            named_ranges::before_block_goes(block as usize);
        }
        if block_table::may_be_tracked(block as usize) && keep_or_untreat(block as usize) {
            return;
        }
    }
    let _guard = this_thread::enter_allocator();
    real();
}

/// Returns whether the block has been kept. If not, it is made ready for the allocator.
#[cold]
#[inline(never)]
fn keep_or_untreat(start: usize) -> bool {
    if !this_thread::is_in_allocator() && retention::keep(start) {
        return true;
    }
    treatment::before_free(start);
    false
}
