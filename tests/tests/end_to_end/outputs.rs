//! These tests open each of `memreport`'s outputs in the tool that it is for, and check that text
//! from the profiled program stays text in all of them.

use memprof_tests::*;

/// A Python program that parses every SVG file, and prints each element's file, tag and text.
const LIST_SVG_ELEMENTS: &str = "
import glob
from xml.etree import ElementTree

for path in glob.glob('memreport-svg/*'):
    for element in ElementTree.parse(path).iter():
        tag = element.tag.split('}')[1]
        text = (element.text or '').strip()
        print(path, tag, text[:30].encode())
";

#[test]
fn hostile_names_stay_text() {
    // The program names its objects with HTML, a terminal's escape, and a spreadsheet's formula.
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("annotated")]);
    scratch.browse_report(&[], &["namesStayText", "aNamedPhaseCanBeSelected"]);

    for flags in [&[][..], &["--csv"], &["--folded"], &["--object", "index"]] {
        let printed = scratch.run_memreport(flags);
        assert_contains(&printed, "<img src=x");
        assert_lacks(&printed, "\x1b");
    }
    assert_contains(&scratch.run_memreport(&["--csv"]), ",'=1+1");

    scratch.run_memreport(&["--svg"]);
    let elements = scratch.run(&["/usr/bin/python3", "-c", LIST_SVG_ELEMENTS]);
    assert_contains(&elements, "objects.svg text b'<img src=x");
    assert_contains(&elements, "flame-accesses.svg title b'[<img src=x");
    assert_lacks(&elements, " img ");
}

/// Asserts that pprof's table of one metric has a row for `make_block` that starts with `value`.
#[track_caller]
fn assert_pprof_shows(scratch: &Scratch, metric: &str, value: &str) {
    let metric = format!("-sample_index={metric}");
    let table = scratch.run(&["go", "tool", "pprof", "-top", &metric, "memreport.pb.gz"]);
    let has_row = table
        .lines()
        .any(|row| row.trim().starts_with(value) && row.ends_with("make_block"));
    assert!(has_row, "no row of {value} in {table}");
}

#[test]
fn pprof_opens_the_export() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("busy")]);
    let samples = report.samples_on("make_block");
    assert_above(samples, 100);

    scratch.run_memreport(&["--pprof"]);
    assert_pprof_shows(&scratch, "accesses", &format!("{samples} "));
    assert_pprof_shows(&scratch, "alloc_space", "32");

    let stacks = scratch.run_memreport(&["--folded", "--metric", "peak"]);
    assert_contains(&stacks, "main;make_block 33554432\n");
}

// `mappings.c` reads these objects in this order: on its main thread, on a second thread, and in a
// forked child.
const FILE: &str = "mapped.dat";
const STACK: &str = "on_stack";
const HEAP_BLOCK: &str = "inherited";

/// Returns those of the three objects that still have their samples under these filters.
fn passing(scratch: &Scratch, filters: &[&str]) -> Vec<&'static str> {
    let report = scratch.report(filters);
    let mut names = vec![FILE, STACK, HEAP_BLOCK];
    names.retain(|name| report.samples_on_all(name) > 20);
    names
}

#[test]
fn filters_narrow_the_report() {
    let scratch = Scratch::default();
    let whole = scratch.profile(&[], &[&program("mappings")]);
    assert_eq!(passing(&scratch, &[]), [FILE, STACK, HEAP_BLOCK]);

    let child = whole["processes"][1]["pid"].to_string();
    assert_eq!(passing(&scratch, &["--process", &child]), [HEAP_BLOCK]);
    assert_eq!(passing(&scratch, &["--thread", "stack-user"]), [STACK]);
    assert_eq!(passing(&scratch, &["--function", "work"]), [STACK]);
    assert_eq!(
        passing(&scratch, &["--kind", "file,heap"]),
        [FILE, HEAP_BLOCK]
    );
    assert!(passing(&scratch, &["--access", "store"]).is_empty());
    assert!(passing(&scratch, &["--node", "999"]).is_empty());

    let first_quarter = format!("{}us", count(&whole["duration_ns"]) / 1000 / 4);
    assert!(!passing(&scratch, &["--to", &first_quarter]).contains(&HEAP_BLOCK));
}

/// Returns what `memreport` prints to a terminal, with `NO_COLOR` set to this.
fn summary_on_a_terminal(scratch: &Scratch, no_color: &str) -> String {
    let mut command = scratch.command(&["script", "-qec", &built("memreport"), "/dev/null"]);
    succeed(command.env("NO_COLOR", no_color).env("TERM", "xterm"))
}

#[test]
fn the_terminal_is_respected() {
    const BOLD: &str = "\x1b[1m";
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("read_mostly")]);

    let narrow = succeed(scratch.memreport(&[]).env("COLUMNS", "50"));
    assert_contains(&narrow, "Predicted for 2 nodes");
    // A command is never wrapped, so that it can be pasted.
    for line in narrow.lines().filter(|line| !line.trim().starts_with('$')) {
        assert!(line.chars().count() <= 50, "{line}");
    }

    assert_contains(&summary_on_a_terminal(&scratch, ""), BOLD);
    assert_lacks(&summary_on_a_terminal(&scratch, "1"), BOLD);

    // A pipe that nobody reads, as after `| head`, is no error.
    for format in ["--json", "--csv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = scratch.memreport(&[format]);
        command.stdout(writer);
        assert_eq!(stderr_of(command, status::SUCCESS), "");
    }
}

#[test]
fn a_limit_on_the_remote_share_decides_the_exit_status() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("read_mostly")]);
    let measured = scratch.memreport(&["--fail-above", "remote=20%"]);
    assert_contains(
        &stderr_of(measured, status::SUCCESS),
        "are remote, within the limit of 20%",
    );

    let predicted = scratch.memreport(&["--fail-above", "remote=20%", "--predict", "2"]);
    assert_fails(predicted, status::ABOVE_LIMIT, "predicted to be remote");

    let no_samples = scratch.memreport(&["--fail-above", "remote=20%", "--thread", "nobody"]);
    assert_fails(no_samples, status::FAILURE, "cannot be checked");
}
