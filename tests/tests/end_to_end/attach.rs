//! These tests look at a program that is already running: they attach to it, pause and resume its
//! sampling, and watch its variables.

use crate::serving::{Server, start_latecomer};
use memprof_tests::*;
use serde_json::Value;
use std::process::Command;
use std::time::Duration;

#[test]
fn ctrl_c_leaves_a_whole_recording_with_the_threads_that_came_later() {
    let scratch = Scratch::default();
    let mut server = Server::start(&scratch, &[]);
    let mut record = scratch.memprof(&["record", "-p", &server.pid, "-o", "recording"]);
    let recorder = Background::start_until(&mut record, "attached");

    start_latecomer(&scratch);
    wait_until("the new thread is sampled", || {
        scratch.report(&[]).sum_of_kind("samples", "stack") > 100
    });
    assert!(recorder.stop("INT").success());
    assert!(server.process.is_running());

    let report = scratch.report(&[]);
    report.assert_complete();
    assert_eq!(report.thread_names(), ["serving", "latecomer"]);
    assert_above(report.samples_on("table"), 10);
    assert_above(report.samples_on("anonymous mapping at"), 10);
    assert_above(report.samples_on("stacks of other threads"), 10);

    let latecomer = report["threads"][1]["tid"].to_string();
    scratch.run_memprof(&["record", "-t", &latecomer, "--duration", "300ms"]);
    assert_eq!(scratch.report(&[]).thread_names(), ["latecomer"]);
}

#[test]
fn what_cannot_be_attached_to_is_refused_and_leaves_nothing() {
    let scratch = Scratch::default();
    for (flags, status, words) in [
        (
            "-p 4194999",
            status::OWN_FAILURE,
            "there is no process 4194999",
        ),
        ("-t 4194999", status::OWN_FAILURE, "there is no thread"),
        ("--cgroup absent", status::OWN_FAILURE, "there is no cgroup"),
        ("-C 9999", status::OWN_FAILURE, "not online"),
        ("-C x", status::USAGE, "such as 0-3,8"),
        (
            "-a --source signal",
            status::OWN_FAILURE,
            "attaching needs perf events",
        ),
        ("-a true", status::USAGE, "cannot be used with"),
    ] {
        let mut record = scratch.memprof(&["record"]);
        record.args(flags.split(' '));
        assert_fails(record, status, words);
    }
    assert_fails(scratch.memprof(&["top"]), status::FAILURE, "pass -p PID");
    assert_eq!(scratch.files_in("").len(), 0);
}

/// Returns how many samples the growing recording has, after long enough for more to arrive.
fn samples_after_a_while(scratch: &Scratch) -> u64 {
    std::thread::sleep(Duration::from_millis(300));
    scratch.report(&[]).samples("total")
}

#[test]
fn sampling_can_begin_later_and_stop_again() {
    let memprof = built("memprof");
    for source in ["timer", "signal"] {
        let scratch = Scratch::default();
        let paused = [&memprof, "record", "-q", "--paused", "--source", source];
        let server = Server::start(&scratch, &paused);
        assert_eq!(samples_after_a_while(&scratch), 0);

        // This samples into the server's own recording, and then pauses it again.
        scratch.run_memprof(&["record", "-p", &server.pid, "--duration", "600ms"]);
        let samples = samples_after_a_while(&scratch);
        assert_above(samples, 20);
        assert_eq!(samples_after_a_while(&scratch), samples);
        assert_above(scratch.report(&[]).samples_on("make_block"), 5);

        scratch.run_memprof(&["resume", "-p", &server.pid]);
        wait_until("top names the heap block", || {
            let screen = scratch.run_memprof(&["top", "--duration", "500ms"]);
            screen.contains("make_block (serving.c")
        });

        scratch.run_memprof(&["pause", "-p", &server.pid]);
        server.process.stop("TERM");
        assert_contains(&scratch.report(&[])["method"], "Sampling was paused");
    }
}

#[test]
fn a_prediction_does_not_take_late_samples_for_first_touches() {
    let scratch = Scratch::default();
    let example = program("private_tables");
    let memprof = built("memprof");
    // The workers start once the main thread has filled their tables.
    let script = format!(
        "{example} &
        until [ $(ls /proc/$!/task | wc -l) -gt 1 ]; do :; done
        {memprof} resume recording
        wait"
    );
    scratch.record(&["--paused"], &["sh", "-c", &script]);

    let report = scratch.report(&["--predict", "2"]);
    let predicted = &report.named("make_table")["predicted"];
    assert_eq!(predicted["pattern"], "remote-after-allocation");
}

fn watch(scratch: &Scratch, server: &Server, arguments: &[&str]) -> Command {
    let mut command = scratch.memprof(&["watch", "-p", &server.pid, "--count", "300"]);
    command.args(arguments);
    command
}

/// Returns the entry of a JSON array in which the field at `pointer` has this value.
#[track_caller]
fn entry_with<'a>(entries: &'a Value, pointer: &str, value: &str) -> &'a Value {
    for entry in list(entries) {
        if entry.pointer(pointer).unwrap() == value {
            return entry;
        }
    }
    panic!("no {value} in {entries}");
}

/// Asserts that a thread or a stack only read. One stray write is allowed, because reads and writes
/// are watched by two events, which do not start and stop at the same instant.
#[track_caller]
fn assert_only_read(entry: &Value) {
    assert_above(count(&entry["reads"]), 1);
    assert_at_most(count(&entry["writes"]), 1);
}

/// Asserts that a thread or a stack only wrote. One stray read is allowed, for the same reason.
#[track_caller]
fn assert_only_wrote(entry: &Value) {
    assert_above(count(&entry["writes"]), 1);
    assert_at_most(count(&entry["reads"]), 1);
}

#[test]
fn a_watchpoint_tells_the_reader_from_the_writer() {
    let scratch = Scratch::default();
    let mut server = Server::start(&scratch, &[]);
    start_latecomer(&scratch);

    let printed = succeed(&mut watch(&scratch, &server, &["counter", "--json"]));
    let counter = &parse_json(&printed)["watches"][0];
    assert_only_read(entry_with(&counter["threads"], "/name", "serving"));
    assert_only_read(entry_with(&counter["stacks"], "/stack/0/function", "peek"));
    assert_only_wrote(entry_with(&counter["threads"], "/name", "latecomer"));
    assert_only_wrote(entry_with(&counter["stacks"], "/stack/0/function", "bump"));

    let address = text(&counter["address"]);
    let summary = succeed(&mut watch(&scratch, &server, &[address, "table+0x10"]));
    assert_contains(&summary, "2 threads touched it, and 1 wrote");
    assert_contains(&summary, "bump (serving.c:10) < late");

    for (place, words) in [
        ("absent", "no variable called absent"),
        ("counter+8", "only 8 bytes"),
        ("0x10", "nothing mapped"),
    ] {
        assert_fails(watch(&scratch, &server, &[place]), status::FAILURE, words);
    }
    assert!(server.process.is_running());
}

#[test]
#[ignore = "needs Linux 6.13"]
fn recent_kernels_have_stacks_with_a_guard_inside_and_those_are_recognised() {
    let scratch = Scratch::default();
    let server =
        Background::start_until(&mut scratch.command(&[&program("guarded_stack")]), "ready");
    let pid = server.pid();
    scratch.run_memprof(&["record", "-p", &pid, "--duration", "300ms"]);
    assert_above(scratch.report(&[]).sum_of_kind("samples", "stack"), 100);
}
