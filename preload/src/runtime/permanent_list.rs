//! A list in a mapping of its own that is never freed, for tables that are built at start-up.

use super::sys;
use core::ptr::NonNull;

/// A list that is still being filled.
pub struct PermanentList<T> {
    start: NonNull<T>,
    length: usize,
    capacity: usize,
}

impl<T> PermanentList<T> {
    /// Returns an empty list with room for `capacity` items, or `None` if there is no memory.
    pub fn with_capacity(capacity: usize) -> Option<PermanentList<T>> {
        // The kernel refuses to map nothing.
        let bytes = capacity.checked_mul(size_of::<T>())?.max(1);
        Some(PermanentList {
            start: sys::map_private(bytes)?.cast(),
            length: 0,
            capacity,
        })
    }

    /// Returns a list of `items`, or `None` if there is no memory. It goes through them twice.
    pub fn collect(items: impl Iterator<Item = T> + Clone) -> Option<&'static mut [T]> {
        let mut list = PermanentList::with_capacity(items.clone().count())?;
        for item in items {
            list.push(item);
        }
        Some(list.into_slice())
    }

    /// Returns `length` items that are all zeros, and take no memory until they are written.
    ///
    /// # Safety
    /// All zeros must be a valid `T`.
    pub unsafe fn zeroed(length: usize) -> Option<&'static mut [T]> {
        let mut list = PermanentList::with_capacity(length)?;
        list.length = length;
        Some(list.into_slice())
    }

    /// Appends `item`, unless the list is full.
    pub fn push(&mut self, item: T) {
        if self.length < self.capacity {
            // SAFETY: the mapping is page-aligned, and has room for `capacity` items.
            unsafe { self.start.add(self.length).write(item) };
            self.length += 1;
        }
    }

    /// Returns the items, which last as long as the process.
    pub fn into_slice(self) -> &'static mut [T] {
        // SAFETY: this many items have been written, and the mapping is never unmapped.
        unsafe { core::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}
