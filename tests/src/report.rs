//! This module reads the output of `memreport --json`, whose fields `docs/json.md` describes.
//!
//! An *object* of a report is all the memory from one source, such as every block that one call to
//! `malloc` allocated, or one static variable.

use crate::checks::assert_contains;
use crate::json::{count, list, parse_json, text};
use serde_json::Value;

/// How many objects a failed search shows.
const OBJECTS_SHOWN: usize = 30;

/// The output of `memreport --json`. Indexing it with a name gives that top-level field.
pub struct JsonReport(pub Value);

impl std::ops::Index<&str> for JsonReport {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.0[field]
    }
}

impl JsonReport {
    /// Parses a report, and checks the sums that the schema promises.
    pub fn parse(document: &str) -> JsonReport {
        let report = JsonReport(parse_json(document));

        let outcomes = ["attributed", "unattributed", "no_address", "waiting"];
        let by_outcome = sum_of_fields(&report["samples"], &outcomes);
        assert_eq!(by_outcome, report.samples("total"));

        let localities = ["local", "remote", "tiered", "cached", "unknown"];
        for object in report.objects() {
            let by_locality = sum_of_fields(object, &localities);
            assert_eq!(by_locality, count(&object["samples"]));
        }

        let by_object = report.sum("samples", |_| true);
        assert_eq!(by_object, report.samples("attributed"));
        report
    }

    /// Returns the elements of a top-level array, such as `"threads"`.
    #[track_caller]
    pub fn list(&self, field: &str) -> &[Value] {
        list(&self[field])
    }

    /// Returns the objects, the most costly first.
    pub fn objects(&self) -> &[Value] {
        self.list("objects")
    }

    /// Returns one of the counts under `samples`, such as `"total"`.
    #[track_caller]
    pub fn samples(&self, field: &str) -> u64 {
        count(&self["samples"][field])
    }

    /// Returns the samples of the object that [`JsonReport::named`] finds.
    #[track_caller]
    pub fn samples_on(&self, name_start: &str) -> u64 {
        count(&self.named(name_start)["samples"])
    }

    /// Returns the samples of all the objects whose names start so, which is 0 if there are none.
    pub fn samples_on_all(&self, name_start: &str) -> u64 {
        self.sum("samples", |object| has_name(object, name_start))
    }

    /// Adds up a field over the objects that are wanted. A field that is `null` counts as 0.
    pub fn sum(&self, field: &str, is_wanted: impl Fn(&Value) -> bool) -> u64 {
        self.objects()
            .iter()
            .filter(|object| is_wanted(object))
            .filter_map(|object| object[field].as_u64())
            .sum()
    }

    /// Adds up a field over the objects of one kind, such as `"heap"`.
    pub fn sum_of_kind(&self, field: &str, kind: &str) -> u64 {
        self.sum(field, |object| object["kind"] == kind)
    }

    /// Returns the most costly object whose name starts so.
    #[track_caller]
    pub fn named(&self, name_start: &str) -> &Value {
        self.find(name_start, |object| has_name(object, name_start))
    }

    /// Returns the most costly object whose blocks have this size.
    #[track_caller]
    pub fn sized(&self, block_bytes: u64) -> &Value {
        let description = format!("with blocks of {block_bytes} bytes");
        self.find(&description, |object| has_block_size(object, block_bytes))
    }

    /// Returns the object that has this id.
    #[track_caller]
    pub fn with_id(&self, id: &Value) -> &Value {
        self.find(&id.to_string(), |object| object["id"] == *id)
    }

    /// Returns the names of the threads that were sampled.
    pub fn thread_names(&self) -> Vec<&str> {
        let threads = self.list("threads");
        threads.iter().map(|thread| text(&thread["name"])).collect()
    }

    /// Returns whether a warning has these words in it.
    pub fn warns_of(&self, words: &str) -> bool {
        self["warnings"].to_string().contains(words)
    }

    /// Asserts that a warning has these words in it.
    #[track_caller]
    pub fn assert_warns_of(&self, words: &str) {
        assert_contains(&self["warnings"], words);
    }

    /// Asserts that the report says that nothing was lost or cut short.
    #[track_caller]
    pub fn assert_complete(&self) {
        assert_eq!(self["complete"], true, "{}", self["warnings"]);
    }

    /// Asserts that the report says that something was lost or cut short.
    #[track_caller]
    pub fn assert_incomplete(&self) {
        assert_eq!(self["complete"], false, "{}", self["warnings"]);
    }

    #[track_caller]
    fn find(&self, description: &str, is_wanted: impl Fn(&Value) -> bool) -> &Value {
        if let Some(object) = self.objects().iter().find(|object| is_wanted(object)) {
            return object;
        }

        let mut outline = String::new();
        for object in self.objects().iter().take(OBJECTS_SHOWN) {
            outline += &format!("{} {}\n", object["name"], object["bytes"]);
        }
        let warnings = &self["warnings"];
        panic!("no object {description} among:\n{outline}{warnings}");
    }
}

fn sum_of_fields(value: &Value, fields: &[&str]) -> u64 {
    fields.iter().map(|field| count(&value[field])).sum()
}

fn has_name(object: &Value, name_start: &str) -> bool {
    text(&object["name"]).starts_with(name_start)
}

fn has_block_size(object: &Value, block_bytes: u64) -> bool {
    match object["allocations"].as_u64() {
        None | Some(0) => false,
        Some(blocks) => object["bytes"] == block_bytes * blocks,
    }
}
