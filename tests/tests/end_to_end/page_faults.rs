//! These tests count page faults, and compare the counts with what the program is known to do and
//! with what `perf stat` says.

use memprof_tests::*;
use serde_json::Value;

/// The pages that `faulting.c` touches in the heap block that its function `minor` allocates.
const MINOR_FAULTS: u64 = 40_000;
/// The pages that it reads from `cold-file`, after dropping that from the page cache.
const MAJOR_FAULTS: u64 = 500;

/// Asserts that a count is within 0.25% of another, which must not be small.
#[track_caller]
fn assert_near(found: u64, expected: u64) {
    println!("{found} against {expected}");
    assert_at_least(expected, MAJOR_FAULTS);
    assert_at_most(found.abs_diff(expected), expected / 400);
}

/// Returns a folder on a disk. `/tmp` may be memory, which has no major faults.
fn scratch_on_disk() -> Scratch {
    Scratch::inside(env!("CARGO_TARGET_TMPDIR"))
}

/// Adds up one field over JSON objects. A field that is `null` counts as 0.
fn total(entries: &[Value], field: &str) -> u64 {
    let counts = entries.iter().filter_map(|entry| entry[field].as_u64());
    counts.sum()
}

#[test]
fn faults_are_counted_on_their_objects_and_agree_with_perf() {
    let scratch = scratch_on_disk();
    let mut record = scratch.recording(&[], &["perf", "stat", "-x,", "-o", "counts"]);
    succeed(record.args(["-e", "minor-faults,major-faults", &program("faulting")]));
    let report = scratch.report(&["--process", "faulting"]);

    let block = report.named("minor (");
    assert_eq!(block["minor_faults"], MINOR_FAULTS);
    assert_eq!(block["major_faults"], 0);
    assert_eq!(block["huge_page_share"], 0.0);
    assert_eq!(report.named("cold-file")["major_faults"], MAJOR_FAULTS);

    let faults = &report["faults"];
    let perfs = scratch.read("counts");
    assert_near(count(&faults["minor"]), perf_count(&perfs, "minor-faults"));
    assert_near(count(&faults["major"]), perf_count(&perfs, "major-faults"));
    assert_eq!(faults["exact"], true);
    assert!(faults["latency"].is_null());

    let over_time: u64 = list(&faults["over_time"]["minor"]).iter().map(count).sum();
    assert_eq!(faults["minor"], over_time);

    let moves = &report["balancing"]["tracepoints"]["sched_move_numa"];
    assert_eq!(moves["reason"], "this machine has one node");
}

#[test]
fn full_mode_has_every_stack_and_latency() {
    let scratch = scratch_on_disk();
    let report = scratch.profile(&["--faults", "full"], &[&program("faulting")]);
    let faults = &report["faults"];
    let histogram = list(&faults["latency"]);
    assert_above(total(histogram, "minor"), 10_000);

    // Every fault's stack is a lot to copy, so a busy machine may lose some, and must then say so.
    assert_eq!(faults["exact"], report["complete"]);
    if faults["exact"] == true {
        assert_near(total(histogram, "minor"), count(&faults["minor"]));
        assert_near(total(histogram, "major"), count(&faults["major"]));
        assert_eq!(report.named("minor (")["minor_faults"], MINOR_FAULTS);
    }

    let stacks = scratch.run_memreport(&["--folded", "--metric", "faults"]);
    assert_contains(&stacks, "main;minor;touch;[minor (");
    assert_contains(&scratch.run_memreport(&["--verbose"]), "took at least");
    scratch.browse_report(&[], &["faultsAreTimed"]);
}

#[test]
fn stat_counts_a_commands_faults() {
    let scratch = scratch_on_disk();
    let printed = scratch.run_memprof(&["stat", "--json", "-i", "50ms", &program("faulting")]);

    let intervals = json_lines(&printed);
    for interval in &intervals {
        assert!(interval["minor_faults"].is_u64(), "{interval}");
        assert!(interval["major_faults"].is_u64(), "{interval}");
    }
    assert_above(total(&intervals, "minor_faults"), MINOR_FAULTS);
    assert_at_least(total(&intervals, "major_faults"), MAJOR_FAULTS);
}

#[test]
fn stat_counts_faults_without_perf_events() {
    let scratch = scratch_on_disk();
    let errno = libc::EPERM.to_string();
    // The counts then come from /proc, which must be read while the shell is still there.
    let script = format!("{} && sleep 0.3 && exit 5", program("faulting"));
    let mut stat = scratch.command(&[&program("refusing"), "perf_event_open", &errno]);
    stat.args([&built("memprof"), "stat", "--json", "-i", "50ms"]);
    stat.args(["-o", "lines", "sh", "-c", &script]);
    stderr_of(stat, 5);

    let intervals = json_lines(&scratch.read("lines"));
    assert_above(total(&intervals, "minor_faults"), MINOR_FAULTS);
    assert!(intervals[0]["cpu_migrations"].is_null());
}
