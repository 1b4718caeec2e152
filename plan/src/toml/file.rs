//! Reads a plan from its file, however an editor saved it.

use super::document::{self, TargetMachine};
use super::error::PlanError;
use super::pasted;
use crate::rule::{CheckedPlan, LocatedRule};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A larger file is something else, such as a recording or `/dev/zero`.
const MAX_BYTES: u64 = 16 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Reads the plan at `path`, and checks that `machine` can follow it.
///
/// The file is read once, from start to end, so it may be a pipe.
pub fn read(path: &Path, machine: &TargetMachine) -> Result<CheckedPlan, PlanError> {
    let mut text = pasted::without_fences(&read_text(path)?);
    // In a text that is TOML already, such characters are parts of names and must stay.
    if !text.is_ascii() && text.parse::<toml::Table>().is_err() {
        text = pasted::as_typed(&text);
    }
    let lines = LineIndex::of(&text);
    let parsed = document::parse(&text, machine).map_err(|mistake| PlanError::Invalid {
        path: path.to_owned(),
        line: lines.line_at(mistake.offset),
        problem: mistake.problem,
    })?;

    let mut rules = Vec::new();
    for rule in parsed {
        rules.push(LocatedRule {
            line: lines.line_at(rule.span().start),
            rule: rule.into_inner(),
        });
    }
    Ok(CheckedPlan {
        file_name: path.display().to_string(),
        rules,
    })
}

/// Returns the file's text, with every line ending in `\n`.
fn read_text(path: &Path) -> Result<String, PlanError> {
    let bytes = read_limited(path).map_err(|error| PlanError::Unreadable {
        path: path.to_owned(),
        kind: error.kind(),
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(PlanError::TooLarge(path.to_owned()));
    }

    // This honours a byte-order mark, so the UTF-16 that Windows writes is read too.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(PlanError::NotText(path.to_owned()));
    }

    // Decoding removed one byte-order mark. There can be more, if a tool took the file's mark for
    // text and then saved it with a mark of its own in front.
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads at most one byte more than a plan may have.
fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Where the lines of a text end, so that no rule's line has to be counted from the top.
struct LineIndex {
    newline_offsets: Vec<usize>,
}

impl LineIndex {
    fn of(text: &str) -> LineIndex {
        let newline_offsets = text.match_indices('\n').map(|(offset, _)| offset).collect();
        LineIndex { newline_offsets }
    }

    /// Returns the number, counting from 1, of the line that holds the byte at `offset`.
    fn line_at(&self, offset: usize) -> usize {
        1 + self.newline_offsets.partition_point(|&end| end < offset)
    }
}
