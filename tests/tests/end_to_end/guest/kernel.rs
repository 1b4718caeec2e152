//! What needs root or several nodes: balancing, faults inside system calls, and attaching to CPUs and cgroups.

use super::Setting;
use crate::attach::serve;
use memprof_tests::*;
use memprof_trace::balancing::Tracepoint;
use std::fs;
use std::process::Command;

fn with_tracefs(scratch: &Scratch, arguments: &[&str]) -> Command {
    scratch.command(
        &[
            &[
                "unshare",
                "--mount",
                "sh",
                "-c",
                "mount -t tracefs tracefs /sys/kernel/tracing && exec \"$@\"",
                "-",
            ],
            arguments,
        ]
        .concat(),
    )
}

#[test]
#[ignore = "needs the guest"]
fn tracepoint_counts_agree_with_perf_and_moved_objects_show_it() {
    let (scratch, _balancing, memprof) = (
        Scratch::default(),
        Setting::new("numa_balancing", "1"),
        built("memprof"),
    );
    let events = Tracepoint::ALL
        .map(|tracepoint| format!("{}:{}", tracepoint.group(), tracepoint.name()))
        .join(",");
    let record = [
        &memprof,
        "record",
        "--",
        "perf",
        "stat",
        "-x,",
        "-o",
        "counts",
        "-e",
        &events,
        &memprof,
        "stat",
        "--json",
        "-o",
        "lines",
        &program("wandering"),
    ];
    succeed(&mut with_tracefs(&scratch, &record));
    let (counts, lines) = (
        fs::read_to_string(scratch.path("counts")).unwrap(),
        json_lines(&fs::read_to_string(scratch.path("lines")).unwrap()),
    );
    let [below_perf, report] = ["memprof,wandering", "wandering"]
        .map(|processes| scratch.report(&["--process", processes]));
    for name in Tracepoint::ALL.map(Tracepoint::name) {
        let [all, own] = [&below_perf, &report]
            .map(|report| count(&report["balancing"]["tracepoints"][name]["count"]));
        println!("{name}: {all} against perf's {}", perf_count(&counts, name));
        assert_eq!(
            (all, own),
            (
                perf_count(&counts, name),
                lines.iter().map(|line| count(&line[name])).sum()
            ),
            "{name}"
        );
    }
    let balancing = &report["balancing"];
    assert!(
        balancing["migrated"].to_string().contains("numa_misplaced")
            && count(&balancing["system_wide"]["hint_faults"]["count"]) > 0,
        "{balancing}"
    );
    assert!(
        balancing["skipped"]
            .as_array()
            .unwrap()
            .iter()
            .any(|skip| skip["reason"] == "shared_ro" && skip["object"].is_string()),
        "{balancing}"
    );

    let [stranded, bounced] =
        ["make_stranded", "make_bounced"].map(|name| &report.named(name)["page_moves"]);
    assert!(
        stranded["routes"][0]["from"] == 0
            && stranded["routes"][0]["to"] == 1
            && count(&stranded["moves"]) > 20,
        "{stranded}"
    );
    assert!(
        bounced["back_and_forth"] == true
            && count(&bounced["promotions"]) > 0
            && count(&bounced["demotions"]) > 0,
        "{bounced}"
    );
    assert!(
        count(&report["threads"][0]["node_moves"]) >= 1,
        "{}",
        report["threads"]
    );
    let text = succeed(&mut scratch.memreport(&["--process", "wandering"]));
    assert!(
        text.contains("hint faults, system-wide") && text.contains("make_stranded"),
        "{text}"
    );
}

#[test]
#[ignore = "needs the guest"]
fn a_zero_comes_with_its_reason() {
    let (scratch, memprof) = (Scratch::default(), built("memprof"));
    let moves = |mut command: Command| {
        succeed(&mut command);
        scratch.report(&[])["balancing"]["tracepoints"]["sched_move_numa"].to_string()
    };
    assert_eq!(
        moves(with_tracefs(&scratch, &[&memprof, "record", "true"])),
        r#"{"count":0,"reason":"automatic balancing was off"}"#
    );
    assert!(
        moves(scratch.memprof(&["record", "true"]))
            .starts_with(r#"{"count":null,"reason":"tracefs is not mounted"#)
    );
    let powerless = ["setpriv", "--bounding-set=-all", &memprof, "record", "true"];
    let _paranoid = Setting::new("perf_event_paranoid", "2");
    assert!(moves(with_tracefs(&scratch, &powerless)).contains("perf_event_paranoid=-1"));
    assert!(scratch.report(&[])["faults"]["in_system_calls"].is_null());
}

#[test]
#[ignore = "needs the guest"]
fn faults_in_system_calls_and_huge_pages_are_seen() {
    let report = Scratch::default().profile(&[], &[&program("faulting")]);
    assert_eq!(
        report.named("in_system_call")["system_call_faults"],
        3000,
        "{} {}",
        report["warnings"],
        report["faults"]
    );
    assert!(
        report.named("huge (")["huge_page_share"].as_f64() > Some(0.9),
        "{}",
        report.named("huge (")
    );
}

#[test]
#[ignore = "needs the guest"]
fn a_container_is_seen_from_outside_by_pid_cgroup_and_cpu() {
    let scratch = Scratch::default();
    succeed(&mut scratch.command(&[
        "sh",
        "-c",
        "mount -t cgroup2 none /sys/fs/cgroup && echo +pids >/sys/fs/cgroup/cgroup.subtree_control && mkdir -p /sys/fs/cgroup/service private",
    ]));
    let contain = "mount -t tmpfs tmpfs private && cp $0 private/app && echo 0 >/sys/fs/cgroup/service/cgroup.procs && exec private/app";
    let (_server, inner_pid) = serve(
        &scratch,
        &[
            "taskset", "-c", "3", "unshare", "--pid", "--mount", "--fork", "sh", "-c", contain,
        ],
    );
    let _outsider = Background::start(&mut scratch.command(&[
        "taskset",
        "-c",
        "0",
        "sh",
        "-c",
        "while :; do :; done",
    ]));
    let pid = fs::read_to_string("/sys/fs/cgroup/service/cgroup.procs")
        .unwrap()
        .trim()
        .to_owned();
    assert!(inner_pid == "1" && !scratch.path("private/app").exists());
    for flags in [
        &["-p", &pid][..],
        &["--cgroup", "/service"],
        &["-C", "3"],
        &["-a"],
    ] {
        succeed(scratch.memprof(&["record", "--duration", "1s"]).args(flags));
        let report = scratch.report(&[]);
        let has = |words: &str| report["processes"].to_string().contains(words);
        assert!(
            count(&report.named("table")["local"]) > 20 && has(&format!("\"pid\":{pid},")),
            "{flags:?}: {}",
            report["warnings"]
        );
        assert_eq!(
            has("while :"),
            flags == ["-a"],
            "{flags:?}: {}",
            report["processes"]
        );
    }
    let counted = json_lines(&succeed(&mut scratch.memprof(&[
        "stat",
        "--cgroup",
        "service",
        "--duration",
        "200ms",
        "--json",
    ])));
    assert!(
        counted[0]["minor_faults"].is_u64()
            && succeed(&mut scratch.memprof(&["top", "-a", "--duration", "1s"])).contains("table")
    );
}
