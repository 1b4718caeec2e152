//! These tests check that memory which several processes map is one object, with one set of pages.

use crate::cases::actions;
use crate::postgresql::{Cluster, ONE_ROW, Run, SEGMENT};
use memprof_tests::*;
use serde_json::Value;

const MIB: u64 = 1 << 20;
const SEGMENT_BYTES: u64 = 32 * MIB;

/// Records `sharing.c`, and returns the report of a prediction for two nodes.
fn predict(scratch: &Scratch, kind: &str, usage: &str) -> JsonReport {
    scratch.record(&["-F", "2000"], &[&program("sharing"), kind, usage, "0.25"]);
    scratch.report(&["--predict", "2"])
}

/// Returns the busiest object, after checking that no other has samples to speak of.
#[track_caller]
fn only_busy_object(report: &JsonReport) -> &Value {
    let samples = |object: &&Value| count(&object["samples"]);
    let busiest = report.objects().iter().max_by_key(samples).unwrap();
    assert_above(10 * samples(&busiest), 8 * report.samples("attributed"));
    busiest
}

#[test]
fn a_segment_of_each_kind_is_one_object_that_is_to_be_interleaved() {
    let scratch = Scratch::default();
    for kind in ["anonymous", "posix", "system-v", "memfd", "file"] {
        let report = predict(&scratch, kind, "read");
        let segment = only_busy_object(&report);
        assert_eq!(segment["live_bytes"], SEGMENT_BYTES, "{kind}: {segment}");
        assert_eq!(
            segment["resident_bytes"], SEGMENT_BYTES,
            "{kind}: {segment}"
        );
        assert_below(count(&report["resident"]["bytes"]), SEGMENT_BYTES + 8 * MIB);

        let finding = &report["predicted"]["findings"][0];
        assert_eq!(
            finding["pattern"], "concurrent-read-mostly",
            "{kind}: {finding}"
        );
        assert_eq!(
            actions(finding).first(),
            Some(&"interleave"),
            "{kind}: {finding}"
        );
        assert_lacks(finding, "OMP_");
    }

    let limit = scratch.memreport(&["--predict", "2", "--fail-above", "remote=20%"]);
    assert_fails(limit, status::ABOVE_LIMIT, "predicted to be remote");
}

#[test]
fn a_cached_file_is_predicted_to_lie_on_one_node_whoever_comes_to_its_pages_first() {
    let scratch = Scratch::default();
    scratch.run_script("head --bytes 32M /dev/zero >segment");
    let report = predict(&scratch, "cached", "read");

    let finding = &report["predicted"]["findings"][0];
    assert_eq!(finding["cause"], "page-cache", "{finding}");
    assert_contains(&finding["text"], "would lie on node 0.");
    let advice = &finding["advice"][0];
    assert_contains(&advice["text"], "Interleave the cached pages");
    assert!(advice["command"].is_null(), "{advice}");
}

#[test]
fn processes_with_parts_of_their_own_are_seen_whatever_their_addresses() {
    let report = predict(&Scratch::default(), "posix", "parts");
    let finding = &report["predicted"]["findings"][0];
    assert_eq!(finding["pattern"], "partitioned", "{finding}");
}

#[test]
fn false_sharing_is_found_between_processes() {
    let report = predict(&Scratch::default(), "memfd", "counters");
    assert_eq!(
        report["findings"][0]["pattern"], "false-sharing",
        "{}",
        report["findings"]
    );
}

#[test]
fn pythons_shared_memory_is_one_object_in_processes_that_share_no_parent_mapping() {
    let script = in_repository("tests/workloads/shared_array.py");
    let report = Scratch::default().profile(&["-F", "4000"], &["/usr/bin/python3", &script]);

    let is_the_array = |object: &&Value| text(&object["name"]).contains("psm_");
    let arrays: Vec<&Value> = report.objects().iter().filter(is_the_array).collect();
    let [array] = arrays[..] else {
        panic!("there must be one array: {arrays:?}")
    };
    assert_eq!(array["live_bytes"], 64 * MIB);
    assert_above(count(&array["samples"]), 200);
}

#[test]
fn postgresqls_segment_is_predicted_to_need_interleaving() {
    let cluster = Cluster::unpack();
    let everywhere = format!("0-{}", std::thread::available_parallelism().unwrap());
    cluster.record(&Run {
        flags: &[],
        first_cpus: &everywhere,
        later_cpus: &everywhere,
        script: ONE_ROW,
        seconds: 2,
    });

    let report = cluster.scratch.report(&["--predict", "2"]);
    let predicted = &report.named(SEGMENT)["predicted"];
    assert_eq!(
        actions(predicted).first(),
        Some(&"interleave"),
        "{}",
        report["predicted"]
    );

    cluster.scratch.run_memreport(&["--predict", "2", "--plan"]);
    let plan = cluster.scratch.read("memprof-plan.toml");
    assert_contains(&plan, "segment = \"anonymous\"");
    assert_lacks(&plan, "[[pin]]");
}
