//! `memprof import`.

use memprof_profile::{LoadOptions, Profile};
use memprof_sampler::import;
use memprof_tests::*;
use memprof_trace::folder::Folder;
use memprof_trace::sample::{Access, AccessOutcome, AddressEvidence, KernelRecord, MemoryLevel};
use serde_json::json;

/// 600 synthetic PEBS loads from node 0 in pipe mode: slow remote ones to one mapping, and L1 hits to another.
pub fn synthetic_pebs() -> Vec<u8> {
    let words = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<u8>>()
    };
    let record = |kind: u64, misc: u64, body: Vec<u8>| {
        [
            words(&[kind | misc << 32 | (body.len() as u64 + 8) << 48]),
            body,
        ]
        .concat()
    };
    let node = |id: u32, cpus: &[u8; 4]| {
        [
            &id.to_le_bytes()[..],
            &words(&[1 << 20, 0]),
            &4u32.to_le_bytes(),
            cpus,
        ]
        .concat()
    };
    const IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE: u64 = 0xc08f;
    let mut file = [b"PERFILE2".to_vec(), words(&[16])].concat();
    file.extend(record(
        64,
        0,
        words(&[
            4 | 64 << 32,
            0x1cd,
            1000,
            IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE,
            0,
            0,
            0,
            0,
        ]),
    ));
    file.extend(record(
        80,
        0,
        [
            words(&[14]),
            2u32.to_le_bytes().to_vec(),
            node(0, b"0-3\0"),
            node(1, b"4-7\0"),
            vec![0; 4],
        ]
        .concat(),
    ));
    file.extend(record(
        3,
        2,
        [words(&[7 | 7 << 32]), b"app\0\0\0\0\0".to_vec()].concat(),
    ));
    for (start, name) in [(1 << 30, b"/far\0\0\0\0"), (2 << 30, b"/near\0\0\0")] {
        file.extend(record(
            1,
            0x2002,
            [words(&[7 | 7 << 32, start, 1 << 28, 0]), name.to_vec()].concat(),
        ));
    }
    for step in 0..600 {
        let [start, latency, source] = if step % 3 == 0 {
            [1 << 30, 300 + step, 0x13a68100042]
        } else {
            [2 << 30, 5, 0x10268100142]
        };
        file.extend(record(
            9,
            2,
            words(&[
                0x1000,
                7 | 7 << 32,
                (step + 1) * 1_000_000,
                start + step * 400_000,
                0,
                latency,
                source,
            ]),
        ));
    }
    file
}

#[test]
fn synthetic_levels_and_latency_reach_the_report_and_rank_objects() {
    let scratch = Scratch::default();
    std::fs::write(scratch.path("perf.data"), synthetic_pebs()).unwrap();
    succeed(&mut scratch.memprof(&["import"]));
    let report = scratch.report(&[]);
    let [far, near] = report.objects() else {
        panic!("{}", report["objects"])
    };
    assert_eq!(
        [
            &far["name"],
            &far["remote"],
            &far["levels"]["remote_dram"],
            &far["latency"]["p50"],
            &far["pattern"]
        ],
        [
            &json!("far"),
            &json!(200),
            &json!(200),
            &json!(597),
            &json!("remote-after-allocation")
        ]
    );
    assert_eq!(
        (count(&far["cost"]), &far["cost"]),
        (
            (0..600).step_by(3).map(|step| (300 + step) * 1000).sum(),
            &far["latency"]["total"]
        )
    );
    assert_eq!(
        [
            &near["cached"],
            &near["remote"],
            &near["cost"],
            &near["cache_resident"]
        ],
        [&json!(400), &json!(0), &json!(0), &json!(true)]
    );
    assert_eq!(
        scratch.report(&["--min-latency", "100"]).samples("total"),
        200
    );
    assert!(succeed(&mut scratch.memreport(&["--object", "far"])).contains("median 597"));
}

fn perf_record(scratch: &Scratch, flags: &str, variables: &str) {
    let script = format!(
        "rm -rf recording; perf record -o perf.data -q -N -e page-faults -c 1 {flags} env LD_PRELOAD={} MEMPROF_OUTPUT=recording {variables} {}",
        built("libmemprof.so"),
        program("busy")
    );
    succeed(&mut scratch.command(&["sh", "-c", &script]));
}

#[test]
fn perfs_faults_land_on_the_right_heap_objects() {
    let scratch = Scratch::default();
    let faults = |report: Report| {
        ["make_block", "table"].map(|name| count(&report.named(name)["minor_faults"]))
    };
    let own = faults(scratch.profile(&[], &[&program("busy")]));
    let is_near_own = |found: [u64; 2]| {
        assert!(
            found
                .iter()
                .zip(own)
                .all(|(found, own)| found.abs_diff(own) <= own / 100 + 2),
            "{found:?} against {own:?}"
        )
    };
    for (flags, source) in [("-d -k mono", "none"), ("-d -k mono -z", "timer")] {
        perf_record(
            &scratch,
            flags,
            &format!("MEMPROF_FOLD=0 MEMPROF_SOURCE={source}"),
        );
        for _ in 0..2 {
            succeed(&mut scratch.memprof(&["import", "perf.data", "--into", "recording"]));
            is_near_own(faults(scratch.report(&["recording"])));
        }
    }
    succeed(&mut scratch.memprof(&["import", "-o", "alone"]));
    assert!(
        count(&scratch.report(&["alone"]).named("table")["minor_faults"]).abs_diff(own[1])
            <= own[1] / 100 + 2
    );
}

#[test]
fn a_recording_that_cannot_be_joined_gets_the_remedy() {
    let scratch = Scratch::default();
    for (flags, variables, remedy) in [
        ("-d -k mono", "", "--no-fold"),
        ("-d", "MEMPROF_FOLD=0", "-k mono"),
        ("-k mono", "MEMPROF_FOLD=0", "add -d"),
    ] {
        perf_record(&scratch, flags, variables);
        assert!(
            scratch
                .failure(scratch.memprof(&["import", "--into", "recording"]), 1)
                .contains(remedy),
            "{flags}"
        );
        assert_eq!(scratch.report(&["recording"])["complete"], true);
    }
    assert!(
        scratch
            .failure(scratch.memprof(&["import", "/etc/passwd"]), 1)
            .contains("not a perf.data file")
    );
}

fn assert_damage_is_survived(file: &[u8]) {
    let (mut random, mut opened) = (Random(3), 0);
    for round in 0..1500 {
        let mut bytes = file[..if round % 3 == 0 {
            random.below(file.len())
        } else {
            file.len()
        }]
            .to_vec();
        // The headers are where damage does most.
        let damaged = if round % 3 == 1 {
            bytes.len().min(600)
        } else {
            bytes.len()
        };
        random.damage(&mut bytes[..damaged]);
        opened += usize::from(matches!(
            import::read(&bytes),
            Ok(_) | Err(import::ImportError::NoDataAddresses { .. })
        ));
    }
    assert!(
        (100..1500).contains(&opened),
        "{opened} opened, so the damage was too heavy or too light"
    );
}

#[test]
fn damaged_files_never_panic_or_hang() {
    let scratch = Scratch::default();
    assert_damage_is_survived(&synthetic_pebs());
    for flags in ["-d", "-d -z -g"] {
        succeed(&mut scratch.command(&[
            "sh",
            "-c",
            &format!("perf record -o perf.data -q -N -e page-faults -c 1 {flags} true"),
        ]));
        assert_damage_is_survived(&std::fs::read(scratch.path("perf.data")).unwrap());
    }
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_skylake_samples_equal_perfs() {
    let (scratch, path) = (
        Scratch::default(),
        fixture("perf/skylake-2s-loadlat.perf.data"),
    );
    let expected =
        std::fs::read_to_string(fixture("perf/skylake-2s-loadlat.expected.txt")).unwrap();
    let parse = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let level = [
            ("LFB", MemoryLevel::Lfb),
            ("L1", MemoryLevel::L1),
            ("L2", MemoryLevel::L2),
            ("L3", MemoryLevel::L3),
        ]
        .into_iter()
        .find(|(name, _)| line.contains(&format!("LVL {name}")));
        (
            u64::from_str_radix(fields[4], 16).unwrap(),
            level.unwrap().1,
            fields[fields.len() - 2].parse().ok(),
        )
    };
    let access = |(_, record): (_, KernelRecord)| {
        let KernelRecord::Access(
            _,
            Access {
                outcome: AccessOutcome::Data(data),
                ..
            },
        ) = record
        else {
            return None;
        };
        let AddressEvidence::Hardware(measured) = data.evidence else {
            return None;
        };
        Some((data.address.0, measured.level, measured.latency_cycles))
    };
    let bytes = std::fs::read(&path).unwrap();
    assert_eq!(
        import::read(&bytes)
            .unwrap()
            .records
            .into_iter()
            .filter_map(access)
            .collect::<Vec<_>>(),
        expected.lines().map(parse).collect::<Vec<_>>()
    );
    succeed(&mut scratch.memprof(&["import", path.to_str().unwrap(), "-o", "skylake"]));
    let report = scratch.report(&[]);
    assert_eq!(
        ["l1", "lfb", "l2", "l3"].map(|level| count(&report["samples"]["levels"][level])),
        [4, 5, 1, 4]
    );
    let profile = Profile::load(
        &[Folder::open(&scratch.path("skylake")).unwrap()],
        &LoadOptions::default(),
    )
    .unwrap();
    assert_eq!(profile.total.samples + profile.unmatched.unattributed, 14);
    assert_damage_is_survived(&bytes);
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_files_with_no_addresses_are_read_to_the_end_and_get_the_remedy() {
    let scratch = Scratch::default();
    for (name, samples) in [
        ("piped-6.12", 9),
        ("lost-samples-4.4", 191),
        ("old-3.4", 77),
        ("zstd", 8),
    ] {
        let path = fixture(&format!("perf/{name}.perf.data"));
        let message = scratch.failure(scratch.memprof(&["import", path.to_str().unwrap()]), 1);
        assert!(
            message.contains(&format!("none of its {samples} samples"))
                && message.contains("perf mem record"),
            "{message}"
        );
        assert_damage_is_survived(&std::fs::read(path).unwrap());
    }
}
