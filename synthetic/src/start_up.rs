//! The start and the end of a synthetic run: the process and its threads appear, the objects are
//! allocated and their pages placed, and at last the process exits.

use crate::code::{self, SyntheticFunction};
use crate::memory::{LaidOutObject, PAGE_SIZE};
use crate::scenario::Scenario;
use crate::truth::{ObjectTruth, TruePattern, Truth};
use memprof_trace::joined::Usage;
use memprof_trace::log::event::{HeapEvent, LogEvent, RareEvent};
use memprof_trace::sample::{
    Fault, FaultDetail, FaultKind, KernelRecord, Note, Setup, Source, Task,
};
use memprof_trace::{Address, CpuId, Pid, Tid, Time};

const PID: Pid = Pid(1000);
/// The events before the first sample are this far apart.
const STEP_NS: u64 = 10;
const SECOND_NS: u64 = 1_000_000_000;

/// Takes the events of a run, in time order.
pub trait RunSink {
    /// Takes an event that the library would log on the main thread.
    fn log_event(&mut self, time: Time, event: LogEvent);
    /// Takes a record that the recorder would make.
    fn kernel_record(&mut self, time: Time, record: KernelRecord);
}

fn tid(thread: u32) -> Tid {
    Tid(PID.0 + thread)
}

/// Returns a worker on a CPU.
pub fn task(worker: u32, cpu: CpuId) -> Task {
    Task {
        pid: PID,
        tid: tid(worker),
        cpu: Some(cpu),
    }
}

/// Sends the events before the first sample, adds each object to `truth`, and returns the time of
/// the last event.
pub fn play(
    scenario: &Scenario,
    objects: &[LaidOutObject],
    start: Time,
    sink: &mut impl RunSink,
    truth: &mut Truth,
) -> Time {
    let mut start_up = StartUp {
        scenario,
        sink,
        now: start,
    };
    start_up.start_process();
    start_up.start_threads();
    for (index, object) in objects.iter().enumerate() {
        let blocks = object.blocks();
        start_up.allocate(index, &blocks);
        truth.objects.push(ObjectTruth {
            name: SyntheticFunction::Make(index).label(scenario),
            pattern: TruePattern::of(object.spec, scenario),
            allocations: blocks.len() as u64,
            bytes: object.whole().end - object.whole().start,
            faults: start_up.place_pages(index, object),
            local: 0,
            remote: 0,
            tiered: 0,
            writes: 0,
        });
    }
    start_up.now
}

/// Sends the process's exit.
pub fn exit(time: Time, scenario: &Scenario, sink: &mut impl RunSink) {
    let samples: u64 = scenario.phases.iter().map(|phase| phase.samples).sum();
    let usage = Usage {
        user_ns: samples * scenario.period_ns,
        kernel_ns: 0,
    };
    sink.log_event(time, LogEvent::Rare(RareEvent::Exit(usage)));
    sink.kernel_record(time, KernelRecord::Gone(PID));
}

struct StartUp<'a, S> {
    scenario: &'a Scenario,
    sink: &'a mut S,
    now: Time,
}

impl<S: RunSink> StartUp<'_, S> {
    fn log(&mut self, event: LogEvent) {
        self.now = self.now.plus(STEP_NS);
        self.sink.log_event(self.now, event);
    }

    fn record(&mut self, record: KernelRecord) {
        self.now = self.now.plus(STEP_NS);
        self.sink.kernel_record(self.now, record);
    }

    fn start_process(&mut self) {
        let scenario = self.scenario;
        let setup = Setup {
            host: "synthetic".into(),
            topology: scenario.machine.topology(),
            source: if scenario.has_hardware_samples {
                Source::Pebs
            } else {
                Source::Timer
            },
            frequency: Some(SECOND_NS.div_ceil(scenario.period_ns) as u32),
            records_faults: scenario.records_faults,
            ..Setup::default()
        };
        self.record(KernelRecord::Note(Note::Setup(Box::new(setup))));
        let warning = format!(
            "this run is synthetic (seed {}): nothing in it was measured",
            scenario.seed
        );
        self.record(KernelRecord::Note(Note::Warning(warning)));

        // This names the thread that logs what follows. An image is one process between two execs.
        self.log(LogEvent::Rare(RareEvent::Writer {
            image: 1,
            tid: tid(0),
        }));
        self.log(LogEvent::Rare(RareEvent::Start {
            pid: PID,
            command: b"synthetic",
        }));
        self.record(KernelRecord::Module(PID, code::executable(scenario)));
    }

    fn start_threads(&mut self) {
        let workers = self.scenario.workers;
        for thread in 0..workers + self.scenario.idle_threads {
            let role = if thread < workers { "worker" } else { "idle" };
            self.record(KernelRecord::ThreadName {
                pid: PID,
                tid: tid(thread),
                name: format!("{role}-{thread}"),
            });
        }
        for worker in 0..workers {
            let allowed_cpus = self.scenario.allowed_cpus(worker);
            let worker = task(worker, self.scenario.first_cpu_of(worker));
            self.record(KernelRecord::Affinity(worker, allowed_cpus));
        }
    }

    fn allocate(&mut self, object: usize, blocks: &[std::ops::Range<u64>]) {
        let callers = [SyntheticFunction::Make(object), SyntheticFunction::Main];
        let frames = callers.map(|function| function.return_address().to_le_bytes());
        // The log puts a call stack into a numbered slot, and allocations then name that slot.
        // `kept` is the number of outer frames that it shares with the stack logged before it.
        self.log(LogEvent::Rare(RareEvent::Stack {
            slot: 0,
            kept: 0,
            frames: frames.as_flattened(),
        }));
        for block in blocks {
            self.log(LogEvent::Common(HeapEvent::Allocate {
                address: Address(block.start),
                size: block.end - block.start,
                stack: 0,
            }));
        }
    }

    /// Reports the first touch of each of an object's pages, and returns how many it reported.
    fn place_pages(&mut self, index: usize, object: &LaidOutObject) -> u64 {
        if !self.scenario.records_faults {
            return 0;
        }
        let filler = SyntheticFunction::Make(object.spec.filled_with.unwrap_or(index));
        let pages = PAGE_SIZE.pages_of(&object.whole());
        for page in pages.clone() {
            let address = Address(page * PAGE_SIZE.bytes());
            let fault = Fault {
                address,
                kind: FaultKind::Minor,
                stack: vec![filler.instruction()],
                detail: FaultDetail::default(),
            };
            let worker = object.toucher(address);
            let toucher = task(worker, self.scenario.first_cpu_of(worker));
            self.record(KernelRecord::Fault(toucher, fault));
        }
        pages.end - pages.start
    }
}
