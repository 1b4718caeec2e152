//! These tests open the page of `memreport --html` in Chromium. The steps are in
//! `tests/browser/scenarios`, and in each the page must log no error and make no request.

use crate::grid::write_grid;
use crate::perf_data::{
    self, FAR_START, FROM_L1, FROM_REMOTE_DRAM, MISC_USER, RECORD_SAMPLE, TASK,
};
use memprof_synthetic::{FirstToucher, Scenario, ScenarioSize, write_recording};
use memprof_tests::*;

const MOST_BYTES: u64 = 10_000_000;

fn page_bytes(scratch: &Scratch) -> u64 {
    let bytes = scratch.path("memreport.html").metadata().unwrap().len();
    println!("the page has {bytes} bytes");
    bytes
}

#[test]
fn the_page_leads_from_the_verdict_to_the_line() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("time_step")]);
    scratch.save_json(&["--predict", "2"]);
    let scenarios = [
        "theFirstScreenHasTheVerdict",
        "aFindingLeadsToItsLine",
        "theLinesHaveAllTheSamples",
        "linksOpenAndBackReturns",
        "objectsAreSortedAndSearched",
        "flameBoxesLeadToLinesAndObjects",
        "chartsHaveTooltipsAndRoundAxes",
        "theThemeIsKept",
        "everyViewFits",
    ];
    scratch.browse_report(&[], &scenarios);
}

#[test]
fn false_sharing_leads_to_its_fields() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("contended"), "sums"]);
    scratch.browse_report(&[], &["falseSharingLeadsToItsFields", "everyViewFits"]);
}

#[test]
fn the_page_of_48_threads_has_them_all_and_selects_times_and_phases() {
    let scratch = Scratch::default();
    write_grid(&scratch, "serial", FirstToucher::MainThread, 40_000);
    scratch.save_json(&["--from", "0.9s", "--to", "1.1s"]);
    scratch.run_memreport(&["--plan", "-o", "plan.toml"]);
    let scenarios = [
        "thePictureIsThatOfThePlan",
        "allFortyEightThreadsAreDrawn",
        "draggingSelectsATime",
        "aPhaseCanBeSelected",
        "coldObjectsAreFound",
    ];
    scratch.browse_report(&[], &scenarios);
    scratch.browse_report(
        &["--from", "500ms", "--thread", "worker-1"],
        &["theFilterIsNamed"],
    );
}

#[test]
fn the_page_of_a_diff_names_both_runs_and_keeps_their_totals_apart() {
    let scratch = Scratch::default();
    write_grid(&scratch, "serial", FirstToucher::MainThread, 40_000);
    write_grid(&scratch, "parallel", FirstToucher::ItsUser, 25_000);
    let arguments = ["--diff", "serial", "--fast-capacity", "sweep", "parallel"];
    scratch.save_json(&arguments);
    let scenarios = [
        "aDiffNamesBothRuns",
        "aDiffsGraphHasEachRunsOwnTotal",
        "aLimitOnDramIsAnswered",
        "everyViewFits",
    ];
    scratch.browse_report(&arguments, &scenarios);
}

#[test]
fn the_page_of_256_threads_on_8_nodes_is_small_and_can_be_read() {
    let size = ScenarioSize {
        nodes: 8,
        threads: 256,
        objects: 40,
        phases: 4,
        samples: 1_000_000,
    };
    let scratch = Scratch::default();
    // Hardware samples give the tables their most columns.
    let scenario = Scenario {
        has_hardware_samples: true,
        ..Scenario::random(1, size)
    };
    write_recording(&scenario, &scratch.path("big")).unwrap();
    scratch.save_json(&[]);
    let scenarios = [
        "manyThreadsAreGroupedByNode",
        "estimatesAreMarked",
        "everyViewFits",
    ];
    scratch.browse_report(&[], &scenarios);
    assert_below(page_bytes(&scratch), MOST_BYTES);
}

/// The peak is at line 3 and the leak at line 5. The imports make tens of thousands of sites.
const PYTHON_HEAP: &str = "\
import ctypes, json, decimal, argparse, asyncio
def work():
    briefly = bytearray(30 << 20)
    return len(briefly)
leaked = ctypes.CDLL(None).malloc(8 << 20)
work()
";

#[test]
fn the_page_of_python_has_the_heaps_true_totals_with_the_peak_and_the_leak_first() {
    let scratch = Scratch::default();
    scratch.write("heap.py", PYTHON_HEAP);
    let python = ["/usr/bin/python3", "heap.py"];
    succeed(
        scratch
            .recording(&["--source", "none"], &python)
            .env("PYTHONMALLOC", "malloc"),
    );
    scratch.save_json(&[]);
    scratch.browse_report(&[], &["theHeapHasTrueTotals"]);
    assert_below(page_bytes(&scratch), MOST_BYTES);
}

#[test]
fn the_page_of_a_million_stacks_is_small() {
    let scratch = Scratch::default();
    scratch.record(&[], &[&program("many_stacks")]);
    scratch.browse_report(&[], &["aMillionStacksAreCounted"]);
    assert_below(page_bytes(&scratch), MOST_BYTES);
}

#[test]
fn the_page_of_synthetic_pebs_explains_its_terms_and_keeps_stores_apart() {
    const FROM_FILL_BUFFER: u64 = 0x11868100242;
    const STORE_TO_L1: u64 = 0x1e05080144;
    const SMALLER_START: u64 = 3 << 30;
    const ACCESSES: [[u64; 2]; 4] = [
        [68, FROM_L1],
        [68, FROM_FILL_BUFFER],
        [400, FROM_REMOTE_DRAM],
        [0, STORE_TO_L1],
    ];

    let mut file = perf_data::start_of_file(perf_data::IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE);
    file.extend(perf_data::mapping(SMALLER_START, 4 << 20, b"/far\0\0\0\0"));
    for (index, [cycles, source]) in (0..4000).zip(ACCESSES.into_iter().cycle()) {
        let start = if index % 5 == 0 {
            SMALLER_START
        } else {
            FAR_START
        };
        let time = (index + 1) * 100_000;
        let cpu = 0;
        let body = perf_data::words(&[
            0x1000,
            TASK,
            time,
            start + index * 1000,
            cpu,
            cycles,
            source,
        ]);
        file.extend(perf_data::record(RECORD_SAMPLE, MISC_USER, &body));
    }
    let scratch = Scratch::default();
    scratch.write("perf.data", file);
    scratch.run_memprof(&["import"]);
    scratch.browse_report(&[], &["hardwareTermsAreExplained", "everyViewFits"]);

    let story = scratch.run_memreport(&["--object", "far"]);
    assert_contains(&story, "a line fill buffer");
}

#[test]
fn the_page_of_no_samples_explains_itself() {
    let scratch = Scratch::default();
    scratch.record(&["--source", "none"], &["true"]);
    scratch.browse_report(&[], &["anEmptyPageExplainsItself", "everyViewFits"]);
}

const BLOCK_C: &str = "\
#include <stdlib.h>
/* </script><img src=x onerror=alert(1)> */
int main(void) {
    char *volatile block = malloc(1 << 20);
    return block == NULL;
}
";

#[test]
fn the_page_of_a_c_program_has_source_only_from_a_file_that_is_unchanged() {
    let scratch = Scratch::default();
    scratch.write("block.c", BLOCK_C);
    scratch.run(&["cc", "-g", "-o", "block", "block.c"]);
    scratch.record(&["--source", "none"], &["./block"]);
    scratch.browse_report(&[], &["theSourceIsShownAsText"]);

    scratch.browse_report(&["--no-source"], &["theSourceIsLeftOut"]);
    assert_lacks(&scratch.read("memreport.html"), "char *volatile");

    scratch.write("block.c", format!("\n{BLOCK_C}"));
    scratch.browse_report(&[], &["anEditedFileIsNotShown"]);
}
