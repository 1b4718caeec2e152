//! Plays a scenario out, as the events that the library and the kernel would report, and counts the
//! truth on the way. `start_up.rs` has the events before the first sample.

use crate::code::SyntheticFunction;
use crate::draw::{DrawnAccess, DrawnSample, draw_samples};
use crate::memory::{LaidOutObject, lay_out};
use crate::scenario::Scenario;
use crate::start_up::{self, RunSink, task};
use crate::truth::Truth;
use fastrand::Rng;
use memprof_trace::sample::{
    Access, AccessOutcome, AddressEvidence, DataAccess, HardwareDetail, KernelRecord, MemoryLevel,
    PageNode, Thinning,
};
use memprof_trace::{NodeId, Time};

/// The recorder looks up a sample's page this long after the sample.
const ANSWER_DELAY_NS: u64 = 5_000_000;

/// Sends a whole run to `sink`, starting at `start`, and returns what happened in it.
pub fn play(scenario: &Scenario, start: Time, sink: &mut impl RunSink) -> Truth {
    let objects = lay_out(scenario);
    let mut truth = Truth {
        samples_by_worker: vec![0; scenario.workers as usize],
        ..Truth::default()
    };
    let now = start_up::play(scenario, &objects, start, sink, &mut truth);

    let mut player = Player {
        scenario,
        objects: &objects,
        random: Rng::with_seed(scenario.seed),
        truth,
        now,
    };
    draw_samples(scenario, &objects, |drawn| {
        player.now = now.plus(drawn.elapsed_ns);
        let record = player.sample(drawn);
        sink.kernel_record(player.now, record);
    });
    start_up::exit(player.now.plus(ANSWER_DELAY_NS), scenario, sink);
    player.truth
}

struct Player<'a> {
    scenario: &'a Scenario,
    objects: &'a [LaidOutObject<'a>],
    random: Rng,
    truth: Truth,
    now: Time,
}

impl Player<'_> {
    /// Counts one sample, and returns the record that the recorder would make of it.
    fn sample(&mut self, drawn: DrawnSample) -> KernelRecord {
        let worker = drawn.worker;
        self.truth.samples_by_worker[worker as usize] += 1;
        let phase = SyntheticFunction::Phase(drawn.phase);
        let main = SyntheticFunction::Main.return_address();
        let (stack, outcome) = match drawn.access {
            Some(access) => {
                let instruction = SyntheticFunction::Use(access.object).instruction();
                let stack = vec![instruction, phase.return_address(), main];
                (stack, AccessOutcome::Data(self.count(worker, access)))
            }
            None => {
                self.truth.waiting += 1;
                (vec![phase.instruction(), main], AccessOutcome::Waiting)
            }
        };
        let sample = Access {
            large_frame: None,
            thinning: Thinning::default(),
            stack,
            period: self.scenario.period_ns,
            outcome,
        };
        KernelRecord::Access(task(worker, self.scenario.cpu_of(worker)), sample)
    }

    fn count(&mut self, worker: u32, access: DrawnAccess) -> DataAccess {
        let cpu_node = self.scenario.node_of(worker);
        let page_node = self.objects[access.object].page_node(access.address);
        let route = (cpu_node, page_node);
        *self.truth.samples_by_nodes.entry(route).or_default() += 1;

        let level = self.level(cpu_node, page_node);
        let object = &mut self.truth.objects[access.object];
        object.writes += u64::from(access.write);
        match level {
            MemoryLevel::LocalDram => object.local += 1,
            MemoryLevel::RemoteDram => object.remote += 1,
            _ => object.tiered += 1,
        }
        DataAccess {
            address: access.address,
            is_exact: true,
            write: access.write,
            evidence: self.evidence(level),
            page_node: Some(PageNode {
                node: page_node,
                answered_at: self.now.plus(ANSWER_DELAY_NS),
            }),
        }
    }

    fn level(&self, cpu_node: NodeId, page_node: NodeId) -> MemoryLevel {
        if cpu_node == page_node {
            MemoryLevel::LocalDram
        } else if self.scenario.machine.is_slow(page_node) {
            MemoryLevel::Cxl
        } else {
            MemoryLevel::RemoteDram
        }
    }

    fn evidence(&mut self, level: MemoryLevel) -> AddressEvidence {
        if !self.scenario.has_hardware_samples {
            // This marks a timer's sample, taken just as the thread had waited for the access.
            return AddressEvidence::Stalled;
        }
        let least_cycles = match level {
            MemoryLevel::LocalDram => 250,
            MemoryLevel::RemoteDram => 450,
            _ => 800,
        };
        AddressEvidence::Hardware(HardwareDetail {
            level,
            latency_cycles: Some(self.random.u32(least_cycles..4 * least_cycles)),
            ..HardwareDetail::default()
        })
    }
}
