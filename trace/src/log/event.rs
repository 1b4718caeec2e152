//! What the library logs.

use crate::joined::Usage;
use crate::{Address, Pid, Tid};
use serde::{Deserialize, Serialize};

/// Names a stack that an earlier [`RareEvent::Stack`] of the same stream defined.
pub type StackSlot = u16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogEvent<'a> {
    Common(HeapEvent),
    Rare(RareEvent<'a>),
}

/// The two events that make up nearly all of a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeapEvent {
    Allocate {
        address: Address,
        size: u64,
        stack: StackSlot,
    },
    Free {
        address: Address,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RareEvent<'a> {
    /// Who writes the stream from here on. An image is one process between two execs.
    Writer {
        image: u32,
        tid: Tid,
    },
    /// Fills a slot with `frames` (innermost first, eight bytes each) on top of the outermost `kept` frames of the
    /// stack that the stream defined last.
    Stack {
        slot: StackSlot,
        kept: u16,
        frames: &'a [u8],
    },
    /// A program has started; `command` is NUL-separated.
    Start {
        pid: Pid,
        command: &'a [u8],
    },
    /// The program's malloc is not ours, so its blocks cannot be seen.
    OwnAllocator,
    /// The child that is about to be forked inherits the heap as it is now.
    Forking {
        child: u32,
    },
    Forked {
        pid: Pid,
        parent: u32,
    },
    /// The process is about to try an exec.
    Exec,
    Exit(Usage),
    Module {
        path: &'a [u8],
        build_id: &'a [u8],
        start: Address,
        end: Address,
        bias: u64,
    },
    ModuleUnloaded {
        start: Address,
    },
    ThreadStart {
        stack_low: Address,
        stack_high: Address,
        thread_pointer: Address,
        created_at: Option<StackSlot>,
    },
    ThreadName {
        tid: Tid,
        name: &'a [u8],
    },
    ThreadEnd,
    /// The call failed, so what this stream last freed or unmapped is still alive.
    Undo,
    Map {
        start: Address,
        length: u64,
        kind: MapKind,
        label: &'a [u8],
        stack: Option<StackSlot>,
    },
    /// A length of 0 means the whole mapping that starts there.
    Unmap {
        start: Address,
        length: u64,
    },
    PoolAllocate {
        address: Address,
        size: u64,
        pool: &'a [u8],
        stack: StackSlot,
    },
    PoolFree {
        address: Address,
    },
    Phase {
        name: &'a [u8],
    },
    Warning {
        text: &'a [u8],
        loses_data: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MapKind {
    Anonymous,
    File,
    /// Mapped by an allocator, to be handed out as blocks.
    Arena,
    /// What this stream last unmapped, at its new place and size.
    Remapped,
    ThreadLocals,
    /// Not a mapping, but a range that the program gave a name.
    Named,
}

/// Set in the pid of a process in another pid namespace, whose own pid would mean something else to the recorder.
pub const FOREIGN_PID: u32 = 1 << 30;
