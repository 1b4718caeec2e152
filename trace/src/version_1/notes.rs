//! Format 1's facts about a whole run, and its records of the kernel's balancer, frozen.
//!
//! Format 1 stores fields and variants by position alone, so their order and types must not change.
//! Each `stored_` macro defines the old type and its conversion to today's, by matching names.

use super::convert::{each, stored_enum, stored_struct};
use crate::balancing::{Balancing, PageMove, Swap, Tracepoint};
use crate::sample::{CounterReading, Note, Setup, Source, TracepointAttempt};
use crate::topology::{Firmware, Node, NodeKind, Topology};
use crate::{Address, CpuId, NodeId, Tid, Time};
use serde::Deserialize;

#[derive(Deserialize)]
pub enum NoteV1 {
    Setup(Box<SetupV1>),
    LostSamples(u64),
    Warning(String),
    Incomplete(String),
    Counters(Vec<CounterReadingV1>),
    System([Option<u64>; 5]),
    Paused(bool),
}

impl From<NoteV1> for Note {
    fn from(note: NoteV1) -> Note {
        match note {
            NoteV1::Setup(setup) => Note::Setup(Box::new(Setup::from(*setup))),
            NoteV1::LostSamples(count) => Note::LostSamples(count),
            NoteV1::Warning(text) => Note::Warning(text),
            NoteV1::Incomplete(text) => Note::Incomplete(text),
            NoteV1::Counters(readings) => Note::Counters(each(readings)),
            NoteV1::System(counts) => Note::System(counts),
            NoteV1::Paused(is_paused) => Note::Paused(is_paused),
        }
    }
}

stored_struct!(SetupV1 => Setup {
    host: String,
    topology: TopologyV1,
    source: SourceV1,
    events: Vec<String>,
    fallback_reasons: Vec<String>,
    absent_counters: Vec<String>,
    frequency: Option<u32>,
    records_faults: bool,
    numa_balancing: bool,
    huge_pages: bool,
    rank: Option<u32>,
    job: Option<String>,
    job_size: Option<u32>,
    attached: Option<String>,
    records_kernel_faults: bool,
    tracepoints: Vec<TracepointAttemptV1> => each,
} without samples_faults);

stored_enum!(SourceV1 => Source {
    None,
    Signal,
    Timer,
    Pebs,
    Ibs,
    Import,
});

stored_struct!(TracepointAttemptV1 => TracepointAttempt {
    tracepoint: TracepointV1,
    refusal: Option<String>,
});

stored_struct!(CounterReadingV1 => CounterReading {
    name: String,
    socket: Option<u32>,
    interval_ns: u64,
    value: Option<u64>,
    scaled: bool,
});

stored_struct!(TopologyV1 => Topology {
    nodes: Vec<NodeV1> => each,
    cache_bytes: Option<u64>,
});

stored_struct!(NodeV1 => Node {
    id: NodeId,
    kind: NodeKindV1,
    cpus: Vec<CpuId>,
    memory_bytes: Option<u64>,
    tier: Option<u32>,
    socket: Option<u32>,
    local_memory: Option<NodeId>,
    distances: Vec<(NodeId, u32)>,
    firmware: FirmwareV1,
});

stored_enum!(NodeKindV1 => NodeKind {
    Dram,
    Cxl,
    Pmem,
    Hbm,
    MemoryOnly,
    None,
});

stored_struct!(FirmwareV1 => Firmware {
    read_latency_ns: Option<u64>,
    write_latency_ns: Option<u64>,
    read_bandwidth_mb_s: Option<u64>,
    write_bandwidth_mb_s: Option<u64>,
});

stored_enum!(TracepointV1 => Tracepoint {
    Move,
    Swap,
    Stick,
    Skip,
    Migrate,
});

#[derive(Deserialize)]
pub enum BalancingV1 {
    Moved,
    Swapped(SwapV1),
    Stuck,
    Skipped(Address, u64, String),
    Migrated(String, u64, u64),
}

impl From<BalancingV1> for Balancing {
    fn from(event: BalancingV1) -> Balancing {
        match event {
            BalancingV1::Moved => Balancing::Moved,
            BalancingV1::Swapped(swap) => Balancing::Swapped(swap.into()),
            BalancingV1::Stuck => Balancing::Stuck,
            BalancingV1::Skipped(start, length, reason) => Balancing::Skipped {
                start,
                length,
                reason,
            },
            BalancingV1::Migrated(reason, pages, failed_pages) => Balancing::Migrated {
                reason,
                pages,
                failed_pages,
            },
        }
    }
}

stored_struct!(SwapV1 => Swap {
    partner: Tid,
    crosses_nodes: bool,
    within_group: bool,
});

stored_struct!(PageMoveV1 => PageMove {
    address: Address,
    from: NodeId,
    to: NodeId,
    since: Time,
    returns: bool,
});
