//! Writes `--object`, which tells everything about one object.
//!
//! The totals at the top are exact. The rest comes from the object's kept samples, and is marked as
//! an estimate if a long run kept only some of them.
//!
//! An object is a variable, or all the blocks that one call stack allocates. A sample's `instance`
//! is the block that it fell on, and its `weight` is how many of the run's samples it stands for.

use super::findings::{write_findings, write_labelled, write_source_lines};
use super::page::{Page, Style};
use crate::report::Report;
use crate::units::{self, count, percent};
use crate::wording::{self, cells, names, terms};
use memprof_analysis::counting::{Frequencies, share};
use memprof_analysis::diagnosis::{accessing_lines, first_touch_lines};
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{
    FrameId, HardwareTally, LatencyHistogram, ObjectIndex, Places, Profile, Sample, Tally,
};
use memprof_trace::ThreadId;
use std::collections::BTreeSet;
use std::io::{self, Write};

/// The story lists this many threads, cache lines, and lines of code that access the object.
const ROWS: usize = 12;
/// A list of shares names this many.
const SHARES_NAMED: usize = 10;

const THREAD_HEADINGS: [&str; 8] = [
    "tid",
    "samples",
    "not local",
    "writes",
    "from nodes",
    "during",
    "offsets",
    "name",
];

/// Writes an object's totals, its findings, the threads that use it, and the code behind it.
pub fn write_story(
    report: &Report,
    index: ObjectIndex,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let profile = report.profile;
    let object = &profile.objects[index];
    let samples = report.analysis.samples_of(index);
    let page = &mut Page { style, out };

    page.title(&profile.title_of(index))?;
    for fact in facts(report, index) {
        page.paragraph("  ", &fact)?;
    }
    for warning in &profile.warnings {
        page.paragraph("  ! ", warning)?;
    }

    for diagnosis in report.analysis.diagnoses() {
        let findings: Vec<_> = diagnosis.findings_about(index).collect();
        if !findings.is_empty() {
            page.heading(&wording::diagnosis::heading(diagnosis))?;
            write_findings(page, report, diagnosis, findings)?;
        }
    }
    if let Some(fields) = wording::fields::section(report, index) {
        page.section(&fields)?;
    }
    let contended = report.analysis.measured.contended_lines.iter();
    let own_lines = contended.filter(|line| line.parts.iter().any(|part| part.object == index));
    if let Some(lines) = wording::sharing::section(profile, own_lines, ROWS) {
        page.section(&lines)?;
    }
    if !samples.is_empty() {
        write_threads(page, profile, samples)?;
        write_accessing_lines(page, profile, samples, object.tally().samples)?;
    }

    let first_touches = first_touch_lines(profile, index, samples.iter().copied());
    write_frames(page, profile, "First touched at", &first_touches)?;
    let stack: Vec<FrameId> = profile.stacks.frame_ids(object.stack).collect();
    write_frames(page, profile, "Allocated at", &stack)?;
    write_terms(page, object.tally())
}

/// Explains the hardware's words, if the story has used any.
fn write_terms(page: &mut Page, tally: &Tally) -> io::Result<()> {
    if tally.hardware.is_none() {
        return Ok(());
    }
    let mut levels = BTreeSet::new();
    for hardware in tally.hardware.iter().chain(&tally.stores) {
        let served = hardware.levels().filter(|&(_, samples)| samples > 0);
        levels.extend(served.map(|(level, _)| level));
    }

    page.heading("Terms")?;
    for level in levels {
        write_labelled(page, level.name(), terms::level(level))?;
    }
    write_labelled(page, "HITM", terms::HITM)?;
    write_labelled(page, "TLB miss", terms::TLB_MISS)?;
    write_labelled(page, "latency", terms::LATENCY)
}

/// Returns the lines at the top of the story.
fn facts(report: &Report, index: ObjectIndex) -> Vec<String> {
    let object = &report.profile.objects[index];
    let mut facts = vec![identity(report, index)];
    let contents = wording::fields::contents(report.profile, index);
    facts.push(format!(
        "type: {}",
        contents.as_deref().unwrap_or("unknown")
    ));
    if let Some(allocated) = object.allocated {
        facts.push(format!(
            "{} of {} in all; {} never freed; up to {} alive at once",
            units::counted(allocated.count as usize, "allocation"),
            units::bytes(allocated.bytes),
            units::bytes(allocated.unfreed_bytes),
            units::bytes(allocated.live_bytes)
        ));
    }
    if let Some(resident) = &object.resident {
        facts.push(wording::residency::of_object(report.profile, resident));
    }

    let faults = object.faults();
    if report.has_faults() {
        facts.push(format!(
            "{} minor and {} major page faults",
            count(faults.minor),
            count(faults.major)
        ));
    }
    if let Some(huge_share) = faults.huge_page_share() {
        facts.push(format!(
            "{} of the bytes that it faulted in were huge pages",
            percent(huge_share)
        ));
    }
    if let Some(moves) = PageMoves::of(report.profile, index) {
        facts.push(format!(
            "watched pages that moved: {}",
            wording::moves::routes(moves)
        ));
    }

    let tally = object.tally();
    facts.push(samples_by_place(tally, report.measured_accesses()));
    if let Some(hardware) = &tally.hardware {
        facts.extend(measurements(
            hardware,
            tally.places.placed(),
            report.measured_accesses(),
        ));
    }
    if let Some(stores) = &tally.stores {
        facts.push(format!(
            "{} stores, of which {} were to a page that is not local and not known to hit a cache",
            count(tally.places.stores),
            percent(share(tally.far_stores, tally.places.stores))
        ));
        facts.extend(measurements(stores, tally.places.stores, "stores"));
    }
    let kept = report.analysis.samples_of(index).len() as u64;
    if kept < tally.samples {
        facts.push(format!(
            "these counts are exact; the findings, fields, threads and accessing lines below are \
             estimated from {} of the samples",
            count(kept)
        ));
    }
    facts
}

fn identity(report: &Report, index: ObjectIndex) -> String {
    let object = &report.profile.objects[index];
    let verdict = report.analysis.measured.verdict(index);
    let pattern = names::pattern(verdict.pattern);
    let mut text = format!(
        "{}, id {}; pattern {pattern}",
        object.kind.name(),
        object.id_text()
    );
    if let Some(residency) = names::residency(verdict) {
        text += ", ";
        text += residency;
    }
    if let Some(predicted) = &report.analysis.predicted {
        let pattern = names::pattern(predicted.verdict(index).pattern);
        text += &format!("; predicted for {} nodes: {pattern}", predicted.nodes);
    }
    text
}

/// `accesses` is the word for what the samples are of.
fn samples_by_place(tally: &Tally, accesses: &str) -> String {
    let placed = tally.places.placed();
    if placed == 0 {
        return format!("no {accesses}");
    }
    let places = Places::NAMES.into_iter().zip(tally.places.counts());
    format!("{} {accesses}: {}", count(placed), shares(places, placed))
}

/// Says what served some loads or some stores, and how long they took.
fn measurements(hardware: &HardwareTally, all_samples: u64, accesses: &str) -> Vec<String> {
    if all_samples == 0 {
        return Vec::new();
    }
    let levels = hardware
        .levels()
        .map(|(level, samples)| (level.name(), samples));
    let mut facts = vec![format!(
        "{accesses} served by {}; {} HITM, {} TLB misses",
        shares(levels, all_samples),
        hardware.hitm,
        hardware.tlb_misses
    )];
    facts.extend(latencies(&hardware.latency, accesses));
    facts
}

/// Takes names with their counts, and returns such as `90% local and 10% remote`.
fn shares<'a>(counts: impl Iterator<Item = (&'a str, u64)>, all: u64) -> String {
    let mut parts = Vec::new();
    for (name, samples) in counts {
        if samples > 0 {
            parts.push(format!("{} {name}", percent(share(samples, all))));
        }
    }
    units::listed(&parts, SHARES_NAMED)
}

fn latencies(histogram: &LatencyHistogram, accesses: &str) -> Option<String> {
    Some(format!(
        "latency of {accesses} in cycles: median {}, 90% {}, 99% {}, total {}",
        histogram.percentile(50)?,
        histogram.percentile(90)?,
        histogram.percentile(99)?,
        count(histogram.total_cycles())
    ))
}

fn write_threads(page: &mut Page, profile: &Profile, samples: &[&Sample]) -> io::Result<()> {
    let threads: Frequencies<ThreadId> = samples
        .iter()
        .map(|sample| (sample.thread, sample.weight))
        .collect();
    // If any sample stands for others, no thread's count is sure.
    let is_estimated = samples.iter().any(|sample| sample.weight > 1);

    let left_out = threads.distinct().saturating_sub(ROWS);
    let mut rows = Vec::new();
    for (thread, weight) in threads.by_frequency().into_iter().take(ROWS) {
        let mut own_samples = samples.to_vec();
        own_samples.retain(|sample| sample.thread == thread);
        let mut sample_count = count(weight);
        if is_estimated {
            sample_count.insert(0, '~');
        }
        rows.push(thread_row(profile, &own_samples, sample_count));
    }
    page.heading("Threads")?;
    page.table(&THREAD_HEADINGS, rows)?;
    page.left_out(left_out)
}

/// `samples` are one thread's, in time order, and there is at least one.
fn thread_row(profile: &Profile, samples: &[&Sample], sample_count: String) -> Vec<String> {
    let thread = profile.thread(samples[0].thread);
    let tally = Tally::of(samples.iter().copied());
    let first_time = samples[0].time;
    let last_time = samples[samples.len() - 1].time;

    let mut nodes = BTreeSet::new();
    let mut lowest_offset = u64::MAX;
    let mut highest_offset = 0;
    for sample in samples {
        if let Some(node) = sample.cpu_node {
            nodes.insert(u32::from(node.0));
        }
        let offset = sample
            .address
            .0
            .wrapping_sub(profile.instance_of(sample).start.0);
        lowest_offset = lowest_offset.min(offset);
        highest_offset = highest_offset.max(offset);
    }

    vec![
        thread.tid.to_string(),
        sample_count,
        percent(tally.places.non_local_share()),
        cells::or_dash(tally.write_share(profile).map(percent)),
        units::ranges(nodes.into_iter()),
        format!(
            "{} to {}",
            units::seconds(first_time.0),
            units::seconds(last_time.0)
        ),
        format!(
            "{} to {}",
            units::bytes(lowest_offset),
            units::bytes(highest_offset)
        ),
        thread.name.clone(),
    ]
}

fn write_accessing_lines(
    page: &mut Page,
    profile: &Profile,
    samples: &[&Sample],
    all_samples: u64,
) -> io::Result<()> {
    page.heading("Accessed at")?;
    let lines = accessing_lines(profile, samples).by_frequency();
    let left_out = lines.len().saturating_sub(ROWS);
    for (frame, weight) in lines.into_iter().take(ROWS) {
        write_source_lines(
            page,
            profile,
            &percent(share(weight, all_samples)),
            &[frame],
        )?;
    }
    page.left_out(left_out)
}

/// Writes some frames under a heading, or nothing if there are none.
fn write_frames(
    page: &mut Page,
    profile: &Profile,
    heading: &str,
    frames: &[FrameId],
) -> io::Result<()> {
    if frames.is_empty() {
        return Ok(());
    }
    page.heading(heading)?;
    for &frame in frames {
        page.paragraph("  ", &names::line_of_source(profile.stacks.frame(frame)))?;
    }
    Ok(())
}
