//! Serves an allocation that may fall under a `retain` rule, from a kept block if there is one.
//!
//! Such an allocation is matched with the plan's rules before the allocator is called, and any
//! other afterwards. Either way it is logged as the program made it.

use super::heap_events;
use crate::placement::retention::{self, BlockForm};
use crate::placement::sites;
use crate::placement::treatment::{FormerTreatment, Treatment};
use crate::runtime::arch::{Caller, PAGE_BYTES};
use core::ffi::c_void;

/// What the program asks the allocator for.
#[derive(Clone, Copy)]
pub struct Request {
    /// The number of bytes.
    pub size: usize,
    /// Their alignment, and how they are to be freed.
    pub form: BlockForm,
    /// Whether they must all be zero.
    pub is_zeroed: bool,
}

impl Request {
    /// Returns the request that malloc makes.
    #[inline(always)]
    pub fn plain(size: usize) -> Request {
        Request::of_form(size, BlockForm::PLAIN)
    }

    /// Returns the request that memalign makes.
    #[inline(always)]
    pub fn aligned(size: usize, alignment: usize) -> Request {
        Request::of_form(size, BlockForm::aligned_to(alignment))
    }

    /// Returns a request for a block that may hold anything.
    #[inline(always)]
    pub fn of_form(size: usize, form: BlockForm) -> Request {
        Request {
            size,
            form,
            is_zeroed: false,
        }
    }
}

/// Serves a request that the program itself has made. `real` asks the allocator.
#[inline(never)]
pub fn allocate(request: &Request, caller: Caller, real: &dyn Fn() -> *mut c_void) -> *mut c_void {
    const GROW_ANY_BLOCK: usize = 0;

    let size = request.size;
    let rules = sites::rules_for(caller.frame(), size);
    let treatment = Treatment::by(rules);
    let class = rules
        .retention
        .and_then(|rule| retention::class_of(rule, request.form, treatment));

    if let Some(class) = &class {
        if let Some(start) = retention::reuse(class, size, GROW_ANY_BLOCK) {
            let block = start as *mut c_void;
            heap_events::log_if_large(block, size, caller);
            if request.is_zeroed {
                // SAFETY: the block has this many bytes, and the program has not got it yet.
                zero(unsafe { core::slice::from_raw_parts_mut(block.cast(), size) });
            }
            return block;
        }
        retention::before_allocation(class, size);
    }

    let block = heap_events::call_allocator(real).address;
    if block.is_null() {
        return block;
    }
    heap_events::log_if_large(block, size, caller);

    let start = block as usize;
    treatment.apply_to_block(start..start + size, &FormerTreatment::default());
    if let Some(class) = &class {
        retention::after_allocation(class, start, size);
    }
    block
}

/// Zeroes a block, but writes to no page that is zero already. Such a page may never have been
/// touched, and then it takes no memory and is still free to go to any node.
fn zero(block: &mut [u8]) {
    static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

    let to_first_page = block.as_ptr().align_offset(PAGE_BYTES).min(block.len());
    let (head, pages) = block.split_at_mut(to_first_page);
    head.fill(0);
    for page in pages.chunks_mut(PAGE_BYTES) {
        if !ZEROS.starts_with(page) {
            page.fill(0);
        }
    }
}
