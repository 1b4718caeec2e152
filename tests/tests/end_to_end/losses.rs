//! Whoever makes a recording must hear at once that it is incomplete, and the true reason.

use crate::on_request::OnRequest;
use memprof_tests::*;
use std::process::Command;

const INCOMPLETE: &str = "the recording is incomplete: ";

/// Returns the two ways to record, each of which takes a program as its last arguments.
fn launchers() -> [Vec<String>; 2] {
    let record = [
        &built("memprof"),
        "record",
        "--quiet",
        "-o",
        "recording",
        "--no-fold",
        "--",
    ];
    let bare = [
        "env",
        &preload_variable(),
        "MEMPROF_OUTPUT=recording",
        "MEMPROF_FOLD=0",
    ];
    [
        record.map(str::to_owned).into(),
        bare.map(str::to_owned).into(),
    ]
}

fn launch(scratch: &Scratch, before: &[&str], launcher: &[String]) -> Command {
    let mut command = scratch.command(before);
    command.args(launcher);
    command
}

#[test]
fn a_file_size_limit_is_named_even_to_a_quiet_user() {
    for launcher in launchers() {
        let scratch = Scratch::default();
        let mut command = launch(&scratch, &["prlimit", "--fsize=2000000"], &launcher);
        // The shell is replaced, so the process that tells is not the one that began the recording.
        command.args(["sh", "-c", &format!("exec {} 1000000", program("churn"))]);
        let said = stderr_of(command, status::SUCCESS);
        assert_eq!(said.matches(INCOMPLETE).count(), 1, "{said}");
        assert_contains(&said, "raise `ulimit -f`");
        assert_lacks(&said, "disk");
        assert!(!scratch.report(&[]).warns_of("killed"));
    }
}

#[test]
fn a_full_disk_is_not_taken_for_a_crash() {
    for launcher in launchers() {
        let scratch = Scratch::default();
        let script = format!(
            "mkdir disk && mount -t tmpfs -o size=2m tmpfs disk && cd disk && \"$@\" >/dev/null && \
             {} --json recording >../report.json",
            built("memreport")
        );
        let in_namespace = [
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &script,
            "sh",
        ];
        let mut command = launch(&scratch, &in_namespace, &launcher);
        command.args([&program("churn"), "1000000"]);
        assert_contains(
            &stderr_of(command, status::SUCCESS),
            "were not logged: the disk was full;",
        );

        let report = JsonReport::parse(&scratch.read("report.json"));
        report.assert_incomplete();
        assert!(!report.warns_of("crashed"), "{}", report["warnings"]);
    }
}

#[test]
fn a_dead_recorder_is_told_of() {
    for launcher in launchers() {
        let scratch = Scratch::default();
        let program = OnRequest::start(launch(&scratch, &[], &launcher));
        scratch.signal_recorders("KILL");
        let said = program.finish();
        assert_contains(&said, "incomplete");
        assert_contains(&said, "died");
    }
}

#[test]
fn records_that_the_kernel_dropped_are_told_of() {
    for launcher in launchers() {
        let scratch = Scratch::default();
        let mut program = OnRequest::start(launch(
            &scratch,
            &["env", "MEMPROF_FREQUENCY=20000"],
            &launcher,
        ));
        scratch.signal_recorders("STOP");
        program.churn(3_000_000);
        scratch.signal_recorders("CONT");
        wait_until("the loss has been seen", || {
            program.churn(100_000);
            scratch.recorders_log().contains("dropped")
        });
        assert_contains(
            &program.finish(),
            "were lost because the recorder fell behind",
        );
    }
}

/// The kernel tells of a loss only in front of the next record, and here there is none.
#[test]
fn a_buffer_that_is_full_at_the_end_is_told_of() {
    let scratch = Scratch::default();
    let mut program = OnRequest::recorded(&scratch, &["-F", "20000"]);
    scratch.signal_recorders("STOP");
    program.churn(3_000_000);
    assert_contains(&program.finish(), "the recorder has been stopped");

    scratch.signal_recorders("CONT");
    wait_until("no recorder is left", || scratch.recorders().is_empty());
    scratch.report(&[]).assert_incomplete();
}

#[test]
fn the_library_writes_nothing_into_a_file_that_has_replaced_standard_error() {
    let scratch = Scratch::default();
    let [_, bare] = launchers();
    let mut command = launch(&scratch, &["prlimit", "--fsize=2000000"], &bare);
    let script = format!("exec 2>data; {} 1000000; exit 0", program("churn"));
    succeed(command.args(["bash", "-c", &script]));
    scratch.report(&[]).assert_incomplete();
    assert_eq!(scratch.read("data"), "");
}

#[test]
fn every_low_limit_on_descriptors_is_named_as_one() {
    for limit in 8..32 {
        let scratch = Scratch::default();
        let mut command = scratch.command(&["prlimit", &format!("--nofile={limit}:{limit}")]);
        let output = command
            .args([&built("memprof"), "record", "true"])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let is_named = said.contains("ulimit -") || said.contains("Too many open files");
        assert!(output.status.success() || is_named, "{limit}: {said}");
    }
}
