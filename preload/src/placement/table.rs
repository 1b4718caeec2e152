//! What has been placed, and by which rule. Only the thread that owns a block adds or removes it, so it needs no lock.

use super::Rule;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

const CLAIMED: usize = 1;

pub struct Entry {
    /// 0 if it is vacant.
    start: AtomicUsize,
    end: AtomicUsize,
    rule: AtomicPtr<Rule>,
}

impl Entry {
    pub const fn vacant() -> Entry {
        Entry { start: AtomicUsize::new(0), end: AtomicUsize::new(0), rule: AtomicPtr::new(core::ptr::null_mut()) }
    }

    pub fn claim(&self) -> bool {
        self.start.load(Relaxed) == 0 && self.start.compare_exchange(0, CLAIMED, AcqRel, Relaxed).is_ok()
    }

    pub fn fill(&self, rule: &'static Rule, block: Range<usize>) {
        self.end.store(block.end, Relaxed);
        self.rule.store(core::ptr::from_ref(rule).cast_mut(), Relaxed);
        self.start.store(block.start, Release);
    }

    pub fn get(&self) -> Option<(&'static Rule, Range<usize>)> {
        let start = Some(self.start.load(Acquire)).filter(|&start| start > CLAIMED)?;
        // SAFETY: `fill` stored a reference that lives for ever.
        Some((unsafe { self.rule.load(Relaxed).as_ref() }?, start..self.end.load(Relaxed)))
    }

    pub fn vacate(&self) {
        self.start.store(0, Release);
    }
}
