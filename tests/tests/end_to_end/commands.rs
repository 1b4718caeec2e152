//! The commands as users type them.

use memprof_tests::*;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

#[test]
fn the_two_bare_commands_give_a_report() {
    let scratch = Scratch::default();
    let output = scratch.bare(&[&program("busy")]).output().unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"done\n"[..], &b""[..])
    );
    succeed(&mut scratch.memreport(&["--html"]));
    assert!(
        std::fs::read_to_string(scratch.path("memreport.html"))
            .unwrap()
            .contains("make_block (busy.c:")
    );
    assert!(count(&scratch.report(&[]).named("make_block")["samples"]) > 100);
}

#[test]
fn only_its_owner_can_read_a_recording() {
    let scratch = Scratch::default();
    succeed(&mut scratch.bare(&["MEMPROF_OUTPUT=bare", "MEMPROF_FOLD=0", "true"]));
    succeed(&mut scratch.recording(&[], &["true"]));
    for folder in ["bare", "recording"].map(|name| scratch.path(name)) {
        let files = std::fs::read_dir(&folder)
            .unwrap()
            .map(|file| file.unwrap().path());
        files.chain([folder.clone()]).for_each(|path| {
            assert_eq!(
                path.metadata().unwrap().permissions().mode() & 0o077,
                0,
                "{path:?}"
            )
        });
    }
}

#[test]
fn record_passes_input_status_and_signals_through() {
    let scratch = Scratch::default();
    let script = format!(
        "echo in | {} record -q -- sh -c 'cat; exit 7'; echo $?",
        built("memprof")
    );
    assert_eq!(
        succeed(&mut scratch.command(&["sh", "-c", &script])),
        "in\n7\n"
    );
    let record = |script: &str| {
        Command::new(built("memprof"))
            .args(["record", "-q", "sh", "-c", script])
            .current_dir(scratch.path(""))
            .spawn()
            .unwrap()
    };
    assert_eq!(
        record("kill -USR1 $$").wait().unwrap().signal(),
        Some(libc::SIGUSR1)
    );
    let mut trapping = record("trap 'exit 9' TERM; : >ready; while :; do sleep 0.01; done");
    wait_until("it is ready", || scratch.path("ready").exists());
    succeed(&mut scratch.command(&["kill", &trapping.id().to_string()]));
    assert_eq!(trapping.wait().unwrap().code(), Some(9));
}

#[test]
fn records_own_failures_exit_as_env_does_and_leave_nothing() {
    let scratch = Scratch::default();
    assert!(
        scratch
            .failure(scratch.memprof(&["record", "--", "./absent"]), 127)
            .contains("./absent")
    );
    assert!(
        scratch
            .failure(scratch.memprof(&["record", "--", "/etc/passwd"]), 126)
            .contains("permissions")
    );
    assert!(
        scratch
            .failure(scratch.memprof(&["record", "--min-size", "4x", "true"]), 2)
            .contains("4096, 4k or 1MiB")
    );
    let mut no_pmu = scratch.memprof(&["record", "--source", "pebs", "true"]);
    no_pmu.env("MEMPROF_PMU_DIR", "/nowhere");
    assert!(
        scratch
            .failure(no_pmu, 125)
            .contains("pebs source is not available")
    );
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn an_earlier_recording_is_never_overwritten() {
    let scratch = Scratch::default();
    succeed(&mut scratch.recording(&[], &[&program("busy"), "0"]));
    assert!(
        scratch
            .failure(scratch.memprof(&["record", "-o", "recording", "true"]), 125)
            .contains("already holds a recording")
    );
    succeed(&mut scratch.bare(&["MEMPROF_OUTPUT=recording", "true"]));
    assert_eq!(
        scratch.report(&["recording.1"])["processes"][0]["command"][0],
        "true"
    );
    assert_eq!(
        scratch.report(&["recording"]).named("make_block")["allocations"],
        1
    );
}

#[test]
fn several_recordings_merge_by_site() {
    let scratch = Scratch::default();
    for rank in ["0", "1"] {
        succeed(
            scratch
                .memprof(&["record", "-o", "rank%r", &program("busy"), "0.05"])
                .env("PMI_RANK", rank),
        );
    }
    let report = scratch.report(&["rank0", "rank1"]);
    assert_eq!(
        (
            &report.named("make_block")["allocations"],
            &report["processes"][1]["rank"]
        ),
        (&2.into(), &1.into())
    );
}

#[test]
fn memreport_says_what_to_do_when_there_is_nothing_to_read() {
    let scratch = Scratch::default();
    assert!(
        scratch
            .failure(scratch.memreport(&[]), 1)
            .contains("memprof record")
    );
    assert!(
        scratch
            .failure(scratch.memreport(&["/etc"]), 1)
            .contains("is not a recording")
    );
    assert!(
        scratch
            .failure(scratch.memreport(&["--json", "--csv"]), 2)
            .contains("cannot be used with")
    );
}

#[test]
fn the_self_test_passes() {
    let printed = succeed(&mut Scratch::default().memprof(&["doctor", "--self-test"]));
    assert!(
        printed.matches("  pass  ").count() >= 7 && !printed.contains("FAIL"),
        "{printed}"
    );
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_memprof_or_its_group() {
    for sign in ["", "-"] {
        let scratch = Scratch::default();
        let script = format!(
            "setsid {} record {} & until [ -e ready ]; do sleep 0.05; done; sleep 0.1; kill -RTMIN -- {sign}$!; wait $!",
            built("memprof"),
            program("counting_signals")
        );
        scratch.failure(scratch.command(&["bash", "-c", &script]), 1);
    }
}
