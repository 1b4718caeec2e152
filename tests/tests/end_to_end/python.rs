//! These tests check that a Python program's objects are named for its own lines.

use crate::shipped::functions;
use memprof_tests::*;
use serde_json::Value;

pub const DEBIANS_PYTHON: &str = "/usr/bin/python3";

fn conda_python(version: &str) -> String {
    program(&format!("python-{version}/bin/python"))
}

/// Returns the site, such as `model.py:12`, of the line of a workload that has these words.
pub fn site_of(script: &str, words: &str) -> String {
    let source = std::fs::read_to_string(workload(script)).unwrap();
    let position = source.lines().position(|line| line.contains(words));
    format!("{script}:{}", position.unwrap() + 1)
}

pub fn workload(script: &str) -> String {
    in_repository(&format!("tests/workloads/{script}"))
}

/// Returns the object of `three_arrays.py` that a variable is assigned.
#[track_caller]
pub fn array<'a>(report: &'a JsonReport, variable: &str) -> &'a Value {
    let site = site_of("three_arrays.py", &format!("{variable} = numpy.ones"));
    report.named(&format!("<module> ({site})"))
}

fn assert_three_arrays_are_told_apart(python: &str) {
    let scratch = Scratch::default();
    // The recorder spends a second on names, and on two cores the threads take turns until then.
    scratch.record(&[], &[python, &workload("three_arrays.py"), "2", "48"]);
    let report = scratch.report(&["--predict", "2"]);

    let [weights, totals, archive] =
        ["weights", "totals", "archive"].map(|name| array(&report, name));
    assert_eq!(weights["predicted"]["pattern"], "concurrent-read-mostly");
    assert_eq!(totals["predicted"]["pattern"], "partitioned");
    assert_eq!(archive["bytes"], (48 << 20) + 32);
    assert_eq!(
        archive["predicted"]["advice"]
            .as_array()
            .map_or(0, Vec::len),
        0
    );

    // numpy's own Python frame is in the stack, but gives no name.
    let frames = list(&weights["stack"]).iter();
    let python_frames = frames.filter(|frame| frame["language"] == "python");
    let names = Vec::from_iter(python_frames.map(|frame| text(&frame["function"])));
    assert_eq!(names, ["ones", "<module>"]);
}

/// Asserts that the interpreter prints and exits as it does alone, and returns the report.
fn assert_unharmed(python: &str) -> JsonReport {
    let scratch = Scratch::default();
    let output = scratch
        .recording(&[], &[python, &workload("interpreter_life.py")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{python}: {output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(printed.lines().next(), Some("[7, 7, 7]"));

    let report = scratch.report(&[]);
    report.assert_complete();
    report
}

fn assert_frames_are_read(python: &str) {
    let report = assert_unharmed(python);
    for (function, size) in [
        ("make_page", "100_002"),
        ("pages", "20_010"),
        ("fork_a_child", "300_006"),
    ] {
        let name = format!("{function} ({})", site_of("interpreter_life.py", size));
        assert_above(count(&report.named(&name)["allocations"]), 0);
    }

    let mut callers = functions(report.named("make_page"));
    callers.retain(|name| ["make_page", "make_book", "<module>"].contains(name));
    assert_eq!(callers, ["make_page", "make_book", "<module>"]);
}

#[test]
fn three_arrays_are_three_objects_with_three_patterns() {
    assert_three_arrays_are_told_apart(DEBIANS_PYTHON);
}

#[test]
fn threads_forks_and_shutdown_are_unharmed() {
    assert_frames_are_read(DEBIANS_PYTHON);
}

#[test]
fn flame_graphs_have_the_frames() {
    let scratch = Scratch::default();
    scratch.record(&[], &[DEBIANS_PYTHON, &workload("interpreter_life.py")]);
    let stacks = scratch.run_memreport(&["--folded", "--metric", "allocated"]);
    assert_contains(&stacks, "<module>;make_book;make_page");
}

#[test]
#[ignore = "needs the versions from conda-forge; `tests/run` runs it"]
fn conda_versions_tell_three_arrays_apart() {
    for version in ["3.9", "3.12", "3.14"] {
        assert_three_arrays_are_told_apart(&conda_python(version));
    }
}

#[test]
#[ignore = "needs the versions from conda-forge; `tests/run` runs it"]
fn conda_versions_are_all_read_and_unharmed() {
    for version in ["3.9", "3.10", "3.12", "3.13", "3.14"] {
        assert_frames_are_read(&conda_python(version));
    }
}

#[test]
#[ignore = "needs the versions from conda-forge; `tests/run` runs it"]
fn conda_version_that_is_unknown_is_unharmed() {
    let report = assert_unharmed(&conda_python("3.8"));
    report.assert_warns_of("the frames of this Python 3.8 cannot be read");
    assert_lacks(&report["objects"], "make_page");
}
