//! The hooks for malloc and its family.
//!
//! Each of the four busiest is split in two. The first half passes a call for a small block
//! straight on, which needs no stack frame. The second half *follows* the call: it logs the block,
//! and applies the rules of a plan to it.
//!
//! A block is small if it is below `min_followed`. If the real allocator is not glibc's, or a plan
//! retains blocks, that limit is `EVERY_BLOCK`, which is 0, and every call is followed.
//!
//! While `dlsym` is looking for the real functions, its own blocks come from the bootstrap arena.

use super::retained_heap::Request;
use super::{bootstrap, heap_calls, interposition, resizing};
use crate::placement::functions;
use crate::process::size_limits::{self, EVERY_BLOCK};
use crate::process::{allocator, threads};
use crate::runtime::arch::{self, Caller, PAGE_BYTES, hook_with_caller};
use crate::runtime::next::{
    ALIGNED_ALLOC, CALLOC, FREE, MALLOC, MEMALIGN, POSIX_MEMALIGN, PVALLOC, REALLOC, VALLOC,
    forward,
};
use crate::runtime::sys;
use crate::stack::{modules, unloading};
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use memprof_trace::Address;
use memprof_trace::log::event::RareEvent;

hook_with_caller!(malloc(size) => on_malloc);
hook_with_caller!(calloc(count, each) => on_calloc);
hook_with_caller!(free(block) => on_free);
hook_with_caller!(realloc(old, size) => on_realloc);
hook_with_caller!(reallocarray(old, count, each) => on_reallocarray);
hook_with_caller!(posix_memalign(out, alignment, size) => on_posix_memalign);
hook_with_caller!(aligned_alloc(alignment, size) => on_aligned_alloc);
hook_with_caller!(memalign(alignment, size) => on_memalign);
hook_with_caller!(valloc(size) => on_valloc);
hook_with_caller!(pvalloc(size) => on_pvalloc);

/// Does what malloc does, for `caller`.
pub extern "C" fn on_malloc(size: usize, caller: Caller) -> *mut c_void {
    if size < size_limits::min_followed()
        && let Some(real) = MALLOC.get_if_found()
    {
        // SAFETY: this is the program's argument.
        return unsafe { real(size) };
    }
    follow_malloc(size, caller)
}

#[inline(never)]
extern "C" fn follow_malloc(size: usize, caller: Caller) -> *mut c_void {
    if let Some(block) = bootstrap::allocate_for_look_up(size) {
        return block.as_ptr();
    }
    let request = Request::plain(size);
    heap_calls::allocate(
        request,
        caller,
        move || forward!(MALLOC(size), else bootstrap::allocate(size)),
    )
}

extern "C" fn on_calloc(count: usize, each: usize, caller: Caller) -> *mut c_void {
    if count.saturating_mul(each) < size_limits::min_followed()
        && let Some(real) = CALLOC.get_if_found()
    {
        // SAFETY: these are the program's arguments.
        return unsafe { real(count, each) };
    }
    follow_calloc(count, each, caller)
}

#[inline(never)]
extern "C" fn follow_calloc(count: usize, each: usize, caller: Caller) -> *mut c_void {
    let size = count.saturating_mul(each);
    let request = Request {
        is_zeroed: true,
        ..Request::plain(size)
    };
    heap_calls::allocate(
        request,
        caller,
        move || forward!(CALLOC(count, each), else bootstrap::allocate(size)),
    )
}

/// Does what free does, for `caller`.
pub extern "C" fn on_free(block: *mut c_void, caller: Caller) {
    let limit = size_limits::min_followed();
    if limit != EVERY_BLOCK
        && let Some(real) = FREE.get_if_found()
        // SAFETY: there is a limit only under glibc, and the program's block is live or null.
        && unsafe { is_smaller_than(block, limit) }
        && !modules::is_in_loader(caller.return_address())
    {
        // SAFETY: this is the program's argument.
        return unsafe { real(block) };
    }
    follow_free(block, caller);
}

#[inline(never)]
extern "C" fn follow_free(block: *mut c_void, caller: Caller) {
    if block.is_null() || bootstrap::owns(block) {
        return;
    }
    if modules::is_in_loader(caller.return_address()) {
        notice_unloading(block);
    }
    heap_calls::release(block, || forward!(FREE(block), else ()));
}

/// Returns whether a block that the program is giving back is one of the real allocator's, and is
/// certainly smaller than `limit`.
///
/// # Safety
/// The real allocator must be glibc's. The block must be null, the bootstrap arena's, or live.
#[inline(always)]
unsafe fn is_smaller_than(block: *mut c_void, limit: usize) -> bool {
    if block.is_null() || bootstrap::owns(block) {
        return false;
    }
    // SAFETY: the block is glibc's, and is still live.
    let chunk_bytes = unsafe { allocator::glibc_chunk_bytes(block as usize) };
    chunk_bytes < limit
}

/// Forgets a library, if the block that the loader is freeing is its entry in the loader's list.
///
/// The loader frees that after unmapping the library, while it still holds the lock that `dlopen`
/// needs. So nothing else can have been loaded at those addresses yet.
#[cold]
fn notice_unloading(block: *mut c_void) {
    for module in modules::with_link_at(block as u64) {
        let start = Address(module.extent().start);
        functions::forget(module);
        unloading::forget_module(module);
        threads::log_event(&RareEvent::ModuleUnloaded { start });
    }
}

extern "C" fn on_realloc(old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    let limit = size_limits::min_followed();
    if size < limit
        && let Some(real) = REALLOC.get_if_found()
        // SAFETY: there is a limit only under glibc, and the program's block is live or null.
        && unsafe { is_smaller_than(old, limit) }
    {
        // SAFETY: these are the program's arguments.
        return unsafe { real(old, size) };
    }
    follow_realloc(old, size, caller)
}

#[inline(never)]
extern "C" fn follow_realloc(old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    if bootstrap::owns(old) {
        return move_out_of_bootstrap(old, size, caller);
    }
    resizing::resize(old, size, caller)
}

#[inline(always)]
fn move_out_of_bootstrap(old: *mut c_void, size: usize, caller: Caller) -> *mut c_void {
    let new = on_malloc(size, caller);
    if !new.is_null() {
        // SAFETY: the old block is the arena's, and the new one has this size.
        unsafe { bootstrap::copy_out(old, new, size) };
    }
    new
}

extern "C" fn on_reallocarray(
    old: *mut c_void,
    count: usize,
    each: usize,
    caller: Caller,
) -> *mut c_void {
    let Some(size) = count.checked_mul(each) else {
        sys::set_errno(libc::ENOMEM);
        return null_mut();
    };
    if interposition::has_own_allocator() {
        // glibc's version calls the program's own realloc, which is the one that knows this block.
        // SAFETY: these are the program's arguments.
        return unsafe { libc::realloc(old, size) };
    }
    on_realloc(old, size, caller)
}

extern "C" fn on_posix_memalign(
    out: *mut *mut c_void,
    alignment: usize,
    size: usize,
    caller: Caller,
) -> c_int {
    // No block is reused for an alignment of 0, so the allocator refuses one that is too low.
    let is_too_low = alignment < size_of::<*mut c_void>();
    let request = Request::aligned(size, if is_too_low { 0 } else { alignment });

    let error = &Cell::new(0);
    let block = heap_calls::allocate(request, caller, move || {
        error.set(forward!(POSIX_MEMALIGN(out, alignment, size), else libc::ENOMEM));
        if error.get() != 0 {
            return null_mut();
        }
        // SAFETY: the allocator has just written it.
        unsafe { *out }
    });

    if !block.is_null() {
        // The block may be one that a plan has kept, which the allocator knows nothing of.
        // SAFETY: the program passed this as the place for the block's address.
        unsafe { *out = block };
    }
    error.get()
}

extern "C" fn on_aligned_alloc(alignment: usize, size: usize, caller: Caller) -> *mut c_void {
    let request = Request::aligned(size, alignment);
    heap_calls::allocate(
        request,
        caller,
        move || forward!(ALIGNED_ALLOC(alignment, size), else null_mut()),
    )
}

/// Does what memalign does, for `caller`.
pub extern "C" fn on_memalign(alignment: usize, size: usize, caller: Caller) -> *mut c_void {
    let request = Request::aligned(size, alignment);
    heap_calls::allocate(
        request,
        caller,
        move || forward!(MEMALIGN(alignment, size), else null_mut()),
    )
}

extern "C" fn on_valloc(size: usize, caller: Caller) -> *mut c_void {
    let request = Request::aligned(size, PAGE_BYTES);
    heap_calls::allocate(
        request,
        caller,
        move || forward!(VALLOC(size), else null_mut()),
    )
}

extern "C" fn on_pvalloc(size: usize, caller: Caller) -> *mut c_void {
    let granted = arch::round_up_to_page(size);
    let request = Request::aligned(granted, PAGE_BYTES);
    heap_calls::allocate(
        request,
        caller,
        move || forward!(PVALLOC(size), else null_mut()),
    )
}
