//! These tests give `memprof import` made-up, real, public and damaged `perf.data` files.

use crate::perf_data::{self, synthetic_pebs};
use memprof_sampler::import::{self, ImportError};
use memprof_tests::*;
use memprof_trace::Time;
use memprof_trace::sample::{AccessOutcome, AddressEvidence, KernelRecord, MemoryLevel};
use std::fs;
use std::process::Command;

#[test]
fn synthetic_levels_and_latency_reach_the_report_and_rank_objects() {
    let scratch = Scratch::default();
    scratch.write("perf.data", synthetic_pebs());
    scratch.run_memprof(&["import"]);

    let report = scratch.report(&[]);
    let [far, near] = report.objects() else {
        panic!("{}", report["objects"]);
    };
    assert_eq!(far["name"], "far");
    assert_eq!(far["remote"], 200);
    assert_eq!(far["levels"]["remote_dram"], 200);
    assert_eq!(far["latency"]["p50"], 597);
    assert_eq!(far["latency"]["p90"], 837);
    assert_eq!(far["latency"]["p99"], 891);
    assert_eq!(far["pattern"], "remote-after-allocation");
    assert_eq!(
        far["cost"],
        perf_data::total_far_latency() * perf_data::PERIOD
    );
    assert_eq!(far["cost"], far["latency"]["total"]);

    assert_eq!(near["cached"], 400);
    assert_eq!(near["remote"], 0);
    assert_eq!(near["cost"], 0);
    assert_eq!(near["cache_resident"], true);

    let only_slow = scratch.report(&["--min-latency", "100"]);
    assert_eq!(only_slow.samples("total"), 200);
    assert_contains(&scratch.run_memreport(&["--object", "far"]), "median 597");
}

/// Returns a `perf record` command, still without its program, that samples every page fault into
/// `perf.data`.
fn perf_record(scratch: &Scratch, perf_flags: &str) -> Command {
    let mut command = scratch.command(&["perf", "record", "-o", "perf.data", "-q", "-N"]);
    command.args(["-e", "page-faults", "-c", "1"]);
    command.args(perf_flags.split(' '));
    command
}

/// Runs `busy.c` under perf and the library at once. The library writes the folder `recording`.
fn record_with_both(scratch: &Scratch, perf_flags: &str, variables: &[&str]) {
    scratch.run(&["rm", "-rf", "recording"]);
    let mut command = perf_record(scratch, perf_flags);
    command.args(["env", &preload_variable(), "MEMPROF_OUTPUT=recording"]);
    succeed(command.args(variables).arg(program("busy")));
}

/// Asserts that an object has the faults that memprof's own recording gave it, to within 1%.
#[track_caller]
fn assert_same_faults(imported: &JsonReport, own: &JsonReport, name: &str) {
    let found = count(&imported.named(name)["minor_faults"]);
    let expected = count(&own.named(name)["minor_faults"]);
    // Each object has 32 MiB, which is 16 huge pages.
    assert_at_least(expected, 16);
    assert_at_most(found.abs_diff(expected), expected / 100 + 2);
}

#[test]
fn perfs_faults_land_on_the_right_heap_objects() {
    let scratch = Scratch::default();
    let own = scratch.profile(&[], &[&program("busy")]);

    for (perf_flags, source) in [
        ("-d -k mono", "MEMPROF_SOURCE=none"),
        ("-d -k mono -z", "MEMPROF_SOURCE=timer"),
    ] {
        record_with_both(&scratch, perf_flags, &["MEMPROF_FOLD=0", source]);
        // A second import must replace the first, and not add to it.
        for _ in 0..2 {
            scratch.run_memprof(&["import", "perf.data", "--into", "recording"]);
            let imported = scratch.report(&["recording"]);
            assert_same_faults(&imported, &own, "make_block");
            assert_same_faults(&imported, &own, "table");
        }
    }

    scratch.run_memprof(&["import", "-o", "alone"]);
    assert_same_faults(&scratch.report(&["alone"]), &own, "table");
}

#[test]
fn a_recording_that_cannot_be_joined_gets_the_remedy() {
    let scratch = Scratch::default();
    for (perf_flags, variables, remedy) in [
        ("-d -k mono", &[][..], "--no-fold"),
        ("-d", &["MEMPROF_FOLD=0"], "-k mono"),
        ("-k mono", &["MEMPROF_FOLD=0"], "add -d"),
    ] {
        record_with_both(&scratch, perf_flags, variables);
        let import = scratch.memprof(&["import", "--into", "recording"]);
        assert_fails(import, status::FAILURE, remedy);
        scratch.report(&["recording"]).assert_complete();
    }

    let import = scratch.memprof(&["import", "/etc/passwd"]);
    assert_fails(import, status::FAILURE, "not a perf.data file");
}

/// Returns the minor faults of a whole import, and whether they are called exact.
fn faults_of(report: &JsonReport) -> (u64, bool) {
    (
        count(&report["faults"]["minor"]),
        report["faults"]["exact"] == true,
    )
}

/// Imports what perf records of a program with these flags, which may set another period.
fn import_of(scratch: &Scratch, perf_flags: &str, program: &str) -> JsonReport {
    scratch.run(&["rm", "-rf", "perf.data", "recording"]);
    succeed(perf_record(scratch, perf_flags).args([program, "0"]));
    scratch.run_memprof(&["import", "-o", "recording"]);
    scratch.report(&["recording"])
}

#[test]
fn sampled_faults_are_scaled_and_a_folder_of_perfs_threads_is_read() {
    let scratch = Scratch::default();
    let whole = import_of(&scratch, "-d", &program("busy"));
    let (all, is_exact) = faults_of(&whole);
    assert!(is_exact);
    assert_eq!(whole["warnings"], serde_json::json!([]));

    let (scaled, is_exact) = faults_of(&import_of(&scratch, "-d -c 10", &program("busy")));
    assert!(!is_exact);
    assert_at_most(scaled.abs_diff(all), all / 100 + 30);

    for perf_flags in ["-d --threads -m 1024", "-d --threads -m 1024 -z"] {
        let (in_parts, _) = faults_of(&import_of(&scratch, perf_flags, &program("busy")));
        assert_at_most(in_parts.abs_diff(all), all / 100 + 5);
    }
    let part = scratch.memprof(&["import", "perf.data/data"]);
    assert_fails(part, status::FAILURE, "name the folder");
}

#[test]
fn a_binary_that_has_changed_or_gone_lends_no_names_and_is_not_generated_code() {
    let scratch = Scratch::default();
    for (perf_flags, change, words) in [
        ("-d -g", "cp other app", "rebuilt or replaced"),
        (
            "-d -g --no-buildid",
            "sleep 0.05; cp other app",
            "rebuilt or replaced",
        ),
        ("-d -g", "rm app", "is not on this machine"),
    ] {
        scratch.run_script(&format!(
            "rm -rf recording; cp {} app; cp {} other",
            program("busy"),
            program("shares")
        ));
        succeed(perf_record(&scratch, perf_flags).args(["./app", "0"]));
        scratch.run_script(change);
        scratch.run_script(&format!(
            "cat perf.data | {} import - -o piped && rm -r piped",
            built("memprof")
        ));
        scratch.run_memprof(&["import", "-o", "recording"]);

        scratch.report(&["recording"]).assert_warns_of(words);
        let profile = scratch.load("recording");
        for fault in &profile.kernel.fault_stacks {
            let innermost = profile.stacks.frame_ids(fault.stack).next().unwrap();
            assert_ne!(&*profile.stacks.frame(innermost).module, "[generated code]");
        }
    }
}

#[test]
fn a_large_file_is_imported_in_bounded_memory() {
    const SAMPLES: u64 = 3_000_000;
    let scratch = Scratch::default();
    let mut file = synthetic_pebs();
    for index in (600..SAMPLES).rev() {
        file.extend(perf_data::sample(index));
    }
    let file_kib = file.len() as u64 / 1024;
    scratch.write("perf.data", file);

    let memprof = built("memprof");
    scratch.run(&[
        "time",
        "-f",
        "%M",
        "-o",
        "peak",
        &memprof,
        "import",
        "-o",
        "recording",
    ]);
    let peak_kib: u64 = scratch.read("peak").trim().parse().unwrap();
    println!("a file of {file_kib} KiB took {peak_kib} KiB");
    assert_below(peak_kib, 128 << 10);
    assert_eq!(scratch.report(&[]).named("far")["remote"], SAMPLES / 3);
}

fn records_of(file: &[u8]) -> Result<Vec<(Time, KernelRecord)>, ImportError> {
    let mut imported = import::read_bytes(file)?;
    Ok(imported.records.take_until(Time(u64::MAX), usize::MAX)?)
}

/// Reads many damaged copies of a file. Any may be refused, but none may panic or hang.
fn assert_damage_is_survived(file: &[u8]) {
    const ROUNDS: usize = 1500;
    const HEADER_BYTES: usize = 600;

    let mut random = Random(3);
    let mut opened = 0;
    for round in 0..ROUNDS {
        let mut bytes = file.to_vec();
        match round % 3 {
            0 => {
                bytes.truncate(random.below(file.len()));
                random.damage(&mut bytes);
            }
            // The headers are where damage does most.
            1 => random.damage(&mut bytes[..file.len().min(HEADER_BYTES)]),
            _ => random.damage(&mut bytes),
        }
        if let Ok(_) | Err(ImportError::NoDataAddresses { .. }) = records_of(&bytes) {
            opened += 1;
        }
    }
    assert!(
        (100..ROUNDS).contains(&opened),
        "{opened} opened, so the damage was too heavy or too light"
    );
}

#[test]
fn damaged_files_never_panic_or_hang() {
    assert_damage_is_survived(&synthetic_pebs());

    let scratch = Scratch::default();
    for perf_flags in ["-d", "-d -z -g"] {
        succeed(perf_record(&scratch, perf_flags).arg("true"));
        assert_damage_is_survived(&fs::read(scratch.path("perf.data")).unwrap());
    }
}

/// What perf and memprof must agree on about one sampled load.
#[derive(Debug, PartialEq)]
struct SampledLoad {
    address: u64,
    level: MemoryLevel,
    latency_cycles: Option<u32>,
}

fn parse_perf_script_line(line: &str) -> SampledLoad {
    let levels = [
        ("LVL LFB", MemoryLevel::Lfb),
        ("LVL L1", MemoryLevel::L1),
        ("LVL L2", MemoryLevel::L2),
        ("LVL L3", MemoryLevel::L3),
    ];
    let found = levels.into_iter().find(|(words, _)| line.contains(words));
    let (_, level) = found.expect(line);

    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, _, _, _, address, .., latency, _] = fields[..] else {
        panic!("{line}");
    };
    SampledLoad {
        address: u64::from_str_radix(address, 16).unwrap(),
        level,
        latency_cycles: Some(latency.parse().unwrap()),
    }
}

fn imported_loads(file: &[u8]) -> Vec<SampledLoad> {
    let mut loads = Vec::new();
    for (_, record) in records_of(file).unwrap() {
        if let KernelRecord::Access(_, access) = record
            && let AccessOutcome::Data(data) = access.outcome
            && let AddressEvidence::Hardware(measured) = data.evidence
        {
            loads.push(SampledLoad {
                address: data.address.0,
                level: measured.level,
                latency_cycles: measured.latency_cycles,
            });
        }
    }
    loads
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_skylake_samples_equal_perfs() {
    let path = fixture("perf/skylake-2s-loadlat.perf.data");
    let file = fs::read(&path).unwrap();
    let perf_script = fs::read_to_string(fixture("perf/skylake-2s-loadlat.expected.txt")).unwrap();
    let expected: Vec<SampledLoad> = perf_script.lines().map(parse_perf_script_line).collect();
    assert_eq!(expected.len(), 14);
    assert_eq!(imported_loads(&file), expected);

    let scratch = Scratch::default();
    scratch.run_memprof(&["import", path.to_str().unwrap(), "-o", "skylake"]);
    let report = scratch.report(&[]);
    for (level, samples) in [("l1", 4), ("lfb", 5), ("l2", 1), ("l3", 4)] {
        assert_eq!(report["samples"]["levels"][level], samples, "{level}");
    }

    // The file names over a thousand processes. Only the programs that were sampled are missed.
    report.assert_warns_of("borglet has no names here");
    assert_eq!(report.list("warnings").len(), 4);

    let profile = scratch.load("skylake");
    assert_eq!(profile.total.samples + profile.unmatched.unattributed, 14);
    assert_eq!(profile.samples.len() as u64, profile.total.samples);

    assert_damage_is_survived(&file);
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
        let import = scratch.memprof(&["import", path.to_str().unwrap()]);
        let complaint = stderr_of(import, status::FAILURE);
        assert_contains(&complaint, &format!("none of its {samples} samples"));
        assert_contains(&complaint, "perf mem record");

        assert_damage_is_survived(&fs::read(path).unwrap());
    }
}
