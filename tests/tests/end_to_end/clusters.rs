//! These tests record jobs on several hosts, which are namespaces with a boot id and a name of
//! their own, and into folders that have no locks.

use memprof_tests::*;
use memprof_trace::folder::{Folder, LIFETIMES};
use serde_json::json;

/// This shell function runs a command on the host whose number is its first argument.
const ON_HOST: &str = r#"
on_host() {
    unshare --map-root-user --mount --uts sh -c '
        hostname host$0 && mount --bind boot_id$0 /proc/sys/kernel/random/boot_id && exec "$@"' "$@"
}"#;

/// Returns a script that runs `command` as two ranks on each of two hosts, all at once.
fn job_script(command: &str) -> String {
    format!(
        "{ON_HOST}
        for host in 1 2; do echo 0000000$host-0000-0000-0000-000000000000 >boot_id$host; done
        export PMI_SIZE=4
        for rank in 0 1 2 3; do
            PMI_RANK=$rank on_host $((rank / 2 + 1)) {command} &
        done
        wait"
    )
}

#[track_caller]
fn assert_is_whole_job(report: &JsonReport) {
    report.assert_complete();
    assert_eq!(report["job"]["missing"], json!([]));
    let ranks = list(&report["job"]["ranks"]).iter();
    let hosts: Vec<&str> = ranks.map(|rank| text(&rank["host"])).collect();
    assert_eq!(hosts, ["host1", "host1", "host2", "host2"]);

    let block = report.named("make_block");
    assert_eq!(block["allocations"], 4);
    // Each rank reads it for a tenth of a second, at 500 Hz.
    assert_above(count(&block["samples"]), 120);
    assert_below(report.samples_on_all("table"), 300);
    assert!(
        !report.warns_of("without the library"),
        "{}",
        report["warnings"]
    );
}

#[test]
fn ranks_on_two_hosts_that_share_a_folder_give_one_report() {
    let scratch = Scratch::default();
    let command = format!(
        "{} record -q -F 500 -- {} 0.1",
        built("memprof"),
        program("busy")
    );
    scratch.run_script(&job_script(&command));
    assert_is_whole_job(&scratch.report(&[]));
}

#[test]
fn ranks_on_other_hosts_than_their_launcher_record_inside_its_recording_as_it_was_told_to() {
    let scratch = Scratch::default();
    let script = job_script(&format!("{} 0.1", program("busy")));
    scratch.record(&["-F", "500"], &["sh", "-c", &script]);

    let inner = Folder::open(&scratch.path("recording"))
        .unwrap()
        .inner_recordings();
    assert_eq!(inner.len(), 4);
    assert_is_whole_job(&scratch.report(&[]));
}

#[test]
fn a_rank_is_recorded_whole_though_its_launcher_kills_all_that_it_leaves() {
    let scratch = Scratch::default();
    let script = format!(
        "env PMI_RANK=0 {} {} 0.1; true",
        preload_variable(),
        program("busy")
    );
    // The kernel kills what is left in a pid namespace once its first process has gone.
    scratch.run(&[
        "unshare",
        "--map-root-user",
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-c",
        &script,
    ]);

    let report = scratch.report(&[]);
    report.assert_complete();
    assert_above(report.samples_on("make_block"), 50);
    let folder = &scratch.files_in("")[0];
    assert_eq!(
        scratch
            .path(folder)
            .join(LIFETIMES)
            .metadata()
            .unwrap()
            .len(),
        4096
    );
}

#[test]
fn recording_works_with_flock_or_every_lock_refused() {
    let no_flock = [&program("refusing"), "flock", "38"];
    let no_locks = [&*program("no_locks")];
    for wrapper in [&no_flock[..], &no_locks] {
        let scratch = Scratch::default();
        // The child outlives its parent, and would get SIGBUS if the log were cut short.
        let script = format!("({} 0.2 >child) & true", program("busy"));
        let mut record = scratch.command(wrapper);
        record.args([
            &built("memprof"),
            "record",
            "-o",
            "recording",
            "--",
            "sh",
            "-c",
            &script,
        ]);
        succeed(&mut record);
        wait_until("the recorder has ended", || scratch.recorders().is_empty());

        assert_eq!(scratch.read("child"), "done\n");
        let report = scratch.report(&[]);
        report.assert_complete();
        assert_above(report.samples_on("make_block"), 100);
    }
}
