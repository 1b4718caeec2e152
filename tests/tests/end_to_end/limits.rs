//! These tests profile a program where something is lacking: a limit is low, a setting is wrong,
//! perf events are forbidden, or a file is gone. The program must run, and the user must be told.

use memprof_sampler::sys::process::user_id;
use memprof_tests::*;
use std::fs;
use std::process::Command;

/// Returns a command that logs a million allocations, and may write no file larger than this.
fn churn_with_file_limit(scratch: &Scratch, bytes: u64) -> Command {
    let mut command = scratch.command(&["prlimit", &format!("--fsize={bytes}")]);
    command.args(["env", &preload_variable(), "MEMPROF_FOLD=0"]);
    command.args([&program("churn"), "1000000"]);
    command
}

#[test]
fn a_file_size_limit_cuts_the_recording_and_not_the_program() {
    let scratch = Scratch::default();
    let said = stderr_of(churn_with_file_limit(&scratch, 1000), status::SUCCESS);
    assert_contains(&said, "ulimit -f");

    succeed(&mut churn_with_file_limit(&scratch, 2_000_000));
    let report = scratch.report(&[]);
    report.assert_incomplete();
    report.assert_warns_of("were not logged");
    assert_above(report.sum("allocations", |_| true), 50_000);
}

#[test]
fn bad_settings_and_folders_are_named_and_the_program_runs() {
    for (variable, words) in [
        (
            "MEMPROF_OUTPUT=/proc/recording",
            "cannot write /proc/recording",
        ),
        ("MEMPROF_MIN_SIZE=big", "MEMPROF_MIN_SIZE=big is not a size"),
        ("MEMPROF_SOURCE=magic", "give one of auto, pebs"),
        ("MEMPROF_FREQUENCY=0", "from 1 to 100000"),
    ] {
        let scratch = Scratch::default();
        let output = scratch.bare(&[variable, "echo", "ran"]).output().unwrap();
        assert_eq!(output.stdout, b"ran\n", "{output:?}");
        assert_contains(&String::from_utf8_lossy(&output.stderr), words);
    }
}

/// Returns a command that records while every `perf_event_open` fails with `errno`.
fn record_with_perf_refused(scratch: &Scratch, errno: i32, source: &str) -> Command {
    let mut command = scratch.command(&[&program("refusing")]);
    command.args(["perf_event_open", &errno.to_string()]);
    command.args([&built("memprof"), "record", "--source", source]);
    command.args([&program("busy"), "0.1"]);
    command
}

#[test]
fn each_refusal_of_perf_events_has_its_own_reason() {
    for (errno, reason) in [
        (libc::EPERM, "--cap-add PERFMON"),
        (libc::EACCES, "forbids perf_event_open"),
        (libc::ENOENT, "does not have this event"),
        (libc::ENOSYS, "no perf events"),
    ] {
        let scratch = Scratch::default();
        let insisting = record_with_perf_refused(&scratch, errno, "timer");
        assert_fails(insisting, status::OWN_FAILURE, reason);

        succeed(&mut record_with_perf_refused(&scratch, errno, "auto"));
        let report = scratch.report(&[]);
        assert_eq!(report["source"], "signal");
        assert_contains(&report["method"], reason);
        assert_above(report.samples_on("make_block"), 10);
    }
}

/// Profiles a program under a limit, which is written as `prlimit` takes it.
fn profile_under(limit: &str) -> JsonReport {
    let scratch = Scratch::default();
    let mut command = scratch.command(&[]);
    if user_id() == 0 {
        // Root may lock any amount of memory, unless it gives up this capability.
        command.args(["setpriv", "--bounding-set=-ipc_lock"]);
    }
    command.args(["prlimit", limit]);
    command.args([&built("memprof"), "record", &program("busy"), "0.1"]);
    succeed(&mut command);
    scratch.report(&[])
}

#[test]
fn low_limits_mean_smaller_rings_or_a_named_limit() {
    assert_above(profile_under("--memlock=0").samples_on("make_block"), 10);

    let report = profile_under("--nofile=28:28");
    let explanations = format!("{}{}", report["method"], report["warnings"]);
    assert_contains(&explanations, "ulimit -Hn");
}

/// Returns a command that runs a program with a copy of the library that cannot find `memprof`, and
/// so cannot start the process that takes samples and saves names.
fn without_a_recorder(scratch: &Scratch, program: &str) -> Command {
    fs::copy(built("libmemprof.so"), scratch.path("libmemprof.so")).unwrap();
    let mut command = scratch.command(&["env", "PATH=/nowhere", "LD_PRELOAD=./libmemprof.so"]);
    command.args([program, "0"]);
    command
}

#[test]
fn without_a_recorder_lifetimes_are_still_recorded() {
    let scratch = Scratch::default();
    let command = without_a_recorder(&scratch, &program("busy"));
    assert_contains(&stderr_of(command, status::SUCCESS), "lifetimes only");

    let report = scratch.report(&[]);
    assert_eq!(report["source"], "none");
    report.assert_incomplete();
    assert!(report.named("make_block")["cost"].is_null());
}

#[test]
fn with_no_saved_names_a_rebuilt_program_does_not_lend_its_own() {
    let scratch = Scratch::default();
    fs::copy(program("busy"), scratch.path("app")).unwrap();
    succeed(&mut without_a_recorder(&scratch, "./app"));
    fs::copy(program("shares"), scratch.path("app")).unwrap();

    let report = scratch.report(&[]);
    report.assert_warns_of("rebuilt or replaced");
    let name = text(&report.sized(32 << 20)["name"]);
    assert!(name.starts_with("app+0x"), "{name}");
}

#[test]
fn a_copied_recording_keeps_its_names_without_the_binaries() {
    let scratch = Scratch::default();
    let busy = program("busy");
    scratch.run(&["objcopy", "--only-keep-debug", &busy, "app.debug"]);
    let debug_link = "--add-gnu-debuglink=app.debug";
    scratch.run(&["objcopy", "--strip-all", debug_link, &busy, "app"]);

    scratch.record(&[], &["./app", "0.1"]);
    scratch.run(&["cp", "-r", "recording", "elsewhere"]);
    scratch.run(&["rm", "-r", "recording", "app", "app.debug"]);

    let report = scratch.report(&["elsewhere"]);
    report.assert_complete();
    assert_above(report.samples_on("make_block (busy.c:"), 0);
    assert_eq!(report.named("table")["kind"], "static");
}
