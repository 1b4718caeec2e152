//! Keeps the accounts that limit how much memory a `retain` rule holds beyond the program's needs.
//!
//! Threads change the sums one at a time and with no lock, so the limits are only approximate.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The accounts of one rule in this process, in bytes.
#[derive(Default)]
pub struct Ledger {
    /// What the program asked for, in the blocks that it has now.
    needed: AtomicUsize,
    /// The most that it has ever needed.
    peak: AtomicUsize,
    /// How much larger than that those blocks are.
    surplus: AtomicUsize,
    /// The size of the blocks that have been freed and kept.
    kept: AtomicUsize,
}

impl Ledger {
    /// Notes that the program has got a block for `size` bytes, with `surplus` more in it.
    pub fn lend(&self, size: usize, surplus: usize) {
        let needed = self.needed.fetch_add(size, Relaxed).wrapping_add(size);
        self.peak.fetch_max(needed, Relaxed);
        self.surplus.fetch_add(surplus, Relaxed);
    }

    /// Undoes [`Self::lend`].
    pub fn settle(&self, size: usize, surplus: usize) {
        self.needed.fetch_sub(size, Relaxed);
        self.surplus.fetch_sub(surplus, Relaxed);
    }

    /// Notes that a freed block is being kept.
    pub fn add_kept(&self, bytes: usize) {
        self.kept.fetch_add(bytes, Relaxed);
    }

    /// Undoes [`Self::add_kept`].
    pub fn remove_kept(&self, bytes: usize) {
        self.kept.fetch_sub(bytes, Relaxed);
    }

    /// Returns whether too much is kept, once the program needs `coming` bytes more.
    ///
    /// Live and kept blocks together may come to half as much again as the peak. With no such room,
    /// blocks whose sizes vary would keep pushing each other out.
    pub fn keeps_too_much(&self, coming: usize) -> bool {
        let needed = self.needed.load(Relaxed).saturating_add(coming);
        let peak = self.peak.load(Relaxed).max(needed);
        self.kept.load(Relaxed) > (peak - needed).saturating_add(peak / 2)
    }

    /// Returns how much more surplus the program's blocks may have. Without a limit, small blocks
    /// that live long could each take a large one out of use.
    pub fn room_for_surplus(&self) -> usize {
        let peak = self.peak.load(Relaxed);
        peak.saturating_sub(self.surplus.load(Relaxed))
    }
}
