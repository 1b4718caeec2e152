//! Format 1's `checkpoint` files, frozen. Each is the state of that release's join, field by field.
//!
//! Maps are read as the lists of pairs that postcard stores them as. A field whose name starts with
//! an underscore is an index, or repeats what `joined` and the log's header say, and is dropped.

use super::checkpoint_memory::{BlockV1, InheritanceV1, LedgerV1, RegionsV1, SpaceV1, regions};
use super::convert::{each, optional, stored_struct};
use super::joined::{
    CodeLocationV1, FaultCountV1, FaultSiteV1, IntervalV1, JoinedSampleV1, OriginV1, UsageV1,
};
use super::samples::ClockPointV1;
use crate::log::{LogPosition, StreamCursor};
use crate::snapshot::{
    FreedBlock, LiveState, PendingAccess, PendingFork, ProcessSnapshot, Snapshot, StreamSnapshot,
    UnmatchedEvent,
};
use crate::{Address, ModuleId, OriginId, Pid, ProcessId, StackId, ThreadId, Ticks, Tid, Time};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

stored_struct!(CheckpointV1 => Snapshot {
    joined_bytes: u64,
    samples_position: Option<u64>,
    log_position: LogPositionV1,
    clock: ClockPointV1,
    live: JoinerV1,
});

stored_struct!(LogPositionV1 => LogPosition {
    cursors: Vec<(u32, StreamCursorV1)> => cursors_by_stream,
    retired: BTreeSet<u32>,
});

fn cursors_by_stream(cursors: Vec<(u32, StreamCursorV1)>) -> BTreeMap<u32, StreamCursor> {
    let cursors = cursors.into_iter();
    cursors.map(|(id, cursor)| (id, cursor.into())).collect()
}

stored_struct!(StreamCursorV1 => StreamCursor {
    sequence: u32,
    offset: usize,
    ticks: Ticks,
    address: Address,
});

#[derive(Deserialize)]
struct JoinerV1 {
    _catalog: CatalogV1,
    _settings: [bool; 4],
    /// These are by id, and `None` once ended.
    processes: Vec<Option<Box<ProcessV1>>>,
    by_pid: Vec<(Pid, ProcessId)>,
    _by_image: Vec<(u32, ProcessId)>,
    forks: Vec<PendingForkV1>,
    streams: Vec<StreamV1>,
    _start: Time,
    now: Time,
    interval: IntervalV1,
}

#[derive(Deserialize)]
struct CatalogV1 {
    _modules: Vec<(Vec<u8>, ModuleId)>,
    _stacks: Vec<(StackId, CodeLocationV1, StackId)>,
    _origins: Vec<(OriginV1, OriginId)>,
    _threads: u32,
    _warnings: Vec<String>,
}

impl From<JoinerV1> for LiveState {
    fn from(mut joiner: JoinerV1) -> LiveState {
        let mut processes = Vec::new();
        for (pid, id) in joiner.by_pid {
            if let Some(process) = joiner.processes.get_mut(id.index()).and_then(Option::take) {
                processes.push(process.into_snapshot(pid));
            }
        }
        LiveState {
            segments: Vec::new(),
            common: Default::default(),
            now: joiner.now,
            interval: joiner.interval.into(),
            processes,
            forks: each(joiner.forks),
            streams: each(joiner.streams),
        }
    }
}

stored_struct!(PendingForkV1 => PendingFork {
    child_image: u32,
    time: Time,
    memory: InheritanceV1,
});

#[derive(Deserialize)]
struct ProcessV1 {
    id: ProcessId,
    image: Option<u32>,
    has_own_allocator: bool,
    command: Vec<String>,
    executable: Option<ModuleId>,
    usage: Option<UsageV1>,
    began_with_exec: bool,
    tried_exec: bool,
    space: SpaceV1,
    ledger: LedgerV1,
    threads: Vec<(Tid, ThreadId)>,
    unmatched_frees: Vec<UnmatchedEventV1>,
    unmatched_allocations: Vec<UnmatchedEventV1>,
    pending_accesses: Vec<(ThreadId, Vec<PendingAccessV1>)>,
    unconfirmed_samples: Vec<JoinedSampleV1>,
    faults: Vec<FaultCountV1>,
    profiler_faults: u64,
}

impl ProcessV1 {
    fn into_snapshot(self, pid: Pid) -> ProcessSnapshot {
        let heap = self.ledger.heap_snapshot();
        let memory = InheritanceV1 {
            space: self.space,
            ledger: self.ledger,
            command: self.command,
            executable: self.executable,
            has_own_allocator: self.has_own_allocator,
        };
        let by_thread = self.pending_accesses.into_iter();
        ProcessSnapshot {
            barrier: None,
            ended_threads: Default::default(),
            thread_names: Vec::new(),
            id: self.id,
            pid,
            image: self.image,
            usage: optional(self.usage),
            began_with_exec: self.began_with_exec,
            tried_exec: self.tried_exec,
            threads: self.threads,
            memory: memory.into(),
            heap,
            unmatched_frees: each(self.unmatched_frees),
            unmatched_allocations: each(self.unmatched_allocations),
            pending_accesses: by_thread.flat_map(|(_, own)| each(own)).collect(),
            unconfirmed_samples: each(self.unconfirmed_samples),
            faults: each(self.faults),
            profiler_faults: self.profiler_faults,
        }
    }
}

stored_struct!(UnmatchedEventV1 => UnmatchedEvent {
    address: u64,
    stream: u32,
    time: Time,
});

#[derive(Deserialize)]
enum PendingAccessV1 {
    Sample(JoinedSampleV1),
    Fault(Time, Address, FaultSiteV1),
}

impl From<PendingAccessV1> for PendingAccess {
    fn from(access: PendingAccessV1) -> PendingAccess {
        match access {
            PendingAccessV1::Sample(sample) => Self::Sample(sample.into()),
            PendingAccessV1::Fault(time, address, site) => Self::Fault {
                time,
                address,
                site: site.into(),
            },
        }
    }
}

#[derive(Deserialize)]
struct StreamV1 {
    id: u32,
    image: u32,
    tid: Tid,
    writer: Option<(ProcessId, ThreadId)>,
    latest_stack: Vec<StackId>,
    slots: Vec<SlotV1>,
    last_freed: Option<(u64, BlockV1, Time)>,
    last_unmapped: RegionsV1,
    unmapped_at: Time,
    thread_stack: Range<u64>,
}

#[derive(Deserialize)]
struct SlotV1 {
    stack: StackId,
    _heap_site: Option<(ThreadId, u32)>,
}

impl From<StreamV1> for StreamSnapshot {
    fn from(stream: StreamV1) -> StreamSnapshot {
        StreamSnapshot {
            last_view: None,
            id: stream.id,
            image: stream.image,
            tid: stream.tid,
            thread: stream.writer.map(|(_, thread)| thread),
            latest_stack: stream.latest_stack,
            slots: stream.slots.iter().map(|slot| slot.stack).collect(),
            last_freed: stream.last_freed.map(|(start, block, time)| FreedBlock {
                block: block.starting_at(start),
                time,
            }),
            last_unmapped: regions(stream.last_unmapped),
            unmapped_at: stream.unmapped_at,
            thread_stack: stream.thread_stack,
        }
    }
}
