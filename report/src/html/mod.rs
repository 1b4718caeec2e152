//! Writes `--html`: one file that needs no network. It holds the data as JSON, and a script that
//! draws it. Every list in the data is bounded, so the page stays small however large the run.

mod charts;
mod data;
mod objects;
mod source_lines;
mod template;
mod threads;

use crate::report::Report;
use std::io::{self, Write};

pub(crate) use template::write_with;

/// These draw a report. They share one scope, and run in this order.
const REPORT_SCRIPT: &str = concat!(
    include_str!("findings.js"),
    include_str!("objects.js"),
    include_str!("detail.js"),
    include_str!("flame.js"),
    include_str!("changes.js"),
    include_str!("kernel.js"),
    include_str!("page.js"),
);

/// Writes the report as one self-contained page.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    write_with(&data::page_data(report), REPORT_SCRIPT, out)
}
