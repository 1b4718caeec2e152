//! These tests check what is said of cache lines that two threads fight over.

use memprof_tests::*;
use serde_json::Value;
use std::collections::BTreeSet;

fn profile(scratch: &Scratch, mode: &str) -> JsonReport {
    scratch.profile(&[], &[&program("contended"), mode])
}

#[track_caller]
fn only_line(report: &JsonReport) -> &Value {
    let [line] = report.list("cache_lines") else {
        panic!("not one line is contended: {}", report["cache_lines"]);
    };
    line
}

#[track_caller]
fn uses_of<'a>(line: &'a Value, field: &str) -> &'a [Value] {
    let mut parts = list(&line["parts"]).iter();
    list(&parts.find(|part| part["field"] == field).expect(field)["uses"])
}

#[test]
fn false_sharing_between_elements_is_told_by_their_fields() {
    let scratch = Scratch::default();
    let report = profile(&scratch, "sums");
    let line = only_line(&report);
    assert_eq!(line["pattern"], "false-sharing");

    let mut elements_by_thread = BTreeSet::new();
    for part in list(&line["parts"]) {
        let statement = format!("own->{} +=", text(&part["field"]));
        let uses = list(&part["uses"]);
        let busiest = uses.iter().max_by_key(|used| count(&used["writes"]));
        assert_contains(&busiest.unwrap()["at"]["text"], &statement);
        for used in uses {
            elements_by_thread.insert((count(&used["tid"]), count(&part["element"])));
        }
    }
    assert_eq!(elements_by_thread.len(), 2);

    assert_eq!(report["findings"][0]["pattern"], "false-sharing");
    assert_contains(&report["findings"][0]["advice"], "alignas(64)");
    let printed = scratch.run_memreport(&["--verbose"]);
    assert_contains(&printed, "squares");
    assert_contains(&printed, ", at contended.c:");
}

#[test]
fn spinning_on_a_line_counts_towards_it() {
    let report = profile(&Scratch::default(), "flag");
    let line = only_line(&report);
    assert_eq!(line["pattern"], "false-sharing");

    let spins = uses_of(line, "is_done")
        .iter()
        .map(|used| count(&used["spins"]));
    assert_above(spins.sum::<u64>(), 20);
    assert_above(count(&uses_of(line, "near_count")[0]["writes"]), 20);
    assert_contains(&report["findings"][0], "near_count");
}

#[test]
fn a_contended_lock_is_true_sharing() {
    let report = profile(&Scratch::default(), "lock");
    let line = only_line(&report);
    assert_eq!(line["pattern"], "true-sharing");
    assert_at_least(uses_of(line, "lock").len(), 2);
}

#[test]
fn the_words_of_one_mutex_are_not_to_be_parted() {
    let scratch = Scratch::default();
    let report = profile(&scratch, "mutex");
    assert_eq!(only_line(&report)["pattern"], "true-sharing");
    assert_lacks(&scratch.run_memreport(&["--verbose"]), "mutex at offset");
}

#[test]
fn nothing_is_found_once_the_fields_are_apart() {
    for mode in ["padded", "apart"] {
        let report = profile(&Scratch::default(), mode);
        assert_above(report.samples("attributed"), 200);
        assert!(report.list("cache_lines").is_empty(), "{mode}");
        assert!(report.list("findings").is_empty(), "{mode}");
    }
}
