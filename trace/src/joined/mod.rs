//! The `joined` file: samples with the objects that they fell on, and totals of everything else.
//!
//! Modules, stacks, origins (sources of blocks, such as one allocating call stack), processes and
//! threads are numbered in the order in which their records appear, and each appears before its
//! first use. Samples are only roughly in time order, because some wait for what the program does
//! next.

mod census;
mod objects;
mod sample_row;
mod samples;
mod totals;

use crate::OriginId;
use crate::policy::Surroundings;
pub use census::{BytesByNode, JoinedCensus, ModulePages, OriginPages, ProcessPages, UsedBytes};
pub use objects::{CodeLocation, JoinedInstance, ObjectKey, Origin, OriginKind};
pub use samples::{JoinedSample, PageOwner, PlacingFault, SampleSubject, SharedHome};
use std::ops::Range;
pub use totals::{
    FaultCount, FaultSite, HeapLevel, Interval, Lifetimes, ProcessEnd, SiteActivity, SitePeak,
    Usage,
};

use crate::balancing::{Balancing, PageMove};
use crate::sample::{LargeFrame, Module, Note};
use crate::symbols::SourceFrame;
use crate::{Address, CpuId, Pid, ProcessId, StackId, ThreadId, Tid, Time};
use minicbor::{Decode, Encode};

/// A thread with this number never ran. It stands in for many of its name that have ended, and has
/// the totals of the blocks that they had freed.
pub const STAND_IN_TID: Tid = Tid(0);

/// One frame of the file.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct JoinedBatch {
    /// The records, in the order in which the join made them.
    #[cbor(n(0), decode_with = "crate::tagged::known_items")]
    pub records: Vec<JoinedRecord>,
}

/// One result of the join.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum JoinedRecord {
    /// A fact about the whole run, with its time.
    #[n(0)]
    Note(#[n(0)] Time, #[n(1)] Note),
    /// This executable or library gets the next module id.
    #[n(1)]
    Module(#[n(0)] Module),
    /// This call stack gets the next stack id. The first gets 1, since 0 is the empty stack.
    #[n(2)]
    Stack {
        /// The same stack without its innermost frame.
        #[n(0)]
        caller: StackId,
        /// Its innermost frame.
        #[cbor(n(1), decode_with = "crate::tagged::or_default")]
        location: CodeLocation,
    },
    /// This source of objects gets the next origin id.
    #[n(3)]
    Origin(#[n(0)] Origin),
    /// This process gets the next process id.
    #[n(4)]
    Process {
        /// The kernel's number for it.
        #[n(0)]
        pid: Pid,
        /// When it was first seen.
        #[n(1)]
        start: Time,
    },
    /// A process ended, or began to run another program.
    #[n(5)]
    ProcessEnd(#[n(0)] ProcessEnd),
    /// This thread gets the next thread id.
    #[n(6)]
    Thread {
        /// The process that it belongs to.
        #[n(0)]
        process: ProcessId,
        /// The kernel's number for it, or [`STAND_IN_TID`].
        #[n(1)]
        tid: Tid,
        /// When it was first seen.
        #[n(2)]
        start: Time,
    },
    /// A thread got a name.
    #[n(7)]
    ThreadName(#[n(0)] ThreadId, #[n(1)] String),
    /// A thread may now run on these CPUs.
    #[n(8)]
    Affinity(#[n(0)] ThreadId, #[n(1)] Vec<CpuId>),
    /// A thread was sampled.
    #[n(9)]
    Sample(#[n(0)] JoinedSample),
    /// These are the allocations and faults of one stretch of time.
    #[n(10)]
    Interval(#[n(0)] Interval),
    /// The program gave this name to the phase that starts at this time.
    #[n(11)]
    Phase(#[n(0)] Time, #[n(1)] String),
    /// The kernel's balancer acted on behalf of a thread.
    #[n(12)]
    Balancing {
        /// When it acted.
        #[n(0)]
        time: Time,
        /// The thread that was running.
        #[n(1)]
        thread: ThreadId,
        /// What it did.
        #[n(2)]
        event: Balancing,
        /// If it passed over a range that is mostly one object, that object.
        #[n(3)]
        skipped_object: Option<ObjectKey>,
    },
    /// A page was found on another node.
    #[n(13)]
    PageMove {
        /// When it was found there.
        #[n(0)]
        time: Time,
        /// The page and its two nodes.
        #[n(1)]
        moved: PageMove,
        /// The object that the page is part of.
        #[n(2)]
        object: ObjectKey,
    },
    /// The pages of all the objects have been counted.
    #[n(14)]
    Census(#[n(0)] Box<JoinedCensus>),
    /// A process was found in these surroundings.
    #[n(15)]
    Surroundings(#[n(0)] ProcessId, #[n(1)] Box<Surroundings>),
    /// A process that lives on has these blocks, mappings and named ranges of a page or more, the
    /// oldest first.
    #[n(16)]
    LiveBlocks(#[n(0)] ProcessId, #[n(1)] Vec<(OriginId, Range<u64>)>),
    /// This line of an interpreted program is what [`CodeLocation::Interpreted`] means by this key.
    #[n(17)]
    InterpretedLine(#[n(0)] u64, #[n(1)] Box<SourceFrame>),
    /// A thread that was sampled as waiting was spinning on this memory.
    #[n(18)]
    Spin(#[n(0)] JoinedSample),
    /// A thread that was sampled had a large frame on its stack.
    #[n(19)]
    LargeFrame {
        /// The time of the sample.
        #[n(0)]
        time: Time,
        /// The thread in question.
        #[n(1)]
        thread: ThreadId,
        /// Where the frame's function had got to.
        #[cbor(n(2), decode_with = "crate::tagged::or_default")]
        code: CodeLocation,
        /// Where the frame lies.
        #[n(3)]
        frame: LargeFrame,
    },
    /// One of the faults whose call stacks are taken fell on memory that is in no heap block.
    #[n(20)]
    FaultOutsideBlocks {
        /// The thread that took it.
        #[n(0)]
        thread: ThreadId,
        /// The address that it touched.
        #[n(1)]
        address: Address,
        /// Its call stack.
        #[n(2)]
        stack: StackId,
    },
}
