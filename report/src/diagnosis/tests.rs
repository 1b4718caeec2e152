//! Diagnosis on synthetic profiles: two threads, each on its own node, and one object that lies on node 0.

use super::{Diagnosis, Pattern, View};
use memprof_profile::*;
use memprof_trace::sample::{AddressEvidence, Setup};
use memprof_trace::topology::{Node, NodeKind, Topology};
use memprof_trace::*;

const BYTES: u64 = 64 << 20;

/// The thread, the instance, the offset and whether it writes.
type Step = (u32, u32, u64, bool);

fn scattered(step: u64) -> u64 {
    fastrand::Rng::with_seed(step.wrapping_mul(0x9e37_79b9_7f4a_7c15)).u64(..BYTES)
}

fn diagnose(samples: u64, size: u64, step: impl Fn(u64) -> Step) -> Diagnosis {
    let node = |id: u16| Node {
        id: NodeId(id),
        kind: NodeKind::Dram,
        cpus: vec![CpuId(id.into())],
        memory_bytes: None,
        tier: None,
        socket: None,
        local_memory: Some(NodeId(id)),
        distances: Vec::new(),
        firmware: Default::default(),
    };
    let topology = Topology {
        nodes: vec![node(0), node(1)],
        cache_bytes: Some(32 << 20),
    };
    let sample = |index: u64| {
        let (thread, instance, offset, write) = step(index);
        let (cpu_node, page_node) = (Some(NodeId(thread as u16)), Some(NodeId(0)));
        Sample {
            time: Time(index * 500_000),
            weight: 1,
            thread: ThreadId(thread),
            cpu: Some(CpuId(thread)),
            cpu_node,
            stack: StackId::default(),
            instance,
            address: Address(u64::from(instance) * size + offset % size),
            is_exact: true,
            write,
            period: 1,
            evidence: AddressEvidence::Stalled,
            page_node,
            locality: topology.locality(cpu_node, page_node),
            locality_for_cost: topology.locality(cpu_node, page_node),
            first_touch: None,
        }
    };
    let mut profile = Profile::default();

    profile.samples = (0..samples).map(sample).collect();
    profile.runs = vec![Run {
        setup: Setup {
            topology,
            ..Setup::default()
        },
        ..Run::default()
    }];
    profile.processes = vec![Process::default()];
    profile.threads = (0..2)
        .map(|cpu| Thread {
            allowed_cpus: vec![CpuId(cpu)],
            ..Thread::default()
        })
        .collect();
    profile.objects = vec![Object::default()];
    profile.instances = (0..2)
        .map(|index| Instance {
            start: Address(index * size),
            size,
            ..Instance::default()
        })
        .collect();

    Diagnosis::new(&profile, View::measured(&profile))
}

fn pattern_and_advice(step: impl Fn(u64) -> Step) -> (Pattern, &'static str) {
    let diagnosis = diagnose(2000, BYTES, step);
    (
        diagnosis.verdict(0).pattern,
        diagnosis
            .advice(0)
            .first()
            .map_or("", |advice| advice.action),
    )
}

#[test]
fn each_pattern_gets_its_advice() {
    let both = |step: u64| step as u32 % 2;
    assert_eq!(
        pattern_and_advice(|step| (0, 0, scattered(step), true)),
        (Pattern::Local, "")
    );
    assert_eq!(
        pattern_and_advice(|step| (1, 0, scattered(step), true)),
        (Pattern::RemoteAfterAllocation, "bind")
    );
    assert_eq!(
        pattern_and_advice(|step| (both(step / 100), 0, scattered(step), true)),
        (Pattern::Alternating, "pin-threads")
    );
    assert_eq!(
        pattern_and_advice(|step| (both(step), 0, scattered(step), false)),
        (Pattern::ConcurrentReadMostly, "replicate")
    );
    assert_eq!(
        pattern_and_advice(|step| (both(step), 0, scattered(step), step % 7 == 0)),
        (Pattern::ConcurrentReadWrite, "interleave")
    );
    let own_half = |step: u64| {
        (
            both(step),
            0,
            step % 2 * BYTES / 2 + scattered(step) / 2,
            true,
        )
    };
    assert_eq!(
        pattern_and_advice(own_half),
        (Pattern::Partitioned, "parallel-first-touch")
    );
}

#[test]
fn a_table_that_is_written_for_a_third_of_the_run_is_still_read_mostly() {
    assert_eq!(
        pattern_and_advice(|step| (step as u32 % 2, 0, scattered(step), step < 700)).0,
        Pattern::ConcurrentReadMostly
    );
}

#[test]
fn blocks_that_are_each_private_are_not_shared() {
    assert_eq!(
        pattern_and_advice(|step| (step as u32 % 2, step as u32 % 2, scattered(step), true)).0,
        Pattern::RemoteAfterAllocation
    );
}

#[test]
fn few_samples_are_insufficient_data() {
    let diagnosis = diagnose(20, BYTES, |step| (1, 0, scattered(step), true));
    assert!(
        diagnosis.verdict(0).pattern == Pattern::InsufficientData && diagnosis.findings.is_empty()
    );
}

#[test]
fn a_small_read_only_table_lives_in_the_cache() {
    let diagnosis = diagnose(2000, 4096, |step| (1, 0, scattered(step), false));
    assert!(diagnosis.verdict(0).cache_resident && diagnosis.findings.is_empty());
}

#[test]
fn false_sharing_is_told_from_true() {
    let names = |stride: u64| -> Vec<_> {
        diagnose(2000, 64, |step| {
            (step as u32 % 2, 0, step % 2 * stride, true)
        })
        .findings
        .iter()
        .map(|finding| finding.name())
        .collect()
    };
    assert!(names(8).contains(&"false-sharing") && !names(8).contains(&"true-sharing"));
    assert!(names(0).contains(&"true-sharing") && !names(0).contains(&"false-sharing"));
}
