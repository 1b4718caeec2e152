//! Writes the summary of a whole run, which is what `memreport` prints when given no flags.

use super::findings::write_findings;
use super::objects::ObjectColumns;
use super::page::{Page, Style};
use super::{brief, changes, objects, resources};
use crate::report::Report;
use crate::wording::{self, next_step, verdict};
use memprof_analysis::diagnosis::Diagnosis;
use memprof_profile::Profile;
use std::io::{self, Write};

/// The short summary has this many lines, unless its first finding and its warnings need more.
const SCREEN_LINES: usize = 32;
const OBJECTS_IN_BRIEF: usize = 5;
const OBJECTS_IN_FULL: usize = 15;
const CACHE_LINES_SHOWN: usize = 2;

/// How much the summary says.
#[derive(Clone, Copy)]
pub struct SummaryOptions {
    /// How many objects to list, if the user has chosen that.
    pub top: Option<usize>,
    /// It has every section, and not only what fits on a screen.
    pub is_verbose: bool,
}

/// Writes the summary. A report that was asked for a diff or a limit on DRAM gives that answer in
/// its place.
pub fn write_summary(
    report: &Report,
    options: SummaryOptions,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let page = &mut Page { style, out };
    let is_an_answer = report.diff.is_some() || report.tiering.is_some();
    if !is_an_answer && !options.is_verbose {
        return write_in_brief(page, report, options.top);
    }

    write_head(page, report)?;
    if let Some(diff) = &report.diff {
        changes::write_diff(page, report, diff, options.top)?;
    }
    if let Some(tiering) = &report.tiering {
        changes::write_tiering(page, report.profile, tiering)?;
    }
    if options.is_verbose {
        write_verdict(page, report)?;
        write_sections(page, report, options.top.unwrap_or(OBJECTS_IN_FULL))?;
        write_next_step(page, report, "")?;
    }
    Ok(())
}

/// The findings get the room that the other parts leave.
fn write_in_brief(page: &mut Page, report: &Report, top: Option<usize>) -> io::Result<()> {
    let above = page.drafted(|draft| {
        write_head(draft, report)?;
        write_verdict(draft, report)
    })?;
    let below = page.drafted(|draft| {
        write_rank_differences(draft, report)?;
        let top = top.unwrap_or(OBJECTS_IN_BRIEF);
        objects::write_objects(draft, report, top, ObjectColumns::Few)?;
        write_next_step(draft, report, "--verbose has the evidence, and the rest. ")
    })?;

    // Objects that the user has asked for do not push the findings out.
    let more_objects = top.unwrap_or(0).saturating_sub(OBJECTS_IN_BRIEF);
    let used = above.lines().count() + below.lines().count();
    let room = SCREEN_LINES
        .saturating_add(more_objects)
        .saturating_sub(used);

    page.out.write_all(above.as_bytes())?;
    brief::write_findings(page, report, room)?;
    page.out.write_all(below.as_bytes())
}

fn write_head(page: &mut Page, report: &Report) -> io::Result<()> {
    let profile = report.profile;
    page.title(&wording::overview::title(profile))?;
    let mut text = wording::overview::headline(report);
    if let Some(resident) = wording::residency::of_program(profile) {
        text = format!("{text}. {resident}");
    }
    page.paragraph("", &text)?;
    write_warnings(page, profile)
}

fn write_verdict(page: &mut Page, report: &Report) -> io::Result<()> {
    page.statement(&verdict::title(report))?;
    let gain = verdict::gain(report).unwrap_or_default();
    page.paragraph("  ", &format!("{} {gain}", verdict::reasons(report)))
}

fn write_rank_differences(page: &mut Page, report: &Report) -> io::Result<()> {
    let Some(ranks) = report.ranks() else {
        return Ok(());
    };
    page.heading("Ranks")?;
    page.paragraph("  ", &wording::ranks::in_brief(report.profile, ranks))
}

/// `lead` is put before the sentence that introduces the command.
fn write_next_step(page: &mut Page, report: &Report, lead: &str) -> io::Result<()> {
    let step = next_step::action(report).unwrap_or_else(|| next_step::open_page(report));
    writeln!(page.out)?;
    page.paragraph("", &format!("{lead}{}:", step.purpose))?;
    page.unwrapped("  $ ", &step.command)
}

fn write_sections(page: &mut Page, report: &Report, top: usize) -> io::Result<()> {
    let profile = report.profile;
    for diagnosis in report.analysis.diagnoses() {
        write_diagnosis(page, report, diagnosis)?;
    }
    objects::write_objects(page, report, top, ObjectColumns::All)?;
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
    write_findings(page, report, diagnosis, &diagnosis.findings)?;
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
