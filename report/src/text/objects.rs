//! Writes the summary's table of the most costly objects.
//!
//! A sample's *place* is where its memory was: local, remote, tiered, cached or unknown. An
//! object's cost is the waiting for its memory where that was not local.

use super::page::Page;
use crate::report::Report;
use crate::units::{self, percent};
use crate::wording::{cells, names};
use memprof_analysis::counting::share;
use memprof_analysis::diagnosis::{Diagnosis, Finding, Topic};
use memprof_profile::{ObjectIndex, Places, Tally};
use std::io;

/// The first two of [`Places::NAMES`], local and remote, have columns even if no sample went there.
const PLACES_ALWAYS_SHOWN: usize = 2;

/// Writes the `top` most costly of the sampled objects, if there are any.
pub fn write_objects(page: &mut Page, report: &Report, top: usize) -> io::Result<()> {
    let mut sampled = Vec::new();
    for &index in &report.ranking {
        if report.tally(index).samples > 0 {
            sampled.push(index);
        }
    }
    if sampled.is_empty() {
        return Ok(());
    }

    page.heading(&format!(
        "Objects, most costly first ({} of {} sampled)",
        top.min(sampled.len()),
        units::count(sampled.len() as u64)
    ))?;
    let table = ObjectTable::new(report);
    let rows = sampled.iter().take(top).map(|&index| table.row(index));
    page.table(&table.headings(), rows.collect())
}

/// The table, which has only the columns that this run has data for.
struct ObjectTable<'a> {
    report: &'a Report<'a>,
    /// These are the positions in [`Places::NAMES`] of the places that have a column.
    places: Vec<usize>,
    has_stores: bool,
    has_latency: bool,
    has_resident: bool,
    has_working_set: bool,
}

impl<'a> ObjectTable<'a> {
    fn new(report: &'a Report<'a>) -> ObjectTable<'a> {
        let total = &report.profile.total;
        let residency = report.profile.residency.as_ref();
        let mut places = Vec::new();
        for (position, samples) in total.places.counts().into_iter().enumerate() {
            if position < PLACES_ALWAYS_SHOWN || samples > 0 {
                places.push(position);
            }
        }
        ObjectTable {
            report,
            places,
            has_stores: total.places.stores > 0,
            has_latency: median_latency(total).is_some(),
            has_resident: residency.is_some(),
            has_working_set: residency.is_some_and(|residency| residency.working_set.is_some()),
        }
    }

    fn headings(&self) -> Vec<&'static str> {
        let mut headings = Vec::from_iter(self.has_stores.then_some("stores"));
        headings.push(self.report.measured_accesses());
        for &place in &self.places {
            headings.push(Places::NAMES[place]);
        }
        if self.has_latency {
            headings.push("p50 cycles");
        }
        if self.report.analysis.predicted.is_some() {
            headings.push("predicted remote");
        }
        let pattern = match self.report.analysis.predicted {
            Some(_) => "pattern (predicted)",
            None => "pattern",
        };
        headings.push("bytes");
        if self.has_resident {
            headings.push("resident");
        }
        if self.has_working_set {
            headings.push("in use");
        }
        headings.extend(["kind", pattern, "id", "name"]);
        headings
    }

    /// Names an object's first finding about who uses it, so that the table agrees with those.
    fn pattern(&self, index: ObjectIndex) -> String {
        let analysis = &self.report.analysis;
        let topic_in = |diagnosis: &Diagnosis| {
            let mut topics = diagnosis.findings_about(index).map(Finding::topic);
            topics
                .find(|&topic| topic != Topic::SparseUse)
                .map(names::topic)
        };
        if let Some(topic) = topic_in(&analysis.measured) {
            return topic.to_owned();
        }
        if let Some(topic) = analysis.predicted.as_ref().and_then(topic_in) {
            return format!("({topic})");
        }

        // The pattern of an object that lives in a cache does not matter.
        let verdict = analysis.measured.verdict(index);
        names::residency(verdict)
            .unwrap_or(names::pattern(verdict.pattern))
            .to_owned()
    }

    fn row(&self, index: ObjectIndex) -> Vec<String> {
        let analysis = &self.report.analysis;
        let object = &self.report.profile.objects[index];
        let tally = object.tally();

        let placed = tally.places.placed();
        let mut row = Vec::from_iter(self.has_stores.then(|| units::count(tally.places.stores)));
        row.push(units::count(placed));
        for &place in &self.places {
            row.push(percent(share(tally.places.counts()[place], placed)));
        }
        if self.has_latency {
            row.push(cells::or_dash(median_latency(tally)));
        }
        if let Some(predicted) = &analysis.predicted {
            let remote = predicted.verdict(index).places.remote;
            row.push(percent(share(remote, placed)));
        }

        let size = |bytes: Option<u64>| cells::or_dash(bytes.map(units::bytes));
        row.push(size(object.allocated.map(|allocated| allocated.live_bytes)));
        if self.has_resident {
            row.push(size(object.resident_bytes()));
        }
        if self.has_working_set {
            row.push(size(
                object
                    .resident
                    .as_ref()
                    .and_then(|resident| resident.working_set_bytes()),
            ));
        }
        row.extend([
            object.kind.name().to_owned(),
            self.pattern(index),
            object.id_text(),
            self.report.profile.title_of(index),
        ]);
        row
    }
}

fn median_latency(tally: &Tally) -> Option<u32> {
    tally.hardware.as_ref()?.latency.percentile(50)
}
