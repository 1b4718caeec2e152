//! Real programs give the same output, the allocation count that heaptrack gives, and attributed samples.

use memprof_tests::*;

fn workload(name: &str) -> String {
    root()
        .join("tests/workloads")
        .join(name)
        .to_str()
        .unwrap()
        .to_owned()
}

/// The command for one of the four programs, after preparing its input in `scratch`.
pub fn command_for(name: &str, scratch: &Scratch) -> Vec<String> {
    let compiler = succeed(&mut scratch.command(&["g++", "-print-prog-name=cc1plus"]));
    let (script, sql) = (
        workload("round_trips.py"),
        format!(".read {}", workload("index.sql")),
    );
    let arguments: &[&str] = match name {
        "sqlite3" => &["sqlite3", ":memory:", &sql],
        "python3" => &["/usr/bin/python3", &script],
        "cc1plus" => {
            succeed(&mut scratch.command(&[
                "g++",
                "-E",
                "-o",
                "input.ii",
                &workload("templates.cpp"),
            ]));
            &[
                compiler.trim(),
                "-quiet",
                "-fpreprocessed",
                "-frandom-seed=1",
                "input.ii",
                "-o",
                "-",
            ]
        }
        _ => {
            succeed(&mut scratch.command(&[
                "sh",
                "-c",
                &format!("head -c 12000000 {} >input", compiler.trim()),
            ]));
            &["xz", "-T2", "-3", "--block-size=2MiB", "-c", "input"]
        }
    };
    arguments
        .iter()
        .map(|argument| argument.to_string())
        .collect()
}

pub const PYTHON: [(&str, &str); 2] = [("PYTHONMALLOC", "malloc"), ("PYTHONHASHSEED", "0")];

fn check(name: &str) {
    let scratch = Scratch::default();
    let command = command_for(name, &scratch);
    let command: Vec<&str> = command.iter().map(String::as_str).collect();
    assert!(
        succeed(scratch.recording(&[], &command).envs(PYTHON))
            == succeed(scratch.command(&command).envs(PYTHON)),
        "the output changed"
    );
    let report = scratch.report(&[]);
    let heaptrack = scratch
        .command(&[&["heaptrack", "-o", "peer"], &command[..]].concat())
        .envs(PYTHON)
        .output()
        .unwrap();
    let statistics = String::from_utf8_lossy(&heaptrack.stderr).into_owned();
    let theirs: u64 = statistics
        .split_once("allocations:")
        .expect(&statistics)
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let (ours, (addressed, attributed)) = (
        report.sum("allocations", |object| object["kind"] == "heap"),
        report.coverage(),
    );
    println!(
        "{name}: {ours} allocations, heaptrack {theirs}; {addressed:.3} have an address, {attributed:.3} of those an object; {}",
        report["samples"]
    );
    assert!(
        ours.abs_diff(theirs) <= (theirs / 100).max(10)
            && addressed >= 0.9
            && attributed >= 0.85
            && report["complete"] == true
    );
}

#[test]
fn sqlite3() {
    check("sqlite3");
}

#[test]
fn python3() {
    check("python3");
}

#[test]
fn cc1plus() {
    check("cc1plus");
}

#[test]
fn xz() {
    check("xz");
}

#[test]
fn the_compilers_children_are_in_the_report() {
    let scratch = Scratch::default();
    succeed(
        &mut scratch.bare(&[
            "g++",
            "-c",
            "-I",
            root().join("examples").to_str().unwrap(),
            root()
                .join("tests/programs/naming_cpp.cpp")
                .to_str()
                .unwrap(),
        ]),
    );
    let report = scratch.report(&[]);
    let programs: Vec<_> = report
        .list("processes")
        .iter()
        .map(|process| {
            process["command"][0]
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
        })
        .collect();
    assert_eq!(programs, ["g++", "cc1plus", "as"]);
    assert!(
        scratch
            .report(&["--process", "cc1plus"])
            .samples("attributed")
            > 50
    );
}

#[test]
fn the_signal_source_samples_xzs_workers_which_block_every_signal() {
    let scratch = Scratch::default();
    let command = command_for("xz", &scratch);
    let report = scratch.profile(
        &["--source", "signal"],
        &command.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let workers = report
        .list("threads")
        .iter()
        .filter(|thread| thread["tid"] != thread["pid"] && count(&thread["samples"]) > 30);
    assert_eq!(workers.count(), 2, "{}", report["threads"]);
}
