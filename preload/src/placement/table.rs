//! What has been placed, and by which rule. An entry belongs to whoever has taken it, so it needs no lock.

use super::policy::Placed;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const VACANT: usize = 0;
const TAKEN: usize = 1;

pub struct Entry {
    start: AtomicUsize,
    end: AtomicUsize,
    placed: UnsafeCell<MaybeUninit<Placed>>,
}

// SAFETY: only the thread that has set `start` to `TAKEN` touches `placed`.
unsafe impl Sync for Entry {}

/// Vacates its entry when dropped, unless it has been filled.
pub struct Claim(&'static Entry);

impl Entry {
    pub const fn vacant() -> Entry {
        Entry {
            start: AtomicUsize::new(VACANT),
            end: AtomicUsize::new(0),
            placed: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    pub fn claim(&'static self) -> Option<Claim> {
        (self.start.load(Relaxed) == VACANT
            && self
                .start
                .compare_exchange(VACANT, TAKEN, AcqRel, Relaxed)
                .is_ok())
        .then(|| Claim(self))
    }

    /// Takes out what it holds, if that is wanted.
    pub fn take_if(
        &'static self,
        is_wanted: impl Fn(Range<usize>) -> bool,
    ) -> Option<(Claim, Placed)> {
        let start = Some(self.start.load(Acquire))
            .filter(|&start| start > TAKEN && is_wanted(start..self.end.load(Relaxed)))?;
        self.start
            .compare_exchange(start, TAKEN, AcqRel, Relaxed)
            .ok()?;
        // SAFETY: it is ours now, and was filled before `start` was set.
        let (claim, placed) = (Claim(self), unsafe {
            (*self.placed.get()).assume_init_read()
        });
        // It may have been refilled between our two reads.
        if is_wanted(placed.block.clone()) {
            return Some((claim, placed));
        }
        claim.fill(placed);
        None
    }
}

impl Claim {
    pub fn fill(self, placed: Placed) {
        let (entry, Range { start, end }) =
            (core::mem::ManuallyDrop::new(self).0, placed.block.clone());
        // SAFETY: the claim makes it ours alone.
        unsafe { (*entry.placed.get()).write(placed) };
        entry.end.store(end, Relaxed);
        entry.start.store(start, Release);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.start.store(VACANT, Release);
    }
}
