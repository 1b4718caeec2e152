//! One entry of a table of the objects that a plan has done something to.
//!
//! To read or change an entry, a thread first *claims* it, which hides it from every other thread.
//! Nobody waits for a claimed entry, so a fork or a signal cannot strand a lock.

use core::cell::UnsafeCell;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

// The two values of an entry's `start` that are not addresses.
const VACANT: usize = 0;
const CLAIMED: usize = 1;

/// An object that a table can hold.
pub trait HasExtent {
    /// Returns its addresses.
    fn extent(&self) -> Range<usize>;
}

/// A place for one object. All zeros is a vacant one.
pub struct TableEntry<T> {
    /// Where the object starts, or else [`VACANT`] or [`CLAIMED`].
    start: AtomicUsize,
    /// Where it ends, so that a search need not claim the entry to find out.
    end: AtomicUsize,
    object: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: only the thread that has set `start` to `CLAIMED` touches `object`.
unsafe impl<T> Sync for TableEntry<T> {}

/// The sole right to an entry. Dropping it without filling the entry leaves that vacant.
pub struct EntryClaim<T: 'static>(&'static TableEntry<T>);

/// An object that has been taken out of its entry.
pub struct TakenEntry<T: 'static> {
    /// The right to put it, or something else, back there.
    pub claim: EntryClaim<T>,
    /// What the entry held.
    pub object: T,
}

impl<T: HasExtent> TableEntry<T> {
    /// Returns an entry with nothing in it.
    pub const fn vacant() -> Self {
        TableEntry {
            start: AtomicUsize::new(VACANT),
            end: AtomicUsize::new(0),
            object: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// Claims the entry if it is vacant.
    pub fn claim_if_vacant(&'static self) -> Option<EntryClaim<T>> {
        // Looking first avoids a write to the cache line of an entry that is in use.
        if self.start.load(Relaxed) != VACANT {
            return None;
        }
        self.claim_from(VACANT)
    }

    /// Takes out the entry's object, if it has one whose addresses satisfy `is_wanted`.
    pub fn take_if(
        &'static self,
        is_wanted: impl Fn(&Range<usize>) -> bool,
    ) -> Option<TakenEntry<T>> {
        let start = self.start.load(Acquire);
        if start == VACANT || start == CLAIMED || !is_wanted(&(start..self.end.load(Relaxed))) {
            return None;
        }

        let claim = self.claim_from(start)?;
        // SAFETY: the entry is ours, and it was filled before `start` was set.
        let object = unsafe { (*self.object.get()).assume_init_read() };

        // It may have been emptied and filled again between our look and our claim.
        if !is_wanted(&object.extent()) {
            claim.fill(object);
            return None;
        }
        Some(TakenEntry { claim, object })
    }

    /// Claims the entry, unless its `start` is no longer `expected`.
    fn claim_from(&'static self, expected: usize) -> Option<EntryClaim<T>> {
        match self
            .start
            .compare_exchange(expected, CLAIMED, AcqRel, Relaxed)
        {
            Ok(_) => Some(EntryClaim(self)),
            Err(_) => None,
        }
    }
}

impl<T: HasExtent> EntryClaim<T> {
    /// Puts an object in the entry, and lets other threads see it.
    pub fn fill(self, object: T) {
        let entry = ManuallyDrop::new(self).0;
        let extent = object.extent();

        // SAFETY: the claim makes the entry ours alone.
        unsafe { (*entry.object.get()).write(object) };
        entry.end.store(extent.end, Relaxed);
        entry.start.store(extent.start, Release);
    }
}

impl<T> Drop for EntryClaim<T> {
    fn drop(&mut self) {
        self.0.start.store(VACANT, Release);
    }
}
