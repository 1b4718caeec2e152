//! Page faults, against the program's own knowledge and against `perf stat`.

use memprof_tests::*;
use serde_json::Value;

#[track_caller]
fn assert_near(found: &Value, expected: u64) {
    println!("{found} against {expected}");
    assert!(
        count(found).abs_diff(expected) * 100 <= expected,
        "{found} is not within 1% of {expected}"
    );
}

/// On a disk, since `/tmp` may be memory, which has no major faults.
fn on_disk() -> Scratch {
    Scratch::inside(env!("CARGO_TARGET_TMPDIR"))
}

#[test]
fn faults_are_counted_on_their_objects_and_agree_with_perf() {
    let scratch = on_disk();
    let perf = [
        "perf",
        "stat",
        "-x,",
        "-o",
        "counts",
        "-e",
        "minor-faults,major-faults",
        &program("faulting"),
    ];
    succeed(&mut scratch.recording(&[], &perf));
    let (report, counts) = (
        scratch.report(&["--process", "faulting"]),
        std::fs::read_to_string(scratch.path("counts")).unwrap(),
    );
    let faults = &report["faults"];
    assert_near(&report.named("minor (")["minor_faults"], 40_000);
    assert_near(&report.named("cold-file")["major_faults"], 500);
    assert_near(&faults["minor"], perf_count(&counts, "minor-faults"));
    assert_near(&faults["major"], perf_count(&counts, "major-faults"));
    assert!(
        faults["exact"] == true
            && report.named("minor (")["major_faults"] == 0
            && report.named("minor (")["huge_page_share"] == 0.0
    );
    assert_eq!(
        faults["over_time"]["minor"]
            .as_array()
            .unwrap()
            .iter()
            .map(count)
            .sum::<u64>(),
        count(&faults["minor"])
    );
    assert!(
        faults["latency"].is_null()
            && report["balancing"]["tracepoints"]["sched_move_numa"]["reason"]
                == "this machine has one node"
    );
}

#[test]
fn full_mode_has_every_stack_and_latency() {
    let scratch = on_disk();
    let report = scratch.profile(&["--faults", "full"], &[&program("faulting")]);
    let timed = |kind: &str| {
        report["faults"]["latency"]
            .as_array()
            .unwrap()
            .iter()
            .map(|bucket| count(&bucket[kind]))
            .sum::<u64>()
    };
    // Every fault's stack is a lot to copy, so a busy machine may lose some, and must then say so.
    if report["faults"]["exact"] == true {
        assert_near(&report["faults"]["minor"], timed("minor"));
        assert_near(&report["faults"]["major"], timed("major"));
        assert_near(&report.named("minor (")["minor_faults"], 40_000);
    }
    assert!(timed("minor") > 10_000 && report["faults"]["exact"] == report["complete"]);
    let folded = succeed(&mut scratch.memreport(&["--folded", "--metric", "faults"]));
    assert!(
        folded.contains("main;minor;touch;[minor (")
            && succeed(&mut scratch.memreport(&[])).contains("took at least"),
        "{folded}"
    );
    succeed(&mut scratch.memreport(&["--html"]));
    scratch.browse("faults", "memreport.html");
}

#[test]
fn stat_counts_a_commands_faults_with_or_without_perf_events() {
    let scratch = on_disk();
    let printed =
        succeed(&mut scratch.memprof(&["stat", "--json", "-i", "50ms", &program("faulting")]));
    let total = |field: &str| {
        json_lines(&printed)
            .iter()
            .map(|record| count(&record[field]))
            .sum::<u64>()
    };
    assert!(
        total("minor_faults") > 40_000 && total("major_faults") >= 500,
        "{printed}"
    );
    let script = format!("{} && sleep 0.3 && exit 5", program("faulting"));
    let refused = [
        &program("refusing"),
        "perf_event_open",
        "1",
        &built("memprof"),
        "stat",
        "--json",
        "-i",
        "50ms",
        "-o",
        "lines",
        "sh",
        "-c",
        &script,
    ];
    scratch.failure(scratch.command(&refused), 5);
    let records = json_lines(&std::fs::read_to_string(scratch.path("lines")).unwrap());
    assert!(
        records
            .iter()
            .filter_map(|record| record["minor_faults"].as_u64())
            .sum::<u64>()
            > 40_000
            && records[0]["cpu_migrations"].is_null()
    );
}
