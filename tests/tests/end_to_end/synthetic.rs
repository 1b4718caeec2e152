//! Long runs of many threads, which are synthetic: the counts stay exact, the findings stay right,
//! and the memory stays bounded.

use memprof_profile::{LoadOptions, Profile, SampleLimit};
use memprof_synthetic::{
    FirstToucher, ObjectSpec, ObjectUse, PhaseSpec, PhaseWork, Pinning, Scenario, ScenarioSize,
    SyntheticMachine, TruePattern, Truth, write_recording,
};
use memprof_tests::*;
use memprof_trace::NodeId;
use memprof_trace::folder::Folder;
use serde_json::Value;
use std::collections::BTreeMap;

const MEGABYTE: u64 = 1_000_000;
const KEPT_SAMPLES: u64 = 400_000;

fn big_machine(seed: u64, samples: u64) -> Scenario {
    let size = ScenarioSize {
        nodes: 8,
        threads: 256,
        objects: 40,
        phases: 4,
        samples,
    };
    Scenario::random(seed, size)
}

fn object(name: &str, heat: u32, used: ObjectUse, first_toucher: FirstToucher) -> ObjectSpec {
    ObjectSpec {
        name: name.into(),
        bytes: 32 << 20,
        heat,
        used,
        first_toucher,
        filled_with: None,
        write_share: 0.3,
    }
}

/// Eight threads on two nodes, with one object of each pattern, and one that is hardly used.
fn every_pattern(samples: u64) -> Scenario {
    use FirstToucher::{BoundTo, ItsUser, MainThread};
    const HOT: u32 = 10_000;
    const TURN_NS: u64 = 20_000_000;

    let fill = PhaseSpec {
        name: "fill".into(),
        work: PhaseWork::SerialFill,
        samples: 500,
    };
    let solve = PhaseSpec {
        name: "solve".into(),
        work: PhaseWork::Parallel { stolen_share: 0.0 },
        samples,
    };
    Scenario {
        seed: 1,
        machine: SyntheticMachine {
            cpu_nodes: 2,
            nodes_in_a_socket: 1,
            cpus_in_a_node: 4,
            slow_nodes: 1,
            node_bytes: 64 << 30,
        },
        workers: 8,
        pinning: Pinning::InOrder,
        period_ns: 1_000_000,
        idle_threads: 1,
        objects: vec![
            object("placed", HOT, ObjectUse::Partitioned, ItsUser),
            object("split", HOT, ObjectUse::Partitioned, MainThread),
            object("far", HOT, ObjectUse::ByNode(NodeId(1)), MainThread),
            object("passed", HOT, ObjectUse::InTurns(TURN_NS), MainThread),
            object("table", HOT, ObjectUse::SharedReads, MainThread),
            object("shared", HOT, ObjectUse::SharedWrites, MainThread),
            object("slow", HOT, ObjectUse::SharedReads, BoundTo(NodeId(2))),
            object("counters", HOT, ObjectUse::FalselyShared, MainThread),
            object("rare", 5, ObjectUse::Partitioned, ItsUser),
        ],
        phases: vec![fill, solve],
        waiting_share: 0.01,
        has_hardware_samples: false,
        records_faults: true,
    }
}

fn generate(scratch: &Scratch, name: &str, scenario: &Scenario) -> Truth {
    write_recording(scenario, &scratch.path(name)).unwrap()
}

/// Asserts that each object's counts in `report` are the sums of those in `truths`.
fn assert_objects_are_exact(report: &JsonReport, truths: &[&Truth]) {
    for (index, first) in truths[0].objects.iter().enumerate() {
        let parts = || truths.iter().map(|truth| &truth.objects[index]);
        let expected: [(&str, u64); 7] = [
            ("samples", parts().map(|part| part.samples()).sum()),
            ("local", parts().map(|part| part.local).sum()),
            ("remote", parts().map(|part| part.remote).sum()),
            ("tiered", parts().map(|part| part.tiered).sum()),
            ("allocations", parts().map(|part| part.allocations).sum()),
            ("bytes", parts().map(|part| part.bytes).sum()),
            ("minor_faults", parts().map(|part| part.faults).sum()),
        ];
        let reported = report.named(&first.name);
        for (field, truth) in expected {
            assert_eq!(reported[field], truth, "{field} of {}", first.name);
        }
    }
}

#[test]
fn one_seed_gives_one_recording_which_says_that_it_is_synthetic() {
    let scratch = Scratch::default();
    let first = generate(&scratch, "first", &big_machine(7, 20_000));
    assert_eq!(generate(&scratch, "again", &big_machine(7, 20_000)), first);
    assert_ne!(generate(&scratch, "other", &big_machine(8, 20_000)), first);

    let report = scratch.report(&["first"]);
    assert_eq!(report.0, scratch.report(&["again"]).0);
    assert_eq!(report.samples("total"), 20_000);
    report.assert_complete();
    report.assert_warns_of("synthetic");
}

#[test]
fn scenarios_of_every_size_are_reported_exactly() {
    for seed in 0..24 {
        let nodes = 1 + seed as u16 % 8;
        let size = ScenarioSize {
            nodes,
            threads: u32::from(nodes) + seed as u32 * 3,
            objects: 1 + seed as usize % 5,
            phases: 1 + seed as usize % 6,
            samples: 50 + seed * 400,
        };
        let scratch = Scratch::default();
        let truth = generate(&scratch, "run", &Scenario::random(seed, size));
        let report = scratch.report(&["run"]);
        assert_eq!(report.samples("total"), size.samples);
        assert_eq!(report.samples("kept"), report.samples("attributed"));
        assert_objects_are_exact(&report, &[&truth]);
    }
}

#[test]
fn every_count_of_a_long_run_is_exact() {
    let scratch = Scratch::default();
    let mut scenario = big_machine(1, 2_000_000);
    scenario.has_hardware_samples = true;
    let truth = generate(&scratch, "run", &scenario);
    let report = scratch.report(&["run"]);

    assert_at_most(report.samples("kept"), KEPT_SAMPLES);
    assert_eq!(report.samples("total"), 2_000_000);
    assert_eq!(report.samples("waiting"), truth.waiting);
    assert_contains(&report["method"], "estimated");

    // The hardware's stores have a report of their own, and the truth is the sum of the two.
    let of_stores = scratch.report(&["run", "--access", "store"]);
    for object in &truth.objects {
        let reported = report.named(&object.name);
        let stores = of_stores.named(&object.name);
        for (field, expected) in [
            ("samples", object.samples()),
            ("allocations", object.allocations),
            ("bytes", object.bytes),
            ("minor_faults", object.faults),
        ] {
            assert_eq!(reported[field], expected, "{field} of {}", object.name);
        }
        for (field, expected) in [
            ("/local", object.local),
            ("/remote", object.remote),
            ("/tiered", object.tiered),
            ("/levels/remote_dram", object.remote),
        ] {
            let count_in = |part: &Value| part.pointer(field).map_or(0, count);
            let sum = count_in(reported) + count_in(stores);
            assert_eq!(sum, expected, "{field} of {}", object.name);
        }

        assert_eq!(stores["samples"], object.writes);
        let listed_apart = reported.pointer("/stores/samples").map_or(0, count);
        assert_eq!(listed_apart, object.writes);
    }

    let threads = report.list("threads").iter();
    let samples: Vec<u64> = threads.map(|thread| count(&thread["samples"])).collect();
    assert_eq!(samples, truth.samples_by_worker);

    let mut matrix = BTreeMap::new();
    for cell in report.list("matrix").iter().chain(of_stores.list("matrix")) {
        let node = |field: &str| NodeId(count(&cell[field]) as u16);
        *matrix.entry((node("from"), node("to"))).or_default() += count(&cell["samples"]);
    }
    assert_eq!(matrix, truth.samples_by_nodes);
}

#[test]
fn filters_and_merges_of_long_runs_are_exact() {
    let scratch = Scratch::default();
    let scenario = every_pattern(600_000);
    let first = generate(&scratch, "first", &scenario);
    let second = generate(
        &scratch,
        "second",
        &Scenario {
            seed: 2,
            ..scenario
        },
    );

    let merged = scratch.report(&["first", "second"]);
    assert_at_most(merged.samples("kept"), KEPT_SAMPLES);
    assert_objects_are_exact(&merged, &[&first, &second]);

    let one_thread = scratch.report(&["first", "--thread", "worker-5"]);
    assert_eq!(one_thread.samples("total"), first.samples_by_worker[5]);
    assert_eq!(one_thread.samples("kept"), one_thread.samples("attributed"));

    let stores = scratch.report(&["first", "--access", "store"]);
    let writes: u64 = first.objects.iter().map(|object| object.writes).sum();
    assert_eq!(stores.samples("total"), writes);
}

#[test]
fn recordings_that_fit_together_keep_every_sample_however_uneven_they_are() {
    let scratch = Scratch::default();
    generate(&scratch, "busy", &big_machine(1, KEPT_SAMPLES * 3 / 4));
    generate(&scratch, "quiet", &big_machine(1, KEPT_SAMPLES / 20));

    let merged = scratch.report(&["busy", "quiet"]);
    assert_above(merged.samples("attributed"), KEPT_SAMPLES * 2 / 3);
    assert_eq!(merged.samples("kept"), merged.samples("attributed"));
}

#[test]
fn threads_of_two_recordings_are_counted_apart_although_their_ids_are_equal() {
    let scratch = Scratch::default();
    for name in ["first", "second"] {
        generate(&scratch, name, &every_pattern(2000));
    }
    assert_contains(&scratch.run_memreport(&["first"]), " 9 threads");
    assert_contains(&scratch.run_memreport(&["first", "second"]), " 18 threads");
}

#[test]
fn every_output_of_a_long_run_says_what_is_estimated() {
    let scratch = Scratch::default();
    generate(&scratch, "long", &every_pattern(600_000));
    generate(&scratch, "short", &every_pattern(20_000));

    for format in ["--csv", "--plan"] {
        let notice = |run| stderr_of(scratch.memreport(&[format, run]), status::SUCCESS);
        assert_contains(&notice("long"), "are estimated from");
        assert_lacks(&notice("short"), "estimated");
    }

    let folded_notice = |metric| {
        let command = scratch.memreport(&["--folded", "--metric", metric, "long"]);
        stderr_of(command, status::SUCCESS)
    };
    assert_contains(&folded_notice("remote-by-access"), "counts are estimated");
    assert_lacks(&folded_notice("remote"), "estimated");

    let diff = scratch.run_memreport(&["--diff", "long", "short"]);
    assert_contains(&diff, "before: the run is long");
    assert_lacks(&diff, "after: the run is long");

    let gate = ["--fail-above", "remote=7%", "long"];
    let measured = stderr_of(scratch.memreport(&gate), status::ABOVE_LIMIT);
    assert_contains(&measured, "accesses are remote, above the limit of 7%");
    let mut predicting = scratch.memreport(&gate);
    predicting.args(["--predict", "2"]);
    let predicted = stderr_of(predicting, status::ABOVE_LIMIT);
    assert_contains(&predicted, "kept samples are predicted");
}

#[test]
fn a_long_run_has_the_findings_of_a_short_one() {
    // Of the long run, one sample in ten is kept, which alone would hide turns and handovers.
    for samples in [50_000, 4_000_000] {
        let scratch = Scratch::default();
        let truth = generate(&scratch, "run", &every_pattern(samples));
        let report = scratch.report(&["run"]);
        let busy = truth.objects.iter().filter(|object| object.samples() > 100);
        assert_at_least(busy.clone().count(), 8);
        for object in busy {
            let reported = report.named(&object.name);
            let is_falsely_shared = object.pattern == TruePattern::FalseSharing;
            let name = &object.name;
            assert_eq!(reported["false_sharing"], is_falsely_shared, "{name}");
            if !is_falsely_shared {
                assert_eq!(reported["pattern"], object.pattern.name(), "{name}");
            }
        }
    }
}

#[test]
fn a_rare_object_keeps_every_sample_and_windows_are_whole() {
    const WINDOW_NS: u64 = 32_000_000;
    let scratch = Scratch::default();
    let truth = generate(&scratch, "run", &every_pattern(500_000));
    let load = |sample_limit| {
        let options = LoadOptions {
            sample_limit,
            ..LoadOptions::default()
        };
        Profile::load(&[Folder::open(&scratch.path("run")).unwrap()], &options).unwrap()
    };
    let whole = load(SampleLimit::UNLIMITED);
    let thinned = load(SampleLimit(20_000));
    assert!(thinned.is_thinned() && !whole.is_thinned());
    assert_at_most(thinned.samples.len(), 20_000);
    assert_at_most(thinned.windows().len(), 10_000);

    for object in &truth.objects {
        let samples = thinned.samples.iter();
        let own = samples
            .filter(|sample| *thinned.objects[thinned.object_of(sample)].name == object.name);
        let weights: Vec<u64> = own.map(|sample| sample.weight).collect();
        assert_eq!(weights.iter().sum::<u64>(), object.samples());
        if object.name.starts_with("make_rare") {
            assert_above(weights.len(), 10);
            assert_eq!(weights.len() as u64, object.samples());
        }
    }

    let by_window = |profile: &Profile| {
        let mut counts: BTreeMap<u64, u64> = BTreeMap::new();
        for sample in profile.windows() {
            *counts.entry(sample.time.0 / WINDOW_NS).or_default() += 1;
        }
        counts
    };
    let all = by_window(&whole);
    let kept = by_window(&thinned);
    let cut_short = kept.iter().filter(|&(window, count)| all[window] != *count);
    assert_above(kept.len(), 30);
    assert_at_most(cut_short.count(), 1);
}

/// Returns the most memory that `memreport` had resident, in bytes.
fn peak_memory(scratch: &Scratch, recording: &str, flags: &[&str]) -> u64 {
    let memreport = built("memreport");
    let timed = [
        "/usr/bin/time",
        "-o",
        "peak",
        "-f",
        "%M",
        &memreport,
        recording,
    ];
    succeed(scratch.command(&timed).args(flags).args(["-o", "report"]));
    let bytes = scratch.read("peak").trim().parse::<u64>().unwrap() << 10;
    println!("{recording} {flags:?}: {} MB", bytes / MEGABYTE);
    bytes
}

const OUTPUTS: [&[&str]; 3] = [&[], &["--json", "--limit", "1000"], &["--html"]];

/// Asserts that a report of ten times the samples takes hardly more memory.
fn assert_memory_is_bounded(samples: u64) {
    let scratch = Scratch::inside(env!("CARGO_TARGET_TMPDIR"));
    generate(&scratch, "shorter", &big_machine(1, samples / 10));
    let truth = generate(&scratch, "longer", &big_machine(1, samples));
    for flags in OUTPUTS {
        let shorter = peak_memory(&scratch, "shorter", flags);
        let longer = peak_memory(&scratch, "longer", flags);
        assert_at_most(longer, 300 * MEGABYTE);
        assert_at_most(longer as f64, 1.2 * shorter as f64);
    }
    assert_objects_are_exact(&scratch.report(&["longer"]), &[&truth]);
}

#[test]
fn ten_million_samples_take_the_memory_of_one_million() {
    assert_memory_is_bounded(10_000_000);
}

#[test]
#[ignore = "slow, and writes 4 GB"]
fn long_a_hundred_million_samples_take_the_memory_of_ten_million() {
    assert_memory_is_bounded(100_000_000);
}

#[test]
fn a_million_stacks_report_in_under_400_megabytes() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("many_stacks")]);
    for flags in OUTPUTS {
        assert_below(peak_memory(&scratch, "recording", flags), 400 * MEGABYTE);
    }
}
