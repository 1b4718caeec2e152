//! What the kernel did to the program's threads and pages.

use crate::{Address, NodeId, Tid, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tracepoint {
    Move,
    Swap,
    Stick,
    Skip,
    Migrate,
}

impl Tracepoint {
    pub const ALL: [Tracepoint; 5] = [
        Tracepoint::Move,
        Tracepoint::Swap,
        Tracepoint::Stick,
        Tracepoint::Skip,
        Tracepoint::Migrate,
    ];

    pub fn name(self) -> &'static str {
        [
            "sched_move_numa",
            "sched_swap_numa",
            "sched_stick_numa",
            "sched_skip_vma_numa",
            "mm_migrate_pages",
        ][self as usize]
    }

    pub fn group(self) -> &'static str {
        if self == Tracepoint::Migrate {
            "migrate"
        } else {
            "sched"
        }
    }
}

/// One firing of a tracepoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Balancing {
    Moved,
    Swapped(Swap),
    /// The thread should have moved, but there was no better CPU.
    Stuck,
    /// The scanner passed over a mapping.
    Skipped {
        start: Address,
        length: u64,
        reason: String,
    },
    Migrated {
        reason: String,
        pages: u64,
        failed_pages: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub partner: Tid,
    pub crosses_nodes: bool,
    /// The kernel has grouped the two because they share pages.
    pub within_group: bool,
}

impl Balancing {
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageMove {
    pub address: Address,
    pub from: NodeId,
    pub to: NodeId,
    /// When it was last seen on `from`.
    pub since: Time,
    /// It has come back to the node that it last left.
    pub returns: bool,
}

/// How far the whole machine's counters in `/proc/vmstat` advanced. `None` is one that this kernel lacks.
pub type SystemCounts = [Option<u64>; SYSTEM_COUNTS.len()];

/// Our name for each, and its line in `/proc/vmstat`. A name that ends in `_` stands for the sum of all that start so.
pub const SYSTEM_COUNTS: [(&str, &str); 5] = [
    ("hint_faults", "numa_hint_faults"),
    ("local_hint_faults", "numa_hint_faults_local"),
    ("pages_migrated", "numa_pages_migrated"),
    ("promotions", "pgpromote_success"),
    ("demotions", "pgdemote_"),
];
