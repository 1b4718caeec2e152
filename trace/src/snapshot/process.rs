//! The processes and log streams that were alive when a snapshot was taken.
//!
//! An image is one process between two execs, under the number that the library gave it. A stream
//! is a part of the log that one thread at a time writes, and it names call stacks by numbered
//! slots. `joined` is the file that holds the join's results up to the snapshot.

use super::SharedView;
use super::memory::{LiveBlock, MemorySnapshot, RangeEntry};
use crate::joined::{FaultCount, FaultSite, JoinedSample, Usage};
use crate::sample::Barrier;
use crate::{Address, Pid, ProcessId, StackId, ThreadId, Tid, Time};
use minicbor::{Decode, Encode};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// One running process.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ProcessSnapshot {
    /// Its number in `joined`.
    #[n(0)]
    pub id: ProcessId,
    /// The kernel's number for it.
    #[n(1)]
    pub pid: Pid,
    /// The library's number for it, unless the library is not in it.
    #[n(2)]
    pub image: Option<u32>,
    /// The CPU time that it used, if it has begun to exit.
    #[n(3)]
    pub usage: Option<Usage>,
    /// The recorder saw the exec that started its program.
    #[n(4)]
    pub began_with_exec: bool,
    /// It has called exec, which may have failed.
    #[n(5)]
    pub tried_exec: bool,
    /// The number in `joined` of each of its threads.
    #[n(6)]
    pub threads: Vec<(Tid, ThreadId)>,
    /// What it has in its address space.
    #[n(7)]
    pub memory: MemorySnapshot,
    /// How large its heap has been.
    #[n(8)]
    pub heap: HeapSnapshot,
    /// Recent frees of blocks whose allocation has not been read.
    #[n(9)]
    pub unmatched_frees: Vec<UnmatchedEvent>,
    /// Recent allocations on top of blocks whose free has not been read.
    #[n(10)]
    pub unmatched_allocations: Vec<UnmatchedEvent>,
    /// The accesses that wait for their thread's next allocation, each thread's in time order.
    #[cbor(n(11), decode_with = "crate::tagged::known_items")]
    pub pending_accesses: Vec<PendingAccess>,
    /// The samples whose page's node was looked up later than the snapshot's time.
    #[n(12)]
    pub unconfirmed_samples: Vec<JoinedSample>,
    /// Its faults since the last interval in `joined`.
    #[cbor(n(13), decode_with = "crate::tagged::known_items")]
    pub faults: Vec<FaultCount>,
    /// The library's own faults in that time.
    #[n(14)]
    pub profiler_faults: u64,
    /// Why the library is not in it, if the recorder could tell.
    #[cbor(n(15), decode_with = "crate::tagged::or_default")]
    pub barrier: Option<Barrier>,
    /// What is remembered of its threads that have ended.
    #[cbor(n(16), default)]
    pub ended_threads: EndedThreads,
    /// The names of its threads.
    #[cbor(n(17), default)]
    pub thread_names: Vec<(Tid, String)>,
}

/// What is remembered of the threads of one process that have ended.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct EndedThreads {
    /// How many there have been.
    #[n(0)]
    pub count: u64,
    /// Those that may still be running their last instructions, each with the time of its end.
    #[n(1)]
    pub recent: VecDeque<(Tid, Time)>,
    /// The thread that stands in for those of each name.
    #[n(2)]
    pub stand_ins: BTreeMap<String, ThreadId>,
}

/// The high points of one process's heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct HeapSnapshot {
    /// The most bytes that were alive since the last interval in `joined`.
    #[n(0)]
    pub highest_lately: u64,
    /// The most bytes that were ever alive.
    #[n(1)]
    pub peak_bytes: u64,
    /// When that was.
    #[n(2)]
    pub peak_time: Time,
}

/// An allocation or a free whose counterpart on another thread may carry a slightly later time.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct UnmatchedEvent {
    /// The block's first address.
    #[n(0)]
    pub address: u64,
    /// The stream of the log that the event is from.
    #[n(1)]
    pub stream: u32,
    /// The time that it carries.
    #[n(2)]
    pub time: Time,
}

/// An access to the allocator's memory. It may have been made inside a call, such as `calloc`, that
/// is about to return that very memory as a block.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum PendingAccess {
    /// It was sampled.
    #[n(0)]
    Sample(#[n(0)] JoinedSample),
    /// It took a page fault.
    #[n(1)]
    Fault {
        /// When it did.
        #[n(0)]
        time: Time,
        /// The address that was touched.
        #[n(1)]
        address: Address,
        /// How the fault counts unless the next block holds it.
        #[n(2)]
        site: FaultSite,
    },
}

impl PendingAccess {
    /// Returns when the access was made.
    pub fn time(&self) -> Time {
        match self {
            PendingAccess::Sample(sample) => sample.time,
            PendingAccess::Fault { time, .. } => *time,
        }
    }

    /// Returns the thread that made it.
    pub fn thread(&self) -> ThreadId {
        match self {
            PendingAccess::Sample(sample) => sample.thread,
            PendingAccess::Fault { site, .. } => site.thread,
        }
    }
}

/// A fork that the parent has announced.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PendingFork {
    /// The number that the child's image will have.
    #[n(0)]
    pub child_image: u32,
    /// When the fork began.
    #[n(1)]
    pub time: Time,
    /// What the child inherits.
    #[n(2)]
    pub memory: MemorySnapshot,
}

/// What the later events of one stream of the log may refer to.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct StreamSnapshot {
    /// The stream's number.
    #[n(0)]
    pub id: u32,
    /// The image that writes it.
    #[n(1)]
    pub image: u32,
    /// The thread that writes it.
    #[n(2)]
    pub tid: Tid,
    /// That thread's number in `joined`, once it has written anything.
    #[n(3)]
    pub thread: Option<ThreadId>,
    /// The call stack that the stream defined last, at each of its depths, outermost first.
    #[n(4)]
    pub latest_stack: Vec<StackId>,
    /// The call stack in each of the stream's slots.
    #[n(5)]
    pub slots: Vec<StackId>,
    /// The block that it freed last, which comes back if the call turns out to have failed.
    #[n(6)]
    pub last_freed: Option<FreedBlock>,
    /// The parts of mappings that it unmapped last, which come back in the same case.
    #[n(7)]
    pub last_unmapped: Vec<RangeEntry<LiveBlock>>,
    /// When it unmapped them.
    #[n(8)]
    pub unmapped_at: Time,
    /// The addresses of its thread's stack.
    #[n(9)]
    pub thread_stack: Range<u64>,
    /// The view of a shared segment that it unmapped last, at the first address that it unmapped.
    #[n(10)]
    pub last_view: Option<RangeEntry<SharedView>>,
}

/// A heap block that has just been freed.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct FreedBlock {
    /// The block as it was.
    #[n(0)]
    pub block: LiveBlock,
    /// When it was freed.
    #[n(1)]
    pub time: Time,
}
