//! Recognises a stack without unwinding it.
//!
//! A walk is a pure function of its starting registers and the stack words that it reads. So an entry lists those
//! words, and if they all still hold their values, the stack is the same. Unlike a walk's, these reads do not wait on
//! each other.
//!
//! Stacks that start alike form a decision tree: the first word that differs, with its new value, is the key of the
//! next entry to try, which lists only the words after it.

use super::mix;
use core::ops::Range;
use memprof_trace::log::event::StackSlot;
use memprof_unwind::FrameRegisters;

const ENTRIES: usize = 2048;
/// Nothing is ever displaced, so two busy stacks cannot fight over one place. A full memo starts again.
const MOST_ENTRIES: usize = ENTRIES * 5 / 8;
const CHECKS: usize = 11 * 1024;

/// A word's value, and in the low 16 bits how many words above the starting stack pointer it is.
#[derive(Clone, Copy)]
pub struct Check(u64);

impl Check {
    #[inline(always)]
    pub fn new(offset: u64, value: u64) -> Option<Check> {
        (value >> 48 == 0 && offset / 8 < u16::MAX.into())
            .then_some(Check((value << 16) | (offset / 8)))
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
    /// Odd, or 0 if it is vacant.
    key: u64,
    bp: u64,
    slot: StackSlot,
    first: u16,
    end: u16,
    /// How many words above the stack pointer the checks reach.
    reach: u16,
}

#[repr(C)]
pub struct Memo {
    entries_used: usize,
    checks_used: usize,
    entries: [Entry; ENTRIES],
    checks: [Check; CHECKS],
}

impl Memo {
    /// The place of the entry that has this key, or else a vacant one.
    #[inline(always)]
    fn place(&self, key: u64) -> usize {
        let mut index = (key >> (64 - ENTRIES.ilog2())) as usize;
        while self.entries[index].key != key && self.entries[index].key != 0 {
            index = (index + 1) % ENTRIES;
        }
        index
    }

    /// It ends, because each hop's key is made from that of an entry which was stored earlier.
    #[inline(always)]
    pub fn recall(&self, frame: FrameRegisters, stack: Range<u64>) -> Result<StackSlot, Vacancy> {
        let mut vacancy = Vacancy {
            key: mix(frame.ip, frame.sp) | 1,
            passed: 0,
        };
        // The stream may last have served a thread whose stack was here, but longer.
        let readable = if stack.contains(&frame.sp) {
            (stack.end - frame.sp) / 8
        } else {
            0
        };
        'hops: loop {
            let entry = &self.entries[self.place(vacancy.key)];
            if entry.key == 0 || u64::from(entry.reach) > readable {
                return Err(vacancy);
            }
            // A check's index is unique to it until the memo is cleared, so it stands for the whole way there.
            if entry.bp != 0 && entry.bp != frame.bp {
                vacancy.key = mix(entry.end.into(), frame.bp) | 1;
                continue;
            }
            for index in usize::from(entry.first)..usize::from(entry.end).min(CHECKS) {
                let Check(check) = self.checks[index];
                // SAFETY: the word is within `reach`, and so in the live part of this thread's stack.
                let value = unsafe {
                    (frame.sp as *const u64)
                        .add(usize::from(check as u16))
                        .read_volatile()
                };
                if value != check >> 16 {
                    vacancy = Vacancy {
                        key: mix(index as u64, value) | 1,
                        passed: vacancy.passed + index + 1 - usize::from(entry.first),
                    };
                    continue 'hops;
                }
            }
            return Ok(entry.slot);
        }
    }

    pub fn remember(&mut self, vacancy: Vacancy, evidence: Evidence, slot: StackSlot) {
        let Some(checks) = evidence.checks.get(vacancy.passed..) else {
            return;
        };
        // The index at `end` is kept spare, to stand for the check of the frame pointer.
        let (first, end) = (self.checks_used, self.checks_used + checks.len());
        let has_room = end < CHECKS && self.entries_used < MOST_ENTRIES;
        let Some(room) = self.checks.get_mut(first..end).filter(|_| has_room) else {
            return self.clear();
        };
        room.copy_from_slice(checks);
        (self.checks_used, self.entries_used) = (end + 1, self.entries_used + 1);
        let reach = checks
            .iter()
            .map(|check| check.0 as u16 + 1)
            .max()
            .unwrap_or(1);
        self.entries[self.place(vacancy.key)] = Entry {
            key: vacancy.key,
            bp: evidence.bp,
            slot,
            first: first as u16,
            end: end as u16,
            reach,
        };
    }

    pub fn clear(&mut self) {
        (self.checks_used, self.entries_used) = (0, 0);
        self.entries.fill(Entry::default());
    }
}
