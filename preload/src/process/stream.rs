//! A *stream* is one thread's way into the log: a writer, and the stacks that it has logged so far.

use crate::log::writer::ChunkWriter;
use crate::stack::cache::StackCache;
use crate::stack::interpreter;
use core::ffi::c_void;
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::{Address, Tid};
use memprof_unwind::FrameRegisters;

/// The function that a thread runs. `pthread_exit` and cancellation unwind through it.
pub type ThreadRoutine = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What a thread that is being created needs to know.
#[derive(Clone, Copy)]
pub struct ThreadLaunch {
    /// The program's function for the thread. It is `None` only in a stream that is all zeros.
    pub routine: Option<ThreadRoutine>,
    /// The program's argument for that function.
    pub argument: *mut c_void,
    /// The top of a stack that the program supplies, or 0 if glibc maps one.
    pub stack_top: u64,
    /// The size of the thread's stack.
    pub stack_bytes: u64,
    /// The slot, in this stream, of the stack that called `pthread_create`.
    pub created_at: StackSlot,
    /// The thread's place in the order of creation, by which a plan names it.
    pub number: u32,
}

/// One stream of the log. It lives in memory that a fork zeroes, and all zeros is a *closed*
/// stream, which can unwind but writes nothing.
#[repr(C)]
pub struct LogStream {
    writer: ChunkWriter,
    /// The number by which the log knows this process.
    image: u32,
    /// The thread that the log says is writing the stream.
    tid: Tid,
    /// This travels with the stream to a new thread: `pthread_create` has nowhere else to put it.
    pub launch: ThreadLaunch,
    stacks: StackCache,
}

impl LogStream {
    /// Gives a closed stream its number. `image` is the number by which the log knows the process.
    pub fn open(&mut self, number: u32, image: u32) {
        self.writer.open(number);
        self.image = image;
    }

    /// Returns whether events that are written to it reach the log.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.writer.is_open()
    }

    /// Tells readers that the events from here on are those of the thread `tid`.
    pub fn set_thread(&mut self, tid: Tid) {
        if self.tid != tid {
            self.tid = tid;
            let image = self.image;
            self.log(&RareEvent::Writer { image, tid });
        }
    }

    /// Returns the *slot*, the number by which this stream's events name the stack that starts at
    /// `frame`. Its `ip` must be a return address.
    #[inline(always)]
    pub fn stack_slot(&mut self, frame: FrameRegisters) -> StackSlot {
        self.stacks.slot(frame, &mut self.writer)
    }

    /// Returns the slot of a stack that asks for `size` bytes, with any frames of Python.
    #[inline(always)]
    pub fn slot_for_memory(&mut self, frame: FrameRegisters, size: u64) -> StackSlot {
        self.stacks
            .slot_for_memory(frame, size as usize, &mut self.writer)
    }

    /// Returns the return addresses from `frame` outward.
    pub fn frames(&mut self, frame: FrameRegisters) -> &[u64] {
        self.stacks.frames(frame, &mut self.writer)
    }

    /// Fills the start of `callers` with the return addresses above an interrupted instruction.
    pub fn callers(&mut self, interrupted: FrameRegisters, callers: &mut [u64]) {
        self.stacks.callers(interrupted, callers, &mut self.writer);
    }

    /// Logs an allocation if its stack is a known one and the log has room at hand. Returns whether
    /// it did.
    #[inline(always)]
    pub fn try_log_allocation(
        &mut self,
        address: Address,
        size: u64,
        frame: FrameRegisters,
    ) -> bool {
        if size as usize >= interpreter::min_size() {
            return false;
        }
        let Some(stack) = self.stacks.known_slot(frame) else {
            return false;
        };
        self.writer.try_log_allocation(address, size, stack)
    }

    /// Logs a free if the log has room at hand. Returns whether it did.
    #[inline(always)]
    pub fn try_log_free(&mut self, address: Address) -> bool {
        self.writer.try_log_free(address)
    }

    /// Logs an allocation by the function whose frame is `frame`.
    pub fn log_allocation(&mut self, address: Address, size: u64, frame: FrameRegisters) {
        let stack = self.slot_for_memory(frame, size);
        self.writer.log_allocation(address, size, stack);
    }

    /// Logs a free.
    pub fn log_free(&mut self, address: Address) {
        self.writer.log_free(address);
    }

    /// Logs any other event.
    pub fn log(&mut self, event: &RareEvent) {
        self.writer.log(event);
    }

    /// Returns the writer, for a lower layer to log with.
    pub fn writer(&mut self) -> &mut ChunkWriter {
        &mut self.writer
    }
}
