//! The changes that a finding can recommend.

use memprof_trace::NodeId;
use memprof_trace::topology::NodeKind;

/// One thing that the user could do about a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Pin the threads, because the advice that follows holds only while they stay put.
    PinThreadsFirst,
    /// Pin the threads that take turns with the memory to one node.
    PinTurnTakersTogether,
    /// Run the threads that share the memory on one node, because it is too small to spread out.
    PinSharersOfSmallObject,
    /// Run the threads that share the memory on one node, because it is spread out already.
    PinSharersOfSpreadObject,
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
    /// Spread all of the program's memory over the nodes.
    InterleaveEverything,
    /// Have each thread be the first to write its own part.
    ParallelFirstTouch {
        /// The line that allocates the memory also fills it, and so must change too.
        is_filled_when_allocated: bool,
    },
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
    Pad,
    /// Keep the memory, and do not free it and allocate it again.
    Retain,
}
