//! These tests check that objects of every kind are recorded, counted exactly, and named for the
//! user's code.
//!
//! A *site* is a call stack that allocates. *Folding* is how the recorder keeps a recording small:
//! it replaces the log of single blocks with totals for each site.

use memprof_tests::*;
use serde_json::Value;
use std::collections::BTreeMap;

/// The size of the pages in which `mappings.c` counts.
const PAGE: u64 = 4096;

/// What was allocated for one object over the whole run.
#[derive(Debug, PartialEq)]
struct AllocationTotals {
    allocations: u64,
    bytes: u64,
    unfreed_bytes: u64,
}

fn totals(object: &Value) -> AllocationTotals {
    AllocationTotals {
        allocations: count(&object["allocations"]),
        bytes: count(&object["bytes"]),
        unfreed_bytes: count(&object["unfreed_bytes"]),
    }
}

#[test]
fn mappings_threads_and_forks_are_followed() {
    for source in ["timer", "signal"] {
        let report = Scratch::default().profile(&["--source", source], &[&program("mappings")]);
        report.assert_complete();

        for (name, allocations, pages, unfreed_pages) in [
            ("trimmed", 1, 101, 71),
            ("regrown", 2, 102 + 1000, 1000),
            ("System V shared memory", 1, 103, 0),
            ("program break", 1, 104, 100),
            ("inherited", 1, 2048, 0),
        ] {
            let expected = AllocationTotals {
                allocations,
                bytes: pages * PAGE,
                unfreed_bytes: unfreed_pages * PAGE,
            };
            assert_eq!(totals(report.named(name)), expected, "{source}: {name}");
        }

        // The signal source does not tell an array from the stack that it is on.
        let stack = match source {
            "timer" => "on_stack on the stack of work",
            _ => "stacks of threads from main",
        };
        for (name, kind) in [
            ("mapped.dat", "file"),
            (stack, "stack"),
            ("_IO_2_1_stdin_", "static"),
            ("inherited", "heap"),
        ] {
            let object = report.named(name);
            assert_eq!(object["kind"], kind);
            assert!(count(&object["samples"]) > 10, "{source}: {object}");
        }

        assert!(report.thread_names().contains(&"stack-user"));
        assert_eq!(report.list("processes").len(), 2);

        // The signal source cannot see page faults.
        let expected_faults = if source == "timer" { Some(101) } else { None };
        let faults = report.named("trimmed")["minor_faults"].as_u64();
        assert_eq!(faults, expected_faults);
    }
}

#[test]
fn a_site_is_named_for_the_first_frame_that_is_the_users() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("naming_cpp")]);
    for (size, name) in [
        (70_001, "mesh::build (naming_cpp.cpp:23)"),
        (70_002, "mesh::build (naming_cpp.cpp:25)"),
        (70_003, "mesh::build (naming_cpp.cpp:26)"),
        (70_004, "mesh::build (naming_cpp.cpp:27)"),
        (70_006, "obtain (naming_cpp.cpp:17)"),
        (70_007, "mesh::build (naming_cpp.cpp:30)"),
    ] {
        assert_eq!(report.sized(size)["name"], name);
    }

    let inlined_stack = &report.sized(70_005)["stack"];
    assert_eq!(inlined_stack[0]["function"], "inlined_site");
    assert_eq!(inlined_stack[1]["function"], "mesh::build");
    assert_eq!(inlined_stack[2]["function"], "main");

    let past_wrapper = scratch.report(&["--alloc-fn", "obtain"]);
    assert_eq!(
        past_wrapper.sized(70_006)["name"],
        "mesh::build (naming_cpp.cpp:29)"
    );

    let second_run = scratch.profile(&[], &[&program("naming_cpp")]);
    assert_eq!(second_run.sized(70_001)["id"], report.sized(70_001)["id"]);

    let rust = scratch.profile(&[], &[&program("naming_rust")]);
    assert_eq!(
        rust.sized(70_001)["name"],
        "naming_rust::load_table (naming_rust.rs:5)"
    );
}

#[test]
fn the_header_describes_pools_and_does_nothing_without_the_library() {
    for build in ["annotated", "annotated_no_pie"] {
        let scratch = Scratch::default();
        assert_eq!(scratch.run(&[&program(build)]), "done\n");

        // There is a sample for each millisecond that the program spends on an object.
        let report = scratch.profile(&[], &[&program(build)]);
        for (name, milliseconds) in [("sessions from take", 200), ("main", 100), ("<img", 200)] {
            let samples = report.samples_on(name);
            assert!(samples.abs_diff(milliseconds) < 40, "{name}: {samples}");
        }

        let pool = report.named("sessions");
        let one_freed_object = AllocationTotals {
            allocations: 1,
            bytes: 1 << 20,
            unfreed_bytes: 0,
        };
        assert_eq!(totals(pool), one_freed_object);
        assert_eq!(pool["kind"], "pool");
        assert_eq!(report["phases"][0]["name"], "serving");
    }
}

/// How many blocks `churn.c` is asked to allocate.
const CHURNED_BLOCKS: u64 = 4_096_000;
/// How many blocks each of its threads holds at any time, and never frees at the end.
const CHURN_BATCH: u64 = 4096;

/// What folding must not change about a site.
#[derive(Debug, PartialEq)]
struct SiteFigures {
    totals: AllocationTotals,
    peak_bytes: u64,
}

/// What one recording of `churn.c` came to.
struct ChurnRecording {
    sites_by_id: BTreeMap<String, SiteFigures>,
    file_bytes: u64,
}

fn record_churn(flags: &[&str]) -> ChurnRecording {
    let scratch = Scratch::default();
    let report = scratch.profile(flags, &[&program("churn"), &CHURNED_BLOCKS.to_string()]);

    let mut sites_by_id = BTreeMap::new();
    for object in report.objects() {
        if object["kind"] == "heap" {
            let figures = SiteFigures {
                totals: totals(object),
                peak_bytes: count(&object["peak_bytes"]),
            };
            let twin = sites_by_id.insert(object["id"].to_string(), figures);
            assert_eq!(twin, None, "two sites have the id of {object}");
        }
    }

    let mut file_bytes = 0;
    for file in scratch.files_in("recording") {
        let path = scratch.path("recording").join(file);
        file_bytes += path.metadata().unwrap().len();
    }
    ChurnRecording {
        sites_by_id,
        file_bytes,
    }
}

#[test]
fn folding_changes_no_total_and_leaves_a_small_recording() {
    let folded = record_churn(&[]);
    let unfolded = record_churn(&["--no-fold"]);

    // The one more is the buffer of standard output.
    let sites = folded.sites_by_id.values();
    assert_eq!(sites.len(), 16 + 1);
    let allocations: u64 = sites.map(|site| site.totals.allocations).sum();
    assert_eq!(allocations, CHURNED_BLOCKS + 1);
    assert_eq!(folded.sites_by_id, unfolded.sites_by_id);

    let events = 2 * CHURNED_BLOCKS;
    assert_below(folded.file_bytes, 1 << 20);
    assert_below(unfolded.file_bytes, 8 * events);
}

#[test]
fn blocks_that_another_thread_frees_all_pair_up() {
    let blocks = CHURNED_BLOCKS.to_string();
    let report = Scratch::default().profile(&[], &[&program("churn"), &blocks, "2"]);

    let mut freed = 0;
    for object in report.objects() {
        if object["stack"][0]["function"] == "level1" {
            freed += list(&object["lifetimes"]).iter().map(count).sum::<u64>();
        }
    }
    assert_eq!(freed, CHURNED_BLOCKS - 2 * CHURN_BATCH);
}
