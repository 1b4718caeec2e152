//! Programs that invite wrong advice or a harmful plan. Each is a mode of `pitfalls.c`, and is
//! judged by the prediction for two nodes.

use crate::cases::{ENOUGH_TO_JUDGE, actions, pitfall};
use memprof_tests::*;
use serde_json::{Value, json};

const PREDICT: [&str; 2] = ["--predict", "2"];

fn recorded(mode: &str) -> Scratch {
    let scratch = Scratch::default();
    succeed(scratch.recording(&[], &[]).args(pitfall(mode)));
    scratch
}

/// Returns the one predicted finding that is about objects.
#[track_caller]
fn only_finding(report: &JsonReport) -> &Value {
    let findings = &report["predicted"]["findings"];
    let about_objects: Vec<&Value> = list(findings)
        .iter()
        .filter(|finding| finding["pattern"] != "overloaded-node")
        .collect();
    let [finding] = about_objects[..] else {
        panic!("there is not one finding in {findings}");
    };
    finding
}

fn plan_of(scratch: &Scratch, flags: &[&str]) -> String {
    succeed(scratch.memreport(&["--plan", "-o", "-"]).args(flags))
}

#[test]
fn a_serial_check_does_not_hide_a_partitioned_solve() {
    let report = recorded("serial-check").report(&PREDICT);
    let finding = only_finding(&report);
    assert_eq!(finding["pattern"], "partitioned");
    assert_eq!(actions(finding), ["parallel-first-touch"]);
    assert_eq!(finding["cause"], "first-touch");

    let [phase] = list(&finding["phases"]) else {
        panic!("it does not hold in one phase: {finding}");
    };
    assert_contains(phase, "OpenMP region in solve");

    // The fix helps the solve and hurts the check, and the finding owns up to both.
    let what_if = &finding["what_if"];
    let share_after_in = |function: &str| {
        let mut phases = list(&what_if["by_phase"]).iter();
        let found = phases.find(|phase| text(&phase["phase"]).contains(function));
        number(&found.expect(function)["non_local_after"])
    };
    assert_below(share_after_in("solve"), 0.05);
    assert_above(share_after_in("check"), 0.3);
    assert_below(
        number(&what_if["non_local_after"]),
        number(&what_if["non_local_before"]),
    );

    let gain = &finding["gain"];
    assert_above(number(&gain["at_most"]), 0.0);
    assert_at_most(number(&gain["estimate"]), number(&gain["at_most"]));
    assert_contains(&gain["basis"], "estimate");
}

#[test]
fn fields_with_few_samples_each_make_one_partitioned_finding() {
    let report = recorded("many-fields").report(&PREDICT);
    let finding = only_finding(&report);
    assert_eq!(finding["pattern"], "partitioned");
    assert_at_least(list(&finding["objects"]).len(), 28);
}

#[test]
fn an_idle_main_thread_takes_no_workers_seat() {
    let plan = plan_of(&recorded("idle-main"), &PREDICT);
    assert_contains(&plan, "threads = [0, 1, 2]\nnodes = [0]");
    assert_contains(&plan, "threads = [3, 4]\nnodes = [1]");
    assert_contains(&plan, "action = \"split\"\nnodes = [0, 1]");
    assert_lacks(&plan, "weights");
    assert_contains(&plan, "Predicted by replaying the recording");
}

#[test]
fn a_light_producer_is_not_imagined_on_its_consumers_node() {
    let report = recorded("light-producer").report(&PREDICT);
    assert_eq!(only_finding(&report)["pattern"], "remote-after-allocation");
}

#[test]
fn a_shared_word_on_a_stack_is_no_finding_and_fails_no_limit() {
    let scratch = recorded("shared-word");
    let report = scratch.report(&PREDICT);
    assert_above(report.sum_of_kind("samples", "stack"), ENOUGH_TO_JUDGE);
    assert_eq!(report["predicted"]["findings"], json!([]));
    succeed(
        scratch
            .memreport(&PREDICT)
            .args(["--fail-above", "remote=10%"]),
    );
}

#[test]
fn a_large_array_on_a_stack_is_partitioned_and_fails_a_limit() {
    let scratch = recorded("stack-array");
    let report = scratch.report(&PREDICT);
    let finding = only_finding(&report);
    assert_eq!(finding["pattern"], "partitioned");
    assert_eq!(report.with_id(&finding["objects"][0])["kind"], "stack");

    let mut limit = scratch.memreport(&PREDICT);
    limit.args(["--fail-above", "remote=10%"]);
    assert_fails(limit, status::ABOVE_LIMIT, "predicted to be remote");
}

#[test]
fn temporaries_are_partitioned_on_recycled_pages() {
    let report = recorded("temporaries").report(&PREDICT);
    let finding = only_finding(&report);
    assert_eq!(finding["pattern"], "partitioned");
    assert_eq!(finding["cause"], "recycled");
}

#[test]
fn huge_pages_are_blamed_only_where_the_target_has_them() {
    let scratch = recorded("small-parts");
    let with_setting = |setting| ["--predict", "2", "--huge-pages", setting];

    let never = scratch.report(&with_setting("never"));
    assert_above(never.samples_on_all("subject"), ENOUGH_TO_JUDGE);
    assert_eq!(never["predicted"]["findings"], json!([]));

    let always = scratch.report(&with_setting("always"));
    assert_eq!(only_finding(&always)["cause"], "huge-page");
    assert_eq!(actions(only_finding(&always)), ["small-pages"]);
    assert_contains(
        &plan_of(&scratch, &with_setting("always")),
        "action = \"small-pages\"",
    );
}

#[test]
fn a_dynamic_schedule_has_no_owners() {
    let report = recorded("dynamic-schedule").report(&PREDICT);
    let finding = only_finding(&report);
    assert_eq!(finding["pattern"], "concurrent-read-write");
    assert_eq!(actions(finding), ["interleave"]);
}

#[test]
fn named_ranges_keep_the_block_that_holds_them_in_dram() {
    let limit = ["--fast-capacity", "48MiB", "--slow-nodes", "2"];
    let plan = plan_of(&recorded("named-ranges"), &limit);
    let rule_for = |name: &str| {
        let mut rules = plan.split("\n\n");
        rules
            .find(|rule| rule.starts_with(&format!("# {name}")))
            .expect(&plan)
    };
    assert_contains(rule_for("first half"), "nodes = [0]");
    assert_contains(rule_for("second half"), "nodes = [0]");
    assert_eq!(plan.matches("nodes = [2]").count(), 1, "{plan}");
    assert_contains(rule_for("idle from named_ranges"), "nodes = [2]");
}

#[test]
fn processes_of_one_program_are_not_all_pinned_alike() {
    let plan = plan_of(&recorded("two-processes"), &PREDICT);
    assert_lacks(&plan, "[[pin]]");
    assert_contains(&plan, "No thread is pinned");
}
