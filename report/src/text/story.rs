//! `--object`: everything about one object.

use super::page::{Page, Style};
use crate::Report;
use crate::diagnosis::first_touch_lines;
use crate::tally::{Places, Tally, by_frequency};
use crate::units::{self, percent, share};
use memprof_profile::{ObjectIndex, Sample};
use std::io::{self, Write};

const ROWS: usize = 12;

fn mix<'a>(parts: impl Iterator<Item = (&'a str, u64)>, all: u64) -> String {
    units::listed(
        &parts
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| format!("{} {name}", percent(share(count, all))))
            .collect::<Vec<_>>(),
        10,
    )
}

pub fn write_story(
    report: &Report,
    index: ObjectIndex,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut page, profile, object, samples) = (
        Page { style, out },
        report.profile,
        &report.profile.objects[index],
        report.samples_of(index),
    );
    page.title(&object.name)?;
    facts(report, index)
        .iter()
        .try_for_each(|fact| page.paragraph("  ", fact))?;
    profile
        .warnings
        .iter()
        .try_for_each(|warning| page.paragraph("  ! ", warning))?;
    for diagnosis in [Some(&report.measured), report.predicted.as_ref()]
        .into_iter()
        .flatten()
        .filter(|diagnosis| !diagnosis.verdict(index).findings.is_empty())
    {
        page.heading(
            &diagnosis
                .assumption
                .as_ref()
                .map_or("Findings".into(), |_| {
                    format!("Predicted for {} nodes, not measured", diagnosis.nodes)
                }),
        )?;
        page.findings(
            report,
            diagnosis
                .verdict(index)
                .findings
                .iter()
                .map(|&finding| &diagnosis.findings[finding]),
        )?;
    }
    if !samples.is_empty() {
        page.heading("Threads")?;
        let rows = by_frequency(samples.iter().map(|sample| sample.thread))
            .into_iter()
            .take(ROWS)
            .map(|(thread, _)| {
                thread_row(
                    report,
                    &samples
                        .iter()
                        .copied()
                        .filter(|sample| sample.thread == thread)
                        .collect::<Vec<_>>(),
                )
            });
        page.table(
            &[
                "tid",
                "samples",
                "not local",
                "writes",
                "from nodes",
                "during",
                "offsets",
                "name",
            ],
            rows.collect(),
        )?;
        page.heading("Accessed at")?;
        let lines = by_frequency(
            samples
                .iter()
                .filter_map(|sample| profile.stacks.user_frame(sample.stack)),
        );
        lines
            .into_iter()
            .take(ROWS)
            .try_for_each(|(frame, count)| {
                page.source_lines(
                    report,
                    &percent(share(count, samples.len() as u64)),
                    &[frame],
                    1,
                )
            })?;
    }
    let (touches, stack) = (
        first_touch_lines(profile, index, samples.iter().copied()),
        profile.stacks.frame_ids(object.stack).collect::<Vec<_>>(),
    );
    for (heading, frames) in [("First touched at", touches), ("Allocated at", stack)]
        .into_iter()
        .filter(|(_, frames)| !frames.is_empty())
    {
        page.heading(heading)?;
        for frame in frames.into_iter().map(|id| profile.stacks.frame(id)) {
            page.paragraph(
                "  ",
                &format!(
                    "{}{}",
                    frame.label(),
                    frame
                        .source
                        .text
                        .as_ref()
                        .map(|text| format!(": {text}"))
                        .unwrap_or_default()
                ),
            )?;
        }
    }
    Ok(())
}

fn facts(report: &Report, index: ObjectIndex) -> Vec<String> {
    let (object, tally, verdict) = (
        &report.profile.objects[index],
        report.tally(index),
        report.measured.verdict(index),
    );
    let resident = report
        .measured
        .residency(index)
        .map(|words| format!(", {words}"))
        .unwrap_or_default();
    let mut facts = vec![format!(
        "{}, id {}; pattern {}{resident}",
        object.kind.name(),
        object.id_text(),
        <&str>::from(verdict.pattern)
    )];
    facts.extend(object.allocated.map(|allocated| {
        format!(
            "{} of {} in all; {} never freed",
            units::counted(allocated.count as usize, "allocation"),
            units::bytes(allocated.bytes),
            units::bytes(allocated.unfreed_bytes)
        )
    }));
    facts.extend(report.has_faults().then(|| {
        format!(
            "{} minor and {} major page faults",
            units::count(object.faults().minor),
            units::count(object.faults().major)
        )
    }));
    facts.extend(object.faults().huge_page_share().map(|share| {
        format!(
            "{} of the bytes that it faulted in were huge pages",
            percent(share)
        )
    }));
    facts.extend(
        report
            .page_moves
            .get(&index)
            .map(|moves| format!("watched pages that moved: {}", moves.describe())),
    );
    facts.push(match tally.samples {
        0 => "no samples".into(),
        all => {
            format!(
                "{} samples: {}",
                units::count(all),
                mix(Places::NAMES.into_iter().zip(tally.places.counts()), all)
            )
        }
    });
    if let Some(hardware) = &tally.hardware.as_deref().map(crate::tally::Hardware::of) {
        let levels = mix(
            hardware
                .levels
                .iter()
                .map(|(level, count)| (level.name(), *count)),
            tally.samples,
        );
        facts.push(format!(
            "served by {levels}; {} HITM, {} TLB misses",
            hardware.hitm, hardware.tlb_misses
        ));
        facts.extend(hardware.latency.as_ref().map(|latency| {
            format!(
                "latency in cycles: median {}, 90% {}, 99% {}, total {}",
                latency.p50,
                latency.p90,
                latency.p99,
                units::count(latency.total)
            )
        }));
    }
    facts
}

/// `samples` are one thread's, and not empty.
fn thread_row(report: &Report, samples: &[&Sample]) -> Vec<String> {
    let (thread, tally) = (
        &report.profile.threads[samples[0].thread.index()],
        Tally::of(samples.iter().copied()),
    );
    let offsets = samples.iter().map(|sample| {
        sample
            .address
            .0
            .wrapping_sub(report.profile.instance_of(sample).start.0)
    });
    let nodes: std::collections::BTreeSet<u32> = samples
        .iter()
        .filter_map(|sample| Some(sample.cpu_node?.0.into()))
        .collect();
    vec![
        thread.tid.to_string(),
        units::count(tally.samples),
        percent(tally.places.non_local_share()),
        percent(tally.write_share()),
        units::ranges(nodes.into_iter()),
        format!(
            "{} to {}",
            units::seconds(samples[0].time.0),
            units::seconds(samples[samples.len() - 1].time.0)
        ),
        format!(
            "{} to {}",
            units::bytes(offsets.clone().min().unwrap_or(0)),
            units::bytes(offsets.max().unwrap_or(0))
        ),
        thread.name.to_string(),
    ]
}
