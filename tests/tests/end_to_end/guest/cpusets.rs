//! These tests run inside a *cpuset*: a group of processes that may use only some CPUs and nodes,
//! as a batch job or a container is.

use super::causes::first_finding;
use crate::cases::actions;
use memprof_tests::*;

/// Makes a cpuset that has the memory of node 1, and returns a script that runs a command in it.
fn cpuset_on_node_1(scratch: &Scratch, cpus: &str) -> String {
    let folder = format!("/sys/fs/cgroup/cpus-{cpus}");
    scratch.run_script(&format!(
        "set -e
        echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p {folder}
        echo 1 >{folder}/cpuset.mems
        echo {cpus} >{folder}/cpuset.cpus"
    ));
    format!("echo 0 >{folder}/cgroup.procs && exec \"$@\" 2>&1")
}

#[test]
#[ignore = "needs the guest"]
fn a_cpuset_is_blamed_and_no_rule_pretends_to_leave_it() {
    let scratch = Scratch::default();
    let enter = cpuset_on_node_1(&scratch, "0");
    let inside = ["sh", "-c", &enter, "-"];
    let finding = first_finding(&scratch, &inside, &["plain", "16", "0.7"]);
    assert_eq!(finding["cause"], "cpuset", "{finding}");
    assert_eq!(actions(&finding), ["change-cpuset"]);

    scratch.run_memreport(&["--plan"]);
    let plan = scratch.read("memprof-plan.toml");
    assert_lacks(&plan, "[[place]]");
    assert_contains(&plan, "cpuset");

    scratch.write(
        "plan.toml",
        "version = 1\nplace = [{sites = 'make_table', action = 'interleave', nodes = [0, 1]}]",
    );
    let mut run = scratch.command(&inside);
    run.args([
        &built("memprof"),
        "run",
        "--plan",
        "plan.toml",
        &program("tables"),
        "plain",
        "16",
        "0",
    ]);
    let said = String::from_utf8(run.output().unwrap().stdout).unwrap();
    assert_contains(&said, "cpuset");
    assert_lacks(&said, "SYS_NICE");
}

#[test]
#[ignore = "needs the guest"]
fn the_commands_that_measure_keep_to_a_cpuset_and_say_so() {
    let scratch = Scratch::default();
    let enter = cpuset_on_node_1(&scratch, "2-3");
    let run_inside = |words: &str| {
        let mut command = scratch.command(&["sh", "-c", &enter, "-", &built("memprof")]);
        succeed(command.args(words.split(' ')))
    };

    for words in [
        "bandwidth --size 4MiB --threads 1 --duration 20ms",
        "compare --only default,interleave,remote --runs 1 --warmup 0 -- true",
        "doctor",
    ] {
        let said = run_inside(words);
        assert_contains(&said, "cpuset");
        assert_lacks(&said, "SYS_NICE");
        assert_lacks(&said, "in turn to nodes 0-1");
    }
}
