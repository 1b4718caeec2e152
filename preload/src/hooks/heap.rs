//! malloc and its family.
//!
//! An allocation is stamped after the real call and a free before it, so lifetimes at one address never overlap.

use super::bootstrap;
use crate::arch::Caller;
use crate::next::next_functions;
use crate::stack::modules;
use crate::{placement, sys, thread};
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use memprof_trace::Address;
use memprof_trace::log::event::RareEvent;

pub type Block = *mut c_void;

next_functions! {
    MALLOC = c"malloc": fn(usize) -> Block;
    FREE = c"free": fn(Block);
    CALLOC = c"calloc": fn(usize, usize) -> Block;
    REALLOC = c"realloc": fn(Block, usize) -> Block;
    POSIX_MEMALIGN = c"posix_memalign": fn(*mut Block, usize, usize) -> i32;
    ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> Block;
    MEMALIGN = c"memalign": fn(usize, usize) -> Block;
    VALLOC = c"valloc": fn(usize) -> Block;
    PVALLOC = c"pvalloc": fn(usize) -> Block;
    USABLE_SIZE = c"malloc_usable_size": fn(Block) -> usize;
}

const NOT_TRACKING: usize = usize::MAX;
static MIN_SIZE: AtomicUsize = AtomicUsize::new(0);
/// Frees of blocks below this are not logged. It stays 0 unless the allocator can be asked for a block's size.
static MIN_FREED_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Calls for smaller blocks concern neither the log nor a plan, and go straight to glibc. It stays 0 for any other
/// allocator, which may call our other hooks and must then be known to be the caller.
static PASS_BELOW: AtomicUsize = AtomicUsize::new(0);

/// Call once the limits are set and the real functions known.
pub fn pass_small_calls_through() {
    let are_glibcs = is_glibcs()
        && [FREE.address(), CALLOC.address(), REALLOC.address()]
            .into_iter()
            .all(|next| next.is_some_and(is_in_allocator));
    if are_glibcs {
        PASS_BELOW.store(MIN_SIZE.load(Relaxed).min(placement::min_size()), Relaxed);
    }
}

/// Whether a block that the program is giving back is too small to have been logged or placed.
#[inline(always)]
fn passes(block: Block) -> bool {
    const FLAGS: usize = 7;
    let limit = PASS_BELOW.load(Relaxed);
    // SAFETY: the allocator is glibc, which keeps a block's size, with its header's, in the word before it.
    limit != 0
        && !block.is_null()
        && !bootstrap::owns(block)
        && unsafe { block.cast::<usize>().sub(1).read() } & !FLAGS < limit
}

pub fn track_from(min_size: usize) {
    MIN_SIZE.store(min_size, Relaxed);
}

pub fn stop_tracking() {
    MIN_SIZE.store(NOT_TRACKING, Relaxed);
    MIN_FREED_SIZE.store(NOT_TRACKING, Relaxed);
}

/// Call once the modules are known. glibc's `malloc_usable_size` would crash on another allocator's block.
pub fn skip_small_frees() {
    if USABLE_SIZE.address().is_some_and(is_in_allocator) {
        MIN_FREED_SIZE.store(MIN_SIZE.load(Relaxed), Relaxed);
    }
}

/// Whether a function is in the same library as the real malloc.
pub fn is_in_allocator(function: usize) -> bool {
    MALLOC
        .address()
        .is_some_and(|malloc| modules::same_module(malloc, function))
}

pub fn is_glibcs() -> bool {
    is_in_allocator(libc::gnu_get_libc_version as *const () as usize)
}

/// Makes the real call and logs its block, unless the allocator itself is the caller.
#[inline(always)]
pub fn allocating(size: usize, caller: Caller, real: impl FnOnce() -> Block) -> Block {
    logged(size, caller, true, real)
}

#[inline(always)]
fn logged(size: usize, caller: Caller, needs_a_rule: bool, real: impl FnOnce() -> Block) -> Block {
    let local = thread::local();
    let inside = local.enter_allocator();
    let (block, nested) = (real(), inside.nested);
    drop(inside);
    if size >= MIN_SIZE.load(Relaxed) && !nested && !block.is_null() {
        let is_logged = local.try_own_stream(|stream| {
            stream.try_allocate(Address(block as u64), size as u64, caller.frame())
        });
        if !is_logged {
            log_allocation(block, size, caller);
        }
    }
    if size >= placement::min_size() && needs_a_rule && !nested && !block.is_null() {
        placement::blocks::allocated(block as usize, size, caller.frame());
    }
    block
}

#[cold]
#[inline(never)]
fn log_allocation(block: Block, size: usize, caller: Caller) {
    thread::local().with_stream(|stream| {
        let stack = stream.stack(caller.frame());
        stream.allocate(Address(block as u64), size as u64, stack);
    });
}

/// Logs the end of a block that is about to go back to the allocator. Returns whether it did.
#[inline(always)]
pub fn before_free(block: Block) -> bool {
    if placement::min_size() != usize::MAX && placement::blocks::may_be_placed(block as usize) {
        placement::blocks::freeing(block as usize);
    }
    let is_tracked = || match MIN_FREED_SIZE.load(Relaxed) {
        0 => true,
        NOT_TRACKING => false,
        // SAFETY: the program is about to give this block to the same allocator.
        min_size => USABLE_SIZE
            .get()
            .is_none_or(|usable_size| unsafe { usable_size(block) } >= min_size),
    };
    let logs = !block.is_null() && !thread::local().in_allocator.get() && is_tracked();
    if logs && !thread::local().try_own_stream(|stream| stream.try_free(Address(block as u64))) {
        log_free(block);
    }
    logs
}

#[cold]
#[inline(never)]
fn log_free(block: Block) {
    thread::local().with_stream(|stream| stream.free(Address(block as u64)));
}

/// Calls the next definition with the program's own arguments, or else evaluates `$missing`.
macro_rules! forward {
    ($next:ident($($argument:expr),*), $missing:expr) => {
        match $next.get() {
            // SAFETY: these are the arguments that the program passed for this very function.
            Some(real) => unsafe { real($($argument),*) },
            None => $missing,
        }
    };
}
pub(crate) use forward;

// Each of the four busiest hooks is split in two, so that passing a call on needs no stack frame.

hook_with_caller!(malloc, 1, on_malloc);
pub extern "C" fn on_malloc(size: usize, caller: Caller) -> Block {
    match MALLOC.known().filter(|_| size < PASS_BELOW.load(Relaxed)) {
        // SAFETY: this is the program's argument.
        Some(real) => unsafe { real(size) },
        None => followed_malloc(size, caller),
    }
}

#[inline(never)]
extern "C" fn followed_malloc(size: usize, caller: Caller) -> Block {
    allocating(size, caller, || {
        forward!(MALLOC(size), bootstrap::allocate(size))
    })
}

hook_with_caller!(calloc, 2, on_calloc);
extern "C" fn on_calloc(count: usize, each: usize, caller: Caller) -> Block {
    match CALLOC
        .known()
        .filter(|_| count.saturating_mul(each) < PASS_BELOW.load(Relaxed))
    {
        // SAFETY: these are the program's arguments.
        Some(real) => unsafe { real(count, each) },
        None => followed_calloc(count, each, caller),
    }
}

#[inline(never)]
extern "C" fn followed_calloc(count: usize, each: usize, caller: Caller) -> Block {
    let size = count.saturating_mul(each);
    allocating(size, caller, || {
        forward!(CALLOC(count, each), bootstrap::allocate(size))
    })
}

hook_with_caller!(free, 1, on_free);
pub extern "C" fn on_free(block: Block, caller: Caller) {
    match FREE
        .known()
        .filter(|_| passes(block) && !modules::is_loader(caller.frame().ip))
    {
        // SAFETY: this is the program's argument.
        Some(real) => unsafe { real(block) },
        None => followed_free(block, caller),
    }
}

#[inline(never)]
extern "C" fn followed_free(block: Block, caller: Caller) {
    if block.is_null() || bootstrap::owns(block) {
        return;
    }
    if modules::is_loader(caller.frame().ip) {
        modules::loader_frees(block as u64);
    }
    before_free(block);
    let _inside = thread::local().enter_allocator();
    forward!(FREE(block), ());
}

hook_with_caller!(realloc, 2, on_realloc);
extern "C" fn on_realloc(old: Block, size: usize, caller: Caller) -> Block {
    match REALLOC
        .known()
        .filter(|_| size < PASS_BELOW.load(Relaxed) && passes(old))
    {
        // SAFETY: these are the program's arguments.
        Some(real) => unsafe { real(old, size) },
        None => followed_realloc(old, size, caller),
    }
}

#[inline(never)]
extern "C" fn followed_realloc(old: Block, size: usize, caller: Caller) -> Block {
    if bootstrap::owns(old) {
        // SAFETY: the old block is the arena's, and the new one has this size.
        return unsafe { bootstrap::copy_out(old, on_malloc(size, caller), size) };
    }
    let placed = placement::blocks::resizing(old as usize, size);
    let logged_free = before_free(old);
    let first_block = || {
        if old.is_null() {
            bootstrap::allocate(size)
        } else {
            null_mut()
        }
    };
    let new = logged(size, caller, placed.is_none(), || {
        forward!(REALLOC(old, size), first_block())
    });
    if logged_free && new.is_null() && size != 0 {
        thread::local().log(RareEvent::Undo);
    }
    match placed {
        Some(former) if new.is_null() && size != 0 => {
            placement::blocks::resized(&former, former.block.clone())
        }
        Some(former) if !new.is_null() => {
            placement::blocks::resized(&former, new as usize..new as usize + size)
        }
        _ => {}
    }
    new
}

hook_with_caller!(reallocarray, 3, on_reallocarray);
extern "C" fn on_reallocarray(old: Block, count: usize, each: usize, caller: Caller) -> Block {
    let Some(size) = count.checked_mul(each) else {
        sys::set_errno(libc::ENOMEM);
        return null_mut();
    };
    if super::has_own_allocator() {
        // glibc's version calls the program's own realloc, which is the one that knows this block.
        // SAFETY: these are the program's arguments.
        return unsafe { libc::realloc(old, size) };
    }
    on_realloc(old, size, caller)
}

hook_with_caller!(posix_memalign, 3, on_posix_memalign);
extern "C" fn on_posix_memalign(
    out: *mut Block,
    alignment: usize,
    size: usize,
    caller: Caller,
) -> i32 {
    let mut error = 0;
    allocating(size, caller, || {
        error = forward!(POSIX_MEMALIGN(out, alignment, size), libc::ENOMEM);
        if error == 0 {
            // SAFETY: on success the allocator has just written it.
            unsafe { *out }
        } else {
            null_mut()
        }
    });
    error
}

hook_with_caller!(aligned_alloc, 2, on_aligned_alloc);
extern "C" fn on_aligned_alloc(alignment: usize, size: usize, caller: Caller) -> Block {
    allocating(size, caller, || {
        forward!(ALIGNED_ALLOC(alignment, size), null_mut())
    })
}

hook_with_caller!(memalign, 2, on_memalign);
pub extern "C" fn on_memalign(alignment: usize, size: usize, caller: Caller) -> Block {
    allocating(size, caller, || {
        forward!(MEMALIGN(alignment, size), null_mut())
    })
}

hook_with_caller!(valloc, 1, on_valloc);
extern "C" fn on_valloc(size: usize, caller: Caller) -> Block {
    allocating(size, caller, || forward!(VALLOC(size), null_mut()))
}

hook_with_caller!(pvalloc, 1, on_pvalloc);
extern "C" fn on_pvalloc(size: usize, caller: Caller) -> Block {
    allocating(
        size.checked_next_multiple_of(sys::PAGE).unwrap_or(size),
        caller,
        || forward!(PVALLOC(size), null_mut()),
    )
}
