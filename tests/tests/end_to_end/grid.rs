//! A synthetic run in which 48 threads on two nodes each work on their own part of one grid.

use memprof_synthetic::{
    FirstToucher, ObjectSpec, ObjectUse, PhaseSpec, PhaseWork, Pinning, Scenario, SyntheticMachine,
    write_recording,
};
use memprof_tests::Scratch;

/// With this many small tables besides, no list of the objects is short.
const TABLES: usize = 30;

/// Writes the recording `name`. It also has a large archive that is hardly used.
pub fn write_grid(scratch: &Scratch, name: &str, filled_by: FirstToucher, samples: u64) {
    let in_parts = |name: &str, bytes, heat, first_toucher| ObjectSpec {
        name: name.into(),
        bytes,
        heat,
        used: ObjectUse::Partitioned,
        first_toucher,
        filled_with: None,
        write_share: 0.3,
    };
    let mut objects = vec![
        in_parts("grid", 96 << 20, 10_000, filled_by),
        in_parts("archive", 1 << 30, 1, FirstToucher::ItsUser),
    ];
    for number in 0..TABLES {
        let name = format!("table_{number}");
        objects.push(in_parts(&name, 1 << 20, 2, FirstToucher::MainThread));
    }

    let phase = |name: &str, work, samples| PhaseSpec {
        name: name.into(),
        work,
        samples,
    };
    let scenario = Scenario {
        seed: 1,
        machine: SyntheticMachine {
            cpu_nodes: 2,
            nodes_in_a_socket: 1,
            cpus_in_a_node: 24,
            slow_nodes: 1,
            node_bytes: 64 << 30,
        },
        workers: 48,
        pinning: Pinning::InOrder,
        period_ns: 1_000_000,
        idle_threads: 0,
        objects,
        phases: vec![
            phase("fill", PhaseWork::SerialFill, 600),
            phase("solve", PhaseWork::Parallel { stolen_share: 0.0 }, samples),
        ],
        waiting_share: 0.0,
        has_hardware_samples: false,
        records_faults: true,
    };
    write_recording(&scenario, &scratch.path(name)).unwrap();
}
