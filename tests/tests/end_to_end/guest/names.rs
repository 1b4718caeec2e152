//! These tests place objects that only their Python lines tell apart.

use crate::cases::percent_that_is;
use crate::python::{DEBIANS_PYTHON, array, site_of, workload};
use memprof_tests::*;

#[test]
#[ignore = "needs the guest"]
fn a_plan_places_one_numpy_array_and_leaves_the_others() {
    let scratch = Scratch::default();
    let site = site_of("three_arrays.py", "weights = numpy.ones");
    let plan =
        format!("version = 1\n[[place]]\nsites = \"{site}\"\naction = \"bind\"\nnodes = [2]");
    scratch.write("plan.toml", plan);

    let command = [DEBIANS_PYTHON, &workload("three_arrays.py"), "0.5", "8"];
    let printed = scratch.record(&["--plan", "plan.toml"], &command);
    let policies = Vec::from_iter(printed.lines());
    assert_contains(policies[0], ":2");
    assert_eq!(policies[1..], ["default", "default"]);

    let report = scratch.report(&[]);
    assert_above(percent_that_is("tiered", array(&report, "weights")), 90.0);
    assert_eq!(percent_that_is("tiered", array(&report, "totals")), 0.0);
}
