//! Writes `--html`: one file that needs no network. It holds the data as JSON, and the modules of
//! `report/page` that draw it.
//!
//! Every list in the data is bounded, so the page stays small however large the run, and each comes
//! with the count of what it leaves out. One part refers to another by position: to an object, a
//! thread, a frame or a stack.
//!
//! | Module | Its part of the data |
//! |---|---|
//! | `data` | The whole |
//! | `verdict`, `findings`, `machine` | The first screen |
//! | `objects`, `usage`, `heap`, `cache_lines` | The memory |
//! | `threads`, `ranks` | Its users |
//! | `samples`, `named_phases` | The samples from which the page works out any selection of time |
//! | `code`, `sources`, `flames` | Frames, stacks and lines of source |
//! | `kernel`, `changes` | Faults and counters; a diff, and limits on DRAM |

mod cache_lines;
mod changes;
mod code;
mod data;
mod findings;
mod flames;
mod heap;
mod kernel;
mod machine;
mod named_phases;
mod objects;
mod positions;
mod ranks;
mod samples;
mod sources;
mod template;
mod threads;
#[cfg(test)]
mod types;
mod usage;
mod verdict;

use crate::report::Report;
use std::io::{self, Write};

pub use sources::SourceText;
pub(crate) use template::write_page;

/// Writes the report as one self-contained page.
pub fn write(report: &Report, source: SourceText, out: &mut dyn Write) -> io::Result<()> {
    write_page("report.js", &data::ReportData::new(report, source)?, out)
}
