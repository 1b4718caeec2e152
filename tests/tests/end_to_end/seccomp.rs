//! The manual lists the system calls that the library makes, for programs that confine themselves.

use crate::hazards::SOURCES;
use crate::on_request::CHURNED_BYTES;
use memprof_tests::*;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

/// Returns the calls in those rows of the manual's table whose first cell has any of these words.
fn listed_calls(rows: &[&str]) -> BTreeSet<String> {
    let manual = std::fs::read_to_string(root().join("docs/recording.md")).unwrap();
    let (_, section) = manual.split_once("## Under a seccomp filter").unwrap();
    let mut calls = BTreeSet::new();
    for line in section.lines().take_while(|line| !line.starts_with("## ")) {
        if let [_, when, names, _] = Vec::from_iter(line.split('|'))[..]
            && rows.iter().any(|words| when.contains(words))
        {
            calls.extend(names.split('`').skip(1).step_by(2).map(str::to_owned));
        }
    }
    calls
}

fn call_numbers(scratch: &Scratch) -> BTreeMap<String, String> {
    let macros = scratch.run(&["cpp", "-dM", "-include", "asm/unistd.h", "/dev/null"]);
    let definitions = macros
        .lines()
        .filter_map(|line| line.strip_prefix("#define __NR_")?.split_once(' '));
    definitions
        .map(|(name, number)| (name.to_owned(), number.to_owned()))
        .collect()
}

/// Returns a command that records a program in which the library may make only these calls.
fn confined_to(scratch: &Scratch, calls: &BTreeSet<String>, flags: &[&str]) -> Command {
    let numbers = call_numbers(scratch);
    let allowed = Vec::from_iter(calls.iter().map(|name| numbers[name].as_str()));
    let preload = format!(
        "{}:{}",
        preload_variable(),
        program("hazards/lib/libconfining.so")
    );
    // Without randomisation the library is where the filter expects it after an exec too.
    let mut command =
        scratch.recording(flags, &["setarch", "--addr-no-randomize", "env", &preload]);
    command.env("CONFINED_TO", allowed.join(" "));
    command.env("HAZARD_BRIEF", "1");
    command
}

#[test]
fn the_list_has_every_call_in_the_librarys_source() {
    let scratch = Scratch::default();
    let found = scratch.run(&["grep", "-rhoP", r"SYS_\K\w+", &in_repository("preload/src")]);
    // The return from a signal handler is written in assembly.
    let in_source = BTreeSet::from_iter(found.lines().chain(["rt_sigreturn"]).map(str::to_owned));
    assert_eq!(in_source, listed_calls(&[""]));
}

#[test]
fn a_program_that_allows_the_listed_calls_is_not_killed() {
    let programs = [
        "hazards/fork_with_threads",
        "hazards/spawning",
        "hazards/entry_points",
        "hazards/coroutines",
        "hazards/loader_lock",
        "mappings",
        "annotated",
    ];
    for (source, rows) in SOURCES
        .into_iter()
        .zip([&["Always"][..], &["Always", "`signal`"]])
    {
        for name in programs {
            let scratch = Scratch::default();
            let expected = scratch
                .command(&[&program(name)])
                .env("HAZARD_BRIEF", "1")
                .output()
                .unwrap();
            let mut command = confined_to(&scratch, &listed_calls(rows), &["--source", source]);
            let output = command.arg(program(name)).output().unwrap();
            assert_eq!(
                output.status, expected.status,
                "{name} under {source}: {output:?}"
            );
        }
    }

    let scratch = Scratch::default();
    let mut calls = listed_calls(&["Always"]);
    calls.remove("getpid");
    let output = confined_to(&scratch, &calls, &[])
        .arg("true")
        .output()
        .unwrap();
    assert!(
        !output.status.success(),
        "the filter kills nothing: {output:?}"
    );
}

/// Returns what `record` says of a long log while these calls fail with EPERM.
fn said_when_refused(scratch: &Scratch, refused: &[&str]) -> String {
    let mut calls = listed_calls(&["Always"]);
    calls.retain(|name| !refused.contains(&name.as_str()));
    let mut command = confined_to(scratch, &calls, &["--no-fold"]);
    command.env("CONFINED_ERRNO", libc::EPERM.to_string());
    command.args([&program("loads"), "large-block-late", "2000000", "1"]);
    stderr_of(command, status::SUCCESS)
}

#[test]
fn a_refused_call_is_named_and_is_not_taken_for_a_full_disk() {
    let scratch = Scratch::default();
    for refused in [&["mremap"][..], &["madvise", "futex"]] {
        let said = said_when_refused(&scratch, refused);
        assert_contains(&said, &format!("the kernel refused `{}`", refused[0]));
        assert_lacks(&said, "disk");
    }

    assert_eq!(said_when_refused(&scratch, &["madvise"]), "");
    assert_eq!(
        scratch.report(&[]).sized(CHURNED_BYTES)["allocations"],
        2_000_000
    );
}
