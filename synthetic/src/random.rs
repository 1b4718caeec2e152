//! Makes up a scenario of a given size from a seed.

use crate::machine::SyntheticMachine;
use crate::scenario::{
    FirstToucher, ObjectSpec, ObjectUse, PhaseSpec, PhaseWork, Pinning, Scenario,
};
use fastrand::Rng;
use memprof_trace::NodeId;

/// A serial phase has this many times fewer samples than a parallel one.
const SERIAL_DISCOUNT: u64 = 50;
const MILLISECOND: u64 = 1_000_000;

/// How large a made-up scenario is. Every count must be at least 1.
#[derive(Clone, Copy, Debug)]
pub struct ScenarioSize {
    /// How many nodes have CPUs.
    pub nodes: u16,
    /// How many threads work. There must be at least as many as there are nodes.
    pub threads: u32,
    /// How many objects there are.
    pub objects: usize,
    /// How many phases there are.
    pub phases: usize,
    /// Exactly how many samples there are in all.
    pub samples: u64,
}

impl Scenario {
    /// Makes up a scenario, whose objects are used and placed in every way, well and badly. With
    /// several phases, the first is a serial fill, and some later ones are serial checks.
    pub fn random(seed: u64, size: ScenarioSize) -> Scenario {
        let mut random = Rng::with_seed(seed);
        let can_pair_nodes = size.nodes >= 4 && size.nodes.is_multiple_of(2);
        let machine = SyntheticMachine {
            cpu_nodes: size.nodes,
            nodes_in_a_socket: if can_pair_nodes { random.u16(1..=2) } else { 1 },
            cpus_in_a_node: size.threads.div_ceil(size.nodes.into()),
            slow_nodes: random.u16(0..=1),
            node_bytes: 64 << 30,
        };
        let mut objects = Vec::new();
        for index in 0..size.objects {
            objects.push(random_object(index, &machine, size.threads, &mut random));
        }
        Scenario {
            seed,
            machine,
            workers: size.threads,
            pinning: Pinning::InOrder,
            period_ns: MILLISECOND,
            idle_threads: random.u32(0..=2),
            objects,
            phases: random_phases(size, &mut random),
            waiting_share: random.f64() * 0.05,
            has_hardware_samples: false,
            records_faults: true,
        }
    }
}

fn random_object(
    index: usize,
    machine: &SyntheticMachine,
    threads: u32,
    random: &mut Rng,
) -> ObjectSpec {
    let used = match random.u8(0..7) {
        // Every thread must have something to use at all times.
        _ if index == 0 => ObjectUse::Partitioned,
        0 => ObjectUse::Private,
        1 => ObjectUse::ByNode(NodeId(random.u16(..machine.cpu_nodes))),
        2 => ObjectUse::InTurns(random.u64(40..400) * MILLISECOND),
        3 => ObjectUse::SharedReads,
        4 => ObjectUse::SharedWrites,
        _ => ObjectUse::Partitioned,
    };
    let first_toucher = match random.u8(0..8) {
        0 if machine.slow_nodes > 0 => FirstToucher::BoundTo(NodeId(machine.cpu_nodes)),
        1 => FirstToucher::Interleaved,
        2..=4 => FirstToucher::ItsUser,
        _ => FirstToucher::MainThread,
    };
    let all_bytes = random.u64(8..=64) << 20;
    ObjectSpec {
        name: format!("object_{index}"),
        bytes: match used {
            ObjectUse::Private => all_bytes / u64::from(threads),
            _ => all_bytes,
        },
        // Real programs have a few hot objects and many cool ones.
        heat: 1 << random.u32(0..=8),
        used,
        first_toucher,
        filled_with: None,
        write_share: 0.3,
    }
}

fn random_phases(size: ScenarioSize, random: &mut Rng) -> Vec<PhaseSpec> {
    let mut phases = Vec::new();
    let first_parallel = usize::from(size.phases > 1);
    for index in 0..size.phases {
        let (name, work) = if index < first_parallel {
            ("fill", PhaseWork::SerialFill)
        } else if index > first_parallel && random.u8(0..3) == 0 {
            ("check", PhaseWork::SerialCheck)
        } else {
            let stolen_share = if random.bool() { 0.0 } else { 0.05 };
            ("solve", PhaseWork::Parallel { stolen_share })
        };
        let even_share = size.samples / size.phases as u64;
        phases.push(PhaseSpec {
            name: format!("{name}_{index}"),
            work,
            samples: match work {
                PhaseWork::Parallel { .. } => even_share,
                _ => even_share / SERIAL_DISCOUNT,
            },
        });
    }
    let dealt: u64 = phases.iter().map(|phase| phase.samples).sum();
    phases[first_parallel].samples += size.samples - dealt;
    phases
}
