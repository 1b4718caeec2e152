//! These tests kill the program, kill the recorder, or take the recording away in mid-run. Whatever
//! was not killed must run on, and the recording must open and say what it lacks.
//!
//! The *recorder* is the process that takes samples beside a profiled program.

use memprof_tests::*;
use memprof_trace::folder::{Folder, LIFETIMES};
use rustix::fs::{FlockOperation, fcntl_lock};
use std::fs;
use std::process::Child;

/// The size of every block that `until_killed.c` allocates.
const BLOCK_BYTES: u64 = 777;

/// What `until_killed.c` keeps in its file `count`.
#[derive(Default)]
struct Progress {
    /// How many of its calls to `malloc` have returned.
    allocations: u64,
    pid: u64,
}

fn progress(scratch: &Scratch) -> Progress {
    // Until the program has started, the file is absent or empty.
    let bytes = fs::read(scratch.path("count")).unwrap_or_default();
    let [allocations, pid] = *bytes.as_chunks().0 else {
        return Progress::default();
    };
    Progress {
        allocations: u64::from_le_bytes(allocations),
        pid: u64::from_le_bytes(pid),
    }
}

/// Starts profiling `until_killed.c`, and waits until it has made this many allocations.
fn start_allocating(scratch: &Scratch, source: &str, allocations: u64) -> Child {
    let source = format!("MEMPROF_SOURCE={source}");
    let mut command = scratch.bare(&["MEMPROF_OUTPUT=recording", &source]);
    let child = command.arg(program("until_killed")).spawn().unwrap();
    wait_until("it has allocated", || {
        progress(scratch).allocations > allocations
    });
    child
}

fn kill_program(scratch: &Scratch, mut child: Child) {
    send_signal("KILL", progress(scratch).pid);
    child.wait().unwrap();
    wait_until("no recorder is left", || scratch.recorders().is_empty());
}

/// Asserts that the report has every allocation that returned. The one that was under way when the
/// program was killed may be there too.
#[track_caller]
fn assert_has_every_allocation(scratch: &Scratch, report: &JsonReport) {
    let returned = progress(scratch).allocations;
    let reported = count(&report.sized(BLOCK_BYTES)["allocations"]);
    assert_at_least(reported, returned);
    assert_at_most(reported, returned + 1);
    report.assert_warns_of("was killed");
}

#[test]
fn after_kill_9_every_allocation_that_returned_is_there() {
    for (source, allocations) in [("timer", 10), ("signal", 3_000_000)] {
        let scratch = Scratch::default();
        let child = start_allocating(&scratch, source, allocations);
        kill_program(&scratch, child);

        let report = scratch.report(&[]);
        assert_has_every_allocation(&scratch, &report);
        report.assert_complete();
    }
}

#[test]
fn every_allocation_is_there_even_if_the_recorder_was_killed_first() {
    // After millions of allocations, the recorder has reused parts of the log.
    for allocations in [10, 9_000_000] {
        let scratch = Scratch::default();
        let child = start_allocating(&scratch, "timer", allocations);
        scratch.signal_recorders("KILL");
        kill_program(&scratch, child);

        let report = scratch.report(&[]);
        assert_has_every_allocation(&scratch, &report);
        report.assert_incomplete();
    }
}

#[test]
fn a_recording_can_be_read_while_it_grows() {
    let scratch = Scratch::default();
    let child = start_allocating(&scratch, "auto", 5_000_000);
    let before_reading = progress(&scratch).allocations;
    let report = scratch.report(&[]);
    kill_program(&scratch, child);

    let reported = count(&report.sized(BLOCK_BYTES)["allocations"]);
    assert_at_least(reported, before_reading);
    report.assert_incomplete();
    report.assert_warns_of("still running");
    assert_eq!(report.list("warnings").len(), 1, "{}", report["warnings"]);
}

fn has_timer(pid: &str) -> bool {
    let timers = fs::read_to_string(format!("/proc/{pid}/timers")).unwrap();
    timers.contains("ID:")
}

#[test]
fn with_its_recorder_dead_a_program_drops_its_timers() {
    let scratch = Scratch::default();
    let script = "echo $$ >pid; while :; do :; done";
    let mut spinning = scratch.bare(&["MEMPROF_SOURCE=signal", "sh", "-c", script]);
    let mut child = spinning.spawn().unwrap();
    wait_until("it has started", || {
        scratch.has("pid") && scratch.read("pid").ends_with('\n')
    });
    let pid = scratch.read("pid").trim().to_owned();
    assert!(has_timer(&pid));

    scratch.signal_recorders("KILL");
    wait_until("its timer has gone", || !has_timer(&pid));

    send_signal("KILL", pid);
    child.wait().unwrap();
    let report = scratch.report(&[]);
    report.assert_warns_of("signal sampling stopped");
}

#[test]
fn a_vanished_folder_ends_the_recorder_and_not_the_program() {
    let scratch = Scratch::default();
    let child = start_allocating(&scratch, "auto", 1000);
    assert!(!scratch.recorders().is_empty());

    // Deleting fails if the recorder creates a file at that moment.
    wait_until("the folder is deleted", || {
        fs::remove_dir_all(scratch.path("recording")).is_ok()
    });
    wait_until("the recorder has gone", || scratch.recorders().is_empty());

    let so_far = progress(&scratch).allocations;
    wait_until("the program has gone on", || {
        progress(&scratch).allocations > so_far + 5_000_000
    });
    kill_program(&scratch, child);
}

#[test]
fn the_recorder_holds_no_pipe_and_outlasts_a_daemon() {
    let scratch = Scratch::default();
    let busy = program("busy");
    let start_daemon = format!("(sleep 0.3; exec {busy} 0.05) >/dev/null 2>&1 &");
    let mut command = scratch.bare(&["MEMPROF_OUTPUT=recording", "MEMPROF_SOURCE=signal"]);
    // This reads the shell's output through pipes, and so waits for whoever holds them.
    succeed(command.args(["sh", "-c", &start_daemon]));

    let folder = Folder::open(&scratch.path("recording")).unwrap();
    wait_until("the recorder has finished", || {
        !folder.recorder_is_running()
    });
    assert_eq!(scratch.report(&[]).named("make_block")["allocations"], 1);
}

#[test]
fn a_program_runs_although_another_has_locked_its_log() {
    let scratch = Scratch::default();
    scratch.record(&["--no-fold"], &["true"]);
    let folder = scratch.path("recording");
    let path = folder.join(LIFETIMES);
    let log = fs::File::options().write(true).open(path).unwrap();
    fcntl_lock(&log, FlockOperation::LockExclusive).unwrap();

    let preload = preload_variable();
    let inherited = format!("MEMPROF_RECORDING={}", folder.display());
    let printed = scratch.run(&["timeout", "60", "env", &preload, &inherited, "echo", "ran"]);
    assert_eq!(printed, "ran\n");
}
