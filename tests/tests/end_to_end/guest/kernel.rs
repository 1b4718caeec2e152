//! These tests look at what the kernel does by itself, and only root may see: NUMA balancing,
//! faults inside system calls, and whatever runs on a CPU or in a cgroup.

use super::setting::KernelSetting;
use crate::serving::Server;
use memprof_tests::*;
use memprof_trace::balancing::Tracepoint;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

/// Returns a command that runs with tracefs mounted, which tracepoints need.
fn with_tracefs(scratch: &Scratch, arguments: &[&str]) -> Command {
    let script = "mount -t tracefs tracefs /sys/kernel/tracing && exec \"$@\"";
    let mut command = scratch.command(&["unshare", "--mount", "sh", "-c", script, "-"]);
    command.args(arguments);
    command
}

/// Runs `wandering.c` inside `memprof stat`, inside `perf stat`, inside `memprof record`. The first
/// two write the files `lines` and `counts`.
fn count_tracepoints_three_ways(scratch: &Scratch) {
    let memprof = built("memprof");
    let events = Tracepoint::ALL.map(|event| format!("{}:{}", event.group(), event.name()));

    // At the usual rate, half a second's stall of the emulator fills a ring, and events are lost.
    let mut command = with_tracefs(scratch, &[&memprof, "record", "-F", "200", "--"]);
    command.args(["perf", "stat", "-x,", "-o", "counts"]);
    command.args(["-e", &events.join(",")]);
    command.args([&memprof, "stat", "--json", "-o", "lines"]);
    succeed(command.arg(program("wandering")));
}

fn tracepoint_count(report: &JsonReport, name: &str) -> u64 {
    count(&report["balancing"]["tracepoints"][name]["count"])
}

fn assert_tracepoint_counts_agree(scratch: &Scratch, program_alone: &JsonReport) {
    let perfs_counts = scratch.read("counts");
    let stats_lines = json_lines(&scratch.read("lines"));
    let below_perf = scratch.report(&["--process", "memprof,wandering"]);
    assert_eq!(below_perf.samples("lost"), 0);
    for name in Tracepoint::ALL.map(Tracepoint::name) {
        let recorded = tracepoint_count(&below_perf, name);
        let perfs = perf_count(&perfs_counts, name);
        println!("{name}: {recorded} against perf's {perfs}");
        assert_eq!(recorded, perfs, "{name}");

        let stats: u64 = stats_lines.iter().map(|line| count(&line[name])).sum();
        assert_eq!(tracepoint_count(program_alone, name), stats, "{name}");
    }

    // Zeros would agree too. Which of three things the balancer does to a thread is up to chance.
    assert_above(tracepoint_count(program_alone, "mm_migrate_pages"), 0);
    assert_above(tracepoint_count(program_alone, "sched_skip_vma_numa"), 0);
    let on_threads = ["sched_move_numa", "sched_swap_numa", "sched_stick_numa"]
        .map(|name| tracepoint_count(program_alone, name));
    assert_above(on_threads.iter().sum::<u64>(), 0);
}

fn assert_balancing_is_explained(balancing: &Value) {
    assert_contains(&balancing["migrated"], "numa_misplaced");
    assert_above(count(&balancing["system_wide"]["hint_faults"]["count"]), 0);

    let names_a_skipped_object = list(&balancing["skipped"])
        .iter()
        .any(|skip| skip["reason"] == "shared_ro" && skip["object"].is_string());
    assert!(names_a_skipped_object, "{balancing}");
}

fn assert_moves_are_seen(report: &JsonReport) {
    let stranded = &report.named("make_stranded")["page_moves"];
    assert_eq!(stranded["routes"][0]["from"], 0, "{stranded}");
    assert_eq!(stranded["routes"][0]["to"], 1, "{stranded}");
    assert_above(count(&stranded["moves"]), 20);

    let bounced = &report.named("make_bounced")["page_moves"];
    assert_eq!(bounced["back_and_forth"], true, "{bounced}");
    assert_above(count(&bounced["promotions"]), 0);
    assert_above(count(&bounced["demotions"]), 0);

    assert_at_least(count(&report["threads"][0]["node_moves"]), 1);
}

#[test]
#[ignore = "needs the guest"]
fn tracepoint_counts_agree_with_perf_and_moved_objects_show_it() {
    let scratch = Scratch::default();
    let _balancing = KernelSetting::change("numa_balancing", "1");
    count_tracepoints_three_ways(&scratch);

    let report = scratch.report(&["--process", "wandering"]);
    assert_tracepoint_counts_agree(&scratch, &report);
    assert_balancing_is_explained(&report["balancing"]);
    assert_moves_are_seen(&report);

    let summary = scratch.run_memreport(&["--verbose", "--process", "wandering"]);
    assert_contains(&summary, "hint faults, system-wide");
    assert_contains(&summary, "make_stranded");
}

/// Returns what the newest recording says of threads that the balancer moved: a count and a reason.
fn thread_moves(scratch: &Scratch) -> Value {
    scratch.report(&[])["balancing"]["tracepoints"]["sched_move_numa"].clone()
}

#[test]
#[ignore = "needs the guest"]
fn a_zero_comes_with_its_reason() {
    let scratch = Scratch::default();
    let memprof = built("memprof");

    succeed(&mut with_tracefs(&scratch, &[&memprof, "record", "true"]));
    let expected = json!({"count": 0, "reason": "automatic balancing was off"});
    assert_eq!(thread_moves(&scratch), expected);

    scratch.run_memprof(&["record", "true"]);
    let moves = thread_moves(&scratch);
    assert_eq!(moves.get("count"), Some(&Value::Null));
    let reason = text(&moves["reason"]);
    assert!(reason.starts_with("tracefs is not mounted"), "{reason}");

    let _paranoid = KernelSetting::change("perf_event_paranoid", "2");
    let mut powerless = with_tracefs(&scratch, &["setpriv", "--bounding-set=-all"]);
    succeed(powerless.args([&memprof, "record", "true"]));
    assert_contains(&thread_moves(&scratch), "perf_event_paranoid=-1");
    assert!(scratch.report(&[])["faults"]["in_system_calls"].is_null());
}

#[test]
#[ignore = "needs the guest"]
fn faults_in_system_calls_and_huge_pages_are_seen() {
    let report = Scratch::default().profile(&[], &[&program("faulting")]);
    let context = format!("{} {}", report["warnings"], report["faults"]);
    let buffer = report.named("in_system_call");
    assert_eq!(buffer["system_call_faults"], 3000, "{context}");
    assert_above(number(&report.named("huge (")["huge_page_share"]), 0.9);
}

/// Starts `serving.c` on CPU 3, in the cgroup `service`, with its own pids, and from a file that
/// only its own mount namespace has.
fn start_container(scratch: &Scratch) -> Server {
    scratch.run_script(
        "set -e
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p /sys/fs/cgroup/service private",
    );
    let enter = "set -e
        mount -t tmpfs tmpfs private
        cp $0 private/app
        echo 0 >/sys/fs/cgroup/service/cgroup.procs
        exec private/app";
    let mut wrapper = vec!["taskset", "-c", "3"];
    wrapper.extend(["unshare", "--pid", "--mount", "--fork", "sh", "-c", enter]);

    let server = Server::start(scratch, &wrapper);
    assert_eq!(server.pid, "1");
    assert!(!scratch.has("private/app"));
    server
}

#[test]
#[ignore = "needs the guest"]
fn a_container_is_seen_from_outside_by_pid_cgroup_and_cpu() {
    const OUTSIDER: &str = "while :; do :; done";
    let scratch = Scratch::default();
    let _server = start_container(&scratch);
    let mut on_another_cpu = scratch.command(&["taskset", "-c", "0", "sh", "-c", OUTSIDER]);
    let _outsider = Background::start(&mut on_another_cpu);
    let members = fs::read_to_string("/sys/fs/cgroup/service/cgroup.procs").unwrap();
    let pid = members.trim();

    for flags in [
        &["-p", pid][..],
        &["--cgroup", "/service"],
        &["-C", "3"],
        &["-a"],
    ] {
        succeed(scratch.memprof(&["record", "--duration", "3s"]).args(flags));
        let report = scratch.report(&[]);
        let local_samples = count(&report.named("table")["local"]);
        assert!(local_samples > 20, "{flags:?}: {}", report["warnings"]);

        let processes = report["processes"].to_string();
        assert_contains(&processes, &format!("\"pid\":{pid},"));
        let has_outsider = processes.contains(OUTSIDER);
        assert_eq!(has_outsider, flags == ["-a"], "{flags:?}: {processes}");
    }

    let mut stat = scratch.memprof(&["stat", "--json", "--cgroup", "service"]);
    let intervals = json_lines(&succeed(stat.args(["--duration", "200ms"])));
    assert!(intervals[0]["minor_faults"].is_u64());

    let screen = scratch.run_memprof(&["top", "-a", "--duration", "1s"]);
    assert_contains(&screen, "table");
}
