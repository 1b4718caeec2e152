//! Writes findings for the terminal, each with its advice and the code that it is about.

use super::page::Page;
use crate::report::Report;
use crate::{units, wording};
use memprof_analysis::diagnosis::{Diagnosis, Finding};
use memprof_profile::{FrameId, Profile};
use std::io;

/// A finding lists this many source lines of each sort.
const LINES_SHOWN: usize = 4;

/// Writes some of a diagnosis's findings, each numbered by its rank among all the report's.
pub fn write_findings<'a>(
    page: &mut Page,
    report: &Report,
    diagnosis: &Diagnosis,
    findings: impl IntoIterator<Item = &'a Finding>,
) -> io::Result<()> {
    let profile = report.profile;
    let ranked = report.analysis.ranked_findings();
    for finding in findings {
        let ahead = ranked
            .iter()
            .take_while(|other| !std::ptr::eq(other.finding, finding));
        let number = ahead.count() + 1;
        let name = wording::names::topic(finding.topic());
        let text = wording::findings::text(profile, diagnosis, finding);
        let evidence = wording::findings::evidence(profile, diagnosis, finding);
        page.paragraph(
            &format!("{number:>3}. "),
            &format!("[{name}] {text} {evidence}"),
        )?;
        for advice in &finding.advice {
            page.paragraph("     -> ", &wording::advice::text(profile, advice))?;
            if let Some(command) = wording::commands::command(profile, advice) {
                page.unwrapped("        $ ", &command)?;
            }
        }
        if let Some(outlook) = wording::outlook::text(profile, finding) {
            page.paragraph("     ", &outlook)?;
        }
        write_code(page, profile, finding)?;
    }
    Ok(())
}

fn write_code(page: &mut Page, profile: &Profile, finding: &Finding) -> io::Result<()> {
    if finding.allocated_at != finding.first_touched_at {
        write_source_lines(page, profile, "allocated at", &finding.allocated_at)?;
    }
    write_source_lines(page, profile, "first touch at", &finding.first_touched_at)?;

    if let Some(phases) = wording::outlook::phases(profile, finding)
        && !finding.objects.is_empty()
    {
        write_labelled(page, "holds in", &phases)?;
    }

    let functions = &finding.accessed_by;
    if !functions.is_empty() && !finding.objects.is_empty() {
        write_labelled(
            page,
            "accessed by",
            &units::listed(functions, functions.len()),
        )?;
    }
    Ok(())
}

/// Writes the function, place and source text of the first few frames, each after `label`.
pub fn write_source_lines(
    page: &mut Page,
    profile: &Profile,
    label: &str,
    frames: &[FrameId],
) -> io::Result<()> {
    for &id in frames.iter().take(LINES_SHOWN) {
        let line = wording::names::line_of_source(profile.stacks.frame(id));
        write_labelled(page, label, &line)?;
    }

    let left_out = frames.len().saturating_sub(LINES_SHOWN);
    if left_out > 0 {
        write_labelled(page, "", &format!("and {left_out} more"))?;
    }
    Ok(())
}

/// Indents and pads the label, so that whatever follows labels lines up.
pub fn write_labelled(page: &mut Page, label: &str, text: &str) -> io::Result<()> {
    page.paragraph(&format!("     {label:<14} "), text)
}
