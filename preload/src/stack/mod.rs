//! From a hook's caller to the slot that names its stack in the log.
//!
//! `memo` recognises a stack that the stream has seen before. Failing that, `walk` unwinds it with the cached `rules`
//! of the loaded `modules`, and `slots` logs it if it is new.

pub mod elf;
mod memo;
pub mod modules;
mod rules;
mod slots;
mod spare_stack;
mod walk;

use crate::log::{Stream, Writer};
use core::sync::atomic::Ordering::Acquire;
use memprof_trace::log::event::StackSlot;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_unwind::FrameRegisters;

/// One stream's caches. All zeros is empty.
#[repr(C)]
pub struct Stacks {
    /// The value of [`modules::GENERATION`] for which they hold.
    generation: u32,
    walker: walk::Walker,
    slots: slots::Slots,
    memo: memo::Memo,
}

impl Stacks {
    #[inline(always)]
    pub fn recall(&self, frame: FrameRegisters) -> Option<StackSlot> {
        (self.generation == modules::GENERATION.load(Acquire))
            .then(|| self.memo.recall(frame, crate::thread::local().stack()).ok())?
    }

    #[inline(never)]
    pub fn slot(&mut self, frame: FrameRegisters, writer: &mut Writer) -> StackSlot {
        if self.generation != modules::GENERATION.load(Acquire) || self.slots.are_full() {
            self.forget_all();
        }
        self.memo
            .recall(frame, crate::thread::local().stack())
            .unwrap_or_else(|vacancy| {
                self.walker
                    .walk(frame, frame.ip.wrapping_sub(1), MAX_STACK_DEPTH, writer);
                let slot = self.slots.define(self.walker.frames(), writer);
                self.walker
                    .evidence()
                    .into_iter()
                    .for_each(|evidence| self.memo.remember(vacancy, evidence, slot));
                slot
            })
    }

    pub fn callers(&mut self, interrupted: FrameRegisters, out: &mut [u64], writer: &mut Writer) {
        self.walker
            .walk(interrupted, interrupted.ip, out.len() + 1, writer);
        out.iter_mut()
            .zip(self.walker.frames().iter().skip(1))
            .for_each(|(to, from)| *to = *from);
    }

    pub fn frames(&mut self, frame: FrameRegisters, writer: &mut Writer) -> &[u64] {
        self.walker
            .walk(frame, frame.ip.wrapping_sub(1), MAX_STACK_DEPTH, writer);
        self.walker.frames()
    }

    /// Needed too once a library has been unloaded, since the same addresses may then be other code.
    #[cold]
    fn forget_all(&mut self) {
        self.generation = modules::GENERATION.load(Acquire);
        self.slots.clear();
        self.memo.clear();
    }
}

/// Passes on the return addresses from `frame` outward, whether or not the process is being recorded.
pub fn with_frames(frame: FrameRegisters, visit: impl FnOnce(&[u64])) {
    if crate::log::header().is_some() {
        crate::thread::local().with_stream(|stream| visit(stream.frames(frame)));
    } else {
        Stream::with_closed(|stream| visit(stream.frames(frame)));
    }
}

const _: () = assert!(TRUNCATED_FRAME != 0, "0 ends a signal sample's callers");

#[inline(always)]
fn mix(first: u64, second: u64) -> u64 {
    let product =
        u128::from(first ^ 0x243f_6a88_85a3_08d3) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}
