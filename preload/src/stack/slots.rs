//! Gives each stack a *slot*, a small number, and logs the stack the first time that it is seen.
//!
//! Each *stream*, a part of the log with one writer at a time, has its own table. The log's reader
//! keeps a copy, so an allocation needs to log only a slot. Stacks are compared only by their hash.

use super::hash::{mix, nonzero};
use crate::log::writer::ChunkWriter;
use crate::runtime::arch;
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::log::{MAX_STACK_DEPTH, STACK_SLOTS};

/// A table that is this full has to be cleared. No stack is ever displaced before that, so a slot
/// that has been remembered elsewhere stays right until then.
const MOST_USED: usize = STACK_SLOTS * 7 / 8;
const VACANT: u64 = 0;

/// The stacks that one stream has logged lately. All zeros is an empty table.
#[repr(C)]
pub struct SlotTable {
    used: usize,
    latest_depth: usize,
    /// The stack that was logged last, outermost first. The next is logged as a change to it.
    latest: [u64; MAX_STACK_DEPTH],
    /// The hash of the stack in each slot, in a table with linear probing.
    hashes: [u64; STACK_SLOTS],
}

/// Where in the table a stack that was not found belongs.
pub struct SlotVacancy {
    hash: u64,
    index: usize,
}

impl SlotTable {
    /// Returns whether the table must be cleared before another stack is added.
    pub fn is_full(&self) -> bool {
        self.used >= MOST_USED
    }

    /// Returns the slot of a stack, whose frames are innermost first. The table must not be full.
    pub fn find_or_log(&mut self, frames: &[u64], writer: &mut ChunkWriter) -> StackSlot {
        let hash = frames.iter().fold(0, |hash, &frame| mix(hash, frame));
        match self.find(hash) {
            Ok(slot) => slot,
            Err(vacancy) => self.add(vacancy, frames, writer),
        }
    }

    /// Returns the slot of the stack that has this hash, or else where it belongs.
    pub fn find(&self, hash: u64) -> Result<StackSlot, SlotVacancy> {
        let hash = nonzero(hash);
        let mut index = (hash >> u32::BITS) as usize % STACK_SLOTS;
        while self.hashes[index] != VACANT {
            if self.hashes[index] == hash {
                return Ok(index as StackSlot);
            }
            index = (index + 1) % STACK_SLOTS;
        }
        Err(SlotVacancy { hash, index })
    }

    /// Logs a stack that [`Self::find`] has just failed to find, and returns its slot.
    pub fn add(
        &mut self,
        vacancy: SlotVacancy,
        frames: &[u64],
        writer: &mut ChunkWriter,
    ) -> StackSlot {
        self.hashes[vacancy.index % STACK_SLOTS] = vacancy.hash;
        self.used += 1;
        let slot = vacancy.index as StackSlot;
        self.log(slot, frames, writer);
        slot
    }

    /// Logs only the frames that differ from those of the stack before.
    fn log(&mut self, slot: StackSlot, frames: &[u64], writer: &mut ChunkWriter) {
        let latest = self.latest.get(..self.latest_depth).unwrap_or_default();
        let kept = latest
            .iter()
            .zip(frames.iter().rev())
            .take_while(|(old, new)| old == new)
            .count();
        let added = frames.get(..frames.len() - kept).unwrap_or_default();

        let replaced = self.latest.get_mut(kept..).unwrap_or_default();
        for (old, new) in replaced.iter_mut().zip(added.iter().rev()) {
            *old = *new;
        }
        self.latest_depth = frames.len();

        writer.log(&RareEvent::Stack {
            slot,
            kept: kept as u16,
            frames: arch::little_endian_bytes(added),
        });
    }

    /// Forgets every stack.
    pub fn clear(&mut self) {
        self.used = 0;
        self.latest_depth = 0;
        self.hashes.fill(VACANT);
    }
}
