//! These tests run `memprof` and `memreport` as users type them, and check their output, their exit
//! statuses and the files that they leave.

use memprof_tests::*;
use memprof_trace::folder::{JOINED, SAMPLES};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};

#[test]
fn the_two_bare_commands_give_a_report() {
    let scratch = Scratch::default();
    let output = scratch.bare(&[&program("busy")]).output().unwrap();
    assert_eq!(output.stdout, b"done\n");
    assert_eq!(output.stderr, b"");

    scratch.run_memreport(&["--html"]);
    assert!(
        scratch
            .read("memreport.html")
            .contains("make_block (busy.c:")
    );
    assert_above(scratch.report(&[]).samples_on("make_block"), 100);
}

#[track_caller]
fn assert_private(path: &Path) {
    const GROUP_AND_OTHERS: u32 = 0o077;
    let mode = path.metadata().unwrap().permissions().mode();
    assert_eq!(mode & GROUP_AND_OTHERS, 0, "{path:?}");
}

#[test]
fn only_its_owner_can_read_a_recording() {
    let scratch = Scratch::default();
    succeed(&mut scratch.bare(&["MEMPROF_OUTPUT=bare", "MEMPROF_FOLD=0", "true"]));
    scratch.record(&[], &["true"]);

    for name in ["bare", "recording"] {
        let folder = scratch.path(name);
        assert_private(&folder);

        let files = scratch.files_in(name);
        assert_at_least(files.len(), 3);
        for file in files {
            assert_private(&folder.join(file));
        }
    }
}

/// Starts recording a shell script with no `timeout` around it, which would relay signals itself.
fn start_recording(scratch: &Scratch, script: &str) -> Child {
    Command::new(built("memprof"))
        .args(["record", "-q", "sh", "-c", script])
        .current_dir(scratch.path(""))
        .spawn()
        .unwrap()
}

#[test]
fn record_passes_input_status_and_signals_through() {
    let scratch = Scratch::default();
    let memprof = built("memprof");
    let script = format!("echo in | {memprof} record -q -- sh -c 'cat; exit 7'; echo $?");
    assert_eq!(scratch.run_script(&script), "in\n7\n");

    let mut killed = start_recording(&scratch, "kill -USR1 $$");
    assert_eq!(killed.wait().unwrap().signal(), Some(libc::SIGUSR1));

    let script = "trap 'exit 9' TERM; : >ready; while :; do sleep 0.01; done";
    let mut trapping = start_recording(&scratch, script);
    wait_until("it is ready", || scratch.has("ready"));
    send_signal("TERM", trapping.id());
    assert_eq!(trapping.wait().unwrap().code(), Some(9));
}

#[test]
fn records_own_failures_exit_as_env_does_and_leave_nothing() {
    let scratch = Scratch::default();

    let absent = scratch.memprof(&["record", "--", "./absent"]);
    assert_fails(absent, status::NOT_FOUND, "./absent");

    let not_a_program = scratch.memprof(&["record", "--", "/etc/passwd"]);
    assert_fails(not_a_program, status::NOT_EXECUTABLE, "permissions");

    let bad_size = scratch.memprof(&["record", "--min-size", "4x", "true"]);
    assert_fails(bad_size, status::USAGE, "4096, 4k or 1MiB");

    let mut no_pmu = scratch.memprof(&["record", "--source", "pebs", "true"]);
    no_pmu.env("MEMPROF_PMU_DIR", "/nowhere");
    assert_fails(no_pmu, status::OWN_FAILURE, "pebs source is not available");

    assert_eq!(scratch.files_in("").len(), 0);
}

#[test]
fn record_returns_only_when_the_recorder_has_removed_its_raw_files() {
    let scratch = Scratch::default();
    // Every deletion is slowed, so that a `record` that did not wait would leave first.
    let mut traced = scratch.command(&["strace", "--follow-forks", "--output=/dev/null"]);
    traced.arg("--inject=unlink,unlinkat:delay_enter=300ms");
    let script = "\"$0\" record --quiet --source none -o recording true && ls recording";
    traced.args(["sh", "-c", script, &built("memprof")]);

    let files = succeed(&mut traced);
    assert_contains(&files, JOINED);
    assert_lacks(&files, SAMPLES);
}

#[test]
fn an_earlier_recording_is_never_overwritten() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("busy"), "0"]);

    let again = scratch.memprof(&["record", "-o", "recording", "true"]);
    assert_fails(again, status::OWN_FAILURE, "already holds a recording");

    succeed(&mut scratch.bare(&["MEMPROF_OUTPUT=recording", "true"]));
    let later = scratch.report(&["recording.1"]);
    assert_eq!(later["processes"][0]["command"][0], "true");

    let earlier = scratch.report(&["recording"]);
    assert_eq!(earlier.named("make_block")["allocations"], 1);
}

#[test]
fn several_recordings_merge_by_site() {
    let scratch = Scratch::default();
    for rank in ["0", "1"] {
        let mut record = scratch.memprof(&["record", "-o", "rank%r", &program("busy"), "0.05"]);
        succeed(record.env("PMI_RANK", rank));
    }

    let report = scratch.report(&["rank0", "rank1"]);
    assert_eq!(report.named("make_block")["allocations"], 2);
    assert_eq!(report["processes"][1]["rank"], 1);
}

#[test]
fn memreport_says_what_to_do_when_there_is_nothing_to_read() {
    let scratch = Scratch::default();
    assert_fails(scratch.memreport(&[]), status::FAILURE, "memprof record");

    let other_folder = scratch.memreport(&["/etc"]);
    assert_fails(other_folder, status::FAILURE, "is not a recording");

    let two_formats = scratch.memreport(&["--json", "--csv"]);
    assert_fails(two_formats, status::USAGE, "cannot be used with");
}

#[test]
fn the_self_test_passes() {
    let printed = Scratch::default().run_memprof(&["doctor", "--self-test"]);
    assert_lacks(&printed, "FAIL");
    assert!(printed.matches("  pass  ").count() >= 8, "{printed}");
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_memprof_or_its_group() {
    let memprof = built("memprof");
    let counter = program("counting_signals");
    for target in ["$!", "-$!"] {
        let script = format!(
            "setsid {memprof} record {counter} &
            until [ -e ready ]; do sleep 0.05; done
            sleep 0.1
            kill -RTMIN -- {target}
            wait $!"
        );
        // The program's exit status is the number of signals that it got.
        let scratch = Scratch::default();
        stderr_of(scratch.command(&["bash", "-c", &script]), 1);
    }
}
