//! These tests place memory that several processes share, and reserved huge pages.

use super::SECONDS_FOR_A_CENSUS;
use super::diagnosis::runs;
use super::setting::KernelSetting;
use crate::cases::actions;
use crate::postgresql::{Cluster, MANY_ROWS, ONE_ROW, Run, SEGMENT};
use memprof_tests::*;
use serde_json::Value;

/// Returns the local and the remote samples that one node's CPUs have on PostgreSQL's segment.
fn samples_from(node: &str, cluster: &Cluster) -> (f64, f64) {
    let report = cluster.scratch.report(&["--node", node]);
    let segment = report.named(SEGMENT);
    (number(&segment["local"]), number(&segment["remote"]))
}

#[track_caller]
fn assert_lies_evenly(segment: &Value) {
    let on_node_1 = count(&segment["resident_by_node"]["1"]);
    let percent = 100 * on_node_1 / count(&segment["resident_bytes"]);
    assert!(
        (40..=60).contains(&percent),
        "{}",
        segment["resident_by_node"]
    );
}

#[test]
#[ignore = "needs the guest"]
fn a_segment_that_processes_on_both_nodes_read_is_interleaved() {
    let _on_node_0 = KernelSetting::reserve_huge_pages(0, 16);
    let _on_node_1 = KernelSetting::reserve_huge_pages(1, 16);
    let scratch = Scratch::default();
    for kind in ["system-v", "hugetlb"] {
        let sharing = program("sharing");
        let server = |seconds| [&sharing, kind, "read", seconds, "pinned"];
        let before = scratch.profile(&["-F", "2000"], &server("0.6"));
        let finding = &before["findings"][0];
        assert_eq!(
            finding["pattern"], "concurrent-read-mostly",
            "{kind}: {finding}"
        );

        scratch.run_memreport(&["--plan"]);
        let flags = ["-F", "2000", "--plan", "memprof-plan.toml"];
        let after = scratch.profile(&flags, &server(SECONDS_FOR_A_CENSUS));
        assert_lies_evenly(after.with_id(&finding["objects"][0]));
    }
}

#[test]
#[ignore = "needs the guest"]
fn postgresqls_segment_is_interleaved_and_its_backends_stay_on_both_nodes() {
    let _paranoid = KernelSetting::change("perf_event_paranoid", "2");
    let cluster = Cluster::unpack();
    let mut run = Run {
        flags: &["-F", "4000"],
        first_cpus: "0-1",
        later_cpus: "0-3",
        script: ONE_ROW,
        seconds: 8,
    };

    // The advice is to come in nine runs of ten, since the scheduler may keep to one node.
    let mut times_advised = 0;
    let mut times_missed = 0;
    while times_advised < runs() {
        let report = cluster.record(&run);
        let segment = report.named(SEGMENT);
        let advice = actions(segment);
        println!(
            "{} samples, {}: {advice:?}",
            segment["samples"], segment["pattern"]
        );
        if advice.first() == Some(&"interleave") {
            times_advised += 1;
        } else {
            times_missed += 1;
        }
        assert_at_most(times_missed, runs().div_ceil(10));
    }

    cluster.scratch.run_memreport(&["--plan"]);
    run.script = MANY_ROWS;
    run.flags = &["-F", "2000", "--plan", "memprof-plan.toml"];
    run.seconds = 3 * runs() as u32;
    let report = cluster.record(&run);
    assert_lies_evenly(report.named(SEGMENT));

    let (local_of_0, remote_of_0) = samples_from("0", &cluster);
    let (local_of_1, remote_of_1) = samples_from("1", &cluster);
    let samples = local_of_0 + remote_of_0 + local_of_1 + remote_of_1;
    let made = (local_of_1 + remote_of_1) / samples;
    let served = (local_of_1 + remote_of_0) / samples;
    println!("Of {samples} samples, node 1 made {made:.2} and served {served:.2}");
    let standard_error = 0.5 / samples.sqrt();
    assert_below((served - 0.5).abs(), 0.1 + 3.0 * standard_error);
    // The scheduler is free to favour a node, but must use both.
    assert_above(made.min(1.0 - made), 0.1);
}

#[test]
#[ignore = "needs the guest"]
fn reserved_huge_pages_are_placed_whatever_their_mappings_length() {
    let _on_node_0 = KernelSetting::reserve_huge_pages(0, 12);
    let _on_node_1 = KernelSetting::reserve_huge_pages(1, 12);
    let scratch = Scratch::default();
    let nodes_under = |rule: &str, bytes: &str| {
        scratch.write(
            "plan.toml",
            format!("version = 1\nplace = [{{sites = 'map_huge', {rule}}}]"),
        );
        let mut run = scratch.command(&["taskset", "--cpu-list", "0", &built("memprof"), "run"]);
        succeed(run.args([
            "--plan",
            "plan.toml",
            &program("tables"),
            "hugetlb",
            "0",
            "0",
            bytes,
        ]))
    };

    assert_eq!(
        nodes_under("action = 'bind', nodes = 1", "9000000"),
        "11111"
    );
    let of_seven_pages = nodes_under("action = 'split', nodes = [0, 1]", "14680064");
    assert!(
        ["0001111", "0000111"].contains(&of_seven_pages.as_str()),
        "{of_seven_pages}"
    );
}
