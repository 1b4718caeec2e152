//! These tests move the pages and the threads of running programs with `memprof apply`.

use crate::redis::Redis;
use memprof_tests::*;
use std::fs;
use std::process::Stdio;

const CPUS_OF_NODE_1: &str = "2-3";
const INTERRUPTED: i32 = 130;

/// Returns how many MiB of a process's own pages lie on a node, as the kernel counts them.
fn mib_on_node(pid: &str, node: u32) -> u64 {
    let mappings = fs::read_to_string(format!("/proc/{pid}/numa_maps")).unwrap();
    let own = mappings.lines().filter(|line| !line.contains("file="));
    let start = format!("N{node}=");
    let counts = own
        .flat_map(str::split_whitespace)
        .filter_map(|word| word.strip_prefix(&start));
    counts
        .map(|pages| pages.parse::<u64>().unwrap())
        .sum::<u64>()
        / 256
}

fn allowed_cpus(pid: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let cpus = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    cpus.unwrap().trim().to_owned()
}

/// Attaches to a process for a while, and returns the percentage of its samples that are remote.
fn percent_remote(scratch: &Scratch, pid: &str, duration: &str) -> u64 {
    scratch.run_memprof(&["record", "-F", "2000", "-p", pid, "--duration", duration]);
    let report = scratch.report(&[]);
    let remote = report.sum("remote", |_| true);
    100 * remote / (remote + report.sum("local", |_| true))
}

#[test]
#[ignore = "needs the guest"]
fn a_redis_that_has_left_its_memory_gets_it_back_with_no_restart() {
    let scratch = Scratch::default();
    let redis = Redis::start(&scratch, &["taskset", "--cpu-list", "0"]);
    let pid = redis.process.pid();
    redis.fill(1000, 32_000);
    let digest = redis.ask(&["debug", "digest"]);

    scratch.run(&[
        "taskset",
        "--all-tasks",
        "--cpu-list",
        "--pid",
        CPUS_OF_NODE_1,
        &pid,
    ]);
    let mut load = redis.load(&[
        "-c",
        "2",
        "-P",
        "32",
        "-r",
        "1000",
        "bitcount",
        "key:__rand_int__",
    ]);
    let before = percent_remote(&scratch, &pid, "3s");
    let summary = scratch.run_memreport(&[]);
    assert_eq!(
        summary
            .matches(&format!("$ migratepages {pid} 0 1"))
            .count(),
        1,
        "{summary}"
    );

    scratch.run_memreport(&["--plan"]);
    let said = scratch.run_memprof(&["apply", "--plan", "memprof-plan.toml", "-p", &pid]);
    assert_contains(&said, "Accesses that were not local: ");
    let after = percent_remote(&scratch, &pid, "1s");

    println!("Redis was {before}% remote, and then {after}%");
    assert_above(before, 90);
    assert_below(after, 10);
    assert!(load.is_running());
    drop(load);
    assert_eq!(redis.figure("total_error_replies"), 0);
    assert_eq!(redis.ask(&["debug", "digest"]), digest);
}

#[test]
#[ignore = "needs the guest"]
fn a_dry_run_changes_nothing_and_an_interrupted_one_can_be_undone_or_finished() {
    let scratch = Scratch::default();
    let mut command = scratch.command(&["taskset", "--cpu-list", "0", &built("memprof")]);
    command.args([
        "record",
        "--paused",
        &program("tables"),
        "plain",
        "32",
        "100",
    ]);
    let _table = Background::start(command.stderr(Stdio::null()));
    wait_until("the table is filled", || scratch.has("ready"));
    let pid = scratch
        .run(&["pgrep", "--exact", "tables"])
        .trim()
        .to_owned();

    let plan = "version = 1
        place = [{sites = 'make_table', action = 'bind', nodes = 1}]
        pin = [{threads = 0, nodes = 1}]";
    scratch.write("plan.toml", plan);
    let apply = ["apply", "--plan", "plan.toml", "-p", &pid, "--measure", "0"];

    let said = succeed(scratch.memprof(&apply).arg("--dry-run"));
    assert_contains(&said, "would move up to 32.0 MiB");
    assert_eq!(mib_on_node(&pid, 1), 0);
    assert_eq!(allowed_cpus(&pid), "0");

    let mut slowly = scratch.memprof(&apply);
    slowly
        .args(["--rate", "1MiB"])
        .stdout(fs::File::create(scratch.path("said")).unwrap());
    let slowly = Background::start(&mut slowly);
    wait_until("some pages have moved", || mib_on_node(&pid, 1) > 0);
    assert_eq!(slowly.stop("INT").code(), Some(INTERRUPTED));
    assert_below(mib_on_node(&pid, 1), 32);
    assert_eq!(allowed_cpus(&pid), CPUS_OF_NODE_1);

    let said = scratch.read("said");
    scratch.run_script(
        said.lines()
            .find(|line| line.contains("taskset"))
            .expect(&said),
    );
    assert_eq!(allowed_cpus(&pid), "0");

    assert_contains(&scratch.run_memprof(&apply), "100% now");
    assert_at_least(mib_on_node(&pid, 1), 31);
}
