//! What `memreport` prints to a terminal: a screen that ends with a command, or one answer.

use crate::grid::write_grid;
use memprof_synthetic::{FirstToucher, Scenario, ScenarioSize, write_recording};
use memprof_tests::*;

const MOST_LINES: usize = 32;

fn last_command(summary: &str) -> &str {
    let last = summary.lines().last().unwrap();
    last.strip_prefix("  $ ")
        .unwrap_or_else(|| panic!("{summary}"))
}

#[test]
fn the_summary_fits_a_screen_and_counts_what_it_leaves_out() {
    let size = ScenarioSize {
        nodes: 8,
        threads: 256,
        objects: 40,
        phases: 4,
        samples: 100_000,
    };
    let scratch = Scratch::default();
    write_recording(&Scenario::random(1, size), &scratch.path("big")).unwrap();
    let findings = scratch.report(&[]).list("findings").len();

    for columns in ["80", "120"] {
        let summary = succeed(scratch.memreport(&[]).env("COLUMNS", columns));
        assert!(summary.lines().count() <= MOST_LINES, "{summary}");
        assert_contains(&summary, "Placement matters in this run.");
        assert_contains(&summary, "(5 of 40 sampled)");
        let shown = summary.matches("     -> ").count();
        assert_contains(&summary, &format!("and {} more: [", findings - shown));
        assert_contains(
            last_command(&summary),
            "memreport --plan && memprof compare",
        );
    }

    let verbose = scratch.run_memreport(&["--verbose"]);
    assert_contains(&verbose, &format!("{findings:>3}. ["));
    assert_contains(&verbose, "How this was measured");
}

#[test]
fn the_next_command_reads_the_same_part_of_the_same_recording() {
    let scratch = Scratch::default();
    write_grid(&scratch, "it's $placed", FirstToucher::ItsUser, 10_000);
    write_grid(&scratch, "newer", FirstToucher::MainThread, 10_000);
    let summary = scratch.run_memreport(&["--from", "650ms", "it's $placed"]);
    assert_contains(&summary, "well placed in the filtered part of this run");

    let folder = built("");
    scratch.run_script(&format!("PATH={folder}:$PATH; {}", last_command(&summary)));
    let page = scratch.read("memreport.html");
    assert_contains(&page, "filtered by --from=0.65s");
    assert_contains(&page, "Memory is well placed");
}

#[test]
fn the_verdict_agrees_with_the_truth() {
    let scratch = Scratch::default();
    write_grid(&scratch, "serial", FirstToucher::MainThread, 40_000);
    let report = scratch.report(&[]);
    let verdict = &report["verdict"];
    assert_eq!(verdict["placement"], "matters");
    assert_eq!(verdict["predicted"], false);
    // Half of the threads are on the node that did not fill the grid.
    assert_at_most((number(&verdict["non_local_before"]) - 0.5).abs(), 0.02);
    assert_at_most(number(&verdict["non_local_after"]), 0.03);
    assert_eq!(verdict["gain"], report["findings"][0]["gain"]);

    write_grid(&scratch, "parallel", FirstToucher::ItsUser, 40_000);
    let verdict = &scratch.report(&["parallel"])["verdict"];
    assert_eq!(verdict["placement"], "well-placed");
    assert!(verdict["gain"].is_null() && verdict["non_local_after"].is_null());
}

#[test]
fn an_option_that_asks_one_question_prints_its_answer() {
    let scratch = Scratch::default();
    write_grid(&scratch, "serial", FirstToucher::MainThread, 10_000);
    write_grid(&scratch, "parallel", FirstToucher::ItsUser, 10_000);

    let limited = scratch.run_memreport(&["--fast-capacity", "256MiB", "serial"]);
    assert_contains(
        &limited,
        "With 256 MiB of DRAM, 100% of the accesses are predicted",
    );
    assert_lacks(&limited, "Findings");

    let changed = scratch.run_memreport(&["--diff", "serial", "parallel"]);
    assert_contains(&changed, "before: serial (synthetic)");
    assert_contains(&changed, "after:  parallel (synthetic)");
    assert_contains(&changed, "gone  [partitioned] make_grid");
    assert_lacks(&changed, "How this was measured");
}

#[test]
fn a_finding_is_not_called_gone_if_the_later_run_could_not_have_shown_it() {
    let scratch = Scratch::default();
    write_grid(&scratch, "serial", FirstToucher::MainThread, 10_000);
    scratch.record(&[], &["true"]);

    let report = scratch.report(&["--diff", "serial", "recording"]);
    let change = &report["diff"]["findings"][0];
    assert_eq!(change["pattern"], "partitioned");
    assert_eq!(change["fate"], "unknown");
    let summary = scratch.run_memreport(&["--diff", "serial", "recording"]);
    assert_contains(&summary, "that the later run cannot judge");
}

#[test]
fn the_next_command_starts_no_program_if_the_recordings_are_of_several() {
    let scratch = Scratch::default();
    let patterns = program("patterns");
    succeed(&mut scratch.memprof(&["record", "-o", "busy", "--", &patterns, "reallocated"]));
    succeed(&mut scratch.memprof(&["record", "-o", "idle", "--", "true"]));

    let of_one = scratch.run_memreport(&["busy"]);
    assert_contains(last_command(&of_one), "patterns reallocated");
    let of_both = scratch.run_memreport(&["idle", "busy"]);
    assert_contains(&of_both, "[reallocated]");
    assert_eq!(last_command(&of_both), "memreport --html idle busy");
}
