//! These functions read JSON values, and fail the test if a value has another type.

use serde_json::Value;

/// Parses one JSON document.
#[track_caller]
pub fn parse_json(document: &str) -> Value {
    match serde_json::from_str(document) {
        Ok(value) => value,
        Err(error) => panic!("{error} in: {document:.2000}"),
    }
}

/// Parses a JSON document on each line, as `memprof stat --json` prints them.
pub fn json_lines(lines: &str) -> Vec<Value> {
    lines.lines().map(parse_json).collect()
}

/// Returns the value of a whole number that is not negative.
#[track_caller]
pub fn count(value: &Value) -> u64 {
    let Some(count) = value.as_u64() else {
        panic!("{value} is not a count");
    };
    count
}

/// Returns the value of any number.
#[track_caller]
pub fn number(value: &Value) -> f64 {
    let Some(number) = value.as_f64() else {
        panic!("{value} is not a number");
    };
    number
}

/// Returns the contents of a string.
#[track_caller]
pub fn text(value: &Value) -> &str {
    let Some(text) = value.as_str() else {
        panic!("{value} is not a string");
    };
    text
}

/// Returns the elements of an array.
#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    let Some(elements) = value.as_array() else {
        panic!("{value} is not an array");
    };
    elements
}
