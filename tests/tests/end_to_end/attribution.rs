//! Samples fall on the object that the time was spent on.

use memprof_tests::*;

/// The report from the program's `timed` phase on.
fn timed_part(scratch: &Scratch) -> Report {
    scratch.report(&[
        "--from",
        &format!(
            "{}us",
            count(&scratch.report(&[])["phases"][0]["start_ns"]) / 1000
        ),
    ])
}

fn share(report: &Report, name: &str) -> f64 {
    report.sum("samples", |object| {
        object["name"].as_str().unwrap().starts_with(name)
    }) as f64
        / report.samples("total") as f64
}

#[test]
fn shares_of_samples_follow_shares_of_time() {
    for (build, source) in [
        ("shares", "timer"),
        ("shares_native", "timer"),
        ("shares", "signal"),
    ] {
        let scratch = Scratch::default();
        let printed = succeed(&mut scratch.recording(&["--source", source], &[&program(build)]));
        let times: Vec<(&str, f64)> = printed
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(name, time)| (name, time.parse().unwrap()))
            .collect();
        let (report, all) = (
            timed_part(&scratch),
            times.iter().map(|(_, time)| time).sum::<f64>(),
        );
        let errors: Vec<_> = times
            .iter()
            .map(|(name, time)| (name, (100.0 * (share(&report, name) - time / all)).abs()))
            .collect();
        println!("{build}, {source}: error in points {errors:.1?}");
        assert!(
            errors.len() == 6 && errors.iter().all(|(_, points)| *points < 3.0),
            "{build}: {errors:?}"
        );
        let kinds = ["make_scanned", "make_mapped", "chain", "stack"]
            .map(|name| report.named(name)["kind"].clone());
        assert_eq!(kinds, ["heap", "mmap", "static", "stack"]);
        assert!(
            report.named("make_updated")["write_share"].as_f64() > Some(0.9)
                && report.named("make_scanned")["write_share"] == 0.0
        );
    }
}

#[test]
fn two_sites_that_hold_one_address_in_turn_each_get_their_own() {
    let scratch = Scratch::default();
    let printed = succeed(&mut scratch.recording(&[], &[&program("traps"), "reuse"]));
    let addresses: Vec<&str> = printed.lines().skip(1).collect();
    assert!(
        addresses.iter().all(|address| *address == addresses[0]),
        "{printed}"
    );
    let report = scratch.report(&[]);
    let shares = [
        share(&report, "first_owner"),
        share(&report, "second_owner"),
    ];
    assert!(
        (shares[0] - 0.25).abs() < 0.03 && (shares[1] - 0.75).abs() < 0.03,
        "{shares:?}"
    );
}

#[test]
fn a_tiny_table_is_not_blamed_for_a_big_one() {
    for mode in ["look-up", "chase"] {
        let scratch = Scratch::default();
        succeed(&mut scratch.recording(&[], &[&program("traps"), mode]));
        let big = share(&timed_part(&scratch), "make_big");
        println!("{mode}: the big object has {big:.3}");
        assert!(big >= 0.9, "{mode}: {big}");
    }
}

#[test]
fn a_loop_that_touches_no_memory_gives_no_address() {
    let report = Scratch::default().profile(&[], &[&program("traps"), "registers"]);
    assert!(
        report.samples("no_address") > 400 && report.samples("attributed") < 10,
        "{}",
        report["samples"]
    );
}

#[test]
fn small_blocks_go_to_one_bucket() {
    let report = Scratch::default().profile(&["--min-size", "1MiB"], &[&program("traps"), "reuse"]);
    assert_eq!(
        (
            &report.objects()[0]["kind"],
            report.sum("allocations", |object| object["kind"] == "heap")
        ),
        (&"small-blocks".into(), 0)
    );
}
