//! Recognises a stack without unwinding it, and gives its *slot*: the number that names it in the
//! log.
//!
//! Unwinding is a pure function of the starting registers and of the stack words that it reads. So
//! an entry lists those words as *checks*, and if they all still hold their values, the stack is
//! the same. No address depends on an earlier read, so the CPU can make them all at once.
//!
//! Stacks that start alike form a decision tree. The starting `ip` and `sp` are the key of the
//! first entry to try. The first check that fails, with the value that was found instead, is the
//! key of the next entry, which lists only the checks after it. A frame pointer that differs
//! branches in the same way. Keys are hashes of 64 bits, and are taken never to collide.

use super::hash::{mix, nonzero};
use core::ops::Range;
use memprof_trace::log::event::StackSlot;
use memprof_unwind::FrameRegisters;

/// The size of the hash table of entries, which uses linear probing.
const ENTRY_PLACES: usize = 2048;
/// A memo with this many entries starts again. None is displaced before that, so two busy stacks
/// cannot fight over one place.
const MOST_ENTRIES: usize = ENTRY_PLACES * 5 / 8;
/// How many checks all the entries can have between them.
const CHECK_PLACES: usize = 11 * 1024;

const VACANT: u64 = 0;
const WORD_BYTES: u64 = size_of::<u64>() as u64;

/// Stands for the starting frame pointer of a stack that did not depend on it.
pub const ANY_BP: u64 = 0;

/// A stack word and the value that it must hold.
///
/// The low 16 bits say how many words above the starting stack pointer it is, and the rest are the
/// value.
#[derive(Clone, Copy)]
pub struct WordCheck(u64);

impl WordCheck {
    const POSITION_BITS: u32 = u16::BITS;
    const VALUE_BITS: u32 = u64::BITS - Self::POSITION_BITS;

    /// Returns a check of the word `offset` bytes above the starting stack pointer, if it fits.
    #[inline(always)]
    pub fn new(offset: u64, value: u64) -> Option<WordCheck> {
        let position = offset / WORD_BYTES;
        // An entry's reach is one more than a position, and has to fit in as many bits.
        if value >> Self::VALUE_BITS != 0 || position >= u64::from(u16::MAX) {
            return None;
        }
        Some(WordCheck(value << Self::POSITION_BITS | position))
    }

    #[inline(always)]
    fn position(self) -> u16 {
        self.0 as u16
    }

    #[inline(always)]
    fn value(self) -> u64 {
        self.0 >> Self::POSITION_BITS
    }
}

/// Everything that the unwinding of one stack depended on, besides its starting `ip` and `sp`.
pub struct WalkEvidence<'a> {
    /// The starting frame pointer, or [`ANY_BP`] if it played no part.
    pub bp: u64,
    /// The stack words, in the order in which they came to matter.
    pub checks: &'a [WordCheck],
}

/// Where in the tree a stack that was not found belongs.
#[derive(Clone, Copy)]
pub struct MemoVacancy {
    key: u64,
    /// How many of the stack's checks the way there has covered.
    checks_covered: usize,
}

#[derive(Clone, Copy, Default)]
struct MemoEntry {
    key: u64,
    /// The frame pointer that the stack must start with, or [`ANY_BP`].
    bp: u64,
    slot: StackSlot,
    /// The index of its first check.
    first_check: u16,
    /// The index after its last check. It is left unused, and so can name a mismatch of `bp`.
    end_check: u16,
    /// How many words above the stack pointer its checks reach.
    reach: u16,
}

/// The stacks that one writer of the log has met lately. All zeros is an empty memo.
#[repr(C)]
pub struct StackMemo {
    entries_used: usize,
    checks_used: usize,
    entries: [MemoEntry; ENTRY_PLACES],
    checks: [WordCheck; CHECK_PLACES],
}

impl StackMemo {
    /// Returns the slot of the stack that starts at `frame`, or else where to remember it.
    ///
    /// `own_stack` is this thread's stack, and nothing outside it is read.
    #[inline(always)]
    pub fn recall(
        &self,
        frame: FrameRegisters,
        own_stack: Range<u64>,
    ) -> Result<StackSlot, MemoVacancy> {
        let mut next = MemoVacancy {
            key: nonzero(mix(frame.ip, frame.sp)),
            checks_covered: 0,
        };
        // A memo passes from one thread to another. An entry may be from a thread whose stack was
        // at these addresses but ended higher, so its checks may reach past the end of ours.
        let readable_words = if own_stack.contains(&frame.sp) {
            (own_stack.end - frame.sp) / WORD_BYTES
        } else {
            0
        };

        // This ends, because each hop's key is made from an entry that was stored earlier.
        'hops: loop {
            let entry = &self.entries[self.place_of(next.key)];
            if entry.key == VACANT || u64::from(entry.reach) > readable_words {
                return Err(next);
            }
            if entry.bp != ANY_BP && entry.bp != frame.bp {
                next.key = key_after_failure(usize::from(entry.end_check), frame.bp);
                continue;
            }

            let first = usize::from(entry.first_check);
            // The limit changes nothing, but shows the compiler that no index is out of bounds.
            let end = usize::from(entry.end_check).min(CHECK_PLACES);
            for index in first..end {
                let check = self.checks[index];
                let word = (frame.sp as *const u64).wrapping_add(usize::from(check.position()));
                // SAFETY: the word is within `reach`, and so in the live part of our own stack.
                let value = unsafe { word.read_volatile() };
                if value != check.value() {
                    next.key = key_after_failure(index, value);
                    next.checks_covered += index + 1 - first;
                    continue 'hops;
                }
            }
            return Ok(entry.slot);
        }
    }

    /// Adds a stack that [`Self::recall`] did not find. If there is no room, it starts again empty.
    pub fn remember(&mut self, vacancy: MemoVacancy, evidence: WalkEvidence, slot: StackSlot) {
        let Some(checks) = evidence.checks.get(vacancy.checks_covered..) else {
            return;
        };

        let first = self.checks_used;
        let end = first + checks.len();
        let has_room = end < CHECK_PLACES && self.entries_used < MOST_ENTRIES;
        if has_room && let Some(places) = self.checks.get_mut(first..end) {
            places.copy_from_slice(checks);
        } else {
            self.clear();
            return;
        }
        // The index at `end` is kept spare, to stand for the check of the frame pointer.
        self.checks_used = end + 1;
        self.entries_used += 1;

        // Even with no checks, an entry must not match where no word of the stack is readable.
        let reach = checks.iter().map(|check| check.position() + 1).max();
        self.entries[self.place_of(vacancy.key)] = MemoEntry {
            key: vacancy.key,
            bp: evidence.bp,
            slot,
            first_check: first as u16,
            end_check: end as u16,
            reach: reach.unwrap_or(1),
        };
    }

    /// Forgets every stack.
    pub fn clear(&mut self) {
        self.checks_used = 0;
        self.entries_used = 0;
        self.entries.fill(MemoEntry::default());
    }

    /// Returns the place of the entry that has this key, or else a vacant one.
    #[inline(always)]
    fn place_of(&self, key: u64) -> usize {
        let mut place = (key >> (u64::BITS - ENTRY_PLACES.ilog2())) as usize;
        while self.entries[place].key != key && self.entries[place].key != VACANT {
            place = (place + 1) % ENTRY_PLACES;
        }
        place
    }
}

/// Returns the key of the entry to try after a check has found another value.
///
/// A check's index is its own until the memo is cleared, so it stands for the whole way there.
#[inline(always)]
fn key_after_failure(check_index: usize, value_found: u64) -> u64 {
    nonzero(mix(check_index as u64, value_found))
}
