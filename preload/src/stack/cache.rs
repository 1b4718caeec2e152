//! Turns a frame into its stack's *slot*, the small number by which the log's events name a stack.
//!
//! A *stream* is a part of the log that has one writer at a time. Each has slots of its own, so it
//! has a cache of its own, which needs no lock. The cache first asks its *memo*, which recognises a
//! stack without unwinding it, by the *evidence*: the stack words that an earlier walk depended on.
//!
//! The methods that take a writer may log to it what a reader will need: a new stack, or a module
//! that is on one for the first time.

use super::hash::mix;
use super::memo::StackMemo;
use super::slots::SlotTable;
use super::walk::StackWalker;
use super::{interpreter, python_stacks, unloading};
use crate::log::writer::ChunkWriter;
use crate::runtime::this_thread;
use memprof_trace::log::event::StackSlot;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_unwind::FrameRegisters;

const _: () = assert!(TRUNCATED_FRAME != 0, "0 ends a signal sample's callers");

/// What one stream knows about stacks. All zeros is an empty cache.
#[repr(C)]
pub struct StackCache {
    /// The [`unloading::generation`] in which the slots and the memo were filled.
    generation: u32,
    walker: StackWalker,
    slots: SlotTable,
    memo: StackMemo,
    /// The working space for a stack that has frames of Python.
    merged: [u64; MAX_STACK_DEPTH],
}

impl StackCache {
    /// Returns the slot of the stack that starts at `frame`, if that needs no unwinding.
    #[inline(always)]
    pub fn known_slot(&self, frame: FrameRegisters) -> Option<StackSlot> {
        if self.generation != unloading::generation() {
            return None;
        }
        self.memo.recall(frame, this_thread::stack()).ok()
    }

    /// Returns the slot of the stack that starts at `frame`, whose `ip` is a return address.
    #[inline(never)]
    pub fn slot(&mut self, frame: FrameRegisters, writer: &mut ChunkWriter) -> StackSlot {
        // Once a library has been unloaded, the same addresses may be other code.
        if self.generation != unloading::generation() || self.slots.is_full() {
            self.clear();
        }

        let vacancy = match self.memo.recall(frame, this_thread::stack()) {
            Ok(slot) => return slot,
            Err(vacancy) => vacancy,
        };

        self.walk_from_call(frame, writer);
        let slot = self.slots.find_or_log(self.walker.frames(), writer);
        if let Some(evidence) = self.walker.evidence() {
            self.memo.remember(vacancy, evidence, slot);
        }
        slot
    }

    /// Does as [`Self::slot`] does for the stack that asks for `size` bytes. If those are many, it
    /// gets any frames of Python too.
    #[inline(always)]
    pub fn slot_for_memory(
        &mut self,
        frame: FrameRegisters,
        size: usize,
        writer: &mut ChunkWriter,
    ) -> StackSlot {
        let native = self.slot(frame, writer);
        if size < interpreter::min_size() {
            return native;
        }
        self.slot_with_python(frame, native, writer)
    }

    #[inline(never)]
    fn slot_with_python(
        &mut self,
        frame: FrameRegisters,
        native: StackSlot,
        writer: &mut ChunkWriter,
    ) -> StackSlot {
        /// With a slot, this keys the same stack once it is known to come from the interpreter.
        const IN_INTERPRETER: u64 = 1;

        let native = match self.slots.find(mix(IN_INTERPRETER, native.into())) {
            Ok(slot) => slot,
            Err(vacancy) => {
                self.walk_from_call(frame, writer);
                if !interpreter::is_on(self.walker.frames()) {
                    return native;
                }
                self.slots.add(vacancy, self.walker.frames(), writer)
            }
        };
        let hash = python_stacks::hash_of_frames();
        python_stacks::warn_if_given_up(writer);
        let Some(hash) = hash else {
            return native;
        };
        match self.slots.find(mix(hash, native.into())) {
            Ok(slot) => slot,
            Err(vacancy) => {
                self.walk_from_call(frame, writer);
                let frames = python_stacks::merge(self.walker.frames(), &mut self.merged, writer);
                self.slots.add(vacancy, frames, writer)
            }
        }
    }

    /// Returns the return addresses from `frame` outward, without giving them a slot.
    pub fn frames(&mut self, frame: FrameRegisters, writer: &mut ChunkWriter) -> &[u64] {
        self.walk_from_call(frame, writer);
        self.walker.frames()
    }

    /// Fills the start of `callers` with the return addresses above an interrupted instruction.
    pub fn callers(
        &mut self,
        interrupted: FrameRegisters,
        callers: &mut [u64],
        writer: &mut ChunkWriter,
    ) {
        // The walk's first frame is the instruction itself.
        let max_depth = callers.len() + 1;
        self.walker
            .walk(interrupted, interrupted.ip, max_depth, writer);

        let return_addresses = self.walker.frames().iter().skip(1);
        for (caller, address) in callers.iter_mut().zip(return_addresses) {
            *caller = *address;
        }
    }

    #[inline(always)]
    fn walk_from_call(&mut self, frame: FrameRegisters, writer: &mut ChunkWriter) {
        // A return address is just past its call, and so may be in the next function.
        let inside_call = frame.ip.wrapping_sub(1);
        self.walker
            .walk(frame, inside_call, MAX_STACK_DEPTH, writer);
    }

    #[cold]
    fn clear(&mut self) {
        self.generation = unloading::generation();
        self.slots.clear();
        self.memo.clear();
    }
}
