//! Findings on this machine, where placement has to be predicted.

use memprof_tests::*;
use serde_json::Value;

/// Each of the paper's cases: the example, its object, its pattern and its fix.
pub const EXAMPLES: [(&str, &str, &str, &str); 4] = [
    (
        "read_mostly",
        "load_matrix",
        "concurrent-read-mostly",
        "replicate",
    ),
    (
        "shared_array",
        "read_points",
        "concurrent-read-write",
        "interleave",
    ),
    (
        "private_tables",
        "make_table",
        "remote-after-allocation",
        "bind",
    ),
    ("taking_turns", "create_pool", "alternating", "pin-threads"),
];

/// Modes of `patterns.c`.
pub const SHAPES: [(&str, &str); 6] = [
    ("handed-over", "remote-after-allocation"),
    ("phases", "alternating"),
    ("built-then-read", "concurrent-read-mostly"),
    ("dynamic", "concurrent-read-write"),
    ("halves", "partitioned"),
    ("stripes", "partitioned"),
];

pub fn actions(advised: &Value) -> Vec<&str> {
    advised["advice"]
        .as_array()
        .unwrap()
        .iter()
        .map(|advice| advice["action"].as_str().unwrap())
        .collect()
}

fn predict(scratch: &Scratch, source: &str, program: &[&str]) -> Report {
    succeed(&mut scratch.recording(&["--source", source], program));
    scratch.report(&["--predict", "2"])
}

pub fn assert_one_first_touch_finding(report: &Report, findings: &Value) {
    let placement: Vec<&Value> = findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| actions(finding).iter().any(|action| *action != "retain"))
        .collect();
    assert_eq!(
        placement
            .iter()
            .map(|finding| actions(finding))
            .collect::<Vec<_>>(),
        [["parallel-first-touch"]],
        "{findings}"
    );
    let names = placement[0]["objects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|id| {
            &report
                .objects()
                .iter()
                .find(|object| object["id"] == *id)
                .unwrap()["name"]
        });
    let names: Vec<&str> = names.map(|name| name.as_str().unwrap()).collect();
    assert!(
        names.len() >= 28 && names.iter().all(|name| name.starts_with("Mesh::Mesh")),
        "{names:?}"
    );
    let lines = placement[0]["first_touched_at"].as_array().unwrap();
    assert!(
        lines.len() > 1
            && lines
                .iter()
                .all(|line| line["text"].as_str().unwrap().contains(".resize(")),
        "{lines:?}"
    );
}

#[test]
fn the_examples_are_predicted_rightly_from_one_node() {
    let scratch = Scratch::default();
    for ((example, object, pattern, action), source) in EXAMPLES
        .into_iter()
        .flat_map(|example| [(example, "timer"), (example, "signal")])
    {
        let report = predict(&scratch, source, &[&program(example)]);
        let predicted = &report.named(object)["predicted"];
        assert_eq!(
            (&predicted["pattern"], actions(predicted).first()),
            (&pattern.into(), Some(&action)),
            "{example}, {source}: {}",
            report["predicted"]
        );
        assert_eq!(
            report["predicted"]["assumption"]
                .as_str()
                .unwrap()
                .contains("inferred"),
            source == "signal"
        );
    }
    assert!(
        scratch
            .report(&[])
            .objects()
            .iter()
            .all(|object| object["predicted"].is_null()),
        "JSON predicts only when asked"
    );
}

#[test]
fn predicted_remote_shares_match_those_measured_in_the_guest() {
    let scratch = Scratch::default();
    let cases = EXAMPLES.map(|(example, object, ..)| (vec![program(example)], object));
    let shapes = SHAPES.map(|(mode, _)| (vec![program("patterns"), mode.into()], "subject"));
    let cases: Vec<_> = cases
        .into_iter()
        .chain(shapes)
        .chain([(
            vec![program("private_tables"), "--fixed".into()],
            "make_table",
        )])
        .collect();
    let in_guest = |(command, _): &(Vec<String>, &str)| {
        format!(
            "{} record -q {} && {} --json && echo ====",
            built("memprof"),
            command.join(" "),
            built("memreport")
        )
    };
    let script = format!(
        "cd /tmp; ({}) >reports 2>errors; cat errors; gzip <reports | base64 | sed s/^/@/",
        cases.iter().map(in_guest).collect::<Vec<_>>().join(" && ")
    );
    let boot = format!(
        "cd / && {} sh -c '{script}' | sed -n s/^@//p | base64 -d | gunzip",
        root().join("tests/guest/run").display()
    );
    let reports = succeed(&mut scratch.command(&["bash", "-c", &boot]));
    assert_eq!(reports.matches("====").count(), cases.len());
    for ((command, object), measured) in cases.iter().zip(reports.split("====").map(Report::parse))
    {
        let report = predict(
            &scratch,
            "timer",
            &command.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        let (here, there) = (report.named(object), measured.named(object));
        let [predicted, measured] = [(&here["predicted"], here), (there, there)]
            .map(|(places, object)| 100 * count(&places["remote"]) / count(&object["samples"]));
        println!("{command:?}: predicted {predicted}%, measured {measured}%");
        assert!(predicted.abs_diff(measured) <= 10 && here["id"] == there["id"]);
    }
}

#[test]
fn thirty_vectors_get_one_predicted_finding_and_none_when_fixed() {
    let scratch = Scratch::default();
    let report = predict(&scratch, "timer", &[&program("time_step")]);
    assert_one_first_touch_finding(&report, &report["predicted"]["findings"]);
    assert_eq!(
        predict(&scratch, "timer", &[&program("time_step"), "--fixed"])["predicted"]["findings"],
        serde_json::json!([])
    );
}

#[test]
fn false_sharing_is_told_from_true() {
    let scratch = Scratch::default();
    let report = scratch.profile(&[], &[&program("patterns"), "false-sharing"]);
    let (counters, text) = (
        report.named("subject_counters"),
        report["findings"][0]["text"].as_str().unwrap(),
    );
    assert!(
        counters["false_sharing"] == true
            && actions(counters) == ["pad"]
            && text.contains("offset 0 in work")
            && text.contains("offset 8 in work"),
        "{text}"
    );
    let report = scratch.profile(&[], &[&program("patterns"), "true-sharing"]);
    assert!(
        report.named("subject_counters")["false_sharing"] == false
            && report["findings"][0]["pattern"] == "true-sharing"
    );
}

#[test]
fn an_array_that_is_reallocated_every_step_should_be_retained() {
    let report = Scratch::default().profile(&[], &[&program("patterns"), "reallocated"]);
    assert!(
        actions(report.named("subject_heap")) == ["retain"]
            && report["method"].to_string().contains("in the kernel"),
        "{}",
        report["findings"]
    );
}

#[test]
fn unpinned_threads_are_to_be_pinned_first() {
    let report = predict(
        &Scratch::default(),
        "timer",
        &[&program("patterns"), "unpinned"],
    );
    assert_eq!(
        actions(&report.named("subject")["predicted"]),
        ["pin-threads", "parallel-first-touch"]
    );
}

#[test]
fn recycled_pages_name_the_site_that_placed_them() {
    let retaining = [
        "env",
        "MALLOC_MMAP_MAX_=0",
        "MALLOC_TRIM_THRESHOLD_=1000000000",
    ];
    let report = predict(
        &Scratch::default(),
        "timer",
        &[&retaining[..], &[&program("patterns"), "inherited"]].concat(),
    );
    let text = report["predicted"]["findings"][0]["text"].as_str().unwrap();
    assert!(
        text.contains("placement inherited from former_owner"),
        "{text}"
    );
}
