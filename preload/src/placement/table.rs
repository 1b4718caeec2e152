//! One entry of a table of the objects that a plan has placed.
//!
//! To read or change an entry, a thread first *claims* it, which hides it from every other thread.
//! Nobody waits for a claimed entry, so a fork or a signal cannot strand a lock.

use super::policy::PlacedRange;
use core::cell::UnsafeCell;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

// The two values of an entry's `start` that are not addresses.
const VACANT: usize = 0;
const CLAIMED: usize = 1;

/// A place for one object.
pub struct PlacedEntry {
    /// Where the object starts, or else [`VACANT`] or [`CLAIMED`].
    start: AtomicUsize,
    /// Where it ends, so that a search need not claim the entry to find out.
    end: AtomicUsize,
    placed: UnsafeCell<MaybeUninit<PlacedRange>>,
}

// SAFETY: only the thread that has set `start` to `CLAIMED` touches `placed`.
unsafe impl Sync for PlacedEntry {}

/// The sole right to an entry. Dropping it without filling the entry leaves that vacant.
pub struct EntryClaim(&'static PlacedEntry);

/// An object that has been taken out of its entry.
pub struct TakenEntry {
    /// The right to put it, or something else, back there.
    pub claim: EntryClaim,
    /// What the entry held.
    pub placed: PlacedRange,
}

impl PlacedEntry {
    /// Returns an entry with nothing in it.
    pub const fn vacant() -> PlacedEntry {
        PlacedEntry {
            start: AtomicUsize::new(VACANT),
            end: AtomicUsize::new(0),
            placed: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// Claims the entry if it is vacant.
    pub fn claim_if_vacant(&'static self) -> Option<EntryClaim> {
        // Looking first avoids a write to the cache line of an entry that is in use.
        if self.start.load(Relaxed) != VACANT {
            return None;
        }
        self.claim_from(VACANT)
    }

    /// Takes out the entry's object, if it has one whose addresses satisfy `is_wanted`.
    pub fn take_if(&'static self, is_wanted: impl Fn(&Range<usize>) -> bool) -> Option<TakenEntry> {
        let start = self.start.load(Acquire);
        if start == VACANT || start == CLAIMED || !is_wanted(&(start..self.end.load(Relaxed))) {
            return None;
        }

        let claim = self.claim_from(start)?;
        // SAFETY: the entry is ours, and it was filled before `start` was set.
        let placed = unsafe { (*self.placed.get()).assume_init_read() };

        // It may have been emptied and filled again between our look and our claim.
        if !is_wanted(&placed.extent) {
            claim.fill(placed);
            return None;
        }
        Some(TakenEntry { claim, placed })
    }

    /// Claims the entry, unless its `start` is no longer `expected`.
    fn claim_from(&'static self, expected: usize) -> Option<EntryClaim> {
        match self
            .start
            .compare_exchange(expected, CLAIMED, AcqRel, Relaxed)
        {
            Ok(_) => Some(EntryClaim(self)),
            Err(_) => None,
        }
    }
}

impl EntryClaim {
    /// Puts an object in the entry, and lets other threads see it.
    pub fn fill(self, placed: PlacedRange) {
        let entry = ManuallyDrop::new(self).0;
        let extent = placed.extent.clone();

        // SAFETY: the claim makes the entry ours alone.
        unsafe { (*entry.placed.get()).write(placed) };
        entry.end.store(extent.end, Relaxed);
        entry.start.store(extent.start, Release);
    }
}

impl Drop for EntryClaim {
    fn drop(&mut self) {
        self.0.start.store(VACANT, Release);
    }
}
