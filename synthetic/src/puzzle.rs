//! Makes up small programs whose right diagnosis is known, to score the product on.
//!
//! A program has up to three *families* of objects. Those of one family are used and placed alike,
//! and one function fills them all.

use crate::machine::SyntheticMachine;
use crate::outcome::outcome_under;
use crate::scenario::{
    FirstToucher, ObjectSpec, ObjectUse, PhaseSpec, PhaseWork, Pinning, Scenario,
};
use fastrand::Rng;
use memprof_trace::NodeId;

const MIB: u64 = 1 << 20;
const MILLISECOND: u64 = 1_000_000;
/// Threads are sampled less often where the parallel work would otherwise be shorter than this.
const SHORTEST_SOLVE_NS: u64 = 1000 * MILLISECOND;

impl Scenario {
    /// Makes up a program of 4 to 256 threads on 2 to 8 nodes. It has this many samples, or else
    /// from 50 to 100,000. One program in four is as well placed as it can be.
    pub fn puzzle(seed: u64, samples: Option<u64>) -> Scenario {
        let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let nodes = random.u16(2..=8);
        let workers = log_uniform(u64::from(nodes.max(4)), 256, &mut random) as u32;
        let any_samples = log_uniform(50, 100_000, &mut random);
        let samples = samples.unwrap_or(any_samples);
        let is_well_placed = random.u8(0..4) == 0;

        let pinning = match random.u8(0..8) {
            0 => Pinning::RoundRobin,
            1 | 2 => Pinning::Free,
            3 if !is_well_placed => Pinning::Wandering,
            _ => Pinning::InOrder,
        };
        let mut scenario = Scenario {
            seed,
            machine: random_machine(nodes, workers, &mut random),
            workers,
            pinning,
            period_ns: MILLISECOND.max(SHORTEST_SOLVE_NS * u64::from(workers) / samples),
            idle_threads: random.u32(0..=3),
            objects: Vec::new(),
            phases: random_phases(samples, &mut random),
            waiting_share: random.f64() * 0.05,
            has_hardware_samples: random.u8(0..4) == 0,
            records_faults: random.u8(0..4) > 0,
        };
        for _ in 0..random.u8(1..=3) {
            scenario.add_family(samples, is_well_placed, &mut random);
        }

        // In one machine in four, the fullest node has hardly any room left.
        if random.u8(0..4) == 0 {
            let fullest = outcome_under(&scenario, &[])
                .bytes_by_node
                .into_iter()
                .take(nodes.into())
                .max();
            scenario.machine.node_bytes = fullest.unwrap_or(0) * 6 / 5 + MIB;
        }
        scenario
    }

    fn add_family(&mut self, samples: u64, is_well_placed: bool, random: &mut Rng) {
        let used = self.random_use(samples, is_well_placed, random);
        let first_toucher = match (used, random.u8(0..8)) {
            (ObjectUse::SharedWrites, 0..4) if is_well_placed => FirstToucher::Interleaved,
            _ if is_well_placed => FirstToucher::ItsUser,
            (_, 0) if self.machine.slow_nodes > 0 => {
                FirstToucher::BoundTo(NodeId(self.machine.cpu_nodes))
            }
            (_, 1) => FirstToucher::Interleaved,
            (_, 2) => FirstToucher::ItsUser,
            _ => FirstToucher::MainThread,
        };

        // Each thread's part is larger than its cache.
        let workers = u64::from(self.workers);
        let bytes_for_each_thread = (256 * MIB / workers).clamp(MIB, 8 * MIB);
        let may_be_many = matches!(
            used,
            ObjectUse::Partitioned | ObjectUse::UnevenlyPartitioned
        );
        let count = if may_be_many && random.bool() {
            random.u64(8..=40)
        } else {
            1
        };
        // Only one node's threads use some objects, so those are used the more.
        let is_exclusive = matches!(used, ObjectUse::ByNode(_) | ObjectUse::InTurns(_));
        let heat = random.u64(1000..=2000) * if is_exclusive { 2 } else { 1 };

        let first = self.objects.len();
        let write_share = 0.05 + 0.45 * random.f64();
        for index in first..first + count as usize {
            let blocks_in_a_part = if used == ObjectUse::Private {
                1
            } else {
                workers
            };
            self.objects.push(ObjectSpec {
                name: format!("object_{index}"),
                bytes: bytes_for_each_thread * blocks_in_a_part / count,
                heat: (heat / count) as u32,
                used,
                first_toucher,
                filled_with: Some(first),
                write_share,
            });
        }
    }

    fn random_use(&self, samples: u64, is_well_placed: bool, random: &mut Rng) -> ObjectUse {
        let nodes = self.machine.cpu_nodes;
        let run_ns = samples * self.period_ns / u64::from(self.workers);
        let turn_ns = run_ns / (u64::from(nodes) * random.u64(1..=3));
        // A scheduler would not leave one node's free threads to share its CPUs while others sleep.
        let is_crowded_by_choice =
            self.workers > self.machine.cpus() && self.allowed_cpus(0).len() > 1;
        // No sampling could show turns that pass between two samples of a thread.
        let kinds = match is_well_placed {
            true => 7,
            false if turn_ns < 3 * self.period_ns => 8,
            false => 9,
        };
        match random.u8(0..kinds) {
            0 => ObjectUse::Private,
            1 if is_crowded_by_choice => ObjectUse::Private,
            1 => ObjectUse::ByNode(NodeId(random.u16(..nodes))),
            2 | 3 => ObjectUse::Partitioned,
            4 => ObjectUse::UnevenlyPartitioned,
            5 => ObjectUse::SharedWrites,
            6 => ObjectUse::DynamicChunks,
            7 => ObjectUse::SharedReads,
            _ => ObjectUse::InTurns(turn_ns),
        }
    }
}

fn log_uniform(least: u64, most: u64, random: &mut Rng) -> u64 {
    let ratio = most as f64 / least as f64;
    (least as f64 * ratio.powf(random.f64())).round() as u64
}

/// Most machines have a CPU for each worker. Some have twice as many, and some half as many.
fn random_machine(nodes: u16, workers: u32, random: &mut Rng) -> SyntheticMachine {
    let can_pair_nodes = nodes >= 4 && nodes.is_multiple_of(2);
    let just_enough = workers.div_ceil(nodes.into());
    SyntheticMachine {
        cpu_nodes: nodes,
        nodes_in_a_socket: if can_pair_nodes { random.u16(1..=2) } else { 1 },
        cpus_in_a_node: match random.u8(0..6) {
            0 => just_enough * 2,
            1 => just_enough.div_ceil(2),
            _ => just_enough,
        },
        slow_nodes: random.u16(0..=1),
        node_bytes: 64 << 30,
    }
}

/// The serial fill has up to a tenth of the samples, and half of the programs have a serial check
/// with up to a quarter. In half of them, up to 15% of the work is stolen.
fn random_phases(samples: u64, random: &mut Rng) -> Vec<PhaseSpec> {
    let fill_samples = random.u64(..=samples / 10);
    let check_samples = if random.bool() {
        random.u64(..=samples / 4)
    } else {
        0
    };
    let stolen_share = if random.bool() {
        0.15 * random.f64()
    } else {
        0.0
    };
    let phase = |name: &str, work, samples| PhaseSpec {
        name: name.into(),
        work,
        samples,
    };
    vec![
        phase("fill", PhaseWork::SerialFill, fill_samples),
        phase(
            "solve",
            PhaseWork::Parallel { stolen_share },
            samples - fill_samples - check_samples,
        ),
        phase("check", PhaseWork::SerialCheck, check_samples),
    ]
}
