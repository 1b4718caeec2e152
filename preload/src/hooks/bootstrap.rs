//! Memory for `dlsym` while it is still looking for the real allocator. Blocks are never reused.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const BYTES: usize = 64 << 10;
/// Holds the block's size, and keeps it aligned.
const PREFIX: usize = 16;

#[repr(align(16))]
struct Arena(UnsafeCell<[u8; BYTES]>);
// SAFETY: `USED` hands each byte to one caller only.
unsafe impl Sync for Arena {}

static ARENA: Arena = Arena(UnsafeCell::new([0; BYTES]));
static USED: AtomicUsize = AtomicUsize::new(0);

/// The block is zeroed.
#[cold]
pub fn allocate(size: usize) -> *mut c_void {
    let end = |used: usize| {
        Some(used + PREFIX + size.min(BYTES).next_multiple_of(PREFIX)).filter(|&end| end < BYTES)
    };
    let Ok(offset) = USED.fetch_update(Relaxed, Relaxed, end) else {
        return core::ptr::null_mut();
    };
    // SAFETY: the prefix and the block are inside the arena, aligned, and ours alone.
    unsafe {
        let prefix = ARENA.0.get().byte_add(offset);
        prefix.cast::<usize>().write(size);
        prefix.byte_add(PREFIX).cast()
    }
}

#[inline(always)]
pub fn owns(block: *mut c_void) -> bool {
    (block as usize).wrapping_sub(ARENA.0.get() as usize) < BYTES
}

/// # Safety
/// `old` must have come from [`allocate`], and `new` must be null or hold `size` bytes.
#[cold]
pub unsafe fn copy_out(old: *mut c_void, new: *mut c_void, size: usize) -> *mut c_void {
    if !new.is_null() {
        // SAFETY: the prefix holds the old size, and no more than either size is copied.
        unsafe {
            new.copy_from_nonoverlapping(old, size.min(old.byte_sub(PREFIX).cast::<usize>().read()))
        };
    }
    new
}
