use serde_json::Value;

/// The output of `memreport --json`.
pub struct Report(pub Value);

#[track_caller]
pub fn count(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is not a count"))
}

impl std::ops::Index<&str> for Report {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.0[field]
    }
}

impl Report {
    /// Also checks the sums that the schema promises.
    pub fn parse(text: &str) -> Report {
        let report = Report(serde_json::from_str(text).unwrap());
        let sum = |value: &Value, fields: &[&str]| {
            fields.iter().map(|field| count(&value[field])).sum::<u64>()
        };
        assert_eq!(
            sum(
                &report["samples"],
                &["attributed", "unattributed", "no_address", "waiting"]
            ),
            report.samples("total")
        );
        for object in report.objects() {
            assert_eq!(
                sum(object, &["local", "remote", "tiered", "cached", "unknown"]),
                count(&object["samples"])
            );
        }
        assert_eq!(
            report.sum("samples", |_| true),
            report.samples("attributed")
        );
        report
    }

    pub fn list(&self, field: &str) -> &[Value] {
        self[field].as_array().unwrap()
    }

    pub fn objects(&self) -> &[Value] {
        self.list("objects")
    }

    pub fn samples(&self, field: &str) -> u64 {
        count(&self["samples"][field])
    }

    pub fn sum(&self, field: &str, wanted: impl Fn(&Value) -> bool) -> u64 {
        self.objects()
            .iter()
            .filter(|object| wanted(object))
            .filter_map(|object| object[field].as_u64())
            .sum()
    }

    #[track_caller]
    fn find(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> &Value {
        let outline = || {
            self.objects()
                .iter()
                .take(30)
                .map(|object| format!("\n{} {}", object["name"], object["bytes"]))
                .collect::<String>()
        };
        self.objects()
            .iter()
            .find(|object| wanted(object))
            .unwrap_or_else(|| panic!("no object {what} among:{}\n{}", outline(), self["warnings"]))
    }

    /// The most costly object whose name starts so.
    #[track_caller]
    pub fn named(&self, start: &str) -> &Value {
        self.find(start, |object| {
            object["name"].as_str().unwrap().starts_with(start)
        })
    }

    /// The most costly object whose blocks have this size.
    #[track_caller]
    pub fn sized(&self, bytes: u64) -> &Value {
        self.find(&bytes.to_string(), |object| {
            object["allocations"]
                .as_u64()
                .is_some_and(|blocks| blocks > 0 && object["bytes"] == bytes * blocks)
        })
    }

    pub fn warns_of(&self, words: &str) -> bool {
        self["warnings"].to_string().contains(words)
    }

    /// The share of samples that gave an address, and the share of those that fell on an object of the program's.
    pub fn coverage(&self) -> (f64, f64) {
        let addressed = (self.samples("attributed") + self.samples("unattributed")) as f64;
        (
            addressed / self.samples("total") as f64,
            self.sum("samples", |object| object["kind"] != "allocator") as f64 / addressed,
        )
    }
}
