//! The stacks that a stream has logged lately. The reader keeps the same table, so an allocation needs only a slot.

use super::mix;
use crate::log::Writer;
use memprof_trace::log::event::{Rare, StackSlot};
use memprof_trace::log::{MAX_STACK_DEPTH, STACK_SLOTS};

#[derive(Clone, Copy)]
pub struct Known {
    pub slot: StackSlot,
    pub hash: u64,
}

#[repr(C)]
pub struct Slots {
    latest_depth: usize,
    /// The stack that was logged last, outermost first. The next is logged as a change to it.
    latest: [u64; MAX_STACK_DEPTH],
    hashes: [u64; STACK_SLOTS],
}

impl Slots {
    #[inline(always)]
    pub fn holds(&self, known: Known) -> bool {
        self.hashes[usize::from(known.slot) % STACK_SLOTS] == known.hash
    }

    pub fn define(&mut self, frames: &[u64], writer: &mut Writer) -> Known {
        let hash = frames.iter().fold(0, |hash, &frame| mix(hash, frame)) | 1;
        let known = Known { slot: ((hash >> 32) as usize % STACK_SLOTS) as StackSlot, hash };
        if self.holds(known) {
            return known;
        }
        let latest = self.latest.iter().take(self.latest_depth);
        let kept = latest.zip(frames.iter().rev()).take_while(|(old, new)| old == new).count();
        self.latest.iter_mut().zip(frames.iter().rev()).skip(kept).for_each(|(old, new)| *old = *new);
        self.latest_depth = frames.len();
        self.hashes[usize::from(known.slot) % STACK_SLOTS] = hash;
        // SAFETY: the bytes are those of the first frames, and the machine is little-endian as the format is.
        let added = unsafe { core::slice::from_raw_parts(frames.as_ptr().cast(), (frames.len() - kept) * 8) };
        writer.rare(&Rare::Stack { slot: known.slot, kept: kept as u16, frames: added });
        known
    }

    pub fn clear(&mut self) {
        self.latest_depth = 0;
        self.hashes.fill(0);
    }
}
