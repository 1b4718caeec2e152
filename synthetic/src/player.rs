//! Plays a scenario out, as the events that the library and the kernel would report, and counts the
//! truth on the way. `start_up.rs` has the events before the first sample.

use crate::code::SyntheticFunction;
use crate::memory::{LaidOutObject, WORD_BYTES, lay_out};
use crate::scenario::{FirstToucher, ObjectUse, PhaseWork, Scenario};
use crate::start_up::{self, RunSink, task};
use crate::truth::Truth;
use fastrand::Rng;
use memprof_trace::sample::{
    Access, AccessOutcome, AddressEvidence, DataAccess, HardwareDetail, KernelRecord, MemoryLevel,
    PageNode,
};
use memprof_trace::{Address, NodeId, Time};
use std::ops::Range;

/// A thread that is at work is sampled this often.
const PERIOD_NS: u64 = 1_000_000;
/// The recorder looks up a sample's page this long after the sample.
const ANSWER_DELAY_NS: u64 = 5_000_000;
/// This share of the accesses to an object that is read and written are writes.
const WRITE_SHARE: f64 = 0.3;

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
        objects,
        random: Rng::with_seed(scenario.seed),
        truth,
        now,
    };
    for phase in 0..scenario.phases.len() {
        player.play_phase(phase, sink);
    }
    start_up::exit(player.now.plus(ANSWER_DELAY_NS), scenario, sink);
    player.truth
}

struct Player<'a> {
    scenario: &'a Scenario,
    objects: Vec<LaidOutObject<'a>>,
    random: Rng,
    truth: Truth,
    now: Time,
}

/// One access that a worker makes.
struct PlannedAccess {
    object: usize,
    address: Address,
    write: bool,
}

impl Player<'_> {
    fn play_phase(&mut self, phase: usize, sink: &mut impl RunSink) {
        let spec = &self.scenario.phases[phase];
        let workers = match spec.work {
            PhaseWork::Parallel { .. } => self.scenario.workers,
            PhaseWork::SerialFill | PhaseWork::SerialCheck => 1,
        };
        let heats = self.running_heat(spec.work);
        let start = self.now;
        for index in 0..spec.samples {
            // The workers' timers fire one after another, evenly through each period.
            self.now = start.plus((index + 1) * PERIOD_NS / u64::from(workers));
            let worker = (index % u64::from(workers)) as u32;
            let access = self.choose_access(worker, spec.work, &heats);
            let record = self.sample(worker, phase, access);
            sink.kernel_record(self.now, record);
        }
    }

    /// Returns the running total of the objects' heat, which is each one's relative share of the
    /// accesses. A serial fill skips an object whose pages are first touched by their own users.
    fn running_heat(&self, work: PhaseWork) -> Vec<u64> {
        let mut sums = Vec::new();
        let mut sum = 0;
        for object in &self.scenario.objects {
            let is_left_to_its_users =
                work == PhaseWork::SerialFill && object.first_toucher == FirstToucher::ItsUser;
            if !is_left_to_its_users {
                sum += u64::from(object.heat);
            }
            sums.push(sum);
        }
        sums
    }

    /// Returns `None` if the worker is waiting.
    fn choose_access(
        &mut self,
        worker: u32,
        work: PhaseWork,
        heats: &[u64],
    ) -> Option<PlannedAccess> {
        let all_heat = *heats.last()?;
        if all_heat == 0 || self.random.f64() < self.scenario.waiting_share {
            return None;
        }
        // This ends, because a scenario must have an object that every worker may use.
        loop {
            let point = self.random.u64(..all_heat);
            let object = heats.partition_point(|&sum| sum <= point);
            let Some(addresses) = self.addresses_in_use(object, worker, work) else {
                continue;
            };
            let word = self
                .random
                .u64(..(addresses.end - addresses.start) / WORD_BYTES);
            let write = match (work, self.objects[object].spec.used) {
                (PhaseWork::SerialFill, _) => true,
                (PhaseWork::SerialCheck, _) | (_, ObjectUse::SharedReads) => false,
                (_, ObjectUse::FalselyShared) => true,
                _ => self.random.f64() < WRITE_SHARE,
            };
            return Some(PlannedAccess {
                object,
                address: Address(addresses.start + word * WORD_BYTES),
                write,
            });
        }
    }

    /// Returns the part of an object that a worker is using now, if it uses any.
    fn addresses_in_use(
        &mut self,
        object: usize,
        worker: u32,
        work: PhaseWork,
    ) -> Option<Range<u64>> {
        let object = &self.objects[object];
        let PhaseWork::Parallel { stolen_share } = work else {
            return Some(object.whole());
        };
        let node = self.scenario.node_of(worker);
        match object.spec.used {
            ObjectUse::Private | ObjectUse::Partitioned if self.random.f64() < stolen_share => {
                Some(object.whole())
            }
            ObjectUse::Private | ObjectUse::Partitioned | ObjectUse::FalselyShared => {
                Some(object.part(worker))
            }
            ObjectUse::ByNode(user) => (node == user).then(|| object.whole()),
            ObjectUse::InTurns(turn_ns) => {
                let user = self.now.0 / turn_ns % u64::from(self.scenario.machine.cpu_nodes);
                (u64::from(node.0) == user).then(|| object.whole())
            }
            ObjectUse::SharedReads | ObjectUse::SharedWrites => Some(object.whole()),
        }
    }

    /// Counts one sample, and returns the record that the recorder would make of it.
    fn sample(&mut self, worker: u32, phase: usize, access: Option<PlannedAccess>) -> KernelRecord {
        self.truth.samples_by_worker[worker as usize] += 1;
        let phase = SyntheticFunction::Phase(phase);
        let main = SyntheticFunction::Main.return_address();
        let (stack, outcome) = match access {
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
            stack,
            period: PERIOD_NS,
            outcome,
        };
        KernelRecord::Access(task(self.scenario, worker), sample)
    }

    fn count(&mut self, worker: u32, access: PlannedAccess) -> DataAccess {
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
