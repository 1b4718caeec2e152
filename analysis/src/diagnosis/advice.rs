//! The changes that a finding can recommend.

use super::padding::Padding;
use super::whole_process::WholeProcess;
use memprof_trace::topology::NodeKind;
use memprof_trace::{NodeId, ProcessId};

/// One thing that the user could do about a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Pin the threads, because the advice that follows holds only while they stay put.
    PinThreadsFirst,
    /// Pin the threads that take turns with the memory to one node.
    PinTurnTakersTogether,
    /// Pin the threads. They touch their own pages first already, so that is all.
    PinThreadsOnly,
    /// Allocate the memory where it is used.
    Bind {
        /// The nodes that use it from afar, in order. The list is empty if they are not known.
        users: Vec<NodeId>,
    },
    /// Move the pages once, when the thread that uses them takes over.
    MigrateOnce,
    /// Move the pages to the next node as its turn begins.
    MigrateEachTurn,
    /// Give each node its own copy.
    Replicate,
    /// Spread the object's pages over the nodes.
    Interleave,
    /// Spread all of the program's memory over the nodes that work.
    InterleaveEverything {
        /// Those nodes, in order. There is at least one.
        nodes: Vec<NodeId>,
    },
    /// Have each thread be the first to write its own part.
    ParallelFirstTouch {
        /// What else must change for that to place the pages.
        hindrance: Option<Hindrance>,
        /// The parts are so small that huge pages would span them.
        needs_small_pages: bool,
    },
    /// Keep huge pages from spanning the parts of different nodes.
    SmallPages,
    /// Keep the memory in DRAM, and out of the slow tier.
    Promote {
        /// The nodes that use it, in order. The list is empty if they are not known.
        users: Vec<NodeId>,
    },
    /// Move the memory to a slow tier, if DRAM is short.
    Demote {
        /// A node of the slow tier.
        node: NodeId,
        /// The kind of memory that the node has.
        kind: NodeKind,
    },
    /// Give each thread's data a cache line of its own.
    Pad(Option<Padding>),
    /// Keep these fields of an array's elements in an array of their own.
    SplitElements(Vec<String>),
    /// Keep the memory, and do not free it and allocate it again.
    Retain {
        /// A plan can have the library keep most of it.
        can_be_planned: bool,
    },
    /// Spread a segment of shared memory over the nodes.
    InterleaveSegment {
        /// The advice rests on a prediction, so its plan is for another machine.
        is_predicted: bool,
        /// The processes that use it and are still running.
        running: Vec<ProcessId>,
    },
    /// Move a file's pages within the page cache.
    MoveCachedFile {
        /// They are to be spread over the nodes, since they have no one user.
        is_interleaved: bool,
        /// The advice rests on a prediction, so its plan is for another machine.
        is_predicted: bool,
        /// The processes that use it and are still running.
        running: Vec<ProcessId>,
    },
    /// Apply a plan to these processes, which are still running.
    ApplyPlan(Vec<ProcessId>),
    /// Keep all the threads of a running process on one node.
    PinProcess {
        /// The process in question.
        process: ProcessId,
        /// The node that does its work.
        node: NodeId,
    },
    /// Move all the memory of a running process to its node.
    MoveProcess(WholeProcess),
    /// Start the program with its threads and its memory on one node.
    StartOnNode {
        /// The process that does its work.
        process: ProcessId,
        /// The node in question.
        node: NodeId,
    },
    /// Start the program with all its memory spread over some nodes.
    StartInterleaved {
        /// The process that does most of its work.
        process: ProcessId,
        /// The nodes, in order.
        nodes: Vec<NodeId>,
    },
    /// Change the `mbind` call that gave the memory its policy.
    ChangeMappingPolicy,
    /// Change the policy that the process or its thread has.
    ChangeThreadPolicy,
    /// Change the cpuset, so that the process may have memory where it runs.
    ChangeCpuset {
        /// The nodes on which it may have memory today.
        allowed: Vec<NodeId>,
        /// The nodes that it runs on.
        wanted: Vec<NodeId>,
    },
    /// Make room on this node.
    FreeNode(NodeId),
    /// Keep the kernel's balancer away from the memory.
    StopBalancer,
    /// Let the runtime that manages the memory place it.
    UseSwitchOf(Runtime, ProcessId),
}

/// A runtime that has a switch of its own for NUMA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// It is a Java virtual machine.
    Java,
    /// It is llama.cpp.
    LlamaCpp,
    /// It is MySQL or MariaDB.
    MySql,
}

/// What keeps a parallel loop from placing the pages that it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    /// The line that allocates the memory also fills it.
    FilledWhenAllocated,
    /// The allocator hands out pages that an earlier block has placed.
    RecycledPages,
    /// Something other than the first touch decides where the pages go.
    PlacedOtherwise,
}
