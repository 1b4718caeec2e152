//! What every layer may know about the calling thread: where its stack is, and whether it is inside
//! the real allocator or `dlsym`.
//!
//! These share one block of thread-local storage with the higher layers' state, so that a hook
//! works out only one address.

use super::arch;
use core::cell::Cell;
use core::ops::Range;

/// How much of each thread's storage is left for the higher layers.
pub const SPARE_STORAGE_BYTES: usize = arch::THREAD_STORAGE_BYTES - size_of::<ThreadBasics>();

/// The start of each thread's storage. It is all zeros in a new thread.
#[repr(align(16))]
struct ThreadBasics {
    is_in_allocator: Cell<bool>,
    is_in_dlsym: Cell<bool>,
    stack_low: Cell<u64>,
    stack_high: Cell<u64>,
}

#[inline(always)]
fn basics() -> &'static ThreadBasics {
    // SAFETY: the storage is large and aligned enough, and zero is valid for every field. The type
    // is not `Sync`, so the reference stays in this thread.
    unsafe { &*arch::thread_storage().cast() }
}

/// Returns the rest of this thread's storage, which is aligned to 16 bytes and starts as zeros.
#[inline(always)]
pub fn spare_storage() -> *mut u8 {
    arch::thread_storage().wrapping_add(size_of::<ThreadBasics>())
}

/// Returns the addresses of this thread's own stack. The range is empty if they are not known.
#[inline(always)]
pub fn stack() -> Range<u64> {
    let basics = basics();
    basics.stack_low.get()..basics.stack_high.get()
}

/// Notes where this thread's own stack is.
///
/// # Safety
/// Whenever the stack pointer is in the range, all from there to its end must be readable, because
/// the unwinder reads that unchecked.
pub unsafe fn set_stack(stack: Range<u64>) {
    let basics = basics();
    basics.stack_low.set(stack.start);
    basics.stack_high.set(stack.end);
}

/// Returns the flag that is set while this thread is looking up the real version of a hook.
pub fn dlsym_flag() -> &'static Cell<bool> {
    &basics().is_in_dlsym
}

/// Returns whether this thread is inside the real allocator, whose own calls to malloc and mmap are
/// not the program's.
#[inline(always)]
pub fn is_in_allocator() -> bool {
    basics().is_in_allocator.get()
}

/// Marks this thread as inside the real allocator, until the guard is dropped.
#[inline(always)]
pub fn enter_allocator() -> AllocatorGuard {
    let flag = &basics().is_in_allocator;
    AllocatorGuard {
        flag,
        is_nested: flag.replace(true),
    }
}

/// Undoes [`enter_allocator`] when it is dropped, which a C++ exception also does.
pub struct AllocatorGuard {
    flag: &'static Cell<bool>,
    is_nested: bool,
}

impl AllocatorGuard {
    /// Returns whether the thread was inside the allocator already.
    #[inline(always)]
    pub fn is_nested(&self) -> bool {
        self.is_nested
    }
}

impl Drop for AllocatorGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.flag.set(self.is_nested);
    }
}
