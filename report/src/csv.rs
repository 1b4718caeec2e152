//! Writes `memreport --csv`, which has one row for each object, the most costly first.
//!
//! The cells are taken from the object's JSON, so that the two formats always agree. An empty cell
//! was not measured.

use crate::{Report, json, printable};
use serde_json::Value;
use std::io::{self, Write};

/// A spreadsheet runs a cell that starts with one of these as a formula.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];

struct CsvColumn {
    heading: &'static str,
    /// Where its value is in an object's JSON.
    json_pointer: &'static str,
}

const fn column(heading: &'static str, json_pointer: &'static str) -> CsvColumn {
    CsvColumn {
        heading,
        json_pointer,
    }
}

const COLUMNS: [CsvColumn; 31] = [
    column("id", "/id"),
    column("name", "/name"),
    column("kind", "/kind"),
    column("allocations", "/allocations"),
    column("bytes", "/bytes"),
    column("unfreed_bytes", "/unfreed_bytes"),
    column("peak_bytes", "/peak_bytes"),
    column("samples", "/samples"),
    column("stalled", "/stalled"),
    column("cost", "/cost"),
    column("local", "/local"),
    column("remote", "/remote"),
    column("tiered", "/tiered"),
    column("cached", "/cached"),
    column("unknown", "/unknown"),
    column("latency_p50", "/latency/p50"),
    column("latency_p99", "/latency/p99"),
    column("minor_faults", "/minor_faults"),
    column("major_faults", "/major_faults"),
    column("pattern", "/pattern"),
    column("cache_resident", "/cache_resident"),
    column("false_sharing", "/false_sharing"),
    column("advice", "/advice/0/action"),
    column("predicted_remote", "/predicted/remote"),
    column("predicted_pattern", "/predicted/pattern"),
    column("live_bytes", "/live_bytes"),
    column("resident_bytes", "/resident_bytes"),
    column("working_set_bytes", "/working_set_bytes"),
    column("variable", "/variable"),
    column("type", "/type"),
    column("stores", "/stores/samples"),
];

/// Writes the headings, and then a row for each of the report's objects.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let headings = COLUMNS.map(|column| column.heading);
    writer.write_record(headings).map_err(to_io_error)?;

    for &index in &report.ranking {
        let object = json::object(report, index);
        let cells = COLUMNS.map(|column| cell(object.pointer(column.json_pointer)));
        writer.write_record(cells).map_err(to_io_error)?;
    }
    writer.flush()
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) if text.trim_start().starts_with(FORMULA_STARTS) => {
            // The quote tells a spreadsheet that this is only text.
            format!("'{}", printable(text))
        }
        Some(Value::String(text)) => printable(text),
        Some(other) => other.to_string(),
    }
}

/// The library's own conversion hides the error's kind, by which the caller knows a closed pipe.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => cause.kind().into(),
        _ => error.into(),
    }
}
