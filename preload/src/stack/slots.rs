//! The stacks that a stream has logged lately. The reader keeps the same table, so an allocation needs only a slot.

use super::mix;
use crate::log::Writer;
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::log::{MAX_STACK_DEPTH, STACK_SLOTS};

/// Nothing is ever displaced, so a slot that the memo remembers stays right until both are cleared.
const MOST_USED: usize = STACK_SLOTS * 7 / 8;

#[repr(C)]
pub struct Slots {
    used: usize,
    latest_depth: usize,
    /// The stack that was logged last, outermost first. The next is logged as a change to it.
    latest: [u64; MAX_STACK_DEPTH],
    hashes: [u64; STACK_SLOTS],
}

impl Slots {
    pub fn are_full(&self) -> bool {
        self.used >= MOST_USED
    }

    /// They must not be full.
    pub fn define(&mut self, frames: &[u64], writer: &mut Writer) -> StackSlot {
        let hash = frames.iter().fold(0, |hash, &frame| mix(hash, frame)) | 1;
        let mut slot = (hash >> 32) as usize % STACK_SLOTS;
        while self.hashes[slot] != 0 {
            if self.hashes[slot] == hash {
                return slot as StackSlot;
            }
            slot = (slot + 1) % STACK_SLOTS;
        }
        let latest = self.latest.iter().take(self.latest_depth);
        let kept = latest
            .zip(frames.iter().rev())
            .take_while(|(old, new)| old == new)
            .count();
        self.latest
            .iter_mut()
            .zip(frames.iter().rev())
            .skip(kept)
            .for_each(|(old, new)| *old = *new);
        self.latest_depth = frames.len();
        (self.hashes[slot], self.used) = (hash, self.used + 1);
        // SAFETY: the bytes are those of the first frames, and the machine is little-endian as the format is.
        let added = unsafe {
            core::slice::from_raw_parts(frames.as_ptr().cast(), (frames.len() - kept) * 8)
        };
        writer.rare(&RareEvent::Stack {
            slot: slot as StackSlot,
            kept: kept as u16,
            frames: added,
        });
        slot as StackSlot
    }

    pub fn clear(&mut self) {
        (self.used, self.latest_depth) = (0, 0);
        self.hashes.fill(0);
    }
}
