//! These tests check the findings on a machine with one node. Every access is local there, so the
//! report has to predict what would happen on two.

use crate::cases::{ENOUGH_TO_JUDGE, EXAMPLES, SHAPES, actions, assert_one_first_touch_finding};
use memprof_tests::*;
use serde_json::json;

/// The most that a predicted remote share may differ from the measured one, in points.
const MOST_POINTS_OFF: f64 = 9.0;
/// The compared programs work for a fixed time, but set-up and each pass over an array take many
/// times as long under emulation. At this length, that hardly changes what share is remote.
const LONGER_RUN: &str = "TIME_SCALE=4";

/// Records a program, and returns its report with a prediction for two nodes.
fn predict(scratch: &Scratch, source: &str, program: &[&str]) -> JsonReport {
    scratch.record(&["--source", source], program);
    scratch.report(&["--predict", "2"])
}

#[test]
fn the_examples_are_predicted_rightly_from_one_node() {
    let scratch = Scratch::default();
    for example in EXAMPLES {
        for source in ["timer", "signal"] {
            let report = predict(&scratch, source, &[&program(example.program)]);
            let context = format!("{}, {source}: {}", example.program, report["predicted"]);

            let predicted = &report.named(example.object)["predicted"];
            assert_eq!(predicted["pattern"], example.pattern, "{context}");
            assert_eq!(
                actions(predicted).first(),
                Some(&example.action),
                "{context}"
            );

            // The signal source sees no page faults, so it has to infer who first touched a page.
            let assumption = text(&report["predicted"]["assumption"]);
            assert_eq!(assumption.contains("inferred"), source == "signal");
        }
    }

    let unasked = scratch.report(&[]);
    assert_above(unasked.samples("attributed"), ENOUGH_TO_JUDGE);
    for object in unasked.objects() {
        assert!(
            object["predicted"].is_null(),
            "JSON predicts only when asked"
        );
    }
}

/// A program that is run both here and in the guest.
struct ComparedProgram {
    name: &'static str,
    arguments: Vec<&'static str>,
    /// The start of the name of the object whose remote share is compared.
    object: &'static str,
}

fn compared_programs() -> Vec<ComparedProgram> {
    let mut programs = Vec::new();
    for example in EXAMPLES {
        programs.push(ComparedProgram {
            name: example.program,
            arguments: Vec::new(),
            object: example.object,
        });
    }
    for shape in SHAPES {
        programs.push(ComparedProgram {
            name: "patterns",
            arguments: vec![shape.mode],
            object: "subject",
        });
    }
    programs.push(ComparedProgram {
        name: "private_tables",
        arguments: vec!["--fixed"],
        object: "make_table",
    });
    programs
}

/// Boots the guest once, and returns a folder with each program's recording from there. Each
/// recording is named for its program's position in the list.
fn record_in_guest(programs: &[ComparedProgram]) -> Scratch {
    let memprof = built("memprof");
    let mut script = format!("set -e; export {LONGER_RUN}; mkdir /tmp/runs; cd /tmp/runs\n");
    for (index, compared) in programs.iter().enumerate() {
        let path = program(compared.name);
        let arguments = compared.arguments.join(" ");
        script += &format!("{memprof} record -q -o {index} {path} {arguments}\n");
    }
    script += "cp -r ./* /mnt/results";

    let results = Scratch::default();
    let mut guest = results.command(&[&in_repository("tests/guest/run"), "sh", "-c", &script]);
    succeed(guest.env("GUEST_RESULTS", results.path("")));
    results
}

#[test]
fn predicted_remote_shares_of_the_examples_match_those_measured_in_the_guest() {
    assert_predictions_match_the_guest(&compared_programs()[..EXAMPLES.len()]);
}

#[test]
#[ignore = "slow"]
fn long_predicted_remote_shares_of_other_shapes_match_too() {
    assert_predictions_match_the_guest(&compared_programs()[EXAMPLES.len()..]);
}

fn assert_predictions_match_the_guest(programs: &[ComparedProgram]) {
    let from_guest = record_in_guest(programs);

    let scratch = Scratch::default();
    for (index, compared) in programs.iter().enumerate() {
        let path = program(compared.name);
        let mut command = vec!["env", LONGER_RUN, path.as_str()];
        command.extend(&compared.arguments);
        let report = predict(&scratch, "timer", &command);
        let guest_report = from_guest.report(&[&index.to_string()]);

        let here = report.named(compared.object);
        let there = guest_report.named(compared.object);
        assert_eq!(here["id"], there["id"]);
        assert_above(count(&here["samples"]), ENOUGH_TO_JUDGE);
        assert_above(count(&there["samples"]), ENOUGH_TO_JUDGE);

        let predicted = 100.0 * number(&here["predicted"]["remote"]) / number(&here["samples"]);
        let measured = 100.0 * number(&there["remote"]) / number(&there["samples"]);
        println!(
            "{} {:?}: predicted {predicted:.1}%, measured {measured:.1}%",
            compared.name, compared.arguments
        );
        assert_at_most((predicted - measured).abs(), MOST_POINTS_OFF);
    }
}

#[test]
fn thirty_vectors_get_one_predicted_finding_and_none_when_fixed() {
    let scratch = Scratch::default();
    let report = predict(&scratch, "timer", &[&program("time_step")]);
    assert_one_first_touch_finding(&report, &report["predicted"]["findings"]);

    let fixed = predict(&scratch, "timer", &[&program("time_step"), "--fixed"]);
    assert_above(fixed.samples_on_all("Mesh::Mesh"), ENOUGH_TO_JUDGE);
    assert_eq!(fixed["predicted"]["findings"], json!([]));
}

#[test]
fn false_sharing_is_told_from_true() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("patterns"), "false-sharing"]);
    let counters = report.named("subject_counters");
    assert_eq!(counters["false_sharing"], true, "{}", report["findings"]);
    assert_eq!(actions(counters), ["pad"]);

    let finding = text(&report["findings"][0]["text"]);
    assert_contains(finding, "element 0 in count_apart");
    assert_contains(finding, "element 1 in count_apart");

    let report = scratch.profile(&[], &[&program("patterns"), "true-sharing"]);
    assert_eq!(report.named("subject_counters")["false_sharing"], false);
    assert_eq!(report["findings"][0]["pattern"], "true-sharing");
}

#[test]
fn threads_on_one_cpu_share_no_line_falsely() {
    let on_one_cpu = [
        "taskset",
        "--cpu-list",
        "0",
        &program("patterns"),
        "false-sharing",
    ];
    let report = Scratch::default().profile(&[], &on_one_cpu);
    assert_above(report.samples_on("subject_counters"), 100);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn an_array_that_is_reallocated_every_step_should_be_retained() {
    let report = Scratch::default().profile(&[], &[&program("patterns"), "reallocated"]);
    let array = report.named("subject_heap");
    assert_eq!(actions(array), ["retain"], "{}", report["findings"]);
    assert_contains(&report["method"], "in the kernel");
}

#[test]
fn unpinned_threads_are_to_be_pinned_first() {
    let scratch = Scratch::default();
    let report = predict(&scratch, "timer", &[&program("patterns"), "unpinned"]);
    let predicted = &report.named("subject")["predicted"];
    assert_eq!(actions(predicted), ["pin-threads", "parallel-first-touch"]);
}

#[test]
fn recycled_pages_name_the_site_that_placed_them() {
    // With these settings, glibc keeps a freed block's pages and hands them out again.
    let command = [
        "env",
        "MALLOC_MMAP_MAX_=0",
        "MALLOC_TRIM_THRESHOLD_=1000000000",
        &program("patterns"),
        "inherited",
    ];
    let report = predict(&Scratch::default(), "timer", &command);
    let finding = text(&report["predicted"]["findings"][0]["text"]);
    assert_contains(finding, "placement inherited from former_owner");
}
