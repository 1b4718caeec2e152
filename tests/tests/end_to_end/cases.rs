//! This module lists the programs whose right diagnosis is known. The tests on one node predict
//! those diagnoses, and the tests in the three-node guest measure them.

use memprof_tests::*;
use serde_json::Value;

/// One of the MemProf paper's cases, as a program in `examples/`.
pub struct Example {
    /// The program's name. Given `--fixed`, it no longer has the problem.
    pub program: &'static str,
    /// The start of the name of the object that is badly placed.
    pub object: &'static str,
    /// The pattern that the report must name.
    pub pattern: &'static str,
    /// The action that the report must advise first.
    pub action: &'static str,
}

/// The paper's four cases.
pub const EXAMPLES: [Example; 4] = [
    Example {
        program: "read_mostly",
        object: "load_matrix",
        pattern: "concurrent-read-mostly",
        action: "replicate",
    },
    Example {
        program: "shared_array",
        object: "read_points",
        pattern: "concurrent-read-write",
        action: "interleave",
    },
    Example {
        program: "private_tables",
        object: "make_table",
        pattern: "remote-after-allocation",
        action: "bind",
    },
    Example {
        program: "taking_turns",
        object: "create_pool",
        pattern: "alternating",
        action: "pin-threads",
    },
];

/// A mode of `tests/programs/patterns.c`, which gives a pattern another shape than its example
/// does. The object's name starts with `subject`.
pub struct Shape {
    /// The program's argument.
    pub mode: &'static str,
    /// The pattern that the report must name.
    pub pattern: &'static str,
}

/// The shapes that need no slower tier.
pub const SHAPES: [Shape; 6] = [
    Shape {
        mode: "handed-over",
        pattern: "remote-after-allocation",
    },
    Shape {
        mode: "phases",
        pattern: "alternating",
    },
    Shape {
        mode: "built-then-read",
        pattern: "concurrent-read-mostly",
    },
    Shape {
        mode: "dynamic",
        pattern: "concurrent-read-write",
    },
    Shape {
        mode: "halves",
        pattern: "partitioned",
    },
    Shape {
        mode: "stripes",
        pattern: "partitioned",
    },
];

/// The fewest samples on which a test accepts that nothing was found. With under a hundred, a
/// report finds nothing however bad the placement is.
pub const ENOUGH_TO_JUDGE: u64 = 200;

/// Returns the command that runs one mode of `tests/programs/pitfalls.c`.
pub fn pitfall(mode: &str) -> Vec<String> {
    let large_stack = ["prlimit", "--stack=67108864"];
    let four_threads = [
        "env",
        "OMP_NUM_THREADS=4",
        "OMP_PROC_BIND=close",
        "OMP_WAIT_POLICY=passive",
    ];
    let command = [
        &large_stack[..],
        &four_threads,
        &[&program("pitfalls"), mode],
    ];
    command.concat().into_iter().map(String::from).collect()
}

/// Returns the actions that an object, its prediction or a finding advises, in order.
#[track_caller]
pub fn actions(advised: &Value) -> Vec<&str> {
    let advice = list(&advised["advice"]);
    advice.iter().map(|piece| text(&piece["action"])).collect()
}

/// Asserts that the findings on `examples/time_step.cpp` blame all its vectors at once, and point
/// at the lines that first touched them.
pub fn assert_one_first_touch_finding(report: &JsonReport, findings: &Value) {
    // The example also allocates in every step. That is a finding too, but not about placement.
    let about_placement: Vec<&Value> = list(findings)
        .iter()
        .filter(|finding| actions(finding).iter().any(|action| *action != "retain"))
        .collect();
    let [finding] = about_placement[..] else {
        panic!("there is not one finding about placement in {findings}");
    };
    assert_eq!(actions(finding), ["parallel-first-touch"]);

    let ids = list(&finding["objects"]);
    assert_at_least(ids.len(), 28);
    for id in ids {
        let name = text(&report.with_id(id)["name"]);
        assert!(name.starts_with("Mesh::Mesh"), "{name}");
    }

    let lines = list(&finding["first_touched_at"]);
    assert_above(lines.len(), 1);
    for line in lines {
        assert_contains(text(&line["text"]), ".resize(");
    }
}

/// Returns the percentage of an object's samples that have a locality, such as `"remote"`. It fails
/// the test if there are too few for that to mean anything.
#[track_caller]
pub fn percent_that_is(locality: &str, object: &Value) -> f64 {
    assert!(count(&object["samples"]) >= 50, "too few samples: {object}");
    100.0 * number(&object[locality]) / number(&object["samples"])
}
