//! What has broken other preloaded profilers. Each program must print and exit as it does unprofiled.

use memprof_tests::*;
use std::process::Command;

const SOURCES: [&str; 2] = ["timer", "signal"];
/// The size of the block that each hazard allocates once.
const MARK: u64 = 54_321;
const ALLOCATORS: [(&str, &str); 3] = [
    ("jemalloc", "libjemalloc.so.2"),
    ("tcmalloc", "libtcmalloc_minimal.so.4"),
    ("mimalloc", "libmimalloc.so.2"),
];

fn behaviour(mut command: Command) -> (std::process::ExitStatus, String, String) {
    let output = command.output().unwrap();
    (
        output.status,
        String::from_utf8_lossy(&output.stdout).into(),
        String::from_utf8_lossy(&output.stderr).into(),
    )
}

fn hazard(name: &str) -> String {
    program(&format!("hazards/{name}"))
}

/// Runs it bare under each source, and returns the reports.
fn unchanged(arguments: &[&str]) -> [Report; 2] {
    let expected = behaviour(Scratch::default().command(arguments));
    assert!(
        expected.0.code().is_some_and(|code| code < 100),
        "it fails by itself: {expected:?}"
    );
    SOURCES.map(|source| {
        let scratch = Scratch::default();
        assert_eq!(
            behaviour(
                scratch.bare(&[&[format!("MEMPROF_SOURCE={source}").as_str()], arguments].concat())
            ),
            expected,
            "{source}"
        );
        let report = scratch.report(&[]);
        assert_eq!(report["source"], source);
        report
    })
}

fn survives(name: &str) -> [Report; 2] {
    unchanged(&[&hazard(name)]).map(|report| {
        assert_eq!(
            (
                count(&report.sized(MARK)["allocations"]),
                &report["complete"]
            ),
            (1, &true.into()),
            "{}",
            report["warnings"]
        );
        report
    })
}

macro_rules! plain_hazards {
    ($($name:ident),*) => { $(#[test] fn $name() { survives(stringify!($name)); })* };
}

plain_hazards!(
    fork_with_threads,
    loader_lock,
    signal_in_hook,
    exceptions,
    thread_locals,
    exit_with_threads,
    closed_descriptors,
    own_signals,
    small_stack,
    coroutines,
    spawning,
    sanitized,
    short_threads
);

#[test]
fn cgo() {
    // Go's stacks have no unwind tables, so every call is one site.
    unchanged(&[&hazard("cgo")]).iter().for_each(|report| {
        assert_eq!(
            report.named("runtime.asmcgocall")["bytes"],
            800_000 * 100 + MARK
        )
    });
}

#[test]
#[ignore = "takes minutes; `tests/run --long` runs it"]
fn long_racy_hazards_pass_200_times_in_a_row() {
    for name in [
        "fork_with_threads",
        "loader_lock",
        "signal_in_hook",
        "exceptions",
        "thread_locals",
        "exit_with_threads",
    ] {
        let (scratch, path) = (Scratch::default(), hazard(name));
        let expected = behaviour(scratch.command(&["env", "HAZARD_BRIEF=1", &path]));
        for (run, source) in (0..200).flat_map(|run| SOURCES.map(|source| (run, source))) {
            let mut command = scratch.recording(&["--source", source], &[&path]);
            command.env("HAZARD_BRIEF", "1");
            assert_eq!(behaviour(command), expected, "{name}, {source}, run {run}");
            assert_eq!(
                scratch.report(&[]).sized(MARK)["allocations"],
                1,
                "{name}, {source}, run {run}"
            );
        }
    }
}

#[test]
fn every_entry_point_is_seen_and_keeps_errno() {
    for report in survives("entry_points") {
        for size in (43_001..=43_008).chain([45_056]) {
            assert_eq!(report.sized(size)["unfreed_bytes"], 0, "{size}");
        }
        assert_eq!(
            report.sized(43_100)["unfreed_bytes"],
            43_100,
            "its realloc failed"
        );
    }
}

#[test]
fn an_earlier_constructors_block_is_seen() {
    survives("early_dlsym")
        .iter()
        .for_each(|report| assert_eq!(report.sized(40_003)["unfreed_bytes"], 0));
}

#[test]
fn late_cpp_throws_and_unseen_frees_do_not_pile_up() {
    for report in survives("late_cpp") {
        assert!(
            report.sized(40_004)["unfreed_bytes"] == 0
                && count(&report.sized(40_005)["unfreed_bytes"]) <= 40_005
        );
    }
}

#[test]
fn libraries_at_one_address_keep_their_own_names() {
    assert_eq!(
        succeed(&mut Scratch::default().command(&[&hazard("address_reuse")])),
        "same address: 1\n"
    );
    for report in survives("address_reuse") {
        assert_eq!(
            [report.named("first_site"), report.named("second_site")]
                .map(|site| count(&site["bytes"])),
            [3 * 40_001, 3 * 40_002]
        );
    }
}

#[test]
fn stacks_end_at_generated_code_and_at_the_depth_limit() {
    let outermost = |report: &Report| {
        report.sized(MARK)["stack"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["function"]
            .clone()
    };
    assert_eq!(
        outermost(&survives("generated_code")[0]),
        "[generated code]"
    );
    assert_eq!(
        outermost(&survives("deep_stack")[0]),
        "[deeper frames not recorded]"
    );
}

#[test]
fn dropping_privileges_loses_no_event() {
    survives("dropped_privileges")
        .iter()
        .for_each(|report| assert_eq!(report.sized(321)["allocations"], 4_000_000));
}

fn assert_each_block_counts_once(report: &Report) {
    for size in (41_001..=41_006)
        .chain((41_216..=42_496).step_by(256))
        .chain([MARK, 70_000_001])
    {
        assert_eq!(
            (
                report.sum("bytes", |object| object["bytes"] == size),
                &report.sized(size)["unfreed_bytes"]
            ),
            (size, &0.into())
        );
    }
    assert_eq!(
        report.sum("bytes", |object| object["kind"] == "mmap"
            && object["bytes"].as_u64() > Some(1 << 20)),
        0,
        "an arena was counted"
    );
}

#[test]
fn other_allocators_keep_serving_and_each_block_counts_once() {
    survives("new_forms")
        .iter()
        .for_each(assert_each_block_counts_once);
    for (name, library) in ALLOCATORS {
        survives(&format!("linked_{name}"))
            .iter()
            .for_each(assert_each_block_counts_once);
        let (scratch, path) = (Scratch::default(), hazard("new_forms"));
        for source in SOURCES {
            let printed = succeed(
                scratch
                    .recording(&["--source", source], &[&path])
                    .env("LD_PRELOAD", library),
            );
            assert_eq!(
                printed,
                succeed(scratch.command(&[&path]).env("LD_PRELOAD", library)),
                "{name}"
            );
            assert_each_block_counts_once(&scratch.report(&[]));
        }
    }
}

#[test]
fn an_allocator_that_cannot_be_interposed_is_warned_of() {
    for report in unchanged(&[&hazard("private_malloc")]) {
        assert!(
            report.warns_of("has its own malloc") && count(&report.named("arena")["samples"]) > 0
        );
    }
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&hazard("static_program")]);
    assert!(
        report.warns_of("ran without the library")
            && count(&report.named("table")["samples"]) > 100
    );
    assert!(count(&report.named("anonymous mappings")["samples"]) > 100);
    assert!(
        scratch
            .profile(&["--source", "signal"], &[&hazard("static_program")])
            .warns_of("needs the timer source")
    );
}

#[test]
fn an_exec_that_drops_the_library_is_reported() {
    let [timer, signal] = unchanged(&["env", "-i", &program("busy")]);
    assert!(
        timer.warns_of("ran without the library") && count(&timer.named("table")["samples"]) > 100
    );
    assert!(signal.warns_of("nothing after that was recorded") && signal["complete"] == false);
}

#[test]
#[ignore = "writes gigabytes; `tests/run --long` runs it"]
fn long_runs_do_not_exhaust_the_reports_memory() {
    for (name, blocks, data_limit) in [
        ("churn", 204_800_000, "--data=200000000"),
        ("many_live", 20_000_000, "--data=2000000000"),
    ] {
        let scratch = Scratch::default();
        succeed(&mut scratch.recording(&["--no-fold"], &[&program(name), &blocks.to_string()]));
        let report = Report::parse(&succeed(&mut scratch.command(&[
            "prlimit",
            data_limit,
            &built("memreport"),
            "--json",
        ])));
        assert!(
            report
                .sum("allocations", |object| object["kind"] == "heap")
                .abs_diff(blocks)
                <= 1,
            "{name}"
        );
    }
}
