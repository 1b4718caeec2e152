//! Calls the real allocator, and logs the beginning and the end of a heap block.
//!
//! An allocation is stamped after the real call and a free before it, so that two lifetimes at one
//! address never overlap.
//!
//! This is the library's hottest code. The usual case is inlined into each hook and calls nothing,
//! and everything else is kept out of line.

use crate::log::file;
use crate::placement::retention;
use crate::process::size_limits::{self, EVERY_BLOCK, NO_BLOCK};
use crate::process::{thread_state, threads};
use crate::runtime::arch::Caller;
use crate::runtime::next::MALLOC_USABLE_SIZE;
use crate::runtime::this_thread;
use crate::startup::begin::ensure_started;
use core::ffi::c_void;
use core::ptr::{NonNull, null_mut};
use memprof_trace::Address;
use memprof_trace::log::event::RareEvent;
use memprof_trace::log::header::HeaderField;

/// What a call to the real allocator has returned.
pub struct NewBlock {
    /// The block, or null if there is none.
    pub address: *mut c_void,
    /// Whether the allocator itself made the call, as when its realloc calls malloc.
    is_nested: bool,
}

impl NewBlock {
    /// Returns whether there is a block, and it is one that the program asked for.
    #[inline(always)]
    pub fn is_the_programs(&self) -> bool {
        !self.is_nested && !self.address.is_null()
    }
}

/// Does as [`call_allocator_once`] does. But if there is no memory while a plan is keeping freed
/// blocks, it gives those back and calls `real` again.
#[inline(always)]
pub fn call_allocator(real: impl Fn() -> *mut c_void + Copy) -> NewBlock {
    let mut new = call_allocator_once(real);
    if new.address.is_null() {
        let attempt = move || NonNull::new(call_allocator_once(real).address);
        new.address =
            retention::retry_with_nothing_kept(attempt).map_or(null_mut(), NonNull::as_ptr);
    }
    new
}

/// Calls `real`, in such a way that any hook which it calls knows the caller to be the allocator.
#[inline(always)]
pub fn call_allocator_once(real: impl FnOnce() -> *mut c_void) -> NewBlock {
    let guard = this_thread::enter_allocator();
    NewBlock {
        address: real(),
        is_nested: guard.is_nested(),
    }
}

/// Logs a new block, unless it is smaller than the user cares about.
#[inline(always)]
pub fn log_if_large(block: *mut c_void, size: usize, caller: Caller) {
    if size < size_limits::min_logged() {
        return;
    }
    let address = Address(block as u64);
    if !log_allocation_quickly(address, size as u64, caller) {
        log_allocation_slowly(address, size as u64, caller);
    }
}

/// Logs an allocation if the thread's own stream of the log is at hand, has room, and knows the
/// stack. Returns whether it did.
#[inline(always)]
fn log_allocation_quickly(address: Address, size: u64, caller: Caller) -> bool {
    let thread = thread_state::current();
    let Some(mut stream) = thread.take_stream() else {
        return false;
    };
    let is_logged = stream.try_log_allocation(address, size, caller.frame());
    thread.put_stream(stream);
    is_logged
}

#[cold]
#[inline(never)]
fn log_allocation_slowly(address: Address, size: u64, caller: Caller) {
    ensure_started();
    threads::with_stream(|stream| stream.log_allocation(address, size, caller.frame()));
    follow_raised_min_size();
}

/// Stops logging small blocks, if the recorder has asked for that.
#[inline(always)]
fn follow_raised_min_size() {
    let wanted = file::header().map_or(0, |header| header.get(HeaderField::RaisedMinSize));
    if wanted > size_limits::min_logged() as u64 {
        // The reader must hear of it before any free goes unlogged.
        threads::log_event(&RareEvent::MinSizeRaised(wanted));
        size_limits::log_from(wanted as usize);
    }
}

/// Logs the end of a block that the program is giving up. Returns whether it logged that.
#[inline(always)]
pub fn log_free(block: *mut c_void) -> bool {
    if block.is_null() || this_thread::is_in_allocator() || !may_have_been_logged(block) {
        return false;
    }

    let address = Address(block as u64);
    if !log_free_quickly(address) {
        log_free_slowly(address);
    }
    true
}

#[inline(always)]
fn may_have_been_logged(block: *mut c_void) -> bool {
    match size_limits::min_logged_free() {
        EVERY_BLOCK => true,
        NO_BLOCK => false,
        min_size => match MALLOC_USABLE_SIZE.get() {
            // SAFETY: the program is about to give this block to the same allocator.
            Some(usable_size) => min_size <= unsafe { usable_size(block) },
            None => true,
        },
    }
}

/// Logs a free if the thread's own stream of the log is at hand and has room. Returns whether it
/// did.
#[inline(always)]
fn log_free_quickly(address: Address) -> bool {
    let thread = thread_state::current();
    let Some(mut stream) = thread.take_stream() else {
        return false;
    };
    let is_logged = stream.try_log_free(address);
    thread.put_stream(stream);
    is_logged
}

#[cold]
#[inline(never)]
fn log_free_slowly(address: Address) {
    ensure_started();
    threads::with_stream(|stream| stream.log_free(address));
    follow_raised_min_size();
}
