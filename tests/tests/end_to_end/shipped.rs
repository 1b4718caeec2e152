//! This module builds `tests/programs/shipped.c` in any way, and checks the names of its block.

use memprof_tests::*;
use serde_json::Value;

/// The size of the program's one block.
pub const ATLAS_BYTES: u64 = 300_007 * 16;

/// Returns the path of a test program's source, after the flags that a compiler needs for it.
pub fn source_with_flags(file: &str) -> String {
    format!(
        "-w -I{} -I{} {}/{file}",
        in_repository("include"),
        in_repository("examples"),
        in_repository("tests/programs")
    )
}

/// Runs a shell script in which `$SOURCE` stands for the file and the flags that it always needs.
#[track_caller]
pub fn build(scratch: &Scratch, script: &str) {
    let variable = format!("SOURCE=-O2 {}", source_with_flags("shipped.c"));
    scratch.run(&["env", &variable, "sh", "-ec", script]);
}

/// Returns the functions of an object's allocation stack, the innermost first.
pub fn functions(object: &Value) -> Vec<&str> {
    let frames = list(&object["stack"]).iter();
    frames.map(|frame| text(&frame["function"])).collect()
}

/// Asserts that the block has all the names that debug information can give it.
#[track_caller]
pub fn assert_fully_named(report: &JsonReport) {
    let atlas = report.sized(ATLAS_BYTES);
    let expected = ["make_tiles", "load_atlas", "explore", "main"];
    assert_eq!(functions(atlas)[..4], expected);
    assert_contains(&atlas["stack"][0]["text"], "return malloc(");
    assert_eq!(atlas["variable"], "atlas");
    assert_eq!(atlas["type"], "tile");
    assert_eq!(report["warnings"], serde_json::json!([]));
}
