//! A small arena that serves malloc while `dlsym` is still looking for the real allocator, since
//! `dlsym` may allocate. Its blocks are never reused.
//!
//! It also takes the messages of look-ups that fail. On the heap they would shift the program's
//! blocks within their cache lines, and so hide false sharing or make it up.

use crate::runtime::this_thread;
use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const ARENA_BYTES: usize = 64 << 10;
/// Each block has a prefix that holds its size. This is also malloc's alignment.
const PREFIX_BYTES: usize = 16;

#[repr(align(16))]
struct BootstrapArena(UnsafeCell<[u8; ARENA_BYTES]>);

// SAFETY: `USED_BYTES` hands each byte to one caller only.
unsafe impl Sync for BootstrapArena {}

static ARENA: BootstrapArena = BootstrapArena(UnsafeCell::new([0; ARENA_BYTES]));
static USED_BYTES: AtomicUsize = AtomicUsize::new(0);
static SERVES_ALL_LOOK_UPS: AtomicBool = AtomicBool::new(false);

/// Lets the arena serve every look-up. The program's `free` and `realloc` must be our hooks.
pub fn serve_all_look_ups() {
    SERVES_ALL_LOOK_UPS.store(true, Relaxed);
}

/// Returns a block if this thread is in one of our look-ups, and the arena is to serve it.
#[inline(always)]
pub fn allocate_for_look_up(size: usize) -> Option<NonNull<c_void>> {
    if !this_thread::dlsym_flag().get() || !SERVES_ALL_LOOK_UPS.load(Relaxed) {
        return None;
    }
    NonNull::new(allocate(size))
}

/// Returns a zeroed block, or null if the arena is full.
#[cold]
#[inline(never)]
pub fn allocate(size: usize) -> *mut c_void {
    let needed = PREFIX_BYTES + size.min(ARENA_BYTES).next_multiple_of(PREFIX_BYTES);
    let claimed = USED_BYTES.fetch_update(Relaxed, Relaxed, |used| {
        let end = used + needed;
        (end < ARENA_BYTES).then_some(end)
    });
    let Ok(offset) = claimed else {
        return core::ptr::null_mut();
    };

    // SAFETY: the prefix and the block are inside the arena, aligned, and ours alone.
    unsafe {
        let prefix = ARENA.0.get().byte_add(offset);
        prefix.cast::<usize>().write(size);
        prefix.byte_add(PREFIX_BYTES).cast()
    }
}

/// Returns whether `block` came from [`allocate`], and so must never reach the real allocator.
#[inline(always)]
pub fn owns(block: *mut c_void) -> bool {
    (block as usize).wrapping_sub(ARENA.0.get() as usize) < ARENA_BYTES
}

/// Copies a block's contents to the one that replaces it, as realloc does.
///
/// # Safety
/// `old` must have come from [`allocate`], and `new` must be another block of `new_size` bytes.
#[cold]
pub unsafe fn copy_out(old: *mut c_void, new: *mut c_void, new_size: usize) {
    // SAFETY: the prefix holds the old size, and no more than either size is copied.
    unsafe {
        let old_size = old.byte_sub(PREFIX_BYTES).cast::<usize>().read();
        new.copy_from_nonoverlapping(old, old_size.min(new_size));
    }
}
