//! What is known of a block that falls under a `retain` rule, and which requests it can serve.

use crate::placement::rules::ActiveRule;
use crate::placement::table::HasExtent;
use crate::placement::treatment::{self, Treatment};
use crate::process::allocator;
use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::next::{FREE, NextFunction, REALLOC};
use crate::runtime::{sys, this_thread};
use core::ffi::c_void;
use core::hash::{Hash, Hasher};
use core::ops::Range;

/// Any form of C++'s `delete`, each of which ignores the arguments that it does not have.
pub type DeleteFunction = unsafe extern "C" fn(*mut c_void, usize, usize);

/// A form of `delete` that takes no size. A block may be freed with another size than it was
/// allocated with, so the form that the program calls will not do.
#[derive(Clone, Copy)]
pub struct UnsizedDelete(pub &'static NextFunction<DeleteFunction>);

impl PartialEq for UnsizedDelete {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}

impl Hash for UnsizedDelete {
    fn hash<H: Hasher>(&self, state: &mut H) {
        core::ptr::hash(self.0, state);
    }
}

/// How a block is asked for, apart from its size.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct BlockForm {
    /// The alignment that the program asks for. No block is reused unless it is a power of two.
    pub alignment: usize,
    /// What frees the block, if it is from the allocator's own `new`. Otherwise `free` does.
    pub delete: Option<UnsizedDelete>,
}

impl BlockForm {
    /// The form of a block from malloc, which promises no alignment beyond the usual.
    pub const PLAIN: BlockForm = BlockForm::aligned_to(1);

    /// Returns the form of a block from one of C's functions that take an alignment.
    pub const fn aligned_to(alignment: usize) -> BlockForm {
        BlockForm {
            alignment,
            delete: None,
        }
    }
}

/// All that decides whether a kept block can serve a request, apart from their sizes.
#[derive(Clone, Copy)]
pub struct BlockClass {
    /// The `retain` rule.
    pub(super) rule: &'static ActiveRule,
    pub(super) form: BlockForm,
    pub(super) treatment: Treatment,
    /// The node whose threads may have the block. It is `None` if the plan puts the pages in the
    /// same place whoever touches them.
    pub(super) home: Option<usize>,
}

impl BlockClass {
    /// Returns what a kept block and a request must have in common.
    pub(super) fn key(&self) -> impl PartialEq + Hash + use<> {
        // glibc frees all blocks alike, so one will do if it happens to be aligned well enough.
        // Other allocators may be told the alignment again.
        let form = (!allocator::is_glibc()).then_some(self.form);
        (self.rule, form, self.treatment, self.home)
    }
}

/// A block of the real allocator's, which either the program has or we keep.
#[derive(Clone, Copy)]
pub struct RetainedBlock {
    pub(super) class: BlockClass,
    pub(super) start: usize,
    /// The size that the allocator was asked for.
    pub(super) allocated: usize,
    /// The size that the program last asked for.
    pub(super) size: usize,
}

impl HasExtent for RetainedBlock {
    fn extent(&self) -> Range<usize> {
        self.start..self.start + self.size
    }
}

impl RetainedBlock {
    /// Returns how much larger the block is than the program's own allocation would have been.
    pub(super) fn surplus(&self) -> usize {
        self.allocated.saturating_sub(self.size)
    }

    /// Returns the largest size that the block can serve as it is.
    pub(super) fn capacity(&self) -> usize {
        // SAFETY: to the allocator the block is live, and it tells sizes, or none would be kept.
        unsafe { allocator::usable_bytes(self.start) }
    }

    /// Returns whether realloc can resize the block without copying it or losing its alignment.
    pub(super) fn can_be_remapped(&self) -> bool {
        let form = self.class.form;
        // SAFETY: to the allocator the block is live.
        let own_mapping = unsafe { allocator::own_mapping(self.start) };
        own_mapping.is_some() && form.delete.is_none() && form.alignment <= PAGE_BYTES
    }

    /// Gives a kept block exactly `size` bytes, with as many of its pages as fit. If that cannot be
    /// done, the block goes back to the allocator.
    pub(super) fn remap(self, size: usize) -> Option<RetainedBlock> {
        let Some(realloc) = REALLOC.get().filter(|_| self.can_be_remapped()) else {
            self.give_back();
            return None;
        };

        let former = treatment::before_resize(self.start, size);
        // SAFETY: the block is ours, and is glibc's.
        let start = as_allocator(|| unsafe { realloc(self.start as *mut c_void, size) }) as usize;
        if start == 0 {
            self.give_back();
            return None;
        }

        let resized = RetainedBlock {
            class: self.class,
            start,
            allocated: size,
            size,
        };
        // If the kernel refuses to remap a block, glibc copies it to one of the usual alignment.
        if !start.is_multiple_of(self.class.form.alignment) {
            resized.give_back();
            return None;
        }
        let treatment = self.class.treatment;
        treatment.apply_to_block(resized.extent(), &former);
        Some(resized)
    }

    /// Really frees a block that the program has finished with.
    pub(super) fn give_back(self) {
        treatment::before_free(self.start);

        let block = self.start as *mut c_void;
        let form = self.class.form;
        if let Some(delete) = form.delete.and_then(|delete| delete.0.get()) {
            // SAFETY: the block is ours, and came from the `new` that goes with this `delete`.
            as_allocator(|| unsafe { delete(block, form.alignment, 0) });
        } else if let Some(free) = FREE.get() {
            // SAFETY: the block is ours, and came from this allocator.
            as_allocator(|| unsafe { free(block) });
        }
    }
}

/// Calls the real allocator in such a way that neither the program nor its recording notices.
fn as_allocator<T>(call: impl FnOnce() -> T) -> T {
    let _not_logged = this_thread::enter_allocator();
    sys::keeping_errno(call)
}
