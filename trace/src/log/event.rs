//! What the library logs.
//!
//! An image is one process between two execs. The library numbers them, since pids are reused. A
//! stream is a part of the log that one thread at a time writes, and that thread is its writer.

use crate::backing::Backing;
use crate::joined::Usage;
use crate::{Address, Pid, Tid};
use minicbor::{Decode, Encode};

/// Names a call stack that an earlier [`RareEvent::Stack`] of the same stream defined.
pub type StackSlot = u16;

/// This bit is set in the pid of a process in another pid namespace, whose own pid would mean
/// something else to the recorder.
pub const FOREIGN_PID: u32 = 1 << 30;

/// This bit is set in the frames of a stack that are an interpreter's, and in no program's address.
pub const INTERPRETED_FRAME: u64 = 1 << 63;

/// One event of the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogEvent<'a> {
    /// An allocation or a free, which has a short encoding of its own.
    Common(HeapEvent),
    /// Anything else.
    Rare(RareEvent<'a>),
}

/// The two events that make up nearly all of a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeapEvent {
    /// The program is about to get a block.
    Allocate {
        /// The block's first address.
        address: Address,
        /// The size that the program asked for.
        size: u64,
        /// The call stack that asked.
        stack: StackSlot,
    },
    /// The allocator is about to get a block back.
    Free {
        /// The block's first address.
        address: Address,
    },
}

/// An event that is not an allocation or a free. Its text is bytes, because the program chose it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub enum RareEvent<'a> {
    /// This thread writes the stream from here on.
    #[n(0)]
    Writer {
        /// The image that the thread is in.
        #[n(0)]
        image: u32,
        /// The thread itself.
        #[n(1)]
        tid: Tid,
    },
    /// A slot gets a call stack, which may share its outer frames with the one defined last.
    #[n(1)]
    Stack {
        /// The slot to fill.
        #[n(0)]
        slot: StackSlot,
        /// How many outer frames it shares.
        #[n(1)]
        kept: u16,
        /// The other frames, innermost first, as return addresses of eight bytes each.
        #[cbor(b(2), with = "minicbor::bytes")]
        frames: &'a [u8],
    },
    /// A program has started.
    #[n(2)]
    Start {
        /// Its process.
        #[n(0)]
        pid: Pid,
        /// Its command line, with a NUL after each argument.
        #[cbor(b(1), with = "minicbor::bytes")]
        command: &'a [u8],
    },
    /// The program's malloc is not ours, so its blocks cannot be seen.
    #[n(3)]
    OwnAllocator,
    /// The child that is about to be forked inherits the heap as it is now.
    #[n(4)]
    Forking {
        /// The image that the child will be.
        #[n(0)]
        child: u32,
    },
    /// The writer is a new child process.
    #[n(5)]
    Forked {
        /// The child's own pid.
        #[n(0)]
        pid: Pid,
        /// The image that forked it.
        #[n(1)]
        parent: u32,
    },
    /// The process is about to try an exec.
    #[n(6)]
    Exec,
    /// The process is exiting, and has used this much CPU time.
    #[n(7)]
    Exit(#[n(0)] Usage),
    /// An executable or a library has been loaded.
    #[n(8)]
    Module {
        /// The path by which it was loaded.
        #[cbor(b(0), with = "minicbor::bytes")]
        path: &'a [u8],
        /// The linker's fingerprint of its contents, which is empty if it has none.
        #[cbor(b(1), with = "minicbor::bytes")]
        build_id: &'a [u8],
        /// The first address that it takes up.
        #[n(2)]
        start: Address,
        /// The address after its last.
        #[n(3)]
        end: Address,
        /// A run-time address minus the same address in the file's own tables.
        #[n(4)]
        bias: u64,
    },
    /// A library has been unloaded.
    #[n(9)]
    ModuleUnloaded {
        /// The first address that it took up.
        #[n(0)]
        start: Address,
    },
    /// The writer is a new thread.
    #[n(10)]
    ThreadStart {
        /// The lowest address of its stack.
        #[n(0)]
        stack_low: Address,
        /// The address after the highest.
        #[n(1)]
        stack_high: Address,
        /// The address from which its thread-local variables are reached.
        #[n(2)]
        thread_pointer: Address,
        /// The call stack that created it, if that was seen.
        #[n(3)]
        created_at: Option<StackSlot>,
    },
    /// A thread of the writer's process got a name.
    #[n(11)]
    ThreadName {
        /// The thread in question.
        #[n(0)]
        tid: Tid,
        /// Its new name.
        #[cbor(b(1), with = "minicbor::bytes")]
        name: &'a [u8],
    },
    /// The writer is ending.
    #[n(12)]
    ThreadEnd,
    /// The call failed, so what this stream last freed or unmapped is still alive.
    #[n(13)]
    Undo,
    /// A range of addresses has become an object.
    #[n(14)]
    Map {
        /// Its first address.
        #[n(0)]
        start: Address,
        /// Its length in bytes.
        #[n(1)]
        length: u64,
        /// What kind of object it is.
        #[n(2)]
        kind: MapKind,
        /// The file's path, or the name that the program gave. It is often empty.
        #[cbor(b(3), with = "minicbor::bytes")]
        label: &'a [u8],
        /// The call stack that mapped it, if that was taken.
        #[n(4)]
        stack: Option<StackSlot>,
        /// What is behind it, if other processes can have the same pages.
        #[n(5)]
        backing: Option<Backing>,
    },
    /// A range of addresses is about to be unmapped.
    #[n(15)]
    Unmap {
        /// Its first address.
        #[n(0)]
        start: Address,
        /// Its length in bytes, or 0 for the whole mapping that starts there.
        #[n(1)]
        length: u64,
    },
    /// The program's own pool has handed out an object.
    #[n(16)]
    PoolAllocate {
        /// The object's first address.
        #[n(0)]
        address: Address,
        /// Its size in bytes.
        #[n(1)]
        size: u64,
        /// The pool's name.
        #[cbor(b(2), with = "minicbor::bytes")]
        pool: &'a [u8],
        /// The call stack that asked for it.
        #[n(3)]
        stack: StackSlot,
    },
    /// An object has gone back to its pool.
    #[n(17)]
    PoolFree {
        /// The object's first address.
        #[n(0)]
        address: Address,
    },
    /// The program begins a phase.
    #[n(18)]
    Phase {
        /// The name that it gave the phase.
        #[cbor(b(0), with = "minicbor::bytes")]
        name: &'a [u8],
    },
    /// The library has something to tell the user.
    #[n(19)]
    Warning {
        /// The words to show.
        #[cbor(b(0), with = "minicbor::bytes")]
        text: &'a [u8],
        /// The recording is incomplete because of it.
        #[n(1)]
        loses_data: bool,
    },
    /// A reader gives this in place of an event that a later release added. It is never written.
    #[default]
    #[n(20)]
    Unknown,
    /// This line of a Python program stands as a frame in the stack that is defined next.
    #[n(21)]
    InterpretedLine {
        /// What the stack has in place of a return address. It has [`INTERPRETED_FRAME`] set.
        #[n(0)]
        key: u64,
        /// The name of the function.
        #[cbor(b(1), with = "minicbor::bytes")]
        function: &'a [u8],
        /// The path of its file.
        #[cbor(b(2), with = "minicbor::bytes")]
        file: &'a [u8],
        /// The line's number, or 0 if the code is at none.
        #[n(3)]
        line: u32,
    },
    /// The recorder could not keep up, so the process logs no more blocks below this size.
    #[n(22)]
    MinSizeRaised(#[n(0)] u64),
}

/// What a range in a [`RareEvent::Map`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum MapKind {
    /// The program mapped it, with no file behind it.
    #[n(0)]
    Anonymous,
    /// The program mapped a file.
    #[n(1)]
    File,
    /// An allocator mapped it, to hand it out as blocks.
    #[n(2)]
    Arena,
    /// It is what this stream last unmapped, at its new place and size.
    #[n(3)]
    Remapped,
    /// It holds the main thread's thread-local variables.
    #[n(4)]
    ThreadLocals,
    /// It is no mapping, but a range that the program gave a name.
    #[n(5)]
    Named,
}
