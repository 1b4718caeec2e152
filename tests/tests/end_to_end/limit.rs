//! `memreport --json --limit N` lists only the first N objects, and changes nothing else.

use memprof_tests::{Scratch, assert_contains, parse_json, program, status, stderr_of};
use serde_json::Value;

/// `JsonReport::parse` would refuse this, since the objects do not add up to the totals.
fn limited_report(scratch: &Scratch, limit: usize) -> Value {
    parse_json(&scratch.run_memreport(&["--json", "--limit", &limit.to_string()]))
}

#[test]
fn a_limit_keeps_the_first_objects_and_all_the_totals() {
    let scratch = Scratch::default();
    let whole = scratch.profile(&[], &[&program("time_step")]);
    let all = whole.objects().len();
    assert!(all > 3, "there are only {all} objects");

    for limit in [0, 1, 3, all, all + 1000] {
        let mut expected = whole.0.clone();
        expected["objects"] = whole.objects()[..limit.min(all)].into();
        assert_eq!(limited_report(&scratch, limit), expected, "--limit {limit}");
    }
}

#[test]
fn a_limit_is_refused_without_json() {
    let scratch = Scratch::default();
    let complaint = stderr_of(scratch.memreport(&["--limit", "3"]), status::USAGE);
    assert_contains(&complaint, "--json");

    let other_formats = [
        "--html",
        "--csv",
        "--folded",
        "--svg",
        "--pprof",
        "--plan",
        "--object=grid",
    ];
    for format in other_formats {
        let command = scratch.memreport(&[format, "--limit", "3"]);
        let complaint = stderr_of(command, status::USAGE);
        assert_contains(&complaint, "--limit");
    }
}
