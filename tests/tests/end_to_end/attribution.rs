//! These tests check that samples fall on the object that the time was spent on.

use memprof_tests::*;

/// The CPU time that `shares.c` says it spent on one object.
struct TimeSpent<'a> {
    object: &'a str,
    seconds: f64,
}

fn parse_time_spent(line: &str) -> TimeSpent<'_> {
    let (object, seconds) = line.split_once(' ').unwrap();
    TimeSpent {
        object,
        seconds: seconds.parse().unwrap(),
    }
}

/// Returns the report from the program's first phase on, which leaves out its set-up.
fn report_after_set_up(scratch: &Scratch) -> JsonReport {
    let whole_run = scratch.report(&[]);
    let start_us = count(&whole_run["phases"][0]["start_ns"]) / 1000;
    scratch.report(&["--from", &format!("{start_us}us")])
}

/// Returns the percentage of all samples that fell on objects whose names start so.
fn percent_on(report: &JsonReport, name_start: &str) -> f64 {
    100.0 * report.samples_on_all(name_start) as f64 / report.samples("total") as f64
}

/// Asserts that each object's share of the samples is near its share of the CPU time.
fn assert_shares_follow_time(build: &str, source: &str, most_points_off: f64) {
    let scratch = Scratch::default();
    let printed = scratch.record(&["--source", source], &[&program(build)]);
    let report = report_after_set_up(&scratch);

    // The signal source does not tell an array from the stack that it is on.
    let stack = if source == "timer" {
        "on_stack"
    } else {
        "stack"
    };
    let printed = printed.replace("on_stack", stack);
    let times: Vec<TimeSpent> = printed.lines().map(parse_time_spent).collect();
    assert_eq!(times.len(), 6);
    let all_seconds: f64 = times.iter().map(|time| time.seconds).sum();
    for TimeSpent { object, seconds } in times {
        let points_off = percent_on(&report, object) - 100.0 * seconds / all_seconds;
        println!("{build}, {source}: {object} is {points_off:.2} points off");
        assert_at_most(points_off.abs(), most_points_off);
    }

    assert_eq!(report.named("make_scanned")["kind"], "heap");
    assert_eq!(report.named("make_mapped")["kind"], "mmap");
    assert_eq!(report.named("chain")["kind"], "static");
    assert_eq!(report.named(stack)["kind"], "stack");
    assert_above(number(&report.named("make_updated")["write_share"]), 0.9);
    assert_eq!(report.named("make_scanned")["write_share"], 0.0);
}

#[test]
fn shares_of_samples_follow_shares_of_time() {
    for build in ["shares", "shares_native"] {
        assert_shares_follow_time(build, "timer", 0.4);
        // A signal comes only on a kernel tick, and a thread that shares its CPU misses some ticks.
        assert_shares_follow_time(build, "signal", 2.0);
    }
}

#[test]
fn two_sites_that_hold_one_address_in_turn_each_get_their_own() {
    let scratch = Scratch::default();
    let printed = scratch.record(&[], &[&program("traps"), "reuse"]);

    // Printing the first address allocates a buffer, which may move the later blocks.
    let addresses: Vec<&str> = printed.lines().skip(1).collect();
    assert_eq!(addresses, [addresses[0]; 39]);

    let report = scratch.report(&[]);
    assert_below((percent_on(&report, "first_owner") - 25.0).abs(), 3.0);
    assert_below((percent_on(&report, "second_owner") - 75.0).abs(), 3.0);
}

#[test]
fn a_tiny_table_is_not_blamed_for_a_big_one() {
    for (mode, least_percent) in [("look-up", 92.0), ("chase", 95.0)] {
        let scratch = Scratch::default();
        // At the usual rate, chance alone moves the share by a point or more.
        scratch.record(&["-F", "4000"], &[&program("traps"), mode]);

        let percent = percent_on(&report_after_set_up(&scratch), "make_big");
        println!("{mode}: the big object has {percent:.1}%");
        assert_at_least(percent, least_percent);
    }
}

#[test]
fn a_loop_that_touches_no_memory_gives_no_address() {
    let report = Scratch::default().profile(&[], &[&program("traps"), "registers"]);
    assert_above(report.samples("no_address"), 400);
    assert_below(report.samples("attributed"), 10);
}

#[test]
fn small_blocks_go_to_one_bucket() {
    let scratch = Scratch::default();
    let report = scratch.profile(&["--min-size", "1MiB"], &[&program("traps"), "reuse"]);

    let most_costly = &report.objects()[0];
    assert_eq!(most_costly["kind"], "small-blocks");
    assert_above(count(&most_costly["samples"]), 400);
    assert_eq!(report.sum_of_kind("allocations", "heap"), 0);
}

#[test]
fn the_profilers_own_log_and_variables_are_no_objects() {
    let report = Scratch::default().profile(&[], &[&program("traps"), "profilers_memory"]);
    assert_above(report.samples("profiler"), 100);

    for object in report.objects() {
        let name = text(&object["name"]);
        assert!(!name.contains("lifetimes"), "{name}");
        assert!(!name.contains("memprof"), "{name}");
    }
}
