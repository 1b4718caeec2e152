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
    Pad,
    /// Keep the memory, and do not free it and allocate it again.
    Retain {
        /// A plan can have the library keep most of it.
        can_be_planned: bool,
    },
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
