//! A made-up service, as a load for the recorder: it writes a recording's raw files, with as many
//! threads and for as long as is wanted, and the recorder's own code folds them.
//!
//! Each thread has a CPU to itself and is always busy. It allocates and frees small blocks, and now
//! and then maps some memory, touches it and unmaps it. Its samples fall on one large table for the
//! first tenth of the run, and on another afterwards.

use crate::machine::SyntheticMachine;
use crate::raw_files::{LogFile, StreamBuffer};
use anyhow::Result;
use fastrand::Rng;
use memprof_recorder::{Folding, LiveRecording};
use memprof_sampler::rate::{Activity, RateBudget};
use memprof_trace::folder::SAMPLES;
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::Usage;
use memprof_trace::log::event::{MapKind, RareEvent};
use memprof_trace::log::header::{HeaderField, Stage};
use memprof_trace::sample::{
    Access, AccessOutcome, AddressEvidence, Batch, DataAccess, Fault, FaultDetail, FaultKind,
    KernelRecord, Note, PageNode, Setup, Source, Task, Thinning,
};
use memprof_trace::{Address, ClockPoint, CpuId, NodeId, Pid, Ticks, Tid, Time};
use std::path::Path;

const SECOND_NS: u64 = 1_000_000_000;
/// The recorder writes a batch this often.
const BATCH_NS: u64 = 20_000_000;
const PERIOD_NS: u64 = 1_000_000;
const PID: Pid = Pid(1000);

// This is where things lie. Each thread has a part of the heap, and of the room for mappings.
const CODE: u64 = 0x40_0000;
const TABLES: [u64; 2] = [1 << 40, 2 << 40];
const TABLE_BYTES: u64 = 1 << 30;
const HEAP: u64 = 3 << 40;
const MAPPINGS: u64 = 4 << 40;
const BYTES_FOR_EACH_THREAD: u64 = 64 << 20;

/// Each thread has this many small blocks alive, from this many call stacks.
const LIVE_BLOCKS: u64 = 1000;
const SITES: u16 = 16;
const BLOCK_SPACING: u64 = 256;
const MAPPING_BYTES: u64 = 64 << 10;

/// The size and the pace of a made-up service.
#[derive(Clone, Copy, Debug)]
pub struct Service {
    /// How many threads it has.
    pub threads: u32,
    /// Over how many nodes they are spread.
    pub nodes: u16,
    /// For how long it runs.
    pub seconds: u64,
    /// How many blocks its threads allocate and free in each second, between them.
    pub pairs_per_second: u64,
    /// How many mappings they make and unmap in each second, between them.
    pub unmaps_per_second: u64,
    /// It is sampled at the full rate throughout, as under `-F`, and not within the budget.
    pub has_fixed_rate: bool,
}

impl Service {
    /// The names of the table that is used in the first tenth of the run, and of the later one.
    pub const TABLE_NAMES: [&str; 2] = ["early table", "late table"];
}

/// A run of a [`Service`] that is under way.
pub struct ServiceRun {
    /// The recorder's join, which does nothing until the caller has it take a step.
    pub folding: Folding,
    /// How many small blocks have been allocated so far.
    pub allocations: u64,
    service: Service,
    recording: LiveRecording,
    log: LogFile,
    samples: FrameWriter<Batch>,
    workers: Vec<Worker>,
    budget: RateBudget,
    random: Rng,
    start: Time,
    now: Time,
    /// The kernel's records for the next batch.
    records: Vec<(Time, KernelRecord)>,
}

struct Worker {
    task: Task,
    stream: StreamBuffer,
    allocations: u64,
}

impl Worker {
    fn part_of(&self, area: u64) -> u64 {
        area + u64::from(self.task.tid.0 - PID.0) * BYTES_FOR_EACH_THREAD
    }
}

impl ServiceRun {
    /// Makes a recording at `path`, in which the service has just started.
    pub fn start(service: Service, path: &Path) -> Result<ServiceRun> {
        let recording = LiveRecording::create(path, 0)?;
        let start = recording.header().origin().time;
        for field in [HeaderField::OriginTicks, HeaderField::LatestTicks] {
            recording.header().set(field, start.0);
        }
        recording.header().set_stage(Stage::Recording);

        let samples = FrameWriter::create(&recording.folder().file(SAMPLES))?;
        let folds = true;
        let mut run = ServiceRun {
            folding: Folding::prepare(&recording, folds)?.start(),
            allocations: 0,
            service,
            log: LogFile::open(&recording)?,
            recording,
            samples,
            workers: Vec::new(),
            budget: RateBudget::new(start),
            random: Rng::with_seed(1),
            start,
            now: start,
            records: Vec::new(),
        };
        run.describe_machine();
        run.start_threads();
        Ok(run)
    }

    /// Returns how many whole seconds it has run for.
    pub fn seconds(&self) -> u64 {
        self.now.since(self.start) / SECOND_NS
    }

    /// Writes the next batch of samples, and the log of the same time.
    pub fn write_batch(&mut self) -> Result<()> {
        for worker in 0..self.workers.len() {
            self.churn(worker);
            self.map_and_unmap(worker);
        }
        self.take_samples();
        self.end_batch()
    }

    /// Lets the service exit, and has the recorder join all that is left.
    pub fn finish(mut self) -> Result<()> {
        let usage = Usage {
            user_ns: self.now.since(self.start) * u64::from(self.service.threads),
            kernel_ns: 0,
        };
        self.workers[0]
            .stream
            .log(self.now, &RareEvent::Exit(usage));
        self.end_batch()?;
        self.samples.finish()?;
        self.recording.header().set_stage(Stage::Finishing);
        self.folding.close();
        Ok(())
    }

    fn describe_machine(&mut self) {
        let machine = SyntheticMachine {
            cpu_nodes: self.service.nodes,
            nodes_in_a_socket: 1,
            cpus_in_a_node: self.service.threads.div_ceil(self.service.nodes.into()),
            slow_nodes: 0,
            node_bytes: 64 << 30,
        };
        let setup = Setup {
            host: "synthetic".into(),
            topology: machine.topology(),
            source: Source::Timer,
            frequency: Some((SECOND_NS / PERIOD_NS) as u32),
            records_faults: true,
            ..Setup::default()
        };
        let warning = "this run is synthetic: nothing in it was measured";
        for note in [Note::Setup(Box::new(setup)), Note::Warning(warning.into())] {
            self.records.push((self.now, KernelRecord::Note(note)));
        }
    }

    fn start_threads(&mut self) {
        for index in 0..self.service.threads {
            let tid = Tid(PID.0 + index);
            let time = self.now.plus(index.into());
            let mut stream = StreamBuffer::new(index + 1);
            stream.log(time, &RareEvent::Writer { image: 1, tid });
            if index == 0 {
                stream.log(
                    time,
                    &RareEvent::Start {
                        pid: PID,
                        command: b"service",
                    },
                );
            }
            for slot in 0..SITES {
                let frames = &(CODE + 16 * u64::from(slot)).to_le_bytes();
                stream.log(
                    time,
                    &RareEvent::Stack {
                        slot,
                        kept: 0,
                        frames,
                    },
                );
            }
            let task = Task {
                pid: PID,
                tid,
                cpu: Some(CpuId(index)),
            };
            self.workers.push(Worker {
                task,
                stream,
                allocations: 0,
            });
        }
        for (start, name) in TABLES.into_iter().zip(Service::TABLE_NAMES) {
            let table = RareEvent::Map {
                start: Address(start),
                length: TABLE_BYTES,
                kind: MapKind::Named,
                label: name.as_bytes(),
                stack: None,
                backing: None,
            };
            self.workers[0].stream.log(self.now, &table);
        }
    }

    /// Returns how often one thread does in one batch what all do so often in a second.
    fn times_in_a_batch(&mut self, per_second: u64) -> u64 {
        let batches = u64::from(self.service.threads) * (SECOND_NS / BATCH_NS);
        (per_second + self.random.u64(..batches)) / batches
    }

    /// Replaces some of a thread's small blocks, in the first nine tenths of the batch.
    fn churn(&mut self, worker: usize) {
        let pairs = self.times_in_a_batch(self.service.pairs_per_second);
        let step_ns = BATCH_NS * 9 / 10 / pairs.max(1);
        let worker = &mut self.workers[worker];
        for pair in 0..pairs {
            let time = self
                .now
                .plus(pair * step_ns + self.random.u64(step_ns / 2..step_ns));
            let address = worker.part_of(HEAP) + worker.allocations % LIVE_BLOCKS * BLOCK_SPACING;
            if worker.allocations >= LIVE_BLOCKS {
                worker.stream.free(time, address);
            }
            let size = self.random.u64(16..BLOCK_SPACING);
            worker
                .stream
                .allocate(time, address, size, self.random.u16(..SITES));
            worker.allocations += 1;
        }
        self.allocations += pairs;
    }

    /// Has a thread use some mappings briefly, in the last tenth of the batch.
    fn map_and_unmap(&mut self, worker: usize) {
        let count = self.times_in_a_batch(self.service.unmaps_per_second);
        let step_ns = BATCH_NS / 10 / count.max(1);
        let worker = &mut self.workers[worker];
        let start = Address(worker.part_of(MAPPINGS));
        let length = MAPPING_BYTES;
        for index in 0..count {
            let time = self.now.plus(BATCH_NS * 9 / 10 + index * step_ns);
            let map = RareEvent::Map {
                start,
                length,
                kind: MapKind::Anonymous,
                label: b"",
                stack: Some(0),
                backing: None,
            };
            let fault = Fault {
                address: start,
                kind: FaultKind::Minor,
                stack: vec![CODE],
                detail: FaultDetail::default(),
            };
            worker.stream.log(time, &map);
            self.records.push((
                time.plus(step_ns / 4),
                KernelRecord::Fault(worker.task, fault),
            ));
            worker
                .stream
                .log(time.plus(step_ns / 2), &RareEvent::Unmap { start, length });
        }
    }

    fn take_samples(&mut self) {
        let thinning = if self.service.has_fixed_rate {
            Thinning::default()
        } else {
            self.budget.thinning()
        };
        let at_full_rate = u64::from(self.service.threads) * BATCH_NS / PERIOD_NS;
        let count = (at_full_rate + self.random.u64(..thinning.weight())) / thinning.weight();

        let mut activity = Activity::default();
        for _ in 0..count {
            let time = self.now.plus(self.random.u64(1..BATCH_NS));
            let task = self.workers[self.random.usize(..self.workers.len())].task;
            let access = self.access(thinning);
            self.records
                .push((time, KernelRecord::Access(task, access)));
            activity.count_sample(thinning);
        }
        let is_behind = false;
        self.budget
            .update(self.now.plus(BATCH_NS), activity, is_behind);
    }

    fn access(&mut self, thinning: Thinning) -> Access {
        let is_late = self.now.since(self.start) >= self.service.seconds * SECOND_NS / 10;
        let table = usize::from(is_late);
        let offset = self.random.u64(..TABLE_BYTES);
        let data = DataAccess {
            address: Address(TABLES[table] + offset / 8 * 8),
            is_exact: true,
            write: self.random.bool(),
            evidence: AddressEvidence::Stalled,
            page_node: Some(PageNode {
                node: NodeId(self.random.u16(..self.service.nodes)),
                // The recorder asks about a batch's pages once it has all its samples.
                answered_at: self.now.plus(BATCH_NS + 1),
            }),
        };
        Access {
            stack: (0..8)
                .map(|depth| CODE + 4096 * depth + self.random.u64(..2))
                .collect(),
            period: PERIOD_NS,
            outcome: AccessOutcome::Data(data),
            large_frame: None,
            thinning,
        }
    }

    fn end_batch(&mut self) -> Result<()> {
        for worker in &mut self.workers {
            worker.stream.flush(&self.log)?;
        }
        self.now = self.now.plus(BATCH_NS);
        let until = ClockPoint {
            ticks: Ticks(self.now.0),
            time: self.now,
        };
        self.recording.header().note_time(until);
        let mut records = std::mem::take(&mut self.records);
        records.sort_by_key(|(time, _)| *time);
        Ok(self.samples.append(&Batch { until, records })?)
    }
}
