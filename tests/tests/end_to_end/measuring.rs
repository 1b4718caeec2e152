//! These tests cover the commands that help to choose a placement, as far as one node can show
//! them: the sweep of DRAM capacities, `memprof compare` and `memprof bandwidth`.

use memprof_report::comparison::{Comparison, Trial};
use memprof_tests::*;
use std::fs::File;

#[test]
fn a_sweep_says_how_much_can_leave_dram() {
    // The program has a hot block and a cold one, each of 16 MiB.
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("planned"), "tiers"]);

    let report = scratch.report(&["--fast-capacity", "0,17 mib,1GiB"]);
    let [no_room, room_for_one, room_for_all] = list(&report["tiering"]["points"]) else {
        panic!("{}", report["tiering"]);
    };
    assert_below(number(&no_room["predicted_fast_share"]), 0.05);
    assert_at_least(number(&room_for_one["predicted_fast_share"]), 0.85);
    assert_below(number(&room_for_one["predicted_fast_share"]), 0.995);
    assert_eq!(room_for_all["predicted_fast_share"], 1.0);

    let with_no_slow_node = scratch.memreport(&["--plan", "--fast-capacity", "17MiB"]);
    assert_fails(with_no_slow_node, status::FAILURE, "--slow-nodes");

    let with_many_sizes = scratch.memreport(&["--plan", "--fast-capacity", "sweep"]);
    assert_fails(with_many_sizes, status::USAGE, "one --fast-capacity");
}

#[test]
fn an_array_that_is_reallocated_every_step_takes_room_once() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("patterns"), "reallocated"]);

    let report = scratch.report(&["--fast-capacity", "1MiB"]);
    let objects = report.list("objects").iter();
    let live_bytes = objects.filter_map(|object| object["live_bytes"].as_f64());
    let array_bytes = live_bytes.fold(0.0, f64::max);
    let all_bytes = number(&report["tiering"]["resident_bytes"]);
    assert_at_least(all_bytes, 0.9 * array_bytes);
    assert_below(all_bytes, 1.2 * array_bytes);
}

#[test]
fn one_node_has_nothing_to_compare_but_has_a_bandwidth() {
    let scratch = Scratch::default();
    let compare = scratch.memprof(&["compare", "true"]);
    assert_fails(compare, status::FAILURE, "nothing to compare");

    let mut bandwidth = scratch.memprof(&["bandwidth", "--json"]);
    let printed = succeed(bandwidth.args(["--duration", "20ms", "--size", "8MiB"]));
    let pair = &parse_json(&printed)["pairs"][0];
    assert_above(number(&pair["latency_ns"]), 0.0);
    assert_above(number(&pair["bandwidth"][0]["write_mb_s"]), 0.0);

    let too_large = scratch.memprof(&["bandwidth", "--size", "100t"]);
    assert_fails(too_large, status::FAILURE, "change --size");
}

/// Returns ten made-up runs of a placement, which take a little longer each time.
fn timed_trial(name: &str, least_seconds: f64) -> Trial {
    let seconds = (0..10).map(|run| least_seconds + 0.01 * f64::from(run));
    Trial {
        name: name.into(),
        seconds: seconds.collect(),
        ..Trial::default()
    }
}

#[test]
fn the_comparison_page_draws_synthetic_timings() {
    let failed_trial = Trial {
        name: "<b>broken".into(),
        problem: Some("the command failed".into()),
        ..Trial::default()
    };
    let trials = vec![
        timed_trial("default", 1.0),
        timed_trial("same", 1.002),
        timed_trial("slow", 2.0),
        timed_trial("fast", 0.5),
        failed_trial,
    ];
    let comparison = Comparison::new(vec!["app".into()], trials);

    let scratch = Scratch::default();
    let mut page = File::create(scratch.path("page.html")).unwrap();
    comparison.write_html(&mut page).unwrap();
    scratch.browse(
        "page.html",
        &["placementsAreCompared", "everyViewFits", "theThemeIsKept"],
    );
}
