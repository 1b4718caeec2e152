//! These tests check that a finding names what put the pages where they are. Huge pages are in
//! `diagnosis.rs`, and cpusets in `cpusets.rs`.

use super::SECONDS_FOR_A_CENSUS;
use super::setting::KernelSetting;
use crate::cases::{actions, percent_that_is};
use memprof_tests::*;
use serde_json::Value;

const ON_NODE_0: [&str; 3] = ["taskset", "--cpu-list", "0"];

/// Records `tables.c` with these arguments after the words of `wrapper`, and returns the first
/// finding.
pub(super) fn first_finding(scratch: &Scratch, wrapper: &[&str], arguments: &[&str]) -> Value {
    let mut command = scratch.command(wrapper);
    command.args([
        &built("memprof"),
        "record",
        "-F",
        "2000",
        &program("tables"),
    ]);
    succeed(command.args(arguments));
    scratch.report(&[])["findings"][0].clone()
}

#[test]
#[ignore = "needs the guest"]
fn a_first_touch_is_told_from_one_for_an_earlier_block() {
    let scratch = Scratch::default();
    for (way, cause) in [("handed", "first-touch"), ("recycled", "recycled")] {
        let finding = first_finding(&scratch, &[], &[way, "16", "0.5"]);
        assert_eq!(finding["cause"], cause, "{finding}");
        assert_lacks(&finding, "OMP_");
    }
}

#[test]
#[ignore = "needs the guest"]
fn the_policy_of_a_process_is_told_from_that_of_a_mapping() {
    let scratch = Scratch::default();
    let under_numactl = ["numactl", "--cpunodebind=0", "--membind=1"];
    let of_process = first_finding(&scratch, &under_numactl, &["plain", "16", "0.7"]);
    assert_eq!(of_process["cause"], "policy", "{of_process}");
    assert_contains(
        &of_process["text"],
        "runs under a memory policy that binds it to node 1",
    );
    assert_eq!(actions(&of_process)[0], "change-policy");

    let arguments = ["bound", "16", SECONDS_FOR_A_CENSUS, "1"];
    let of_mapping = first_finding(&scratch, &ON_NODE_0, &arguments);
    assert_eq!(of_mapping["cause"], "policy", "{of_mapping}");
    assert_contains(&of_mapping["text"], "a policy of its own");
    assert_contains(&of_mapping["advice"][0], "mbind");
}

#[test]
#[ignore = "needs the guest"]
fn the_page_cache_is_blamed_and_a_plan_moves_the_cached_pages() {
    let scratch = Scratch::default();
    scratch.run_script("taskset --cpu-list 2 head --bytes 16M /dev/zero >weights");
    let arguments = ["file", "16", "0.5", "weights"];
    let finding = first_finding(&scratch, &ON_NODE_0, &arguments);
    assert_eq!(finding["cause"], "page-cache", "{finding}");

    scratch.run_memreport(&["--plan"]);
    first_finding(
        &scratch,
        &[&["env", "MEMPROF_PLAN=memprof-plan.toml"][..], &ON_NODE_0].concat(),
        &arguments,
    );
    assert_above(
        percent_that_is("local", scratch.report(&[]).named("weights")),
        95.0,
    );
}

#[test]
#[ignore = "needs the guest"]
fn a_full_node_is_blamed() {
    let _ballast = KernelSetting::fill_node(1, 48);
    let on_node_1 = ["taskset", "--cpu-list", "2"];
    let arguments = ["plain", "96", SECONDS_FOR_A_CENSUS];
    let finding = first_finding(&Scratch::default(), &on_node_1, &arguments);
    assert_eq!(finding["cause"], "node-full", "{finding}");
    assert_eq!(actions(&finding), ["free-node"]);
}

#[test]
#[ignore = "needs the guest"]
fn the_balancer_is_blamed_for_pages_that_it_took_away() {
    let _balancing = KernelSetting::change("numa_balancing", "1");
    let finding = first_finding(&Scratch::default(), &[], &["dragged", "16", "1"]);
    assert_eq!(finding["cause"], "balancer", "{finding}");
    assert_eq!(actions(&finding)[0], "stop-balancer");
}
