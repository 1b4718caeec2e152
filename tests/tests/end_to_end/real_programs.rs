//! These tests profile real programs. Each must print what it prints alone, be counted as heaptrack
//! counts it, and have most of its samples attributed to its objects.

use crate::workloads::{Workload, in_fixed_environment};
use memprof_profile::{ObjectKind, Profile, Sample};
use memprof_tests::*;
use std::process::{Command, Output};

/// What must hold of a program's report. `docs/testing.md` has these bounds beside what is
/// measured.
struct Bounds {
    /// The most that the count of allocations may differ from heaptrack's.
    allocations_off: u64,
    /// The least percentage of samples that must give an address.
    percent_with_address: f64,
    /// The least percentage of those that must fall on one of the program's objects.
    percent_on_object: f64,
}

/// Outside the C library, at least this percentage of the addresses must be on an object.
const PERCENT_ON_OBJECT_OUTSIDE_LIBC: f64 = 99.0;

/// Tells whether a sample's instruction is the C library's.
pub fn is_in_libc(profile: &Profile, sample: &Sample) -> bool {
    let innermost = profile.stacks.frames(sample.stack).next().unwrap();
    innermost.module.starts_with("libc.so")
}

/// Leaves out the time that `malloc` and `free` spend on their own memory, which depends on the CPU.
fn percent_on_object_outside_libc(scratch: &Scratch) -> f64 {
    let profile = scratch.load("recording");

    let mut with_address = profile.unmatched.unattributed;
    let mut on_object = 0;
    for sample in &profile.samples {
        if !is_in_libc(&profile, sample) {
            let object = &profile.objects[profile.object_of(sample)];
            with_address += 1;
            on_object += u64::from(object.kind != ObjectKind::Allocator);
        }
    }
    assert_above(with_address, 300);
    100.0 * on_object as f64 / with_address as f64
}

#[track_caller]
fn output_of(mut command: Command, arguments: &[String]) -> Output {
    let output = in_fixed_environment(command.args(arguments))
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {stderr}");
    output
}

fn heaptracks_allocations(scratch: &Scratch, arguments: &[String]) -> u64 {
    let output = output_of(scratch.command(&["heaptrack", "-o", "peer"]), arguments);
    let statistics = String::from_utf8_lossy(&output.stderr);
    let (_, after_label) = statistics.split_once("allocations:").expect(&statistics);
    let figure = after_label.split_whitespace().next().unwrap();
    figure.parse().unwrap()
}

fn check(workload: Workload, bounds: Bounds) {
    let scratch = Scratch::default();
    let arguments = workload.prepare(&scratch);
    let alone = output_of(scratch.command(&[]), &arguments);
    let profiled = output_of(scratch.recording(&[], &[]), &arguments);
    assert!(!alone.stdout.is_empty());
    assert!(profiled.stdout == alone.stdout, "the output changed");

    let report = scratch.report(&[]);
    report.assert_complete();
    let ours = report.sum_of_kind("allocations", "heap");
    let theirs = heaptracks_allocations(&scratch, &arguments);

    let samples = report.samples("total");
    let with_address = report.samples("attributed") + report.samples("unattributed");
    let on_object = report.sum("samples", |object| object["kind"] != "allocator");
    let percent_with_address = 100.0 * with_address as f64 / samples as f64;
    let percent_on_object = 100.0 * on_object as f64 / with_address as f64;
    let percent_outside_libc = percent_on_object_outside_libc(&scratch);
    println!(
        "{workload:?}: {ours} allocations, heaptrack {theirs}; {percent_with_address:.1}% of \
         {samples} samples have an address, {percent_on_object:.1}% of those an object, \
         {percent_outside_libc:.1}% outside libc"
    );

    assert_at_most(ours.abs_diff(theirs), bounds.allocations_off);
    assert_above(samples, 300);
    assert_at_least(percent_with_address, bounds.percent_with_address);
    assert_at_least(percent_on_object, bounds.percent_on_object);
    assert_at_least(percent_outside_libc, PERCENT_ON_OBJECT_OUTSIDE_LIBC);
}

#[test]
fn sqlite3() {
    let bounds = Bounds {
        allocations_off: 2,
        percent_with_address: 94.0,
        percent_on_object: 96.0,
    };
    check(Workload::Sqlite, bounds);
}

fn check_python(percent_on_object: f64) {
    let bounds = Bounds {
        allocations_off: 2,
        percent_with_address: 96.0,
        percent_on_object,
    };
    check(Workload::Python, bounds);
}

#[test]
fn python3() {
    check_python(77.0);
}

#[test]
#[ignore = "missed on CPUs where glibc's malloc takes over 15% of the samples; see docs/testing.md"]
fn python3_meets_the_target_of_85_percent_on_objects() {
    check_python(85.0);
}

#[test]
fn cc1plus() {
    // Its own count varies by a few from run to run.
    let bounds = Bounds {
        allocations_off: 10,
        percent_with_address: 93.0,
        percent_on_object: 93.0,
    };
    check(Workload::Compiler, bounds);
}

#[test]
fn xz() {
    let bounds = Bounds {
        allocations_off: 4,
        percent_with_address: 99.0,
        percent_on_object: 99.0,
    };
    check(Workload::Xz, bounds);
}

#[test]
fn the_compilers_children_are_in_the_report() {
    let scratch = Scratch::default();
    let source = in_repository("tests/programs/naming_cpp.cpp");
    succeed(&mut scratch.bare(&["g++", "-c", &source]));

    let report = scratch.report(&[]);
    let mut programs = Vec::new();
    for process in report.list("processes") {
        let path = text(&process["command"][0]);
        programs.push(path.rsplit('/').next().unwrap());
    }
    assert_eq!(programs, ["g++", "cc1plus", "as"]);

    let compiler = scratch.report(&["--process", "cc1plus"]);
    assert_above(compiler.samples("attributed"), 50);
}

#[test]
fn the_signal_source_samples_xzs_workers_which_block_every_signal() {
    let scratch = Scratch::default();
    let arguments = Workload::Xz.prepare(&scratch);
    succeed(
        scratch
            .recording(&["--source", "signal"], &[])
            .args(arguments),
    );

    let report = scratch.report(&[]);
    let sampled_workers = report
        .list("threads")
        .iter()
        .filter(|thread| thread["tid"] != thread["pid"])
        .filter(|thread| count(&thread["samples"]) > 30);
    assert_eq!(sampled_workers.count(), 2, "{}", report["threads"]);
}
