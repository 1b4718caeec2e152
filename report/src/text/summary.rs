//! Writes the summary of a whole run, which is what `memreport` prints when given no flags.

use super::findings::write_findings;
use super::page::{Page, Style};
use super::{changes, objects, resources};
use crate::report::Report;
use crate::wording;
use memprof_analysis::diagnosis::Diagnosis;
use memprof_profile::Profile;
use std::io::{self, Write};

const CACHE_LINES_SHOWN: usize = 2;

/// Writes the summary, with at most `top` objects in its table. If the report is compared with an
/// earlier run, the changes take the place of everything after the warnings.
pub fn write_summary(
    report: &Report,
    top: usize,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let profile = report.profile;
    let page = &mut Page { style, out };
    page.title(&wording::overview::title(profile))?;
    page.paragraph("", &wording::overview::headline(report))?;
    if let Some(resident) = wording::residency::of_program(profile) {
        page.paragraph("", &resident)?;
    }
    write_warnings(page, profile)?;
    if let Some(diff) = &report.diff {
        return changes::write_diff(page, diff, top);
    }

    if let Some(tiering) = &report.tiering {
        changes::write_tiering(page, profile, tiering)?;
    }
    for diagnosis in report.analysis.diagnoses() {
        write_diagnosis(page, report, diagnosis)?;
    }
    objects::write_objects(page, report, top)?;
    let contended = &report.analysis.measured.contended_lines;
    if let Some(lines) = wording::sharing::section(profile, contended, CACHE_LINES_SHOWN) {
        page.section(&lines)?;
    }
    if let Some(ranks) = report.ranks() {
        page.section(&wording::ranks::section(profile, ranks))?;
    }

    resources::write_nodes(page, report)?;
    resources::write_heap(page, report)?;
    for section in wording::kernel_sections(report) {
        page.section(&section)?;
    }
    resources::write_counters(page, report)?;

    page.heading("How this was measured")?;
    for note in wording::method::notes(report) {
        page.paragraph("  - ", &note)?;
    }
    Ok(())
}

fn write_warnings(page: &mut Page, profile: &Profile) -> io::Result<()> {
    if profile.warnings.is_empty() {
        return Ok(());
    }
    let heading = if profile.complete {
        "Warnings"
    } else {
        "This recording is incomplete"
    };
    page.heading(heading)?;
    for warning in &profile.warnings {
        page.paragraph("  ! ", warning)?;
    }
    Ok(())
}

fn write_diagnosis(page: &mut Page, report: &Report, diagnosis: &Diagnosis) -> io::Result<()> {
    page.heading(&wording::diagnosis::heading(diagnosis))?;
    write_findings(page, report.profile, diagnosis, &diagnosis.findings)?;
    if let Some(shortage) = wording::diagnosis::shortage_of(report.profile, diagnosis) {
        page.paragraph("  ", &format!("[insufficient-data] {shortage}"))?;
    } else if diagnosis.findings.is_empty() {
        let why = diagnosis.why_no_findings();
        page.paragraph("  ", &wording::diagnosis::no_findings(report, why))?;
    }

    if let Some(assumption) = wording::diagnosis::assumption_of(report.profile, diagnosis) {
        page.paragraph("  ", &assumption)?;
    }
    Ok(())
}
