//! Writes the short summary's findings, as many as fit on one screen.

use super::findings::write_labelled;
use super::page::Page;
use crate::report::Report;
use crate::units;
use crate::wording::{brief, brief_advice, names, outlook};
use memprof_analysis::DiagnosedFinding;
use std::io;

/// The line for the findings that do not fit names the kinds of this many.
const KINDS_NAMED: usize = 4;

/// Writes the first finding and as many more as fit in `room` lines, and counts the rest.
pub fn write_findings(page: &mut Page, report: &Report, room: usize) -> io::Result<()> {
    let ranked = report.analysis.ranked_findings();
    if ranked.is_empty() {
        return Ok(());
    }
    page.heading("Findings, the greatest gain first")?;

    // The heading has taken two lines, and the count of the rest may take one.
    let mut used = 3;
    for (position, &found) in ranked.iter().enumerate() {
        let text = page.drafted(|draft| write_finding(draft, report, position + 1, found))?;
        used += text.lines().count();
        if used > room && position > 0 {
            return write_rest(page, &ranked[position..]);
        }
        page.out.write_all(text.as_bytes())?;
    }
    Ok(())
}

fn write_finding(
    page: &mut Page,
    report: &Report,
    number: usize,
    DiagnosedFinding { diagnosis, finding }: DiagnosedFinding,
) -> io::Result<()> {
    let profile = report.profile;
    let kind = names::topic(finding.topic());
    let mut title = format!("[{kind}] {}", brief::title(profile, finding));
    if diagnosis.is_predicted() {
        title += " (predicted)";
    }
    page.paragraph(&format!("{number:>3}. "), &title)?;

    if let Some(line) = brief::key_line(report, finding) {
        let source = names::line_of_source(profile.stacks.frame(line.frame));
        write_labelled(page, line.role, &source)?;
    }
    page.paragraph("     -> ", &brief_advice::text(profile, finding))?;

    let change = brief::change(profile, finding);
    let mut effect = format!("{}: {}", change.measure, change.before.text);
    if let Some(after) = change.after {
        effect += &format!(", and a predicted {} after the fix", after.text);
    }
    let gain = finding.gain.map(outlook::gain).unwrap_or_default();
    page.paragraph("     ", &format!("{effect}. {gain}"))
}

fn write_rest(page: &mut Page, rest: &[DiagnosedFinding]) -> io::Result<()> {
    let mut kinds: Vec<String> = Vec::new();
    for found in rest {
        let kind = format!("[{}]", names::topic(found.finding.topic()));
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    let kinds = units::listed(&kinds, KINDS_NAMED);
    page.paragraph("     ", &format!("and {} more: {kinds}", rest.len()))
}
