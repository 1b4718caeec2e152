//! What the kernel's automatic NUMA balancing did to the program's threads and pages.

use crate::{Address, NodeId, Tid, Time};
use minicbor::{Decode, Encode};

/// A point in the kernel's balancer at which it can report what it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Tracepoint {
    /// It fires when a thread is moved to its memory.
    #[n(0)]
    Move,
    /// It fires when two threads change places.
    #[n(1)]
    Swap,
    /// It fires when a thread should move and cannot.
    #[n(2)]
    Stick,
    /// It fires when the scanner passes over a mapping.
    #[n(3)]
    Skip,
    /// It fires when pages are migrated, by the balancer or for any other reason.
    #[n(4)]
    Migrate,
}

impl Tracepoint {
    /// Every tracepoint, in the order of the variants.
    pub const ALL: [Tracepoint; 5] = [
        Tracepoint::Move,
        Tracepoint::Swap,
        Tracepoint::Stick,
        Tracepoint::Skip,
        Tracepoint::Migrate,
    ];

    /// Returns the kernel's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Tracepoint::Move => "sched_move_numa",
            Tracepoint::Swap => "sched_swap_numa",
            Tracepoint::Stick => "sched_stick_numa",
            Tracepoint::Skip => "sched_skip_vma_numa",
            Tracepoint::Migrate => "mm_migrate_pages",
        }
    }

    /// Returns the name of the folder in tracefs that holds it.
    pub fn group(self) -> &'static str {
        match self {
            Tracepoint::Migrate => "migrate",
            _ => "sched",
        }
    }
}

/// One firing of a tracepoint.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Balancing {
    /// The thread was moved to another node.
    #[n(0)]
    Moved,
    /// The thread changed places with another.
    #[n(1)]
    Swapped(#[n(0)] Swap),
    /// The thread should have moved, but there was no better CPU.
    #[n(2)]
    Stuck,
    /// The scanner passed over a mapping.
    #[n(3)]
    Skipped {
        /// The mapping's first address.
        #[n(0)]
        start: Address,
        /// The mapping's length in bytes.
        #[n(1)]
        length: u64,
        /// The kernel's word for why.
        #[n(2)]
        reason: String,
    },
    /// The kernel moved pages between nodes.
    #[n(4)]
    Migrated {
        /// The kernel's word for why.
        #[n(0)]
        reason: String,
        /// How many pages moved.
        #[n(1)]
        pages: u64,
        /// How many pages could not be moved.
        #[n(2)]
        failed_pages: u64,
    },
}

/// An exchange of CPUs between two threads.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Swap {
    /// The other thread.
    #[n(0)]
    pub partner: Tid,
    /// The two CPUs are on different nodes.
    #[n(1)]
    pub crosses_nodes: bool,
    /// The kernel has grouped the two threads because they share pages.
    #[n(2)]
    pub within_group: bool,
}

impl Balancing {
    /// Returns the tracepoint that reports this kind of event.
    pub fn tracepoint(&self) -> Tracepoint {
        match self {
            Balancing::Moved => Tracepoint::Move,
            Balancing::Swapped(_) => Tracepoint::Swap,
            Balancing::Stuck => Tracepoint::Stick,
            Balancing::Skipped { .. } => Tracepoint::Skip,
            Balancing::Migrated { .. } => Tracepoint::Migrate,
        }
    }
}

/// A page that was sampled earlier is now on another node.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct PageMove {
    /// An address in the page.
    #[n(0)]
    pub address: Address,
    /// The node that it left.
    #[n(1)]
    pub from: NodeId,
    /// The node that it is on now.
    #[n(2)]
    pub to: NodeId,
    /// When it was last seen on `from`.
    #[n(3)]
    pub since: Time,
    /// It has come back to the node that it last left.
    #[n(4)]
    pub returns: bool,
}

/// How far each of [`SYSTEM_COUNTS`] advanced on the whole machine. A count is `None` if this
/// kernel lacks it. The length is part of the format, so further counts need a note of their own.
pub type SystemCounts = [Option<u64>; SYSTEM_COUNTS.len()];

/// Our name for each count, and its line in `/proc/vmstat`. A line that ends in `_` stands for the
/// sum of all the lines that start so.
pub const SYSTEM_COUNTS: [(&str, &str); 5] = [
    ("hint_faults", "numa_hint_faults"),
    ("local_hint_faults", "numa_hint_faults_local"),
    ("pages_migrated", "numa_pages_migrated"),
    ("promotions", "pgpromote_success"),
    ("demotions", "pgdemote_"),
];
