//! These tests check that each sample is counted as local, remote or tiered by where its page
//! really lies. `placement.c` reads one object on each node from node 0, and one that it moves.

use super::setting::KernelSetting;
use crate::cases::percent_that_is;
use memprof_tests::*;

/// The least percentage of an object's samples that must be counted where the object lies.
const LEAST_PERCENT_RIGHT: f64 = 99.0;

/// Runs a shell script as the user `nobody`, and returns its output.
fn run_as_nobody(scratch: &Scratch, script: &str) -> String {
    succeed(&mut scratch.as_ordinary_user(&["sh", "-c", script]))
}

fn assert_counted_where_they_lie(report: &JsonReport) {
    let source = text(&report["source"]);
    for (name, locality) in [("near", "local"), ("far", "remote"), ("slow", "tiered")] {
        let percent = percent_that_is(locality, report.named(name));
        println!("{source}: {name} is {percent:.1}% {locality}");
        assert_at_least(percent, LEAST_PERCENT_RIGHT);
    }
    for locality in ["local", "remote"] {
        let percent = percent_that_is(locality, report.named("moving"));
        println!("{source}: moving is {percent:.1}% {locality}");
        assert_above(percent, 30.0);
    }
}

#[test]
#[ignore = "needs the guest"]
fn objects_are_counted_where_they_lie_for_an_ordinary_user() {
    // At level 3, Debian's kernel forbids perf events to ordinary users.
    for (paranoid, source) in [("2", "timer"), ("3", "signal")] {
        let _paranoid = KernelSetting::change("perf_event_paranoid", paranoid);

        let scratch = Scratch::for_any_user(&[&program("placement")]);
        run_as_nobody(&scratch, "LD_PRELOAD=$PWD/libmemprof.so ./placement");
        run_as_nobody(&scratch, "./memreport --html");
        let report = JsonReport::parse(&run_as_nobody(&scratch, "./memreport --json"));
        assert_eq!(report["source"], source);
        assert_counted_where_they_lie(&report);

        let nodes = report.list("nodes");
        let kinds: Vec<&str> = nodes.iter().map(|node| text(&node["kind"])).collect();
        assert_eq!(kinds, ["dram", "dram", "memory-only"]);

        let checkup = run_as_nobody(&scratch, "./memprof doctor");
        let has_remedy = checkup.contains("sudo sysctl kernel.perf_event_paranoid=2");
        assert_eq!(has_remedy, source == "signal", "{checkup}");
    }
}

/// Profiles a program while every `move_pages` fails, as it does in some containers. That is the
/// call by which the recorder asks for a page's node.
fn profile_without_move_pages(command: &[&str]) -> JsonReport {
    let scratch = Scratch::default();
    let errno = libc::EPERM.to_string();
    let mut refusing = scratch.command(&[&program("refusing"), "move_pages", &errno]);
    succeed(refusing.args([&built("memprof"), "record"]).args(command));
    scratch.report(&[])
}

#[test]
#[ignore = "needs the guest"]
fn without_move_pages_only_a_mapping_on_one_node_is_located() {
    let report = profile_without_move_pages(&[&program("placement")]);
    report.assert_warns_of("seccomp");
    assert_above(percent_that_is("remote", report.named("far")), 90.0);
    assert_above(percent_that_is("tiered", report.named("slow")), 90.0);

    let report = profile_without_move_pages(&[&program("shared_array"), "--fixed"]);
    let interleaved = report.named("read_points");
    assert_above(percent_that_is("unknown", interleaved), 90.0);
}

#[test]
#[ignore = "needs the guest"]
fn the_self_test_sees_the_other_node() {
    let printed = Scratch::default().run_memprof(&["doctor", "--self-test"]);
    assert_contains(&printed, "pass  remote accesses");
    assert_contains(&printed, "250 ns by firmware");
}
