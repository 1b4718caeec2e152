//! PEBS and IBS without a PMU: synthetic sysfs trees and records, and the real kernel's page-fault event standing in.

use crate::topology::write;
use memprof_sampler::decode::field::{ADDR, DATA_SRC, RAW, WEIGHT, WEIGHT_STRUCT};
use memprof_sampler::decode::{data_source, ibs};
use memprof_sampler::event_specs::{self, EventSpec, Permissions, Rate, Role, Tuning};
use memprof_tests::*;
use memprof_trace::CpuId;
use memprof_trace::sample::MemoryLevel::{self, *};
use std::path::Path;

fn pmu(devices: &Path, name: &str, number: u32, files: &[(&str, &str)]) {
    write(devices, &format!("{name}/type"), &number.to_string());
    files
        .iter()
        .for_each(|(file, text)| write(devices, &format!("{name}/{file}"), text));
}

fn core(
    devices: &Path,
    name: &str,
    number: u32,
    [loads, stores]: [&str; 2],
    more: &[(&str, &str)],
) {
    let formats = [
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
        ("format/ldlat", "config1:0-15"),
        ("caps/max_precise", "3"),
    ];
    pmu(
        devices,
        name,
        number,
        &[
            &formats[..],
            &[("events/mem-loads", loads), ("events/mem-stores", stores)],
            more,
        ]
        .concat(),
    );
}

const LOADS: &str = "event=0xcd,umask=0x1,ldlat=3";
const STORES: &str = "event=0xcd,umask=0x2";
const ATOM: [&str; 2] = ["event=0xd0,umask=0x5,ldlat=3", "event=0xd0,umask=0x6"];
const AUX: (&str, &str) = ("events/mem-loads-aux", "event=0x03,umask=0x82");

#[test]
fn each_intel_generation_gets_its_attributes() {
    for (generation, events, more, configs, leader) in [
        (
            "Sandy Bridge, Ivy Bridge",
            [LOADS, STORES],
            None,
            [0x1cd, 0x2cd],
            None,
        ),
        (
            "Haswell to Ice Lake",
            [LOADS, "event=0xd0,umask=0x82"],
            None,
            [0x1cd, 0x82d0],
            None,
        ),
        (
            "Sapphire Rapids, Emerald Rapids",
            [LOADS, STORES],
            Some(AUX),
            [0x1cd, 0x2cd],
            Some(0x8203),
        ),
        (
            "Granite Rapids",
            [LOADS, STORES],
            None,
            [0x1cd, 0x2cd],
            None,
        ),
        ("Sierra Forest", ATOM, None, [0x5d0, 0x6d0], None),
    ] {
        let devices = Scratch::default();
        core(&devices.path(""), "cpu", 4, events, more.as_slice());
        let planned = event_specs::pebs(
            &devices.path(""),
            Tuning {
                min_latency: Some(64),
                frequency: Some(500),
                ..Tuning::default()
            },
        )
        .unwrap();
        let outline: Vec<_> = planned
            .iter()
            .map(|event| (event.role, event.config, event.leader_config))
            .collect();
        assert_eq!(
            outline,
            [
                (Role::Load, [configs[0], 64, 0], leader),
                (Role::Store, [configs[1], 0, 0], None)
            ],
            "{generation}"
        );
        let wanted = ADDR | DATA_SRC | WEIGHT_STRUCT;
        assert!(planned.iter().all(|event| (
            event.pmu_type,
            event.precise,
            event.rate,
            event.layout.fields & wanted
        ) == (4, 2, Rate::PerSecond(500), wanted)));
    }
}

#[test]
fn hybrid_parts_get_events_for_each_kind_of_core() {
    for (generation, aux) in [
        ("Alder Lake, Raptor Lake", Some(AUX)),
        ("Meteor, Lunar and Arrow Lake", None),
    ] {
        let devices = Scratch::default();
        core(
            &devices.path(""),
            "cpu_core",
            4,
            [LOADS, STORES],
            &[&[("cpus", "0-1")], aux.as_slice()].concat(),
        );
        core(&devices.path(""), "cpu_atom", 10, ATOM, &[("cpus", "2")]);
        let loads = event_specs::pebs(&devices.path(""), Tuning::default())
            .unwrap()
            .into_iter()
            .filter(|event| event.role == Role::Load);
        let outline: Vec<_> = loads
            .map(|event| {
                (
                    event.pmu_type,
                    event.config,
                    event.cpus.unwrap(),
                    event.leader_config,
                )
            })
            .collect();
        assert_eq!(
            outline,
            [
                (
                    4,
                    [0x1cd, 30, 0],
                    vec![CpuId(0), CpuId(1)],
                    aux.map(|_| 0x8203)
                ),
                (10, [0x5d0, 30, 0], vec![CpuId(2)], None)
            ],
            "{generation}"
        );
    }
}

fn plan_ibs(formats: usize, tuning: Tuning) -> Result<EventSpec, String> {
    let all = [
        ("format/cnt_ctl", "config:19"),
        ("format/l3missonly", "config:16"),
        ("format/swfilt", "config2:0"),
        ("format/ldlat", "config1:0-11"),
    ];
    let devices = Scratch::default();
    pmu(&devices.path(""), "ibs_op", 11, &all[..formats]);
    event_specs::ibs(&devices.path(""), tuning).map(|mut events| events.remove(0))
}

#[test]
fn ibs_uses_what_each_kernel_and_generation_has() {
    let (misses, slow) = (
        Tuning {
            l3_miss_only: true,
            ..Tuning::default()
        },
        Tuning {
            min_latency: Some(256),
            ..Tuning::default()
        },
    );
    for (formats, tuning, config, user_only) in [
        (0, Tuning::default(), [0, 0, 0], false),
        (1, Tuning::default(), [1 << 19, 0, 0], false),
        (2, misses, [1 << 19 | 1 << 16, 0, 0], false),
        (3, Tuning::default(), [1 << 19, 0, 1], true),
        (4, slow, [1 << 19, 256, 1], true),
    ] {
        let event = plan_ibs(formats, tuning).unwrap();
        assert_eq!(
            (
                event.pmu_type,
                event.config,
                event.user_only,
                event.precise,
                event.layout.fields & RAW
            ),
            (11, config, user_only, 0, RAW)
        );
    }
    assert!(
        plan_ibs(1, misses).unwrap_err().contains("Zen 4")
            && plan_ibs(3, slow).unwrap_err().contains("Zen 5")
    );
    assert!(
        plan_ibs(
            4,
            Tuning {
                min_latency: Some(30),
                ..slow
            }
        )
        .unwrap_err()
        .contains("128 to 2048")
    );
}

#[test]
fn each_errno_leads_to_a_retry_or_a_remedy() {
    let (devices, permissions) = (
        Scratch::default(),
        Permissions {
            paranoid: Some(2),
            max_sample_rate: Some(100_000),
            has_seccomp_filter: false,
        },
    );
    core(&devices.path(""), "cpu", 4, [LOADS, STORES], &[]);
    let loads = event_specs::pebs(&devices.path(""), Tuning::default())
        .unwrap()
        .remove(0);
    let retry = |event: &EventSpec, errno| event_specs::retry(event, errno, permissions);
    assert_eq!(
        retry(&loads, libc::ENODATA).unwrap().leader_config,
        Some(0x8203)
    );
    assert_eq!(retry(&loads, libc::EOPNOTSUPP).unwrap().precise, 1);
    let series: Vec<_> = std::iter::successors(retry(&loads, libc::EINVAL), |event| {
        retry(event, libc::EINVAL)
    })
    .map(|event| {
        (
            event.layout.fields & (WEIGHT | WEIGHT_STRUCT),
            event.precise,
        )
    })
    .collect();
    assert_eq!(series, [(WEIGHT, 2), (WEIGHT, 1)]);
    assert_eq!(
        event_specs::retry(
            &loads,
            libc::EINVAL,
            Permissions {
                max_sample_rate: Some(1000),
                ..permissions
            }
        )
        .unwrap()
        .rate,
        Rate::PerSecond(1000)
    );

    let for_a_task = plan_ibs(1, Tuning::default()).unwrap();
    let for_each_cpu = retry(&for_a_task, libc::EINVAL).unwrap();
    assert!(for_each_cpu.system_wide && retry(&for_each_cpu, libc::EINVAL).is_none());
    for (event, errno, paranoid, words) in [
        (&for_a_task, libc::EACCES, 2, "perf_event_paranoid=1`"),
        (&for_each_cpu, libc::EACCES, 2, "perf_event_paranoid=0`"),
        (
            &loads,
            libc::EACCES,
            4,
            "is 4; run `sudo sysctl kernel.perf_event_paranoid=2`",
        ),
        (&loads, libc::ENOENT, 2, "does not have this event"),
        (&loads, libc::EMFILE, 2, "ulimit -Hn"),
        (&loads, libc::EBUSY, 2, "stop that profiler"),
    ] {
        let message = event_specs::explain(
            event,
            errno,
            Permissions {
                paranoid: Some(paranoid),
                ..permissions
            },
        );
        assert!(
            retry(event, errno).is_none() && message.contains(words),
            "{message}"
        );
    }
}

#[test]
fn uncore_counters_are_encoded_from_their_format_files() {
    let devices = Scratch::default();
    let box_of = |name, umask, more: &[(&str, &str)]| {
        pmu(
            &devices.path(""),
            name,
            20,
            &[
                &[
                    ("cpumask", "0,56"),
                    ("format/event", "config:0-7"),
                    ("format/umask", umask),
                ],
                more,
            ]
            .concat(),
        )
    };
    let configs = |name: &str| {
        event_specs::counters::available(&devices.path(""))
            .into_iter()
            .filter(|part| part.spec.name == name)
            .map(|part| part.spec.config[0])
            .collect::<Vec<_>>()
    };
    box_of(
        "uncore_imc_0",
        "config:8-15",
        &[
            ("events/cas_count_read_sch0", "event=0x05,umask=0xcf"),
            ("events/cas_count_read_sch1", "event=0x06,umask=0xcf"),
        ],
    );
    box_of(
        "amd_umc_0",
        "config:8-15",
        &[("format/rdwrmask", "config:8-9")],
    );
    box_of("uncore_cha_0", "config:8-15,32-63", &[]);
    assert_eq!(
        (
            configs("dram_read_bytes"),
            configs("dram_write_bytes"),
            configs("cxl_accelerator_reads")
        ),
        (vec![0xcf05, 0xcf06, 0x10a], vec![0x20a], vec![])
    );
    box_of("uncore_cxlcm_0", "config:8-15", &[]);
    assert_eq!(
        (configs("cxl_read_bytes"), configs("cxl_accelerator_reads")),
        (vec![0x1041], vec![0x10c8_1782_0000_0135])
    );
    box_of("uncore_cha_0", "config:8-15,32-55", &[]);
    assert!(
        configs("cxl_accelerator_reads").is_empty(),
        "the format is too narrow for the mask"
    );
}

/// The level, and whether the line was modified in another core.
fn classify(source: u64) -> (MemoryLevel, bool) {
    let measured = data_source::classify(source, 0).measured;
    (measured.level, measured.hitm)
}

#[test]
fn data_sources_worked_out_from_the_kernels_tables_classify() {
    let plain: [(MemoryLevel, &[u64]); 10] = [
        (
            L1,
            &[0x10268100142, 0x10268100144, 0x1e05080144, 0x229080142],
        ),
        (Lfb, &[0x11868100242]),
        (L2, &[0x10468100442]),
        (L3, &[0x10668100842, 0x81629088842, 0x83629088042]),
        (
            LocalDram,
            &[0x11a68201042, 0x11a50201042, 0x1a29081042, 0x29081042],
        ),
        (RemoteDram, &[0x13a68100042, 0x12668202042, 0x103a29082042]),
        (RemoteCache, &[0x17668000042]),
        (Cxl, &[0x1229080002, 0x103229080002]),
        (Pmem, &[0x11c68200042, 0x13c68200042]),
        (
            Other,
            &[
                0x10668080082,
                0x1e05080184,
                0x1e29080024,
                0x1e05080021,
                0x5080021,
            ],
        ),
    ];
    for (level, sources) in plain {
        sources
            .iter()
            .for_each(|&source| assert_eq!(classify(source), (level, false), "{source:#x}"));
    }
    assert_eq!(
        [0x10668800842, 0x13668800042, 0x13a68800042].map(classify),
        [(L3, true), (RemoteCache, true), (RemoteCache, true)]
    );
    assert_eq!(classify(0x103629810042), (RemoteCache, true));
    assert_eq!(
        [0x11a68201042, 0x11a50201042]
            .map(|source| data_source::classify(source, 0).measured.tlb_miss),
        [false, true]
    );
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_data_sources_classify_as_perf_decodes_them() {
    let table = std::fs::read_to_string(fixture("perf/data_src-published.tsv")).unwrap();
    let levels = [
        ("L1 hit", L1),
        ("L0 hit", L1),
        ("L2 hit", L2),
        ("L3 hit", L3),
        ("same node Any cache hit", L3),
        ("LFB/MAB hit", Lfb),
        ("RAM hit", LocalDram),
        ("L1 miss", Other),
        ("N/A", Other),
    ];
    assert_eq!(table.lines().count(), 20);
    for line in table.lines().skip(1) {
        let [_, source, decoding] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let operation = data_source::classify(u64::from_str_radix(source, 16).unwrap(), 0);
        let level = levels
            .iter()
            .find(|(words, _)| decoding.split('|').nth(1).unwrap().ends_with(words))
            .unwrap()
            .1;
        let says = |words| decoding.contains(words);
        let found = (
            operation.measured.level,
            operation.measured.hitm,
            operation.measured.tlb_miss,
            operation.is_load,
            operation.is_store,
        );
        assert_eq!(
            found,
            (
                level,
                says("HitM"),
                says("TLB L2 miss") || says("Walker"),
                says("OP LOAD"),
                says("OP STORE")
            ),
            "{line}"
        );
    }
}

fn raw(capabilities: u32, [ip, data2, data3, address]: [u64; 4]) -> Vec<u8> {
    [
        &capabilities.to_le_bytes()[..],
        [0, ip, 0, data2, data3, address, 0]
            .map(u64::to_le_bytes)
            .as_flattened(),
    ]
    .concat()
}

#[test]
fn synthetic_ibs_registers_decode() {
    const ZEN4: u32 = 1 << 11;
    const MISSING_LOAD: u64 = 1 | 1 << 7 | 1 << 17 | 1 << 20 | 300 << 32;
    let decode = |capabilities, source: u64, data3, erratum| {
        ibs::decode(&raw(capabilities, [7, source, data3, 0x1000]), erratum).unwrap()
    };
    for (capabilities, source, level) in [
        (0, 2, L3),
        (0, 3, LocalDram),
        (0, 0x13, RemoteDram),
        (0, 4, RemoteCache),
        (ZEN4, 1, L3),
        (ZEN4, 0x12, L3),
        (ZEN4, 5, RemoteCache),
        (ZEN4, 6, Pmem),
        (ZEN4, 0x40, Cxl),
    ] {
        let sample = decode(capabilities, source, MISSING_LOAD, false);
        assert_eq!(
            (
                sample.operation.measured.level,
                sample.operation.measured.latency_cycles,
                sample.address
            ),
            (level, Some(300), Some(0x1000))
        );
    }
    assert_eq!(
        [false, true].map(|erratum| decode(0, 3, MISSING_LOAD | 1 << 16, erratum)
            .operation
            .measured
            .level),
        [LocalDram, Lfb]
    );
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_ibs_samples_decode_to_their_stated_counts() {
    let table = std::fs::read_to_string(fixture("ibs/amd-ibs-op-1k.csv")).unwrap();
    let headings: Vec<&str> = table.lines().next().unwrap().split(',').collect();
    let decode = |line: &str| {
        let text = |name: &str| {
            line.split(',')
                .nth(
                    headings
                        .iter()
                        .position(|heading| *heading == name)
                        .unwrap(),
                )
                .unwrap()
        };
        let value = |name: &str| {
            text(name).strip_prefix("0x").map_or_else(
                || text(name).parse().unwrap_or(0),
                |hex| u64::from_str_radix(hex, 16).unwrap(),
            )
        };
        let bits = [
            ("IbsLdOp", 0),
            ("IbsStOp", 1),
            ("IbsDcMiss", 7),
            ("DcMissNoMabAlloc", 16),
            ("IbsDcLinAddrValid", 17),
            ("IbsL2Miss", 20),
            ("IbsDcMissLat", 32),
        ];
        let sample = ibs::decode(
            &raw(
                0,
                [
                    value("IbsOpRip"),
                    0,
                    bits.iter().map(|(name, bit)| value(name) << bit).sum(),
                    value("IbsDcLinAd"),
                ],
            ),
            false,
        )
        .unwrap();
        assert_eq!(
            (sample.ip, sample.address.unwrap_or(0)),
            (Some(value("IbsOpRip")), value("IbsDcLinAd"))
        );
        sample
    };
    let samples: Vec<_> = table.lines().skip(1).map(decode).collect();
    let kinds = [(true, false), (false, true), (true, true), (false, false)];
    assert_eq!(
        kinds.map(|kind| samples
            .iter()
            .filter(|sample| (sample.operation.is_load, sample.operation.is_store) == kind)
            .count()),
        [111, 66, 5, 817]
    );
    assert_eq!(samples.iter().filter(|sample| sample.missed_l1).count(), 11);
}

#[test]
fn the_hardware_path_runs_from_planning_to_report_on_the_real_kernel() {
    const SOFTWARE: u32 = 1;
    let scratch = Scratch::default();
    // Loads are page faults, stores are minor faults, their leader is the dummy event, and DRAM traffic is the clock.
    core(
        &scratch.path("pmus"),
        "cpu",
        SOFTWARE,
        ["event=2,ldlat=3", "event=5"],
        &[("events/mem-loads-aux", "event=9")],
    );
    pmu(
        &scratch.path("pmus"),
        "uncore_imc_0",
        SOFTWARE,
        &[
            ("cpumask", "0"),
            ("format/event", "config:0-7"),
            ("events/cas_count_read", "event=0"),
        ],
    );
    succeed(
        scratch
            .recording(&["-F", "20000"], &[&program("busy"), "0.3"])
            .env("MEMPROF_PMU_DIR", scratch.path("pmus")),
    );
    let report = scratch.report(&[]);
    assert_eq!(
        (&report["source"], &report["cost_unit"], &report["complete"]),
        (&"pebs".into(), &"latency-cycles".into(), &true.into())
    );
    for block in [report.named("make_block"), report.named("table")] {
        assert!(
            count(&block["samples"]) > 0
                && block["levels"]["other"] == block["samples"]
                && block["latency"].is_null()
                && block["stalled"].is_null(),
            "{block}"
        );
    }
    assert!(
        scratch.report(&["--access", "store"]).samples("attributed") > 0
            && scratch.report(&["--access", "load"]).samples("attributed") > 0
    );
    let counters: Vec<_> = report["counters"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|counter| counter["name"].as_str().unwrap().starts_with("dram"))
        .collect();
    if memprof_sampler::sys::process::user_id() == 0 {
        let [read] = counters[..] else {
            panic!("{counters:?}")
        };
        assert!(
            (read["per_second"][0][1].as_f64().unwrap() / 64e9 - 1.0).abs() < 0.1,
            "64 bytes for each nanosecond: {read}"
        );
    } else {
        assert!(
            counters.is_empty() && report["method"].to_string().contains("Counters are absent")
        );
    }
}
