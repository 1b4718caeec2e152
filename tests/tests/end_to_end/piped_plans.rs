//! A placement plan may come from a pipe, which can be read only once.

use memprof_tests::*;
use std::fs;

const PLAN: &str = "version = 1
[[place]]
sites = \"make_hot\"
action = \"local\"
[[place]]
sites = \"absent\"
action = \"local\"
";

/// Runs `memprof` with these words and the plan from a pipe, and returns what it said.
fn with_piped_plan(scratch: &Scratch, words: &str, plan: &str) -> String {
    fs::write(scratch.path("plan.toml"), plan).unwrap();
    let memprof = built("memprof");
    let planned = program("planned");
    let script = format!("{memprof} {words} --plan <(cat plan.toml) -- {planned} lives");
    stderr_of(scratch.command(&["bash", "-c", &script]), 0)
}

#[test]
fn run_applies_it() {
    let said = with_piped_plan(&Scratch::default(), "run", PLAN);
    assert!(
        said.contains("line 2: placed 16.0 MiB in 1 block"),
        "{said}"
    );
}

#[test]
fn record_applies_it_and_keeps_its_warnings() {
    let scratch = Scratch::default();
    let said = with_piped_plan(&scratch, "record", PLAN);
    assert!(
        said.contains("line 2: placed 16.0 MiB in 1 block"),
        "{said}"
    );
    assert!(scratch.report(&[]).warns_of("line 5: matched nothing"));
}

#[test]
fn record_hands_over_a_plan_that_is_larger_than_a_pipe_holds() {
    let long_name = "x".repeat(200_000);
    let plan = format!("{PLAN}[[place]]\nsites = \"{long_name}\"\naction = \"local\"\n");
    let said = with_piped_plan(&Scratch::default(), "record", &plan);
    assert!(
        said.contains("line 2: placed 16.0 MiB in 1 block"),
        "{said}"
    );
    assert!(said.contains("line 8: matched nothing"), "{said}");
}

#[test]
fn compare_times_it_on_one_node() {
    let scratch = Scratch::default();
    scratch.write("plan.toml", PLAN);
    let memprof = built("memprof");
    let busy = program("busy");
    let script =
        format!("cat plan.toml | {memprof} compare --json --runs 2 --plan /dev/stdin {busy} 0.3");

    let comparison = parse_json(&scratch.run_script(&script));
    let [default, planned] = list(&comparison["placements"]) else {
        panic!("{comparison}");
    };
    assert_eq!(default["name"], "default");
    assert_eq!(list(&planned["seconds"]).len(), 2);
    assert_contains(&planned["notes"], "line 5: matched nothing");
    assert_eq!(planned["shares"]["local"], 1.0, "{planned}");

    let with_no_plan = scratch.memprof(&["compare", "true"]);
    assert_fails(with_no_plan, status::FAILURE, "pass --plan FILE");
}
