//! The cache lines that threads fight over.

use super::code::{CodeTable, shortened};
use super::positions::Positions;
use crate::report::Report;
use crate::wording::sharing;
use memprof_analysis::diagnosis::{ContendedLine, LinePart, UseCounts};
use memprof_profile::Profile;
use serde::Serialize;

const MOST_LINES: usize = 100;

/// One contended line.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CacheLineData {
    /// Where it is, how it is shared, and how much that was seen.
    summary: String,
    parts: Vec<LinePartData>,
}

/// One sampled address in a line.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LinePartData {
    offset: u64,
    /// The size of its field, if that is one value.
    size: Option<u64>,
    name: String,
    object: Option<usize>,
    reads: u64,
    writes: u64,
    spins: u64,
    /// The threads that read it or spin on it, the busiest first.
    readers: Vec<usize>,
    writers: Vec<usize>,
    /// The frames that use it, the busiest first.
    lines: Vec<u32>,
}

/// Lists the busiest lines.
pub fn list(report: &Report, positions: &Positions, code: &mut CodeTable) -> Vec<CacheLineData> {
    let profile = report.profile;
    let mut list = Vec::new();
    for line in report
        .analysis
        .measured
        .contended_lines
        .iter()
        .take(MOST_LINES)
    {
        let parts = line.parts.iter();
        list.push(CacheLineData {
            summary: sharing::line_heading(profile, line),
            parts: parts
                .map(|used| part(profile, line, used, positions, code))
                .collect(),
        });
    }
    list
}

fn part(
    profile: &Profile,
    line: &ContendedLine,
    part: &LinePart,
    positions: &Positions,
    code: &mut CodeTable,
) -> LinePartData {
    let threads = |count: fn(UseCounts) -> u64| {
        let busiest = part.threads(count).by_frequency().into_iter();
        busiest
            .filter_map(|(thread, _)| positions.of_thread(thread))
            .collect()
    };
    let field = part.place.as_ref().and_then(|place| place.field.as_ref());
    let lines = part.source_lines().by_frequency().into_iter();
    let total = part.total();
    LinePartData {
        offset: part.offset,
        size: field
            .filter(|field| !field.has_entries)
            .map(|field| field.size),
        name: shortened(&sharing::part_name(profile, line, part)),
        object: positions.of_object(part.object),
        reads: total.reads,
        writes: total.writes,
        spins: total.spins,
        readers: threads(|counts| counts.reads.saturating_add(counts.spins)),
        writers: threads(|counts| counts.writes),
        lines: code.frame_list(lines.map(|(frame, _)| frame)),
    }
}
