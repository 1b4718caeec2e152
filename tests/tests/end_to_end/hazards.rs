//! A *hazard* is a program in `tests/programs/hazards` that does something which has broken other
//! preloaded profilers. Each must print and exit as it does unprofiled, and be recorded rightly.

use memprof_tests::*;
use std::process::{Command, ExitStatus};

/// The sources that need no PMU.
pub const SOURCES: [&str; 2] = ["timer", "signal"];
/// The size of the block that each hazard allocates once, to show that it is still being recorded.
const MARK_BYTES: u64 = 54_321;

/// All that can be seen of one run from outside.
#[derive(Debug, PartialEq)]
struct Behaviour {
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

impl Behaviour {
    fn of(command: &mut Command) -> Behaviour {
        let output = command.output().unwrap();
        Behaviour {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs a program with no profiler. It may exit with a status of its own, but must not crash.
    fn unprofiled(command: &mut Command) -> Behaviour {
        let behaviour = Behaviour::of(command);
        let has_exited = matches!(behaviour.status.code(), Some(0..100));
        assert!(has_exited, "it fails by itself: {behaviour:?}");
        behaviour
    }
}

fn hazard(name: &str) -> String {
    program(&format!("hazards/{name}"))
}

/// Asserts that a command behaves under each source as it does alone. Returns the reports, in the
/// order of [`SOURCES`].
fn assert_unchanged(command: &[&str]) -> [JsonReport; 2] {
    let expected = Behaviour::unprofiled(&mut Scratch::default().command(command));
    SOURCES.map(|source| {
        let scratch = Scratch::default();
        let mut profiled = scratch.bare(&[&format!("MEMPROF_SOURCE={source}")]);
        assert_eq!(Behaviour::of(profiled.args(command)), expected, "{source}");

        let report = scratch.report(&[]);
        assert_eq!(report["source"], source);
        report
    })
}

/// Asserts that a hazard is unchanged, and that its recordings are whole. Returns their reports.
fn assert_survived(name: &str) -> [JsonReport; 2] {
    let reports = assert_unchanged(&[&hazard(name)]);
    for report in &reports {
        report.assert_complete();
        assert_eq!(report.sized(MARK_BYTES)["allocations"], 1);
    }
    reports
}

/// Makes a test, named for its hazard, of each hazard that has only to be survived.
macro_rules! survival_tests {
    ($($name:ident),*) => {
        $(
            #[test]
            fn $name() {
                assert_survived(stringify!($name));
            }
        )*
    };
}

survival_tests!(
    fork_with_threads,
    loader_lock,
    signal_in_hook,
    exceptions,
    thread_locals,
    exit_with_threads,
    freed_at_exit,
    closed_descriptors,
    own_signals,
    small_stack,
    coroutines,
    spawning,
    sanitized,
    short_threads,
    heap_layout,
    affinity
);

#[test]
fn a_tool_that_is_preloaded_after_the_library_still_gets_the_calls_for_affinity() {
    let scratch = Scratch::default();
    let tool = hazard("lib/libpinning_tool.so");
    let alone = scratch.run(&["env", &format!("LD_PRELOAD={tool}"), &hazard("affinity")]);
    assert_contains(&alone, "this thread asks for 1 CPUs");

    let both = format!("{}:{tool}", preload_variable());
    assert_eq!(scratch.run(&["env", &both, &hazard("affinity")]), alone);
}

#[test]
fn cgo() {
    for report in assert_unchanged(&[&hazard("cgo")]) {
        // Go's stacks have no unwind tables, so all the calls look like one.
        let all_calls = report.named("_cgo_");
        assert_eq!(all_calls["bytes"], 800_000 * 100 + MARK_BYTES);
    }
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
        let scratch = Scratch::default();
        let path = hazard(name);
        let expected = Behaviour::unprofiled(scratch.command(&[&path]).env("HAZARD_BRIEF", "1"));
        for run in 0..200 {
            for source in SOURCES {
                let context = format!("{name}, {source}, run {run}");
                let mut record = scratch.recording(&["--source", source], &[&path]);
                record.env("HAZARD_BRIEF", "1");
                assert_eq!(Behaviour::of(&mut record), expected, "{context}");

                let report = scratch.report(&[]);
                assert_eq!(report.sized(MARK_BYTES)["allocations"], 1, "{context}");
            }
        }
    }
}

#[test]
fn every_entry_point_is_seen_and_keeps_errno() {
    // `pvalloc` rounds its 45,000 bytes up to whole pages.
    const PVALLOC_BYTES: u64 = 45_056;
    for report in assert_survived("entry_points") {
        for size in (43_001..=43_008).chain([PVALLOC_BYTES]) {
            assert_eq!(report.sized(size)["unfreed_bytes"], 0, "{size}");
        }
        let after_failed_realloc = report.sized(43_100);
        assert_eq!(after_failed_realloc["unfreed_bytes"], 43_100);
    }
}

#[test]
fn an_earlier_constructors_block_is_seen() {
    for report in assert_survived("early_dlsym") {
        assert_eq!(report.sized(40_003)["unfreed_bytes"], 0);
    }
}

#[test]
fn late_cpp_throws_and_unseen_frees_do_not_pile_up() {
    for report in assert_survived("late_cpp") {
        assert_eq!(report.sized(40_004)["unfreed_bytes"], 0);
        // A hundred of these were freed out of sight, and each took the address of the last.
        assert_at_most(count(&report.sized(40_005)["unfreed_bytes"]), 40_005);
    }
}

#[test]
fn libraries_at_one_address_keep_their_own_names() {
    let printed = Scratch::default().run(&[&hazard("address_reuse")]);
    assert_eq!(printed, "same address: 1\n");

    for report in assert_survived("address_reuse") {
        assert_eq!(report.named("first_site")["bytes"], 3 * 40_001);
        assert_eq!(report.named("second_site")["bytes"], 3 * 40_002);
    }
}

#[test]
fn stacks_end_at_generated_code_and_at_the_depth_limit() {
    for (name, outermost) in [
        ("generated_code", "[generated code]"),
        ("deep_stack", "[deeper frames not recorded]"),
    ] {
        for report in assert_survived(name) {
            let stack = list(&report.sized(MARK_BYTES)["stack"]);
            assert_eq!(stack.last().unwrap()["function"], outermost);
        }
    }
}

#[test]
fn dropping_privileges_loses_no_event() {
    for report in assert_survived("dropped_privileges") {
        assert_eq!(report.sized(321)["allocations"], 4_000_000);
    }
}

/// Asserts that each block of `new_forms.cpp` is counted once: not again when `new` calls `malloc`,
/// nor when `malloc` calls `mmap`.
fn assert_each_block_counts_once(report: &JsonReport) {
    let mut sizes = vec![MARK_BYTES, 70_000_001];
    sizes.extend(41_001..=41_006);
    // These are the forms that take an alignment.
    sizes.extend((41_216..=42_496).step_by(256));
    for size in sizes {
        assert_eq!(report.sum("bytes", |object| object["bytes"] == size), size);
        assert_eq!(report.sized(size)["unfreed_bytes"], 0);
    }

    for object in report.objects() {
        let is_large = object["bytes"].as_u64() > Some(1 << 20);
        let is_arena = is_large && object["kind"] == "mmap";
        assert!(!is_arena, "an allocator's arena was counted: {object}");
    }
}

#[test]
fn linked_allocators_keep_serving_and_each_block_counts_once() {
    for build in [
        "new_forms",
        "linked_jemalloc",
        "linked_tcmalloc",
        "linked_mimalloc",
    ] {
        for report in assert_survived(build) {
            assert_each_block_counts_once(&report);
        }
    }
}

#[test]
fn preloaded_allocators_keep_serving_and_each_block_counts_once() {
    let scratch = Scratch::default();
    let path = hazard("new_forms");
    for library in [
        "libjemalloc.so.2",
        "libtcmalloc_minimal.so.4",
        "libmimalloc.so.2",
    ] {
        let expected = succeed(scratch.command(&[&path]).env("LD_PRELOAD", library));
        for source in SOURCES {
            let mut record = scratch.recording(&["--source", source], &[&path]);
            let printed = succeed(record.env("LD_PRELOAD", library));
            assert_eq!(printed, expected, "{library}");
            assert_each_block_counts_once(&scratch.report(&[]));
        }
    }
}

#[test]
fn an_allocator_that_cannot_be_interposed_is_warned_of() {
    for report in assert_unchanged(&[&hazard("private_malloc")]) {
        report.assert_warns_of("has its own malloc");
        assert_above(report.samples_on("arena"), 0);
    }
}

#[test]
fn a_static_program_gets_its_statics_and_mappings() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&hazard("static_program")]);
    report.assert_warns_of("ran without the library");
    assert_above(report.samples_on("table"), 100);
    assert_above(report.samples_on("anonymous mappings"), 100);

    let report = scratch.profile(&["--source", "signal"], &[&hazard("static_program")]);
    report.assert_warns_of("needs the timer source");
}

#[test]
fn an_exec_that_drops_the_library_is_reported() {
    let [timer, signal] = assert_unchanged(&["env", "-i", &program("busy")]);
    timer.assert_warns_of("ran without the library");
    assert_above(timer.samples_on("table"), 100);

    signal.assert_warns_of("nothing after that was recorded");
    signal.assert_incomplete();
}

#[test]
#[ignore = "writes gigabytes; `tests/run --long` runs it"]
fn long_runs_do_not_exhaust_the_reports_memory() {
    for (name, blocks, data_limit) in [
        ("churn", 204_800_000, "--data=200000000"),
        ("many_live", 20_000_000, "--data=2000000000"),
    ] {
        let scratch = Scratch::default();
        scratch.record(&["--no-fold"], &[&program(name), &blocks.to_string()]);

        let document = scratch.run(&["prlimit", data_limit, &built("memreport"), "--json"]);
        let reported = JsonReport::parse(&document).sum_of_kind("allocations", "heap");
        // The C library may add a buffer for standard output.
        assert!(reported.abs_diff(blocks) <= 1, "{name}: {reported}");
    }
}
