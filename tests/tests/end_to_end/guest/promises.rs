//! A finding promises a share of accesses that will not be local after its fix. These tests run a
//! program under its generated plan, and hold the finding to that. `tests/run` runs them in the
//! guest with two nodes of CPUs, and again in the one with four.

use crate::cases::percent_that_is;
use memprof_tests::*;
use serde_json::Value;

/// A share under the plan may be this many points from the promise, or above the earlier share.
const MOST_POINTS_OFF: f64 = 10.0;
const OBJECTS: [&str; 4] = ["make_field", "make_table", "make_histories", "make_scratch"];

fn percent_not_local(object: &Value) -> f64 {
    100.0 - percent_that_is("local", object)
}

/// Returns the percentage of the samples of a finding's objects that are not local in a report.
fn percent_not_local_of(finding: &Value, report: &JsonReport) -> f64 {
    let is_its_own = |object: &Value| list(&finding["objects"]).contains(&object["id"]);
    let local = report.sum("local", is_its_own) as f64;
    100.0 - 100.0 * local / report.sum("samples", is_its_own) as f64
}

fn assert_plan_keeps_the_promises(threads: &str) {
    let scratch = Scratch::default();
    let mixed = program("mixed");
    let before = scratch.profile(&[], &[&mixed, threads]);
    scratch.run_memreport(&["--plan"]);
    let plan = scratch.read("memprof-plan.toml");
    let after = scratch.profile(&["--plan", "memprof-plan.toml"], &[&mixed, threads]);

    for name in ["make_field", "make_histories"] {
        assert_contains(&plan, name);
    }
    for finding in before.list("findings") {
        if finding["what_if"].is_null() || list(&finding["objects"]).is_empty() {
            continue;
        }
        let today = 100.0 * number(&finding["what_if"]["non_local_before"]);
        let promised = 100.0 * number(&finding["what_if"]["non_local_after"]);
        let measured = percent_not_local_of(finding, &after);
        let pattern = text(&finding["pattern"]);
        println!("{pattern}: {today:.0}% not local, promised {promised:.0}%, then {measured:.0}%");
        assert!(
            (measured - promised).abs() <= MOST_POINTS_OFF,
            "{finding}\n{plan}"
        );
    }
    for name in OBJECTS {
        let rise = percent_not_local(after.named(name)) - percent_not_local(before.named(name));
        println!("{name}: {rise:+.0} points");
        assert!(rise <= MOST_POINTS_OFF, "{name} is worse off:\n{plan}");
    }
}

#[test]
#[ignore = "needs the guest"]
fn a_plan_keeps_its_promises_to_pinned_threads() {
    assert_plan_keeps_the_promises("pinned");
}

#[test]
#[ignore = "needs the guest"]
fn a_plan_keeps_its_promises_to_free_threads() {
    assert_plan_keeps_the_promises("free");
}
