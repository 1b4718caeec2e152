//! Between the joiner's state and the snapshot that a checkpoint stores.
//!
//! The snapshot's types are part of the recording format, and the joiner's own are not. So the
//! joiner may change freely, as long as it can still be rebuilt here.
//!
//! A stream is a part of the library's log that one thread at a time writes. An image is one
//! process between two execs, under the number that the library gave it.

use super::blocks::{Blocks, CommonStretch};
use super::catalog::Catalog;
use super::ledger::Ledger;
use super::pieces::{CommonList, SavedPieces};
use super::placed_pages::{CommonPages, FaultList, PlacedPages};
use super::process::{Inheritance, ProcessState, ProgramIdentity};
use super::races::UnmatchedEvents;
use super::ranges::Ranges;
use super::space::AddressSpace;
use super::state::{AnnouncedFork, Joiner};
use super::stream::{DefinedStack, StreamAuthor, StreamState};
use super::threads::{SavedThreads, Threads};
use super::unconfirmed::UnconfirmedSamples;
use memprof_trace::joined::{FaultCount, JoinedRecord};
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{Note, Setup};
use memprof_trace::snapshot::{
    BlockList, CommonGroups, HeapSnapshot, LiveState, MemorySnapshot, PendingFork, ProcessSnapshot,
    StreamSnapshot,
};
use memprof_trace::{Pid, Time};

/// What the joined records before a snapshot say, and the snapshot therefore leaves out.
#[derive(Default)]
pub struct JoinHistory {
    catalog: Catalog,
    process_count: usize,
    setup: Option<Box<Setup>>,
    resumed_at: Time,
}

impl JoinHistory {
    /// Takes in the next of those records.
    pub fn learn(&mut self, records: &[JoinedRecord]) {
        for record in records {
            match record {
                JoinedRecord::Process { .. } => self.process_count += 1,
                JoinedRecord::Note(_, Note::Setup(setup)) => self.setup = Some(setup.clone()),
                JoinedRecord::Note(time, Note::Paused(false)) => self.resumed_at = *time,
                other => self.catalog.restore(other),
            }
        }
    }
}

/// What processes have in common, while a snapshot is made.
#[derive(Default)]
struct SavedCommon {
    blocks: CommonList<BlockList>,
    placing_faults: CommonList<FaultList>,
}

/// What every process is rebuilt with.
struct RestoredCommon {
    blocks: Vec<Option<CommonStretch>>,
    placing_faults: Vec<Option<CommonPages>>,
    page_size: PageSize,
}

impl Joiner {
    /// Describes everything that is alive. The joiner's output must have been taken.
    pub(crate) fn live_state(&self) -> LiveState {
        let mut common = SavedCommon::default();
        let mut processes = Vec::new();
        for &pid in self.by_pid.keys() {
            if let Some(process) = self.process_with_pid(pid) {
                processes.push(save_process(pid, process, &mut common));
            }
        }
        let mut forks = Vec::new();
        for (&child_image, fork) in &self.forks {
            let inherited = &fork.inheritance;
            forks.push(PendingFork {
                child_image,
                time: fork.time,
                memory: save_memory(
                    &inherited.program,
                    &inherited.space,
                    &inherited.ledger,
                    &mut common,
                ),
            });
        }
        let streams = self.streams.iter();
        LiveState {
            now: self.now,
            interval: self.interval.clone(),
            processes,
            forks,
            segments: self.catalog.segments.save(),
            common: CommonGroups {
                blocks: common.blocks.groups,
                placing_faults: common.placing_faults.groups,
            },
            streams: streams.map(|(&id, state)| save_stream(id, state)).collect(),
        }
    }

    /// Makes a new joiner what it was when [`Self::live_state`] gave `live`.
    pub(crate) fn restore(&mut self, live: LiveState, history: JoinHistory) {
        self.catalog = history.catalog;
        for segment in live.segments {
            self.catalog.segments.insert(segment);
        }
        self.settings.resumed_at = history.resumed_at;
        if let Some(setup) = &history.setup {
            self.settings.learn(setup);
        }
        self.now = live.now;
        self.interval = live.interval;
        self.set_deadline();
        let CommonGroups {
            blocks,
            placing_faults,
        } = live.common;
        let common = RestoredCommon {
            blocks: blocks.into_iter().map(CommonStretch::new).collect(),
            placing_faults: placing_faults.into_iter().map(CommonPages::new).collect(),
            page_size: self.page_size,
        };

        self.processes.resize_with(history.process_count, || None);
        for process in live.processes {
            // Only in a damaged recording is a process alive that was never announced.
            let Some(place) = self.processes.get_mut(process.id.index()) else {
                continue;
            };
            self.by_pid.insert(process.pid, process.id);
            if let Some(image) = process.image {
                self.by_image.insert(image, process.id);
            }
            *place = Some(Box::new(restore_process(process, &common)));
        }
        for fork in live.forks {
            let announced = AnnouncedFork {
                time: fork.time,
                // A child counts none of its parent's blocks, so its heap has no peak yet.
                inheritance: restore_memory(fork.memory, HeapSnapshot::default(), &common),
            };
            self.forks.insert(fork.child_image, announced);
        }
        for stream in live.streams {
            self.restore_stream(stream);
        }
    }

    fn restore_stream(&mut self, stream: StreamSnapshot) {
        let process = self.by_image.get(&stream.image).copied();
        let author = process
            .zip(stream.thread)
            .map(|(process, thread)| StreamAuthor { process, thread });
        // `latest_site` is only a cache, which the next allocation from that stack fills again.
        let slots = stream.slots.into_iter().map(|stack| DefinedStack {
            stack,
            latest_site: None,
        });
        let state = StreamState {
            image: stream.image,
            tid: stream.tid,
            author,
            latest_stack: stream.latest_stack,
            slots: slots.collect(),
            last_freed: stream.last_freed,
            last_unmapped: stream.last_unmapped,
            last_view: stream.last_view,
            unmapped_at: stream.unmapped_at,
            thread_stack: stream.thread_stack,
        };
        self.streams.insert(stream.id, state);
    }
}

fn save_stream(id: u32, stream: &StreamState) -> StreamSnapshot {
    StreamSnapshot {
        id,
        image: stream.image,
        tid: stream.tid,
        thread: stream.author.map(|author| author.thread),
        latest_stack: stream.latest_stack.clone(),
        slots: stream.slots.iter().map(|slot| slot.stack).collect(),
        last_freed: stream.last_freed,
        last_unmapped: stream.last_unmapped.clone(),
        last_view: stream.last_view.clone(),
        unmapped_at: stream.unmapped_at,
        thread_stack: stream.thread_stack.clone(),
    }
}

fn save_process(pid: Pid, process: &ProcessState, common: &mut SavedCommon) -> ProcessSnapshot {
    let threads = process.threads.save();
    let faults = process.faults.iter();
    let pending_accesses = process.pending_accesses.values().flatten();
    ProcessSnapshot {
        id: process.id,
        pid,
        image: process.image,
        usage: process.usage,
        began_with_exec: process.began_with_exec,
        tried_exec: process.tried_exec,
        barrier: process.barrier,
        threads: threads.ids,
        thread_names: threads.names,
        ended_threads: threads.ended,
        memory: save_memory(&process.program, &process.space, &process.ledger, common),
        heap: process.ledger.heap_snapshot(),
        unmatched_frees: process.unmatched_frees.0.clone().into(),
        unmatched_allocations: process.unmatched_allocations.0.clone().into(),
        pending_accesses: pending_accesses.copied().collect(),
        unconfirmed_samples: process.unconfirmed.save(),
        faults: faults
            .map(|(&site, &count)| FaultCount { site, count })
            .collect(),
        profiler_faults: process.profiler_faults,
    }
}

fn restore_process(saved: ProcessSnapshot, common: &RestoredCommon) -> ProcessState {
    let mut process = ProcessState {
        id: saved.id,
        image: saved.image,
        usage: saved.usage,
        began_with_exec: saved.began_with_exec,
        tried_exec: saved.tried_exec,
        barrier: saved.barrier,
        threads: Threads::restore(SavedThreads {
            ids: saved.threads,
            names: saved.thread_names,
            ended: saved.ended_threads,
        }),
        unmatched_frees: UnmatchedEvents(saved.unmatched_frees.into()),
        unmatched_allocations: UnmatchedEvents(saved.unmatched_allocations.into()),
        unconfirmed: UnconfirmedSamples::new(saved.unconfirmed_samples, common.page_size),
        profiler_faults: saved.profiler_faults,
        ..ProcessState::default()
    };
    process.inherit(restore_memory(saved.memory, saved.heap, common));
    for access in saved.pending_accesses {
        let waiting = process.pending_accesses.entry(access.thread()).or_default();
        waiting.push_back(access);
    }
    for fault in saved.faults {
        process.faults.insert(fault.site, fault.count);
    }
    process
}

fn save_memory(
    program: &ProgramIdentity,
    space: &AddressSpace,
    ledger: &Ledger,
    common: &mut SavedCommon,
) -> MemorySnapshot {
    let heap = space.heap.save(&mut common.blocks);
    let pool_objects = space.pool_objects.save(&mut common.blocks);
    let placing_faults = space.placing_faults.save(&mut common.placing_faults);
    MemorySnapshot {
        command: program.command.clone(),
        executable: program.executable,
        has_own_allocator: program.has_own_allocator,
        raised_min_size: program.raised_min_size,
        sites: ledger.site_snapshots(),
        inherited_sites: ledger.inherited_sites(),
        heap_blocks: heap.own,
        common_heap_blocks: heap.common,
        pool_objects: pool_objects.own,
        common_pool_objects: pool_objects.common,
        overlays: space.overlays.entries(),
        mappings: space.mappings.entries(),
        modules: space.modules.entries(),
        kernel_mappings: space.kernel_mappings.entries(),
        placing_faults: placing_faults.own,
        common_placing_faults: placing_faults.common,
        shared_views: space.shared_views.entries(),
    }
}

fn restore_memory(
    saved: MemorySnapshot,
    heap: HeapSnapshot,
    common: &RestoredCommon,
) -> Inheritance {
    let heap_blocks = SavedPieces {
        own: saved.heap_blocks,
        common: saved.common_heap_blocks,
    };
    let pool_objects = SavedPieces {
        own: saved.pool_objects,
        common: saved.common_pool_objects,
    };
    let placing_faults = SavedPieces {
        own: saved.placing_faults,
        common: saved.common_placing_faults,
    };
    Inheritance {
        program: ProgramIdentity {
            command: saved.command,
            executable: saved.executable,
            has_own_allocator: saved.has_own_allocator,
            raised_min_size: saved.raised_min_size,
        },
        space: AddressSpace {
            pool_objects: Blocks::restore(pool_objects, &common.blocks),
            overlays: Ranges::from_entries(saved.overlays),
            heap: Blocks::restore(heap_blocks, &common.blocks),
            modules: Ranges::from_entries(saved.modules),
            shared_views: Ranges::from_entries(saved.shared_views),
            mappings: Ranges::from_entries(saved.mappings),
            kernel_mappings: Ranges::from_entries(saved.kernel_mappings),
            placing_faults: PlacedPages::restore(placing_faults, &common.placing_faults),
            // A snapshot does not say, and the worst of a wrong yes is a slower join.
            has_small_parts: true,
            page_size: common.page_size,
        },
        ledger: Ledger::restore(saved.inherited_sites, saved.sites, heap),
    }
}
