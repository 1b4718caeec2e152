//! Lays out the counts of one interval of `memprof stat`, as a line of a table or of JSON.
//!
//! There are four kinds of count: the kernel's software events, its tracepoints for NUMA balancing,
//! the whole machine's figures from `/proc/vmstat`, and whatever hardware counters there are.

use memprof_report::units;
use memprof_trace::balancing::{SYSTEM_COUNTS, SystemCounts, Tracepoint};
use memprof_trace::sample::CounterReading;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

const NARROWEST_COLUMN: usize = 9;

/// A software event, which every machine has.
struct SoftwareCount {
    /// The name that the sampler and the JSON use.
    name: &'static str,
    heading: &'static str,
}

const SOFTWARE_COUNTS: [SoftwareCount; 3] = [
    SoftwareCount {
        name: "minor_faults",
        heading: "minor",
    },
    SoftwareCount {
        name: "major_faults",
        heading: "major",
    },
    SoftwareCount {
        name: "cpu_migrations",
        heading: "cpu-moves",
    },
];

/// The headings of the whole machine's figures, in the order of [`SYSTEM_COUNTS`]: NUMA hinting
/// faults, those of them that were local, pages that balancing migrated, and pages that were moved
/// to a faster or a slower memory tier.
const SYSTEM_HEADINGS: [&str; SYSTEM_COUNTS.len()] =
    ["hints*", "local*", "pages*", "promoted*", "demoted*"];

/// How far every counter advanced in one interval.
pub struct IntervalCounts {
    /// The time from the start of counting to the end of this interval.
    pub end: Duration,
    /// The length of this interval.
    pub length: Duration,
    /// The software events, tracepoints and hardware counters that could be opened.
    pub readings: Vec<CounterReading>,
    /// The whole machine's figures.
    pub system: SystemCounts,
}

struct CountColumn {
    heading: String,
    value: String,
}

impl IntervalCounts {
    /// Returns whether none of the readings advanced.
    pub fn is_empty(&self) -> bool {
        self.readings
            .iter()
            .all(|reading| reading.value.unwrap_or(0) == 0)
    }

    /// Returns the object that `--json` prints. `reasons` says, by name, why a count is missing.
    pub fn json(&self, reasons: &BTreeMap<String, String>) -> Value {
        let mut system_wide = Map::new();
        for ((name, _), value) in SYSTEM_COUNTS.into_iter().zip(self.system) {
            system_wide.insert(name.into(), value.into());
        }

        let mut record = json!({
            "schema": 1,
            "end_ns": self.end.as_nanos() as u64,
            "interval_ns": self.length.as_nanos() as u64,
            "system_wide": system_wide,
            "counters": self.hardware().map(hardware_json).collect::<Value>(),
            "reasons": reasons,
        });
        for name in kernel_count_names() {
            record[name] = self.value(name).into();
        }
        record
    }

    /// Returns the line of headings that goes above [`Self::value_line`].
    pub fn heading_line(&self) -> String {
        self.columns()
            .iter()
            .map(|column| column.pad(&column.heading))
            .collect()
    }

    /// Returns this interval's line of the table.
    pub fn value_line(&self) -> String {
        self.columns()
            .iter()
            .map(|column| column.pad(&column.value))
            .collect()
    }

    fn columns(&self) -> Vec<CountColumn> {
        let mut columns = vec![CountColumn {
            heading: "seconds".into(),
            value: format!("{:.2}", self.end.as_secs_f64()),
        }];
        for count in SOFTWARE_COUNTS {
            columns.push(CountColumn::of_count(count.heading, self.value(count.name)));
        }
        for tracepoint in Tracepoint::ALL {
            let value = self.value(tracepoint.name());
            if value.is_some() {
                columns.push(CountColumn::of_count(tracepoint_heading(tracepoint), value));
            }
        }
        for (heading, value) in SYSTEM_HEADINGS.into_iter().zip(self.system) {
            columns.push(CountColumn::of_count(heading, value));
        }
        columns.extend(self.hardware().map(CountColumn::of_hardware));
        columns
    }

    fn value(&self, name: &str) -> Option<u64> {
        self.readings
            .iter()
            .find(|reading| reading.name == name)?
            .value
    }

    fn hardware(&self) -> impl Iterator<Item = &CounterReading> {
        self.readings
            .iter()
            .filter(|reading| kernel_count_names().all(|name| name != reading.name))
    }
}

impl CountColumn {
    fn of_count(heading: &str, value: Option<u64>) -> CountColumn {
        CountColumn {
            heading: heading.into(),
            value: value.map_or("-".into(), units::count),
        }
    }

    fn of_hardware(reading: &CounterReading) -> CountColumn {
        let heading = match reading.socket {
            Some(socket) => format!("{}:{socket}*", reading.name),
            None => reading.name.clone(),
        };
        let mut value = match reading.value {
            Some(bytes) if reading.name.ends_with("bytes") => units::bytes(bytes),
            Some(count) => units::count(count),
            None => "-".into(),
        };
        if reading.scaled {
            value.insert(0, '~');
        }
        CountColumn { heading, value }
    }

    /// Aligns `text` to the right of this column, whose width follows its heading.
    fn pad(&self, text: &str) -> String {
        let width = 1 + self.heading.len().max(NARROWEST_COLUMN);
        format!("{text:>width$}")
    }
}

/// Writes the lines above the table: why each missing count is missing, and what the marks mean.
pub fn write_legend(reasons: &BTreeMap<String, String>, out: &mut dyn Write) -> io::Result<()> {
    let mut names_by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (name, reason) in reasons {
        names_by_reason.entry(reason).or_default().push(name);
    }
    for (reason, names) in names_by_reason {
        writeln!(out, "# {}: {reason}", names.join(", "))?;
    }
    writeln!(
        out,
        "# * is the whole machine's or socket's, and ~ is scaled up from part of the time"
    )
}

/// Returns the names of the software events and tracepoints, each of which has a key in the JSON.
fn kernel_count_names() -> impl Iterator<Item = &'static str> {
    let software = SOFTWARE_COUNTS.into_iter().map(|count| count.name);
    software.chain(Tracepoint::ALL.map(Tracepoint::name))
}

fn tracepoint_heading(tracepoint: Tracepoint) -> &'static str {
    match tracepoint {
        Tracepoint::Move => "moved",
        Tracepoint::Swap => "swapped",
        Tracepoint::Stick => "stuck",
        Tracepoint::Skip => "skipped",
        Tracepoint::Migrate => "migrations",
    }
}

fn hardware_json(reading: &CounterReading) -> Value {
    json!({
        "name": reading.name,
        "socket": reading.socket,
        "value": reading.value,
        "scaled": reading.scaled,
    })
}
