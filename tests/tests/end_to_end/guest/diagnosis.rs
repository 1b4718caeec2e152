//! These tests check the findings where placement is measured, and not predicted.

use crate::cases::{
    ENOUGH_TO_JUDGE, EXAMPLES, SHAPES, Shape, actions, assert_one_first_touch_finding,
    percent_that_is, pitfall,
};
use memprof_tests::*;

const SLOW_TIER_SHAPES: [Shape; 2] = [
    Shape {
        mode: "slow-scan",
        pattern: "slow-tier",
    },
    Shape {
        mode: "slow-shared",
        pattern: "slow-tier",
    },
];

/// Returns how many times in a row each diagnosis must be right.
pub(super) fn runs() -> usize {
    match std::env::var("MEMPROF_TEST_RUNS") {
        Ok(runs) => runs.parse().unwrap(),
        Err(_) => 1,
    }
}

#[test]
#[ignore = "needs the guest"]
fn the_examples_get_their_fixes_and_their_fixed_forms_do_not() {
    let scratch = Scratch::default();
    for example in EXAMPLES {
        let name = example.program;
        for run in 0..runs() {
            let report = scratch.profile(&[], &[&program(name)]);
            let context = format!("{name}, run {run}: {}", report["findings"]);
            let object = report.named(example.object);
            assert_eq!(object["pattern"], example.pattern, "{context}");
            assert_eq!(actions(object).first(), Some(&example.action), "{context}");
        }

        // The advice must have gone because the object is well placed, and not for want of samples.
        let fixed = scratch.profile(&[], &[&program(name), "--fixed"]);
        let object = fixed.named(example.object);
        let located = count(&object["local"]) + count(&object["remote"]);
        assert_above(located, ENOUGH_TO_JUDGE);
        for finding in fixed.list("findings") {
            let is_advised = actions(finding).contains(&example.action);
            assert!(!is_advised, "{name} --fixed: {finding}");
        }
    }
}

#[test]
#[ignore = "needs the guest"]
fn each_pattern_is_named_in_a_second_shape() {
    let scratch = Scratch::default();
    for Shape { mode, pattern } in SHAPES.into_iter().chain(SLOW_TIER_SHAPES) {
        for run in 0..runs() {
            let report = scratch.profile(&[], &[&program("patterns"), mode]);
            let context = format!("{mode}, run {run}: {}", report["findings"]);
            assert_eq!(report.named("subject")["pattern"], pattern, "{context}");
        }
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_remote_table_that_fits_in_a_cache_is_harmless() {
    let scratch = Scratch::default();
    for _ in 0..runs() {
        let report = scratch.profile(&[], &[&program("patterns"), "small-table"]);
        let table = report.named("subject");
        println!("the table has {} samples", table["samples"]);
        assert_above(count(&table["remote"]), ENOUGH_TO_JUDGE);
        assert_above(percent_that_is("remote", table), 90.0);
        assert_eq!(table["cache_resident"], true, "{table}");
        assert!(actions(table).is_empty(), "{table}");
        assert_contains(&scratch.run_memreport(&[]), "Nothing to fix");
    }

    scratch.run_memreport(&["--fail-above", "remote=20%"]);
}

#[test]
#[ignore = "needs the guest"]
fn a_cold_object_is_to_be_demoted() {
    let scratch = Scratch::default();
    for _ in 0..runs() {
        let report = scratch.profile(&[], &[&program("patterns"), "cold"]);
        let samples = report.samples("attributed");
        let advised = actions(report.named("subject_idle_array"));
        println!("the run has {samples} samples");
        assert_eq!(advised, ["demote"], "{}", scratch.run_memreport(&[]));
    }
}

#[test]
#[ignore = "needs the guest"]
fn arrays_that_one_loop_sweeps_are_not_cold_however_it_is_sampled() {
    let scratch = Scratch::default();
    succeed(scratch.recording(&[], &[]).args(pitfall("side-by-side")));
    let report = scratch.report(&[]);
    assert_above(report.samples_on_all("subject"), ENOUGH_TO_JUDGE);
    for finding in report.list("findings") {
        assert_ne!(finding["pattern"], "cold", "{finding}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn thirty_vectors_get_one_finding_and_none_when_fixed() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("time_step")]);
    assert_one_first_touch_finding(&report, &report["findings"]);
    let gate = scratch.memreport(&["--fail-above", "remote=20%"]);
    assert_fails(gate, status::ABOVE_LIMIT, "above the limit of 20%");

    let fixed = scratch.profile(&[], &[&program("time_step"), "--fixed"]);
    assert_above(fixed.samples_on_all("Mesh::Mesh"), ENOUGH_TO_JUDGE);
    for finding in fixed.list("findings") {
        assert_eq!(finding["pattern"], "reallocated", "{finding}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn huge_pages_that_span_parts_are_blamed_and_a_plan_mends_that() {
    let scratch = Scratch::default();
    succeed(scratch.recording(&[], &[]).args(pitfall("small-parts")));
    let before = scratch.report(&[]);
    let finding = &before["findings"][0];
    assert_eq!(finding["cause"], "huge-page", "{finding}");
    assert_eq!(actions(finding), ["small-pages"]);

    scratch.run_memreport(&["--plan"]);
    let mut planned = scratch.recording(&["--plan", "memprof-plan.toml"], &[]);
    succeed(planned.args(pitfall("small-parts")));
    assert_above(
        percent_that_is("local", scratch.report(&[]).named("subject")),
        90.0,
    );
}
