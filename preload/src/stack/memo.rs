//! Recognises a stack without unwinding it.
//!
//! A walk is a pure function of its starting registers and the stack words that it reads. So an entry lists those
//! words, and if they all still hold their values, the stack is the same. Unlike a walk's, these reads do not wait on
//! each other.
//!
//! Stacks that start alike form a decision tree: the first word that differs, with its new value, is the key of the
//! next entry to try, which lists only the words after it.

use super::mix;
use super::slots::Known;
use core::ops::Range;
use memprof_unwind::Frame;

const ENTRIES: usize = 1024;
const CHECKS: usize = 12 * 1024;
const VALUE_BITS: u32 = 47;
const MAX_HOPS: usize = 24;

/// A word's distance above the starting stack pointer, and its value.
#[derive(Clone, Copy)]
pub struct Check(u64);

impl Check {
    #[inline(always)]
    pub fn new(offset: u64, value: u64) -> Option<Check> {
        (value >> VALUE_BITS == 0 && offset >> (64 - VALUE_BITS + 3) == 0)
            .then_some(Check((offset / 8) << VALUE_BITS | value))
    }
}

pub struct Evidence<'a> {
    /// The starting frame pointer, or 0 if it played no part.
    pub bp: u64,
    pub checks: &'a [Check],
}

/// Where a stack that was not found belongs, and how many of its checks the way there has covered.
#[derive(Clone, Copy)]
pub struct Vacancy {
    key: u64,
    passed: usize,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: u64,
    bp: u64,
    hash: u64,
    slot: u16,
    first: u16,
    end: u16,
    /// How far above the stack pointer the checks reach, in 32-byte units rounded up.
    reach: u16,
}

#[repr(C)]
pub struct Memo {
    used: usize,
    entries: [Entry; ENTRIES],
    checks: [Check; CHECKS],
}

impl Memo {
    #[inline(always)]
    pub fn recall(&self, frame: Frame, stack: Range<u64>) -> Result<Known, Vacancy> {
        let mut place = Vacancy { key: mix(frame.ip, frame.sp), passed: 0 };
        // The stream may last have served a thread whose stack was here, but longer.
        let readable = if stack.contains(&frame.sp) { stack.end - frame.sp } else { 0 };
        for _ in 0..MAX_HOPS {
            let entry = &self.entries[place.key as usize % ENTRIES];
            if entry.key != place.key || u64::from(entry.reach) * 32 > readable {
                break;
            }
            // An entry's first check is unique to it until the memo is cleared, so it stands for all of them.
            let branch = |position: usize, value: u64| {
                mix(place.key ^ (position as u64) << 48 ^ u64::from(entry.first) << 32, value)
            };
            if entry.bp != 0 && entry.bp != frame.bp {
                place.key = branch(u16::MAX.into(), frame.bp);
                continue;
            }
            let checks = self.checks.get(entry.first.into()..entry.end.into()).unwrap_or_default();
            let difference = checks.iter().enumerate().find_map(|(position, check)| {
                // SAFETY: the word is within `reach`, and so in the live part of this thread's stack.
                let value = unsafe { (frame.sp as *const u64).add((check.0 >> VALUE_BITS) as usize).read_volatile() };
                (value != check.0 & ((1 << VALUE_BITS) - 1)).then_some((position, value))
            });
            let Some((position, value)) = difference else { return Ok(Known { slot: entry.slot, hash: entry.hash }) };
            place = Vacancy { key: branch(position, value), passed: place.passed + position + 1 };
        }
        Err(place)
    }

    pub fn remember(&mut self, place: Vacancy, evidence: Evidence, known: Known) {
        let Some(checks) = evidence.checks.get(place.passed..) else { return };
        // One spare check keeps `first` unique even for an entry that has none.
        let (first, end) = (self.used, self.used + checks.len());
        let Some(room) = self.checks.get_mut(first..end).filter(|_| end < CHECKS) else { return self.clear() };
        room.copy_from_slice(checks);
        self.used = end + 1;
        let reach = checks.iter().map(|check| (check.0 >> VALUE_BITS) / 4 + 1).max().unwrap_or(1) as u16;
        let Known { slot, hash } = known;
        self.entries[place.key as usize % ENTRIES] =
            Entry { key: place.key, bp: evidence.bp, hash, slot, first: first as u16, end: end as u16, reach };
    }

    pub fn clear(&mut self) {
        self.used = 0;
        self.entries.fill(Entry::default());
    }
}
