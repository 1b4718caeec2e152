//! Shares must stay right when the recorder lowers its rate, and when threads are too short for
//! their timers. Where they cannot, the report must say how much was missed.

use memprof_sampler::sys::process::user_id;
use memprof_synthetic::{Service, ServiceRun};
use memprof_tests::*;
use memprof_trace::folder::SAMPLES;
use std::os::unix::fs::MetadataExt;

const BRIEF_THREADS: &str = "2000";

fn samples_ratio(report: &JsonReport) -> f64 {
    report.samples_on("make_table") as f64 / report.samples_on("make_minor_table") as f64
}

fn may_sample_whole_cpus(is_root: bool) -> bool {
    let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    is_root || setting.trim().parse::<i32>().unwrap() <= 0
}

/// The brief threads use one table for ten times as long as the main thread uses another.
#[track_caller]
fn assert_fair_or_warned(report: &JsonReport, is_fair: bool) {
    let missed_share = number(&report["samples"]["missed_time_share"]);
    if is_fair {
        let ratio = samples_ratio(report);
        assert!((8.0..12.0).contains(&ratio), "{ratio}");
        assert!(!report.warns_of("not sampled"), "{}", report["warnings"]);
    } else {
        let expected_share = 1.0 - (samples_ratio(report) + 1.0) / 11.0;
        assert_below((missed_share - expected_share).abs(), 0.15);
        report.assert_warns_of(&format!("{:.0}% of the time", 100.0 * missed_share));
    }
}

#[test]
fn brief_threads_are_sampled_fairly_where_the_kernel_allows() {
    let command = [&program("loads"), "brief-threads", BRIEF_THREADS];
    let report = Scratch::default().profile(&["--source", "timer"], &command);
    assert_fair_or_warned(&report, may_sample_whole_cpus(user_id() == 0));
}

#[test]
fn an_ordinary_user_is_told_how_much_of_brief_threads_was_missed() {
    let scratch = Scratch::for_any_user(&[&program("loads")]);
    let mut command = scratch.as_ordinary_user(&["./memprof", "record", "-o", "recording"]);
    succeed(command.args([
        "--source",
        "timer",
        "./loads",
        "brief-threads",
        BRIEF_THREADS,
    ]));
    assert_fair_or_warned(&scratch.report(&[]), may_sample_whole_cpus(false));
}

#[test]
fn a_long_run_is_sampled_less_often_and_its_shares_stay_right() {
    let scratch = Scratch::default();
    let report = scratch.profile(
        &["--source", "timer"],
        &[&program("loads"), "two-phases", "12000", "8000"],
    );
    assert_contains(&scratch.recorders_log(), "is_slow: true");
    assert_eq!(report.samples("largest_weight"), 8);
    assert_below(report.samples("taken"), 16_500);
    assert_contains(&report["method"], "lowered its rate");
    assert_contains(&scratch.run_memreport(&[]), "; an estimated ");

    let ratio = samples_ratio(&report);
    assert!((0.6..0.73).contains(&ratio), "{ratio}");
    assert_below(number(&report["samples"]["missed_time_share"]), 0.1);
}

#[test]
fn a_rate_that_was_asked_for_has_no_budget() {
    let scratch = Scratch::default();
    let report = scratch.profile(&["-F", "45000"], &[&program("loads"), "spin", "700", "2"]);
    assert_eq!(report.samples("largest_weight"), 1);
    assert_lacks(&scratch.recorders_log(), "is_slow: true");
}

const SERVICE: Service = Service {
    threads: 256,
    nodes: 8,
    seconds: 20,
    pairs_per_second: 100_000,
    unmaps_per_second: 1000,
    has_fixed_rate: false,
};

/// A recorder that keeps up joins on one thread, and one that has a backlog on several.
#[test]
fn a_synthetic_service_gives_the_same_report_whether_or_not_the_join_keeps_up() {
    let reports = [true, false].map(|keeps_up| {
        let scratch = Scratch::default();
        let mut run = ServiceRun::start(SERVICE, &scratch.path("recording")).unwrap();
        while run.seconds() < SERVICE.seconds {
            run.write_batch().unwrap();
            if keeps_up {
                run.folding.step().unwrap();
            }
        }
        let samples = scratch.path("recording").join(SAMPLES).metadata().unwrap();
        assert_eq!(samples.blocks() * 512 < samples.len() / 2, keeps_up);

        let allocations = run.allocations;
        run.finish().unwrap();
        let report = scratch.report(&[]);
        report.assert_complete();
        assert_eq!(report.sum_of_kind("allocations", "heap"), allocations);
        report
    });
    assert_eq!(reports[0]["samples"], reports[1]["samples"]);

    // At the full rate there would have been 256,000 samples in each second.
    let report = &reports[0];
    assert_below(report.samples("taken"), 40_000 * SERVICE.seconds);
    let tenths_of_the_run = [1, 9];
    for (name, tenths) in Service::TABLE_NAMES.into_iter().zip(tenths_of_the_run) {
        let expected = 25_600 * SERVICE.seconds * tenths;
        assert_below(report.samples_on(name).abs_diff(expected), expected / 100);
    }
}
