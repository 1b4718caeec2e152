//! These tests record in surroundings that only root can set up: a full disk, containers, a setuid
//! program, and a file system that cannot share mappings.

use memprof_tests::*;

#[test]
#[ignore = "needs the guest"]
fn a_full_disk_cuts_the_recording_and_not_the_program() {
    let memprof = built("memprof");
    let memreport = built("memreport");
    let churn = program("churn");
    let script = format!(
        "set -e
        mkdir disk
        mount -t tmpfs -o size=1m tmpfs disk
        {memprof} record --no-fold -o disk/full {churn} 400000 >/dev/null
        {memreport} --json disk/full"
    );
    let document = Scratch::default().run(&["unshare", "--mount", "sh", "-c", &script]);

    let report = JsonReport::parse(&document);
    report.assert_incomplete();
    report.assert_warns_of("disk was full");
    assert_above(report.sum("allocations", |_| true), 10_000);
}

#[test]
#[ignore = "needs the guest"]
fn a_containers_first_process_gets_its_lifetimes_recorded() {
    let scratch = Scratch::default();
    let mut command = scratch.command(&["unshare", "--pid", "--fork", "--mount-proc"]);
    command.args(["env", &preload_variable(), &program("busy"), "0"]);
    assert_contains(&stderr_of(command, status::SUCCESS), "PID 1");
    assert_eq!(scratch.report(&[]).named("make_block")["allocations"], 1);
}

#[test]
#[ignore = "needs the guest"]
fn a_program_that_only_its_own_mount_namespace_can_see_has_names() {
    let busy = program("busy");
    let script = format!(
        "set -e
        mkdir private
        mount -t tmpfs tmpfs private
        cp {busy} private/app
        private/app 0.3"
    );
    let report = Scratch::default().profile(&[], &["unshare", "--mount", "sh", "-c", &script]);
    assert_above(report.samples_on("make_block (busy.c:"), 100);
}

#[test]
#[ignore = "needs the guest"]
fn a_setuid_program_is_warned_of() {
    let busy = program("busy");
    let script = format!("cp {busy} app && chown 65534 app && chmod u+s app && ./app 0");
    let report = Scratch::default().profile(&[], &["sh", "-c", &script]);
    report.assert_warns_of("setuid");
}

#[test]
#[ignore = "needs the guest"]
fn recording_works_onto_a_file_system_with_no_shared_mappings() {
    // The guest mounts /mnt by 9p without a cache, and so it has no shared mappings.
    let scratch = Scratch::inside("/mnt");
    let local = Scratch::default();
    let plan = "version = 1\nplace = [{sites = 'make_block', action = 'bind', nodes = [1]}]";
    scratch.write("plan.toml", plan);
    let script = format!("{} 0.2; true", program("busy"));

    let flags = ["--plan", "plan.toml", "--no-fold"];
    let by_record = scratch.recording(&flags, &["sh", "-c", &script]);
    let bare = scratch.bare(&[
        "MEMPROF_OUTPUT=bare",
        "MEMPROF_PLAN=plan.toml",
        "sh",
        "-c",
        &script,
    ]);
    for (mut command, folder) in [(by_record, "recording"), (bare, "bare")] {
        succeed(command.env("TMPDIR", local.path("")));
        let report = scratch.report(&[folder]);
        report.assert_complete();
        let block = report.named("make_block");
        assert_above(count(&block["samples"]), 10);
        assert_above(count(&block["resident_by_node"]["1"]), 30 << 20);
        wait_until("the live folder has gone", || local.files_in("").is_empty());
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_program_that_is_started_as_another_user_is_told_why_and_the_remedy_works() {
    let scratch = Scratch::for_any_user(&[&program("busy")]);
    for wrapper in [&AS_NOBODY[..], &["runuser", "-u", "nobody", "--"]] {
        let mut record = scratch.command(&["./memprof", "record", "--"]);
        record.args(wrapper).args(["./busy", "0.3"]);
        let said = stderr_of(record, status::SUCCESS);
        assert_contains(&said, "it runs as user 65534");
        assert_contains(&said, "runuser -u USER -- memprof record");
    }

    scratch.run(&[
        "runuser",
        "-u",
        "nobody",
        "--",
        "./memprof",
        "record",
        "-o",
        "own",
        "./busy",
        "0",
    ]);
    assert_eq!(
        scratch.report(&["own"]).named("make_block")["allocations"],
        1
    );
}
