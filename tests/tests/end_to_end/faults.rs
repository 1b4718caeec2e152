//! When something goes wrong, the program runs on, and the recording opens and says what it lacks.

use memprof_tests::*;
use memprof_trace::folder::Folder;
use std::process::{Child, Stdio};

fn kill(pid: u64) {
    succeed(std::process::Command::new("kill").args(["-9", &pid.to_string()]));
}

fn recorders(scratch: &Scratch) -> Vec<u64> {
    let found = std::process::Command::new("pgrep")
        .args(["-f", &format!("recorder {}", scratch.path("").display())])
        .output()
        .unwrap();
    String::from_utf8(found.stdout)
        .unwrap()
        .lines()
        .map(|pid| pid.parse().unwrap())
        .collect()
}

/// How many allocations `until_killed` has made, and its pid.
fn progress(scratch: &Scratch) -> [u64; 2] {
    let bytes = std::fs::read(scratch.path("count")).unwrap_or_default();
    [0, 1].map(|index| {
        bytes
            .as_chunks()
            .0
            .get(index)
            .copied()
            .map_or(0, u64::from_le_bytes)
    })
}

fn start_allocating(scratch: &Scratch, variables: &[&str], at_least: u64) -> Child {
    let child = scratch
        .bare(
            &[
                &["MEMPROF_OUTPUT=recording"],
                variables,
                &[&program("until_killed")],
            ]
            .concat(),
        )
        .spawn()
        .unwrap();
    wait_until("it has allocated", || progress(scratch)[0] > at_least);
    child
}

fn stop_allocating(scratch: &Scratch, mut child: Child) {
    kill(progress(scratch)[1]);
    child.wait().unwrap();
    wait_until("no recorder is left", || recorders(scratch).is_empty());
}

#[test]
fn after_kill_9_every_allocation_that_returned_is_there() {
    for (source, kills_recorder, at_least) in [
        ("timer", false, 10),
        ("signal", false, 3_000_000),
        ("timer", true, 10),
        ("timer", true, 9_000_000),
    ] {
        let scratch = Scratch::default();
        let child = start_allocating(&scratch, &[&format!("MEMPROF_SOURCE={source}")], at_least);
        recorders(&scratch)
            .into_iter()
            .filter(|_| kills_recorder)
            .for_each(kill);
        stop_allocating(&scratch, child);
        let report = scratch.report(&[]);
        assert!(
            (0..=1).contains(&(count(&report.sized(777)["allocations"]) - progress(&scratch)[0]))
        );
        assert!(
            report["complete"] == !kills_recorder && report.warns_of("was killed"),
            "{}",
            report["warnings"]
        );
    }
}

#[test]
fn a_recording_can_be_read_while_it_grows() {
    let scratch = Scratch::default();
    let child = start_allocating(&scratch, &[], 5_000_000);
    let (before, report) = (progress(&scratch)[0], scratch.report(&[]));
    stop_allocating(&scratch, child);
    assert!(
        count(&report.sized(777)["allocations"]) >= before
            && report["complete"] == false
            && report.warns_of("still running")
    );
    assert_eq!(report.list("warnings").len(), 1, "{}", report["warnings"]);
}

#[test]
fn with_its_recorder_dead_a_program_drops_its_timers() {
    let scratch = Scratch::default();
    let mut child = scratch
        .bare(&[
            "MEMPROF_SOURCE=signal",
            "sh",
            "-c",
            "echo $$ >pid; while :; do :; done",
        ])
        .spawn()
        .unwrap();
    let pid = || {
        std::fs::read_to_string(scratch.path("pid"))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    };
    wait_until("it has started", || pid().is_some());
    let has_timer = || {
        std::fs::read_to_string(format!("/proc/{}/timers", pid().unwrap()))
            .unwrap()
            .contains("ID:")
    };
    assert!(has_timer());
    recorders(&scratch).into_iter().for_each(kill);
    wait_until("its timer has gone", || !has_timer());
    kill(pid().unwrap());
    child.wait().unwrap();
    assert!(scratch.report(&[]).warns_of("signal sampling stopped"));
}

#[test]
fn a_vanished_folder_ends_the_recorder_and_not_the_program() {
    let scratch = Scratch::default();
    let child = start_allocating(&scratch, &[], 1000);
    wait_until("the folder is deleted", || {
        std::fs::remove_dir_all(scratch.path("recording")).is_ok()
    });
    wait_until("the recorder has gone", || recorders(&scratch).is_empty());
    let before = progress(&scratch)[0];
    wait_until("the program has gone on", || {
        progress(&scratch)[0] > before + 5_000_000
    });
    stop_allocating(&scratch, child);
}

#[test]
fn a_file_size_limit_cuts_the_recording_and_not_the_program() {
    let scratch = Scratch::default();
    let limited = |bytes: &str| {
        scratch.command(&[
            "prlimit",
            bytes,
            "env",
            &format!("LD_PRELOAD={}", built("libmemprof.so")),
            "MEMPROF_FOLD=0",
            &program("churn"),
            "1000000",
        ])
    };
    assert!(
        scratch
            .failure(limited("--fsize=1000"), 0)
            .contains("ulimit -f")
    );
    succeed(&mut limited("--fsize=2000000"));
    let report = scratch.report(&[]);
    assert!(
        report["complete"] == false
            && report.warns_of("were not logged")
            && report.sum("allocations", |_| true) > 50_000
    );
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
        let output = Scratch::default()
            .bare(&[variable, "echo", "ran"])
            .output()
            .unwrap();
        assert!(
            output.stdout == b"ran\n" && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn each_refusal_of_perf_events_has_its_own_reason() {
    for (errno, words) in [
        (libc::EPERM, "--cap-add PERFMON"),
        (libc::EACCES, "forbids perf_event_open"),
        (libc::ENOENT, "does not have this event"),
        (libc::ENOSYS, "no perf events"),
    ] {
        let (scratch, refusing, errno) =
            (Scratch::default(), program("refusing"), errno.to_string());
        let record = |source| {
            scratch.command(&[
                &refusing,
                "perf_event_open",
                &errno,
                &built("memprof"),
                "record",
                "--source",
                source,
                &program("busy"),
                "0.1",
            ])
        };
        assert!(scratch.failure(record("timer"), 125).contains(words));
        succeed(&mut record("auto"));
        let report = scratch.report(&[]);
        assert!(
            report["source"] == "signal"
                && report["method"].to_string().contains(words)
                && count(&report.named("make_block")["samples"]) > 10
        );
    }
}

#[test]
fn low_limits_mean_smaller_rings_or_a_named_limit() {
    let scratch = Scratch::default();
    let under = |limit: &str| {
        // Root may lock any amount.
        let unprivileged: &[&str] = if memprof_sampler::sys::process::user_id() == 0 {
            &["setpriv", "--bounding-set=-ipc_lock"]
        } else {
            &[]
        };
        succeed(
            &mut scratch.command(
                &[
                    unprivileged,
                    &[
                        "prlimit",
                        limit,
                        &built("memprof"),
                        "record",
                        &program("busy"),
                        "0.1",
                    ],
                ]
                .concat(),
            ),
        );
        scratch.report(&[])
    };
    assert!(count(&under("--memlock=0").named("make_block")["samples"]) > 10);
    let few_descriptors = under("--nofile=28:28");
    assert!(
        format!(
            "{}{}",
            few_descriptors["method"], few_descriptors["warnings"]
        )
        .contains("ulimit -Hn"),
        "{}",
        few_descriptors["warnings"]
    );
}

#[test]
fn without_a_recorder_lifetimes_are_still_recorded() {
    let scratch = Scratch::default();
    std::fs::copy(built("libmemprof.so"), scratch.path("libmemprof.so")).unwrap();
    let alone = scratch.command(&[
        "env",
        "PATH=/nowhere",
        "LD_PRELOAD=./libmemprof.so",
        &program("busy"),
        "0",
    ]);
    assert!(scratch.failure(alone, 0).contains("lifetimes only"));
    let report = scratch.report(&[]);
    assert!(
        report["source"] == "none"
            && report["complete"] == false
            && report.named("make_block")["cost"].is_null()
    );
    // With no saved names, a rebuilt program must not lend its own.
    std::fs::copy(program("busy"), scratch.path("app")).unwrap();
    succeed(&mut scratch.command(&[
        "env",
        "PATH=/nowhere",
        "LD_PRELOAD=./libmemprof.so",
        "./app",
        "0",
    ]));
    std::fs::copy(program("shares"), scratch.path("app")).unwrap();
    let report = scratch.report(&[]);
    assert!(
        report.warns_of("rebuilt or replaced")
            && report.sized(32 << 20)["name"]
                .as_str()
                .unwrap()
                .starts_with("app+0x")
    );
}

#[test]
fn a_copied_recording_keeps_its_names_without_the_binaries() {
    let scratch = Scratch::default();
    let strip = format!(
        "objcopy --only-keep-debug {0} app.debug && objcopy --strip-all --add-gnu-debuglink=app.debug {0} app",
        program("busy")
    );
    succeed(&mut scratch.command(&["sh", "-c", &strip]));
    succeed(&mut scratch.recording(&[], &["./app", "0.1"]));
    succeed(&mut scratch.command(&[
        "sh",
        "-c",
        "cp -r recording elsewhere && rm -r recording app app.debug",
    ]));
    let report = scratch.report(&["elsewhere"]);
    assert!(
        count(&report.named("make_block (busy.c:")["samples"]) > 0
            && report.named("table")["kind"] == "static"
            && report["complete"] == true
    );
}

#[test]
fn the_recorder_holds_no_pipe_and_outlasts_a_daemon() {
    let scratch = Scratch::default();
    let daemon = format!(
        "(sleep 0.3; exec {} 0.05) >/dev/null 2>&1 &",
        program("busy")
    );
    succeed(
        scratch
            .bare(&[
                "MEMPROF_OUTPUT=recording",
                "MEMPROF_SOURCE=signal",
                "sh",
                "-c",
                &daemon,
            ])
            .stdout(Stdio::piped()),
    );
    let folder = Folder::open(&scratch.path("recording")).unwrap();
    wait_until("the recorder has finished", || {
        !folder.recorder_is_running()
    });
    assert_eq!(scratch.report(&[]).named("make_block")["allocations"], 1);
}
