//! Tests the diagnosis on made-up profiles: two threads, each on its own node, and one object that
//! lies on node 0.

use super::{
    Advice, Diagnosis, FindingDetail, HugePageSetting, ImaginedMachine, Pattern, PlacementOrigin,
    Topic,
};
use crate::analysis::{Analysis, Prediction};
use memprof_profile::{Frame, Instance, Object, Process, Profile, Run, Sample, Tally, Thread};
use memprof_trace::sample::AddressEvidence;
use memprof_trace::symbols::SourceFrame;
use memprof_trace::topology::{Node, NodeKind, Topology};
use memprof_trace::{Address, CpuId, NodeId, StackId, ThreadId, Time};

const BYTES: u64 = 64 << 20;
const SAMPLES: u64 = 2000;

/// What one sample does. Thread 0 is on node 0, and thread 1 on node 1.
#[derive(Clone, Copy)]
struct Touch {
    thread: u64,
    block: u64,
    offset: u64,
    write: bool,
    weight: u64,
}

/// Returns a read of a place in the first block that `step` picks at random.
fn read(thread: u64, step: u64) -> Touch {
    let mut random = fastrand::Rng::with_seed(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    Touch {
        thread,
        block: 0,
        offset: random.u64(..BYTES),
        write: false,
        weight: 1,
    }
}

fn write(thread: u64, step: u64) -> Touch {
    Touch {
        write: true,
        ..read(thread, step)
    }
}

fn node(id: u16) -> Node {
    Node {
        id: NodeId(id),
        kind: NodeKind::Dram,
        cpus: vec![CpuId(id.into()), CpuId(u32::from(id) + 2)],
        memory_bytes: None,
        tier: None,
        socket: None,
        local_memory: Some(NodeId(id)),
        distances: Vec::new(),
        firmware: Default::default(),
    }
}

fn sample(step: u64, touch: Touch, block_bytes: u64, topology: &Topology) -> Sample {
    let cpu_node = Some(NodeId(touch.thread as u16));
    let page_node = Some(NodeId(0));
    Sample {
        typed_access: Default::default(),
        time: Time(step * 500_000),
        weight: touch.weight,
        thread: ThreadId(touch.thread as u32),
        cpu: Some(CpuId(touch.thread as u32)),
        cpu_node,
        stack: StackId::default(),
        instance: touch.block as u32,
        address: Address(touch.block * block_bytes + touch.offset % block_bytes),
        is_exact: true,
        write: touch.write,
        period: 1,
        evidence: AddressEvidence::Stalled,
        page_node,
        locality: topology.locality(cpu_node, page_node),
        locality_for_cost: topology.locality(cpu_node, page_node),
        first_touch: None,
    }
}

fn profile_of(samples: u64, block_bytes: u64, touch_at: impl Fn(u64) -> Touch) -> Profile {
    let mut run = Run::default();
    run.setup.topology = Topology {
        nodes: vec![node(0), node(1)],
        cache_bytes: Some(32 << 20),
    };

    let mut profile = Profile::default();
    for step in 0..samples {
        profile.samples.push(sample(
            step,
            touch_at(step),
            block_bytes,
            &run.setup.topology,
        ));
    }
    for index in 0..2 {
        let own = || {
            profile
                .samples
                .iter()
                .filter(|sample| sample.thread.0 == index)
        };
        let tally = Tally::of(own());
        profile.threads.push(Thread {
            samples: tally.samples,
            places: tally.places,
            last_sampled: own().map(|sample| sample.time).max().unwrap_or_default(),
            allowed_cpus: vec![CpuId(index)],
            ..Thread::default()
        });
        profile.instances.push(Instance {
            start: Address(u64::from(index) * block_bytes),
            size: block_bytes,
            ..Instance::default()
        });
    }
    profile.total = Tally::of(&profile.samples);
    profile.runs.push(run);
    profile.processes.push(Process::default());
    profile.objects.push(Object::default());
    profile
}

fn diagnose(samples: u64, block_bytes: u64, touch_at: impl Fn(u64) -> Touch) -> Diagnosis {
    let profile = profile_of(samples, block_bytes, touch_at);
    Analysis::new(&profile, Prediction::Off).measured
}

fn pattern_of(touch_at: impl Fn(u64) -> Touch) -> Pattern {
    diagnose(SAMPLES, BYTES, touch_at).verdict(0).pattern
}

#[track_caller]
fn assert_advised(touch_at: impl Fn(u64) -> Touch, pattern: Pattern, advice: Option<Advice>) {
    let diagnosis = diagnose(SAMPLES, BYTES, touch_at);
    assert_eq!(diagnosis.verdict(0).pattern, pattern);
    assert_eq!(diagnosis.advice_for(0).next(), advice.as_ref());
}

#[test]
fn each_pattern_gets_its_advice() {
    assert_advised(|step| write(0, step), Pattern::Local, None);
    assert_advised(
        |step| write(1, step),
        Pattern::RemoteAfterAllocation,
        Some(Advice::Bind {
            users: vec![NodeId(1)],
        }),
    );
    assert_advised(
        |step| write(step / 100 % 2, step),
        Pattern::Alternating,
        Some(Advice::PinTurnTakersTogether),
    );
    assert_advised(
        |step| read(step % 2, step),
        Pattern::ConcurrentReadMostly,
        Some(Advice::Replicate),
    );
    assert_advised(
        |step| Touch {
            write: step % 7 == 0,
            ..read(step % 2, step)
        },
        Pattern::ConcurrentReadWrite,
        Some(Advice::Interleave),
    );
    assert_advised(
        write_to_own_half,
        Pattern::Partitioned,
        Some(Advice::ParallelFirstTouch {
            hindrance: None,
            needs_small_pages: false,
        }),
    );
}

fn write_to_own_half(step: u64) -> Touch {
    let mut touch = write(step % 2, step);
    touch.offset = touch.thread * BYTES / 2 + touch.offset / 2;
    touch
}

/// Adds the call stack in which `caller` calls `update`.
fn stack_through(profile: &mut Profile, caller: &str) -> StackId {
    let mut stack = StackId::default();
    for function in [caller, "update"] {
        let source = SourceFrame {
            function: Some(function.to_owned()),
            ..SourceFrame::default()
        };
        let frame = profile.stacks.add_frame(Frame {
            source,
            ..Frame::default()
        });
        stack = profile.stacks.add_stack(stack, frame);
    }
    stack
}

/// Returns the pattern when, in each round, both threads are in `solve` for a while, and then
/// thread 1 goes on alone in `later_work`. Nearly all of its accesses are made alone.
fn pattern_with_lone(later_work: &str) -> Pattern {
    const ROUND: u64 = 200;
    let is_alone = |step: u64| step % ROUND >= ROUND / 2;
    let mut profile = profile_of(SAMPLES, BYTES, |step| {
        let is_remote = is_alone(step) || step % ROUND % 25 == 1;
        write_to_own_half(2 * step + u64::from(is_remote))
    });

    let solving = stack_through(&mut profile, "solve");
    let later = stack_through(&mut profile, later_work);
    for (step, sample) in (0..).zip(&mut profile.samples) {
        sample.stack = if is_alone(step) { later } else { solving };
    }
    let diagnosis = Analysis::new(&profile, Prediction::Off).measured;
    diagnosis.verdict(0).pattern
}

#[test]
fn a_thread_that_finishes_parallel_work_alone_counts_and_a_serial_check_does_not() {
    assert_eq!(pattern_with_lone("solve"), Pattern::Partitioned);
    assert_eq!(pattern_with_lone("check"), Pattern::Local);
}

#[test]
fn a_table_that_is_written_for_a_third_of_the_run_is_still_read_mostly() {
    let pattern = pattern_of(|step| Touch {
        write: step < 700,
        ..read(step % 2, step)
    });
    assert_eq!(pattern, Pattern::ConcurrentReadMostly);
}

#[test]
fn blocks_that_are_each_private_are_not_shared() {
    let pattern = pattern_of(|step| Touch {
        block: step % 2,
        ..write(step % 2, step)
    });
    assert_eq!(pattern, Pattern::RemoteAfterAllocation);
}

#[test]
fn few_samples_are_insufficient_data_however_many_they_stand_for() {
    for weight in [1, 1000] {
        let diagnosis = diagnose(20, BYTES, |step| Touch {
            weight,
            ..write(1, step)
        });
        assert_eq!(diagnosis.verdict(0).pattern, Pattern::InsufficientData);
        assert!(diagnosis.findings.is_empty());
    }
}

#[test]
fn set_up_that_is_most_of_the_kept_samples_but_little_of_the_run_is_left_out() {
    const STEADY_SAMPLES: u64 = 200;
    const WEIGHT: u64 = 500;
    let diagnosis = diagnose(SAMPLES, BYTES, |step| {
        if step < SAMPLES - STEADY_SAMPLES {
            write(0, step)
        } else {
            Touch {
                weight: WEIGHT,
                ..write(1, step)
            }
        }
    });

    assert_eq!(diagnosis.verdict(0).pattern, Pattern::RemoteAfterAllocation);
    let evidence = diagnosis.findings[0].evidence;
    assert_eq!(evidence.part, STEADY_SAMPLES * WEIGHT);
    assert_eq!(evidence.share(), 1.0);
    assert_eq!(evidence.observed, STEADY_SAMPLES);
}

#[test]
fn a_small_read_only_table_lives_in_the_cache() {
    let diagnosis = diagnose(SAMPLES, 4096, |step| read(1, step));
    assert!(diagnosis.verdict(0).cache_resident);
    assert!(diagnosis.findings.is_empty());
}

/// Returns what is found when the object is one cache line.
fn topics_of_a_line(touch_at: impl Fn(u64) -> Touch) -> Vec<Topic> {
    let findings = diagnose(SAMPLES, 64, touch_at).findings;
    findings.iter().map(|finding| finding.topic()).collect()
}

/// Returns what is found when two threads write to one cache line, this many bytes apart.
fn topics_of_writes_apart_by(bytes: u64) -> Vec<Topic> {
    topics_of_a_line(|step| Touch {
        offset: step % 2 * bytes,
        ..write(step % 2, step)
    })
}

#[test]
fn false_sharing_is_told_from_true() {
    let apart = topics_of_writes_apart_by(8);
    assert!(apart.contains(&Topic::FalseSharing));
    assert!(!apart.contains(&Topic::TrueSharing));

    let together = topics_of_writes_apart_by(0);
    assert!(together.contains(&Topic::TrueSharing));
    assert!(!together.contains(&Topic::FalseSharing));
}

#[test]
fn a_buffer_that_one_thread_refills_for_both_is_truly_shared_though_few_writes_are_sampled() {
    let topics = topics_of_a_line(|step| Touch {
        write: step % 300 == 0,
        ..read(step % 2, step)
    });
    assert!(topics.contains(&Topic::TrueSharing));
    assert!(!topics.contains(&Topic::FalseSharing));
}

#[test]
fn a_constant_beside_a_counter_is_falsely_shared_though_the_counters_owner_reads_it_too() {
    let topics = topics_of_a_line(|step| {
        let counts = step % 300 == 0;
        Touch {
            offset: if counts { 8 } else { 0 },
            write: counts,
            ..read(step % 2, step)
        }
    });
    assert!(topics.contains(&Topic::FalseSharing));
    assert!(!topics.contains(&Topic::TrueSharing));
}

/// Returns how a prediction says that a block of thread 0 was placed, with no page fault to go by.
fn predicted_origin(block_bytes: u64) -> PlacementOrigin {
    let mut profile = profile_of(SAMPLES, block_bytes, |step| read(step % 2, step));
    profile.instances[0].allocating_thread = Some(ThreadId(0));
    let machine = ImaginedMachine {
        nodes: 2,
        huge_pages: HugePageSetting::AsRecorded,
    };
    let predicted = Analysis::new(&profile, Prediction::For(machine)).predicted;
    match &predicted.unwrap().findings[0].detail {
        FindingDetail::Placement(misplacement) => misplacement.origin.clone(),
        _ => panic!("the first finding must be about placement"),
    }
}

#[test]
fn a_prediction_blames_the_allocator_only_if_it_gave_it_the_pages() {
    let by_allocator = PlacementOrigin::InferredFromAllocator(ThreadId(0));
    assert_eq!(predicted_origin(8 << 20), by_allocator);
    assert_eq!(
        predicted_origin(BYTES),
        PlacementOrigin::InferredFromSamples
    );
}
