//! Writes for the terminal what would change with less DRAM, and what has changed since another
//! recording.

use super::page::Page;
use crate::diff::{Diff, FindingChange};
use crate::report::Report;
use crate::section::Section;
use crate::tiering::Tiering;
use crate::units::{self, percent};
use crate::wording::{self, cells, names};
use memprof_analysis::diff::{ObjectChange, ObjectState};
use memprof_analysis::planner::CapacityPoint;
use memprof_profile::Profile;
use std::io;

/// A bar that stands for all the accesses has this many characters.
const BAR_WIDTH: f64 = 40.0;
const CHANGES_LISTED: usize = 15;

/// Writes what is predicted for each limit on DRAM.
pub fn write_tiering(page: &mut Page, profile: &Profile, tiering: &Tiering) -> io::Result<()> {
    page.heading("How much can live in a slow tier (predicted)")?;
    page.paragraph("  ", &wording::tiering::answer(tiering))?;
    writeln!(page.out)?;
    let headings = [
        "DRAM",
        "slow tier",
        "accesses in DRAM",
        "slow tier by page",
        "accesses by page",
        "",
    ];
    page.table(&headings, tiering.points.iter().map(capacity_row).collect())?;
    for note in wording::tiering::notes(profile, tiering) {
        page.paragraph("  - ", &note)?;
    }
    Ok(())
}

fn capacity_row(point: &CapacityPoint) -> Vec<String> {
    let bar = if point.fits {
        "#".repeat((point.predicted_fast_share * BAR_WIDTH).round() as usize)
    } else {
        "what cannot move needs more".to_owned()
    };
    vec![
        units::bytes(point.fast_capacity),
        units::bytes(point.slow_bytes),
        cells::or_dash(point.fits.then(|| percent(point.predicted_fast_share))),
        units::bytes(point.by_page.slow_bytes),
        percent(point.by_page.predicted_fast_share),
        bar,
    ]
}

/// Writes the change in the whole run, and in the `top` objects that changed most. If the user has
/// not said how many, those with only a few samples are left out.
pub fn write_diff(
    page: &mut Page,
    report: &Report,
    diff: &Diff,
    top: Option<usize>,
) -> io::Result<()> {
    for warning in &diff.warnings {
        page.paragraph("  ! ", warning)?;
    }
    page.heading("Change")?;
    for (lead, side) in [("  before: ", &diff.before), ("  after:  ", &diff.after)] {
        page.paragraph(lead, &format!("{}: {}", side.name, side.times))?;
    }
    page.paragraph("  ", &wording::changes::headline(&diff.changes))?;
    write_finding_changes(page, &diff.findings)?;

    let objects = &diff.changes.objects;
    let notable = objects.iter().filter(|change| change.is_notable()).count();
    let top = top.unwrap_or(notable.clamp(1, CHANGES_LISTED));
    page.heading(&format!(
        "Objects, the greatest change first ({} of {})",
        top.min(objects.len()),
        units::count(objects.len() as u64)
    ))?;
    // Two headings leave room for the star that marks a change.
    let share = if diff.changes.is_predicted {
        "predicted remote  "
    } else {
        "not local  "
    };
    let headings = [
        share,
        "samples",
        "bytes  ",
        "page faults",
        "pattern",
        "name",
    ];
    let rows = objects
        .iter()
        .take(top)
        .map(|change| change_row(report, change));
    page.table(&headings, rows.collect())?;
    page.paragraph(
        "  ",
        "* A share whose 95% intervals do not overlap, or bytes that differ by over a tenth.",
    )
}

fn write_finding_changes(page: &mut Page, findings: &[FindingChange]) -> io::Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    let mut section = Section::new("Findings");
    let rows = findings.iter().map(|change| {
        let fate = wording::changes::fate(change.fate).to_owned();
        let mark = if change.is_predicted {
            ", predicted"
        } else {
            ""
        };
        [fate, format!("[{}{mark}] {}", change.pattern, change.title)]
    });
    section.table(["now", "finding"], rows);
    page.statement(&wording::changes::conclusion(findings))?;
    page.parts(&section)
}

fn change_row(report: &Report, change: &ObjectChange) -> Vec<String> {
    let title = change
        .after
        .as_ref()
        .map(|state| report.profile.title_of(state.index));
    let not_local = before_and_after(change, |state| cells::not_local(state.places));
    let bytes = before_and_after(change, |state| {
        cells::or_dash(state.bytes.map(units::bytes))
    });
    let star = |is_marked| if is_marked { "*" } else { " " };
    vec![
        format!("{not_local} {}", star(change.is_significant)),
        before_and_after(change, |state| units::count(state.samples)),
        format!("{bytes} {}", star(change.has_other_bytes())),
        before_and_after(change, |state| {
            cells::or_dash(state.minor_faults.map(units::count))
        }),
        before_and_after(change, |state| names::pattern(state.pattern).to_owned()),
        title.unwrap_or_else(|| change.name.to_string()),
    ]
}

/// Returns `before -> after` for one cell, or its one text if that has not changed.
fn before_and_after(change: &ObjectChange, cell: fn(&ObjectState) -> String) -> String {
    let before = cells::or_dash(change.before.as_ref().map(cell));
    let after = cells::or_dash(change.after.as_ref().map(cell));
    if before == after {
        after
    } else {
        format!("{before} -> {after}")
    }
}
