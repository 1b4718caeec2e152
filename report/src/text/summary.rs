use super::page::{Page, Style};
use crate::Report;
use crate::diagnosis::Diagnosis;
use crate::tally::Places;
use crate::units::{self, percent, share};
use memprof_profile::{ObjectIndex, ObjectKind};
use std::io::{self, Write};

const HEAP_SITES: usize = 5;

pub fn write_summary(
    report: &Report,
    top: usize,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut page = Page { style, out };
    page.title(&report.title())?;
    page.paragraph("", &report.headline())?;
    if !report.profile.warnings.is_empty() {
        page.heading(if report.profile.complete {
            "Warnings"
        } else {
            "This recording is incomplete"
        })?;
        report
            .profile
            .warnings
            .iter()
            .try_for_each(|warning| page.paragraph("  ! ", warning))?;
    }
    if let Some(diff) = &report.diff {
        return super::changes::diff(diff, top, &mut page);
    }
    report
        .tiering
        .iter()
        .try_for_each(|tiering| super::changes::tiering(tiering, &mut page))?;
    page.heading("Findings")?;
    findings(report, &report.measured, &mut page)?;
    if let Some(predicted) = &report.predicted {
        page.heading(&format!(
            "Predicted for {} nodes, not measured",
            predicted.nodes
        ))?;
        findings(report, predicted, &mut page)?;
        page.paragraph("  ", predicted.assumption.as_deref().unwrap_or(""))?;
    }
    objects(report, top, &mut page)?;
    crate::ranks::Ranks::new(report)
        .iter()
        .try_for_each(|ranks| page.section(&ranks.section()))?;
    nodes(report, &mut page)?;
    heap(report, &mut page)?;
    report
        .kernel_sections()
        .try_for_each(|section| page.section(&section))?;
    counters(report, &mut page)?;
    page.heading("How this was measured")?;
    report
        .method()
        .iter()
        .try_for_each(|note| page.paragraph("  - ", note))
}

fn findings(report: &Report, diagnosis: &Diagnosis, page: &mut Page) -> io::Result<()> {
    if diagnosis.findings.is_empty() {
        page.paragraph("  ", diagnosis.all_clear())
    } else {
        page.findings(report, diagnosis.findings.iter())
    }
}

fn objects(report: &Report, top: usize, page: &mut Page) -> io::Result<()> {
    let sampled: Vec<ObjectIndex> = report
        .ranking
        .iter()
        .copied()
        .filter(|&index| report.tally(index).samples > 0)
        .collect();
    if sampled.is_empty() {
        return Ok(());
    }
    page.heading(&format!(
        "Objects, most costly first ({} of {} sampled)",
        top.min(sampled.len()),
        units::count(sampled.len() as u64)
    ))?;
    let places: Vec<usize> = (0..Places::NAMES.len())
        .filter(|&place| place < 2 || report.total.places.counts()[place] > 0)
        .collect();
    let has_latency = report
        .total
        .hardware
        .as_ref()
        .is_some_and(|hardware| hardware.latency.percentile(50).is_some());
    let mut headings = vec!["samples"];
    headings.extend(
        places
            .iter()
            .map(|&place| Places::NAMES[place])
            .chain(has_latency.then_some("p50 cycles")),
    );
    headings.extend(
        report
            .predicted
            .as_ref()
            .map(|_| "predicted remote")
            .into_iter()
            .chain(["bytes", "kind", "pattern", "id", "name"]),
    );
    let row = |&index: &ObjectIndex| {
        let (object, tally, verdict) = (
            &report.profile.objects[index],
            report.tally(index),
            report.measured.verdict(index),
        );
        let latency = tally
            .hardware
            .as_ref()
            .and_then(|hardware| crate::tally::Hardware::of(hardware).latency);
        let mut row = vec![units::count(tally.samples)];
        row.extend(
            places
                .iter()
                .map(|&place| percent(share(tally.places.counts()[place], tally.samples))),
        );
        row.extend(
            has_latency.then(|| latency.map_or("-".into(), |latency| latency.p50.to_string())),
        );
        row.extend(report.predicted.as_ref().map(|predicted| {
            percent(share(predicted.verdict(index).places.remote, tally.samples))
        }));
        let pattern: &str = report
            .measured
            .residency(index)
            .unwrap_or(verdict.pattern.into());
        let bytes = object
            .allocated
            .map_or("-".into(), |allocated| units::bytes(allocated.bytes));
        row.extend([
            bytes,
            object.kind.name().into(),
            pattern.into(),
            object.id_text(),
            object.name.to_string(),
        ]);
        row
    };
    page.table(&headings, sampled.iter().take(top).map(row).collect())
}

fn nodes(report: &Report, page: &mut Page) -> io::Result<()> {
    let matrix = report.node_matrix();
    let Some(topology) = report
        .profile
        .runs
        .first()
        .map(|run| &run.setup.topology)
        .filter(|_| report.measured.nodes > 1 && !matrix.is_empty())
    else {
        return Ok(());
    };
    page.heading("Nodes")?;
    let row = |node: &memprof_trace::topology::Node| {
        let sum = |test: &dyn Fn(&(_, _)) -> bool| {
            percent(share(
                matrix
                    .iter()
                    .filter(|(pair, _)| test(pair))
                    .map(|(_, count)| count)
                    .sum(),
                matrix.values().sum(),
            ))
        };
        vec![
            node.id.to_string(),
            sum(&|(from, _)| *from == node.id),
            sum(&|(_, to)| *to == node.id),
            node.kind.name().into(),
        ]
    };
    page.table(
        &["node", "accesses made", "accesses served", "kind"],
        topology.nodes.iter().map(row).collect(),
    )
}

fn heap(report: &Report, page: &mut Page) -> io::Result<()> {
    let objects = report
        .ranking
        .iter()
        .map(|&index| &report.profile.objects[index])
        .filter(|object| object.kind == ObjectKind::Heap);
    let mut sites: Vec<_> = objects
        .filter_map(|object| Some((object.allocated?, object)))
        .collect();
    let Some(largest) = report
        .profile
        .processes
        .iter()
        .filter(|process| process.is_listed && !sites.is_empty())
        .max_by_key(|process| process.peak_bytes)
    else {
        return Ok(());
    };
    let sum = |field: fn(&memprof_profile::Allocated) -> u64| {
        sites
            .iter()
            .map(|(allocated, _)| field(allocated))
            .fold(0, u64::saturating_add)
    };
    page.heading("Heap")?;
    let (count, bytes, unfreed) = (
        units::count(sum(|site| site.count)),
        units::bytes(sum(|site| site.bytes)),
        units::bytes(sum(|site| site.unfreed_bytes)),
    );
    let (peak, when) = (
        units::bytes(largest.peak_bytes),
        units::seconds(largest.peak_time.0),
    );
    page.paragraph("  ", &format!("{count} allocations of {bytes} in all; {unfreed} never freed. The largest heap peaked at {peak}, after {when}."))?;
    sites.sort_by_key(|(allocated, _)| std::cmp::Reverse((allocated.peak_bytes, allocated.bytes)));
    let row = |(allocated, object): &(memprof_profile::Allocated, &memprof_profile::Object)| {
        vec![
            units::bytes(allocated.peak_bytes),
            units::count(allocated.count),
            units::bytes(allocated.unfreed_bytes),
            object.name.to_string(),
        ]
    };
    page.table(
        &["at peak", "allocations", "unfreed", "site"],
        sites.iter().take(HEAP_SITES).map(row).collect(),
    )
}

fn counters(report: &Report, page: &mut Page) -> io::Result<()> {
    let row = |counter: &crate::series::Counter| {
        let rates: Vec<f64> = counter.rates.iter().filter_map(|(_, rate)| *rate).collect();
        let format = |rate: f64| match (rates.is_empty(), counter.name.ends_with("bytes")) {
            (true, _) => "absent".into(),
            (false, true) => units::bytes(rate as u64),
            (false, false) => units::count(rate as u64),
        };
        let scope = counter.socket.map_or("this program".into(), |socket| {
            format!("all of socket {socket}")
        });
        let name = format!(
            "{} ({scope}{})",
            counter.name,
            if counter.scaled { ", scaled" } else { "" }
        );
        vec![
            format(rates.iter().sum::<f64>() / rates.len() as f64),
            format(rates.iter().copied().fold(0.0, f64::max)),
            name,
        ]
    };
    let rows: Vec<_> = report.counters().iter().map(row).collect();
    if rows.is_empty() {
        Ok(())
    } else {
        page.heading("Counters, each second")
            .and_then(|()| page.table(&["mean", "highest", "counter"], rows))
    }
}
