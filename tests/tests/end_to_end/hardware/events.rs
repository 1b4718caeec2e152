//! These tests check which perf events are chosen for each generation of CPU, and what is tried or
//! said when the kernel refuses one.

use super::pmus::{MemoryEvents, Pmus};
use memprof_sampler::decode::field::{
    ADDR, CALLCHAIN, DATA_SRC, RAW, REGS_INTR, WEIGHT, WEIGHT_STRUCT,
};
use memprof_sampler::event_specs::{self, EventSpec, Permissions, Role, SampleRate, Tuning};
use memprof_tests::*;
use memprof_trace::CpuId;

const CORE_PMU_TYPE: u32 = 4;
const ATOM_PMU_TYPE: u32 = 10;
const IBS_PMU_TYPE: u32 = 11;

const BIG_CORE: MemoryEvents = MemoryEvents {
    loads: "event=0xcd,umask=0x1,ldlat=3",
    stores: "event=0xcd,umask=0x2",
    auxiliary: None,
};
const HASWELL_CORE: MemoryEvents = MemoryEvents {
    stores: "event=0xd0,umask=0x82",
    ..BIG_CORE
};
const GOLDEN_COVE_CORE: MemoryEvents = MemoryEvents {
    auxiliary: Some("event=0x03,umask=0x82"),
    ..BIG_CORE
};
const ATOM_CORE: MemoryEvents = MemoryEvents {
    loads: "event=0xd0,umask=0x5,ldlat=3",
    stores: "event=0xd0,umask=0x6",
    auxiliary: None,
};
/// The `config` of Golden Cove's auxiliary event.
const AUXILIARY_CONFIG: u64 = 0x8203;

/// What some Intel CPUs describe in sysfs, and the `config` of each event that must be opened.
struct IntelGeneration {
    names: &'static str,
    events: MemoryEvents,
    load_config: u64,
    store_config: u64,
    leader_config: Option<u64>,
}

const INTEL_GENERATIONS: [IntelGeneration; 5] = [
    IntelGeneration {
        names: "Sandy Bridge, Ivy Bridge",
        events: BIG_CORE,
        load_config: 0x1cd,
        store_config: 0x2cd,
        leader_config: None,
    },
    IntelGeneration {
        names: "Haswell to Ice Lake",
        events: HASWELL_CORE,
        load_config: 0x1cd,
        store_config: 0x82d0,
        leader_config: None,
    },
    IntelGeneration {
        names: "Sapphire Rapids, Emerald Rapids",
        events: GOLDEN_COVE_CORE,
        load_config: 0x1cd,
        store_config: 0x2cd,
        leader_config: Some(AUXILIARY_CONFIG),
    },
    IntelGeneration {
        names: "Granite Rapids",
        events: BIG_CORE,
        load_config: 0x1cd,
        store_config: 0x2cd,
        leader_config: None,
    },
    IntelGeneration {
        names: "Sierra Forest",
        events: ATOM_CORE,
        load_config: 0x5d0,
        store_config: 0x6d0,
        leader_config: None,
    },
];

#[test]
fn each_intel_generation_gets_its_attributes() {
    const NEEDED_FIELDS: u64 = ADDR | DATA_SRC | WEIGHT_STRUCT | REGS_INTR;
    let tuning = Tuning {
        min_latency: Some(64),
        frequency: Some(500),
        ..Tuning::default()
    };
    for generation in INTEL_GENERATIONS {
        let names = generation.names;
        let pmus = Pmus::default();
        pmus.add_intel_core("cpu", CORE_PMU_TYPE, generation.events);

        let planned = event_specs::pebs(&pmus.folder(), tuning).unwrap();
        let [loads, stores] = &planned[..] else {
            panic!("{names}: {} events", planned.len());
        };
        assert_eq!(loads.role, Role::Load, "{names}");
        assert_eq!(loads.config, [generation.load_config, 64, 0], "{names}");
        assert_eq!(loads.leader_config, generation.leader_config, "{names}");
        assert_eq!(stores.role, Role::Store, "{names}");
        assert_eq!(stores.config, [generation.store_config, 0, 0], "{names}");
        assert_eq!(stores.leader_config, None, "{names}");

        for event in planned {
            assert_eq!(event.pmu_type, CORE_PMU_TYPE);
            assert_eq!(event.precise, 2);
            assert_eq!(event.rate, SampleRate::PerSecond(500));
            assert_eq!(event.layout.fields & NEEDED_FIELDS, NEEDED_FIELDS);
        }
    }
}

#[test]
fn hybrid_parts_get_events_for_each_kind_of_core() {
    const DEFAULT_MIN_LATENCY: u64 = 30;
    // The first are Alder and Raptor Lake. The second are Meteor, Lunar and Arrow Lake.
    for (big_core, leader_config) in [(GOLDEN_COVE_CORE, Some(AUXILIARY_CONFIG)), (BIG_CORE, None)]
    {
        let pmus = Pmus::default();
        pmus.add_intel_core("cpu_core", CORE_PMU_TYPE, big_core);
        pmus.set("cpu_core", "cpus", "0-1");
        pmus.add_intel_core("cpu_atom", ATOM_PMU_TYPE, ATOM_CORE);
        pmus.set("cpu_atom", "cpus", "2");

        let mut loads = event_specs::pebs(&pmus.folder(), Tuning::default()).unwrap();
        loads.retain(|event| event.role == Role::Load);
        let [big, small] = &loads[..] else {
            panic!("{} events for loads", loads.len());
        };
        assert_eq!(big.pmu_type, CORE_PMU_TYPE);
        assert_eq!(big.config, [0x1cd, DEFAULT_MIN_LATENCY, 0]);
        assert_eq!(big.cpus, Some(vec![CpuId(0), CpuId(1)]));
        assert_eq!(big.leader_config, leader_config);

        assert_eq!(small.pmu_type, ATOM_PMU_TYPE);
        assert_eq!(small.config, [0x5d0, DEFAULT_MIN_LATENCY, 0]);
        assert_eq!(small.cpus, Some(vec![CpuId(2)]));
        assert_eq!(small.leader_config, None);
    }
}

/// What an IBS PMU can do. Each level can also do all that the earlier ones can.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum IbsLevel {
    Basic,
    CountsOperations,
    FiltersL3Misses,
    FiltersKernel,
    FiltersLatency,
}

fn plan_ibs(level: IbsLevel, tuning: Tuning) -> Result<EventSpec, String> {
    let pmus = Pmus::default();
    pmus.add("ibs_op", IBS_PMU_TYPE);
    for (first_level, file, format) in [
        (IbsLevel::CountsOperations, "format/cnt_ctl", "config:19"),
        (IbsLevel::FiltersL3Misses, "format/l3missonly", "config:16"),
        (IbsLevel::FiltersKernel, "format/swfilt", "config2:0"),
        (IbsLevel::FiltersLatency, "format/ldlat", "config1:0-11"),
    ] {
        if level >= first_level {
            pmus.set("ibs_op", file, format);
        }
    }
    let mut events = event_specs::ibs(&pmus.folder(), tuning)?;
    Ok(events.remove(0))
}

fn only_l3_misses() -> Tuning {
    Tuning {
        l3_miss_only: true,
        ..Tuning::default()
    }
}

fn only_slower_than(cycles: u16) -> Tuning {
    Tuning {
        min_latency: Some(cycles),
        ..Tuning::default()
    }
}

#[test]
fn ibs_uses_what_each_kernel_and_generation_has() {
    use IbsLevel::*;
    const COUNT_OPERATIONS: u64 = 1 << 19;
    const L3_MISS_ONLY: u64 = 1 << 16;
    for (level, tuning, config) in [
        (Basic, Tuning::default(), [0, 0, 0]),
        (
            CountsOperations,
            Tuning::default(),
            [COUNT_OPERATIONS, 0, 0],
        ),
        (
            FiltersL3Misses,
            only_l3_misses(),
            [COUNT_OPERATIONS | L3_MISS_ONLY, 0, 0],
        ),
        (FiltersKernel, Tuning::default(), [COUNT_OPERATIONS, 0, 1]),
        (
            FiltersLatency,
            only_slower_than(256),
            [COUNT_OPERATIONS, 256, 1],
        ),
    ] {
        let event = plan_ibs(level, tuning).unwrap();
        assert_eq!(event.pmu_type, IBS_PMU_TYPE);
        assert_eq!(event.config, config);
        assert_eq!(event.user_only, level >= FiltersKernel);
        assert_eq!(event.precise, 0);
        assert_eq!(event.layout.fields & (RAW | CALLCHAIN), RAW | CALLCHAIN);
    }

    for (level, tuning, words) in [
        (CountsOperations, only_l3_misses(), "Zen 4"),
        (FiltersKernel, only_slower_than(256), "Zen 5"),
        (FiltersLatency, only_slower_than(30), "128 to 2048"),
    ] {
        assert_contains(&plan_ibs(level, tuning).unwrap_err(), words);
    }
}

const USUAL_PERMISSIONS: Permissions = Permissions {
    paranoid: Some(2),
    max_sample_rate: Some(100_000),
    has_seccomp_filter: false,
};

fn retry(event: &EventSpec, errno: i32) -> Option<EventSpec> {
    event_specs::retry(event, errno, USUAL_PERMISSIONS)
}

fn pebs_loads() -> EventSpec {
    let pmus = Pmus::default();
    pmus.add_intel_core("cpu", CORE_PMU_TYPE, BIG_CORE);
    let mut events = event_specs::pebs(&pmus.folder(), Tuning::default()).unwrap();
    events.remove(0)
}

#[test]
fn some_errnos_lead_to_a_retry() {
    let loads = pebs_loads();
    let with_leader = retry(&loads, libc::ENODATA).unwrap();
    assert_eq!(with_leader.leader_config, Some(AUXILIARY_CONFIG));
    assert_eq!(retry(&loads, libc::EOPNOTSUPP).unwrap().precise, 1);

    let with_old_weight = retry(&loads, libc::EINVAL).unwrap();
    assert_eq!(
        with_old_weight.layout.fields & (WEIGHT | WEIGHT_STRUCT),
        WEIGHT
    );
    assert_eq!(with_old_weight.precise, 2);
    let less_precise = retry(&with_old_weight, libc::EINVAL).unwrap();
    assert_eq!(
        less_precise.layout.fields & (WEIGHT | WEIGHT_STRUCT),
        WEIGHT
    );
    assert_eq!(less_precise.precise, 1);
    assert!(retry(&less_precise, libc::EINVAL).is_none());

    let low_rate_limit = Permissions {
        max_sample_rate: Some(1000),
        ..USUAL_PERMISSIONS
    };
    let slower = event_specs::retry(&loads, libc::EINVAL, low_rate_limit).unwrap();
    assert_eq!(slower.rate, SampleRate::PerSecond(1000));
}

#[test]
fn other_errnos_lead_to_a_remedy() {
    let loads = pebs_loads();
    let for_a_task = plan_ibs(IbsLevel::CountsOperations, Tuning::default()).unwrap();
    let for_each_cpu = retry(&for_a_task, libc::EINVAL).unwrap();
    assert!(for_each_cpu.system_wide);
    assert!(retry(&for_each_cpu, libc::EINVAL).is_none());

    let sysctl = "is 4; run `sudo sysctl kernel.perf_event_paranoid=2`";
    for (event, errno, paranoid, words) in [
        (&for_a_task, libc::EACCES, 2, "perf_event_paranoid=1`"),
        (&for_each_cpu, libc::EACCES, 2, "perf_event_paranoid=0`"),
        (&loads, libc::EACCES, 4, sysctl),
        (&loads, libc::ENOENT, 2, "does not have this event"),
        (&loads, libc::EMFILE, 2, "ulimit -Hn"),
        (&loads, libc::EBUSY, 2, "stop that profiler"),
    ] {
        let permissions = Permissions {
            paranoid: Some(paranoid),
            ..USUAL_PERMISSIONS
        };
        assert_contains(&event_specs::explain(event, errno, permissions), words);
        assert!(retry(event, errno).is_none(), "{words}");
    }
}

#[test]
fn a_third_kind_of_core_gets_events_too() {
    let pmus = Pmus::default();
    for (pmu, cpus) in [("cpu_core", "0"), ("cpu_atom", "1"), ("cpu_lowpower", "2")] {
        pmus.add_intel_core(pmu, ATOM_PMU_TYPE, ATOM_CORE);
        pmus.set(pmu, "cpus", cpus);
    }
    let events = event_specs::pebs(&pmus.folder(), Tuning::default()).unwrap();
    let is_for_low_power = |event: &&EventSpec| event.cpus == Some(vec![CpuId(2)]);
    assert_eq!(events.iter().filter(is_for_low_power).count(), 2);
}

#[test]
fn a_kernel_that_does_not_know_an_intel_cpu_is_named_as_the_cause() {
    let pmus = Pmus::default();
    pmus.add("cpu", CORE_PMU_TYPE);
    pmus.set("cpu", "caps/pmu_name", "generic_arch_v5+");
    let reason = event_specs::pebs(&pmus.folder(), Tuning::default()).unwrap_err();
    assert_contains(&reason, "this kernel is older than the CPU");
}

#[test]
fn many_cpus_share_160_000_samples_a_second() {
    let pmus = Pmus::default();
    pmus.add_intel_core("cpu", CORE_PMU_TYPE, BIG_CORE);
    let on = |cpus| Tuning {
        cpus: Some(cpus),
        ..Tuning::default()
    };
    let pebs_rate = |cpus| event_specs::pebs(&pmus.folder(), on(cpus)).unwrap()[0].rate;
    assert_eq!(pebs_rate(8), SampleRate::PerSecond(3989));
    assert_eq!(pebs_rate(224), SampleRate::PerSecond(357));
    assert_eq!(
        plan_ibs(IbsLevel::Basic, on(256)).unwrap().rate,
        SampleRate::PerSecond(625)
    );
}
