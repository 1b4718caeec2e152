//! A *plan* is a file of rules that say on which nodes a program's memory and threads are to go.
//! These tests apply and compare plans, and check them against what the kernel tells the program.

use super::setting::KernelSetting;
use crate::cases::percent_that_is;
use memprof_tests::*;
use serde_json::Value;
use std::process::Command;

/// The most percent of an object's samples that may still not be local once a plan has placed it.
const MOST_PERCENT_LEFT: f64 = 8.0;

/// The file `pages.json`, in which `planned.c` writes where the kernel says its objects lie.
struct PageCensus(Value);

impl PageCensus {
    fn read(scratch: &Scratch) -> PageCensus {
        PageCensus(parse_json(&scratch.read("pages.json")))
    }

    fn share_on_node(&self, name: &str, node: usize) -> f64 {
        let pages_by_node = list(&self.0[name]["nodes"]);
        let all_pages: f64 = pages_by_node.iter().map(number).sum();
        number(&pages_by_node[node]) / all_pages
    }

    #[track_caller]
    fn assert_on_node(&self, name: &str, node: usize) {
        let share = self.share_on_node(name, node);
        assert!(share > 0.97, "{name} is not on node {node}: {}", self.0);
    }

    /// Asserts that an object is where the main thread first touched it, and has no policy.
    #[track_caller]
    fn assert_left_alone(&self, name: &str) {
        assert_eq!(self.share_on_node(name, 0), 1.0, "{name}: {}", self.0);
        assert_eq!(self.0[name]["policy"], libc::MPOL_DEFAULT, "{name}");
    }
}

fn assert_plan_was_applied(pages: &PageCensus) {
    pages.assert_on_node("handed", 1);
    pages.assert_on_node("promoted", 0);
    pages.assert_on_node("first_half", 0);
    pages.assert_on_node("second_half", 1);
    pages.assert_left_alone("bystander");

    let interleaved = pages.share_on_node("table", 1);
    println!("interleaved: {interleaved:.3} on node 1");
    assert_below((interleaved - 0.5).abs(), 0.07);
}

#[test]
#[ignore = "needs the guest"]
fn a_plan_fixes_the_findings_and_nothing_else() {
    let scratch = Scratch::default();
    let planned = program("planned");
    let checksum = scratch.run_memprof(&["record", "-o", "before", &planned]);
    let before = scratch.report(&[]);

    scratch.run_memreport(&["--plan"]);
    let plan = scratch.read("memprof-plan.toml");
    // The program pins its own threads.
    assert_lacks(&plan, "[[pin]]");
    assert_contains(&plan, "source");

    let printed = scratch.record(&["--plan", "memprof-plan.toml"], &[&planned]);
    assert_eq!(printed, checksum);
    assert_plan_was_applied(&PageCensus::read(&scratch));

    let after = scratch.report(&["--diff", "before", "recording"]);
    for (name, pattern, least_percent_before) in [
        ("make_handed", "remote-after-allocation", 90.0),
        ("make_halves", "partitioned", 40.0),
        ("make_promoted", "slow-tier", 98.0),
    ] {
        assert_eq!(before.named(name)["pattern"], pattern, "{plan}");
        let percent_before = 100.0 - percent_that_is("local", before.named(name));
        let percent_after = 100.0 - percent_that_is("local", after.named(name));
        println!("{pattern}: {percent_before:.1}% not local, then {percent_after:.1}%");
        assert_above(percent_before, least_percent_before);
        assert_below(percent_after, MOST_PERCENT_LEFT);
    }
    for change in &list(&after["diff"]["objects"])[..3] {
        assert_eq!(change["significant"], true, "{change}");
    }

    let printed = scratch.run_memprof(&["run", "--plan", "memprof-plan.toml", &planned]);
    assert_eq!(printed, checksum);
    assert_plan_was_applied(&PageCensus::read(&scratch));
}

#[test]
#[ignore = "needs the guest"]
fn a_policy_follows_its_block_and_stays_off_the_others() {
    let scratch = Scratch::default();
    let plan = r#"version = 1
        place = [
            {sites = "make_handed", action = "bind", nodes = 2},
            {sites = "make_halves", action = "split", nodes = [1, 2]},
            {sites = "make_hot", action = "weighted-interleave", nodes = [1, 2], weights = [3, 1]},
            {sites = "make_cold", action = "local"},
        ]"#;
    scratch.write("plan.toml", plan);
    scratch.run_memprof(&["run", "--plan", "plan.toml", &program("planned"), "lives"]);

    let pages = PageCensus::read(&scratch);
    pages.assert_on_node("placed", 2);
    pages.assert_on_node("reallocated", 2);
    pages.assert_on_node("local", 0);
    pages.assert_on_node("remapped_start", 1);
    pages.assert_on_node("remapped_end", 2);
    for name in ["before", "after", "next_user", "left_behind"] {
        pages.assert_left_alone(name);
    }
    assert_below((pages.share_on_node("striped", 1) - 0.75).abs(), 0.02);
}

#[test]
#[ignore = "needs the guest"]
fn a_thread_cannot_be_pinned_to_a_node_with_no_cpus() {
    let scratch = Scratch::default();
    scratch.write("plan.toml", "version = 1\n[[pin]]\nthreads = 0\nnodes = 2");
    assert_fails(
        scratch.memprof(&["run", "--plan", "plan.toml", "true"]),
        status::OWN_FAILURE,
        "line 4: this machine has no node 2 with CPUs",
    );
}

#[test]
#[ignore = "needs the guest"]
fn only_the_hot_object_keeps_dram() {
    let scratch = Scratch::default();
    let planned = program("planned");
    scratch.record(&[], &[&planned, "tiers"]);

    let write_plan = scratch.memreport(&["--plan", "--fast-capacity", "16MiB"]);
    let said = stderr_of(write_plan, status::SUCCESS);
    assert_contains(&said, "are predicted to stay");

    scratch.run_memprof(&["run", "--plan", "memprof-plan.toml", &planned, "tiers"]);
    let pages = PageCensus::read(&scratch);
    pages.assert_on_node("hot", 0);
    pages.assert_on_node("cold", 2);
}

/// Returns a `memprof compare` command that runs each placement only once.
fn compare(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.memprof(&["compare", "--runs", "1", "--warmup", "0"]);
    command.args(arguments);
    command
}

#[track_caller]
fn placement_named<'a>(comparison: &'a Value, name: &str) -> &'a Value {
    let mut placements = list(&comparison["placements"]).iter();
    placements
        .find(|placement| placement["name"] == name)
        .expect(name)
}

#[test]
#[ignore = "needs the guest"]
fn compare_shows_each_placements_shares() {
    let scratch = Scratch::default();
    let _balancing = KernelSetting::change("numa_balancing", "1");
    let plan = "version = 1
        place = [
            {sites = 'make_block', action = 'bind', nodes = 2},
            {variable = 'table', action = 'bind', nodes = 2},
        ]";
    scratch.write("slow.toml", plan);
    let mut command = compare(&scratch, &["--json", "--html", "--plan", "slow.toml"]);
    let comparison = parse_json(&succeed(command.args([&program("busy"), "0.3"])));

    for (name, locality, expected) in [
        ("node-0", "local", 1.0),
        ("node-1", "local", 1.0),
        ("interleave", "remote", 0.5),
        ("remote", "remote", 1.0),
        ("tier-2", "tiered", 1.0),
        ("slow.toml", "tiered", 1.0),
        // In these, the thread is free to wander between the sockets.
        ("default", "tiered", 0.0),
        ("balancing-on", "tiered", 0.0),
        ("balancing-off", "tiered", 0.0),
    ] {
        let placement = placement_named(&comparison, name);
        let share = number(&placement["shares"][locality]);
        println!("{name}: {share:.2} {locality}");
        assert!((share - expected).abs() < 0.15, "{placement}");
    }

    let remote = placement_named(&comparison, "remote");
    assert_contains(text(&remote["verdict"]), "too few runs");
    assert!(scratch.has("memprof-compare.html"));
}

#[test]
#[ignore = "needs the guest"]
fn compare_takes_a_failure_for_success_only_when_told_to() {
    let scratch = Scratch::default();
    let failing = ["--only", "remote", "sh", "-c", "echo oops >&2; exit 3"];
    assert_fails(
        compare(&scratch, &failing),
        status::FAILURE,
        "saying `oops`; if that is success, pass --expect-exit 3",
    );
    succeed(compare(&scratch, &["--expect-exit", "3"]).args(failing));
}

#[test]
#[ignore = "needs the guest"]
fn bandwidth_covers_every_pair_beside_the_firmware() {
    let scratch = Scratch::default();
    let mut command = scratch.memprof(&["bandwidth", "--json"]);
    let measured = parse_json(&succeed(command.args([
        "--size",
        "8MiB",
        "--duration",
        "10ms",
    ])));

    let mut firmware_latencies = Vec::new();
    for pair in list(&measured["pairs"]) {
        assert_eq!(pair["bandwidth"][1]["threads"], 2, "{pair}");
        firmware_latencies.push(pair["firmware"]["read_latency_ns"].as_u64());
    }
    // Linux keeps the firmware's figure only for the CPUs that are nearest to each memory.
    let expected = [Some(90), None, Some(250), None, Some(90), None];
    assert_eq!(firmware_latencies, expected);
}
