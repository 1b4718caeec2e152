//! `--csv`: one row for each object. An empty cell was not measured.

use crate::{Report, json, printable};
use serde_json::Value;
use std::io::{self, Write};

/// Each column's heading, and where it is in an object's JSON.
const COLUMNS: [(&str, &str); 25] = [
    ("id", "/id"),
    ("name", "/name"),
    ("kind", "/kind"),
    ("allocations", "/allocations"),
    ("bytes", "/bytes"),
    ("unfreed_bytes", "/unfreed_bytes"),
    ("peak_bytes", "/peak_bytes"),
    ("samples", "/samples"),
    ("stalled", "/stalled"),
    ("cost", "/cost"),
    ("local", "/local"),
    ("remote", "/remote"),
    ("tiered", "/tiered"),
    ("cached", "/cached"),
    ("unknown", "/unknown"),
    ("latency_p50", "/latency/p50"),
    ("latency_p99", "/latency/p99"),
    ("minor_faults", "/minor_faults"),
    ("major_faults", "/major_faults"),
    ("pattern", "/pattern"),
    ("cache_resident", "/cache_resident"),
    ("false_sharing", "/false_sharing"),
    ("advice", "/advice/0/action"),
    ("predicted_remote", "/predicted/remote"),
    ("predicted_pattern", "/predicted/pattern"),
];

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        // A spreadsheet would run these as formulas.
        Some(Value::String(text)) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text))
        }
        Some(Value::String(text)) => printable(text),
        Some(other) => other.to_string(),
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let keep_cause = |error: csv::Error| {
        if let csv::ErrorKind::Io(cause) = error.kind() {
            cause.kind().into()
        } else {
            io::Error::from(error)
        }
    };
    writer
        .write_record(COLUMNS.map(|(heading, _)| heading))
        .map_err(keep_cause)?;
    for &index in &report.ranking {
        let object = json::object(report, index, false);
        writer
            .write_record(COLUMNS.map(|(_, path)| cell(object.pointer(path))))
            .map_err(keep_cause)?;
    }
    writer.flush()
}
