//! Tests that need three nodes. `tests/run` runs them inside `tests/guest/run`.

mod kernel;
mod plans;

use crate::diagnosis::{EXAMPLES, SHAPES, actions};
use memprof_tests::*;
use serde_json::Value;

fn share(object: &Value, place: &str) -> f64 {
    count(&object[place]) as f64 / count(&object["samples"]) as f64
}

/// Changes a kernel setting until it is dropped. Only ever the guest's.
struct Setting(String, String);

impl Setting {
    fn new(name: &str, value: &str) -> Setting {
        assert!(
            std::fs::read_to_string("/proc/mounts")
                .unwrap()
                .starts_with("host / 9p"),
            "this is not the guest"
        );
        let path = format!("/proc/sys/kernel/{name}");
        let old = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, value).unwrap();
        Setting(path, old)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        std::fs::write(&self.0, &self.1).unwrap();
    }
}

fn assert_placed_rightly(report: &Report) {
    let shares = [("near", "local"), ("far", "remote"), ("slow", "tiered")]
        .map(|(name, place)| share(report.named(name), place));
    let moved = ["local", "remote"].map(|place| share(report.named("moving"), place));
    println!(
        "{}: local, remote and tiered {shares:.3?}; moved {moved:.2?}",
        report["source"]
    );
    assert!(
        shares.iter().all(|&share| share >= 0.95) && moved.iter().all(|&share| share > 0.3),
        "{shares:?} {moved:?}"
    );
}

#[test]
#[ignore = "needs the guest"]
fn objects_are_counted_where_they_lie_for_an_ordinary_user() {
    for (paranoid, source) in [("2", "timer"), ("3", "signal")] {
        let (scratch, _setting) = (
            Scratch::default(),
            Setting::new("perf_event_paranoid", paranoid),
        );
        let copy = format!(
            "cp {} {} {} {} . && chmod 777 .",
            built("memprof"),
            built("memreport"),
            built("libmemprof.so"),
            program("placement")
        );
        succeed(&mut scratch.command(&["sh", "-c", &copy]));
        let as_nobody = |script: &str| {
            succeed(&mut scratch.command(&[
                "setpriv",
                "--reuid=65534",
                "--regid=65534",
                "--clear-groups",
                "sh",
                "-c",
                script,
            ]))
        };
        let report = Report::parse(&as_nobody(
            "LD_PRELOAD=$PWD/libmemprof.so ./placement && ./memreport --html && ./memreport --json",
        ));
        assert_eq!(report["source"], source);
        assert_placed_rightly(&report);
        assert_eq!(
            report
                .list("nodes")
                .iter()
                .map(|node| &node["kind"])
                .collect::<Vec<_>>(),
            ["dram", "dram", "memory-only"]
        );
        assert_eq!(
            as_nobody("./memprof doctor").contains("sudo sysctl kernel.perf_event_paranoid=2"),
            paranoid == "3"
        );
    }
}

#[test]
#[ignore = "needs the guest"]
fn without_move_pages_only_a_mapping_on_one_node_is_located() {
    let scratch = Scratch::default();
    let record = |arguments: &[&str]| {
        succeed(
            &mut scratch.command(
                &[
                    &[
                        program("refusing").as_str(),
                        "move_pages",
                        "1",
                        &built("memprof"),
                        "record",
                    ],
                    arguments,
                ]
                .concat(),
            ),
        );
        scratch.report(&[])
    };
    let report = record(&[&program("placement")]);
    assert!(
        report.warns_of("seccomp")
            && share(report.named("far"), "remote") > 0.9
            && share(report.named("slow"), "tiered") > 0.9
    );
    assert!(
        share(
            record(&[&program("shared_array"), "--fixed"]).named("read_points"),
            "unknown"
        ) > 0.9
    );
}

#[test]
#[ignore = "needs the guest"]
fn a_full_disk_cuts_the_recording_and_not_the_program() {
    let scratch = Scratch::default();
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=1m tmpfs disk && {} record --no-fold -o disk/full {} 400000 >/dev/null && {} --json disk/full",
        built("memprof"),
        program("churn"),
        built("memreport")
    );
    let report = Report::parse(&succeed(
        &mut scratch.command(&["unshare", "--mount", "sh", "-c", &script]),
    ));
    assert!(
        report["complete"] == false
            && report.warns_of("disk was full")
            && report.sum("allocations", |_| true) > 10_000
    );
}

#[test]
#[ignore = "needs the guest"]
fn containers_and_odd_file_systems_are_survived() {
    let (scratch, preload) = (
        Scratch::default(),
        format!("LD_PRELOAD={}", built("libmemprof.so")),
    );
    let as_pid_1 = scratch.command(&[
        "unshare",
        "--pid",
        "--fork",
        "--mount-proc",
        "env",
        &preload,
        &program("busy"),
        "0",
    ]);
    assert!(scratch.failure(as_pid_1, 0).contains("PID 1"));
    assert_eq!(scratch.report(&[]).named("make_block")["allocations"], 1);

    let hidden = format!(
        "mkdir private && mount -t tmpfs tmpfs private && cp {} private/app && private/app 0.3",
        program("busy")
    );
    assert!(
        count(
            &scratch
                .profile(&[], &["unshare", "--mount", "sh", "-c", &hidden])
                .named("make_block (busy.c:")["samples"]
        ) > 100
    );

    let setuid = format!(
        "cp {} app && chown 65534 app && chmod u+s app && ./app 0",
        program("busy")
    );
    let report = scratch.profile(&[], &["sh", "-c", &setuid]);
    assert!(report.warns_of("setuid"), "{}", report["warnings"]);

    // The job's folder is mounted without a cache, and so has no shared mappings.
    assert!(
        scratch
            .failure(scratch.bare(&["MEMPROF_OUTPUT=/mnt/recording", "true"]), 0)
            .contains(
                "not recording: cannot write /mnt/recording: the file system has no shared mappings"
            )
    );
}

/// How many times in a row each diagnosis must be right.
fn runs() -> usize {
    std::env::var("MEMPROF_TEST_RUNS").map_or(1, |runs| runs.parse().unwrap())
}

#[test]
#[ignore = "needs the guest"]
fn the_examples_get_their_fixes_and_their_fixed_forms_do_not() {
    let scratch = Scratch::default();
    for (example, object, pattern, action) in EXAMPLES {
        for run in 0..runs() {
            let report = scratch.profile(&[], &[&program(example)]);
            let object = report.named(object);
            assert_eq!(
                (&object["pattern"], actions(object).first()),
                (&pattern.into(), Some(&action)),
                "{example}, run {run}: {}",
                report["findings"]
            );
        }
        let fixed = scratch.profile(&[], &[&program(example), "--fixed"]);
        assert!(
            fixed
                .list("findings")
                .iter()
                .all(|finding| !actions(finding).contains(&action)),
            "{example}: {}",
            fixed["findings"]
        );
    }
}

#[test]
#[ignore = "needs the guest"]
fn each_pattern_is_named_in_a_second_shape() {
    let scratch = Scratch::default();
    for (mode, pattern) in SHAPES
        .into_iter()
        .chain([("slow-scan", "slow-tier"), ("slow-shared", "slow-tier")])
    {
        for run in 0..runs() {
            let report = scratch.profile(&[], &[&program("patterns"), mode]);
            assert_eq!(
                report.named("subject")["pattern"],
                pattern,
                "{mode}, run {run}: {}",
                report["findings"]
            );
        }
    }
}

#[test]
#[ignore = "needs the guest"]
fn harmless_and_cold_objects_are_told_apart() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("patterns"), "small-table"]);
    let table = report.named("subject");
    assert!(
        share(table, "remote") > 0.9
            && table["cache_resident"] == true
            && actions(table).is_empty(),
        "{table}"
    );
    let summary = succeed(&mut scratch.memreport(&[]));
    assert!(summary.contains("Nothing to fix"), "{summary}");
    assert!(
        scratch
            .failure(scratch.memreport(&["--fail-above", "remote=20%"]), 3)
            .contains("above the limit of 20%")
    );
    assert_eq!(
        actions(
            scratch
                .profile(&[], &[&program("patterns"), "cold"])
                .named("subject_heap")
        ),
        ["demote"]
    );
}

#[test]
#[ignore = "needs the guest"]
fn thirty_vectors_get_one_finding() {
    let report = Scratch::default().profile(&[], &[&program("time_step")]);
    crate::diagnosis::assert_one_first_touch_finding(&report, &report["findings"]);
}

#[test]
#[ignore = "needs the guest"]
fn the_self_test_sees_the_other_node() {
    let printed = succeed(&mut Scratch::default().memprof(&["doctor", "--self-test"]));
    assert!(
        printed.contains("pass  remote accesses") && printed.contains("250 ns by firmware"),
        "{printed}"
    );
}
