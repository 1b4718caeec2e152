//! Writes the summary's table of the most costly objects.
//!
//! A sample's *place* is where its memory was: local, remote, tiered, cached or unknown. An
//! object's cost is the waiting for its memory where that was not local.

use super::page::Page;
use crate::report::Report;
use crate::units::{self, percent};
use crate::wording::cells;
use crate::wording::label::ObjectLabel;
use memprof_analysis::counting::share;
use memprof_profile::{ObjectIndex, Places, Tally};
use std::io;

/// The first two of [`Places::NAMES`], local and remote, have columns even if no sample went there.
const PLACES_ALWAYS_SHOWN: usize = 2;

/// How much the table says of each object.
#[derive(Clone, Copy)]
pub enum ObjectColumns {
    /// It has only what leaves room for the whole name.
    Few,
    /// It has all that the run has data for.
    All,
}

/// Writes `top` of the sampled objects, if there are any.
pub fn write_objects(
    page: &mut Page,
    report: &Report,
    top: usize,
    columns: ObjectColumns,
) -> io::Result<()> {
    let mut sampled = Vec::new();
    for &index in &report.ranking {
        if report.tally(index).samples > 0 {
            sampled.push(index);
        }
    }
    if sampled.is_empty() {
        return Ok(());
    }

    let counts = format!(
        "{} of {} sampled",
        top.min(sampled.len()),
        units::count(sampled.len() as u64)
    );
    match columns {
        ObjectColumns::Few => {
            let (share, pattern) = match report.analysis.predicted {
                Some(_) => ("predicted remote", "pattern (predicted)"),
                None => ("not local", "pattern"),
            };
            let headings = [report.measured_accesses(), share, "bytes", pattern, "name"];
            let leading = report.leading_objects(top).into_iter();
            let rows = leading.map(|index| short_row(report, index));
            page.heading(&format!("Top objects ({counts})"))?;
            page.table(&headings, rows.collect())
        }
        ObjectColumns::All => {
            let table = ObjectTable::new(report);
            let shown = sampled.into_iter().take(top);
            page.heading(&format!("Objects, most costly first ({counts})"))?;
            page.table(
                &table.headings(),
                shown.map(|index| table.row(index)).collect(),
            )
        }
    }
}

fn short_row(report: &Report, index: ObjectIndex) -> Vec<String> {
    let object = &report.profile.objects[index];
    let verdict = report.analysis.predicted_or_measured().verdict(index);
    let live_bytes = object.allocated.map(|allocated| allocated.live_bytes);
    vec![
        units::count(object.tally().places.placed()),
        cells::not_local(verdict.headline_places()),
        cells::or_dash(live_bytes.or(object.resident_bytes()).map(units::bytes)),
        pattern(report, index),
        report.profile.title_of(index),
    ]
}

/// A predicted pattern is in brackets.
fn pattern(report: &Report, index: ObjectIndex) -> String {
    let label = ObjectLabel::of(&report.analysis, index);
    if label.is_predicted {
        format!("({})", label.name)
    } else {
        label.name.to_owned()
    }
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
            pattern(self.report, index),
            object.id_text(),
            self.report.profile.title_of(index),
        ]);
        row
    }
}

fn median_latency(tally: &Tally) -> Option<u32> {
    tally.hardware.as_ref()?.latency.percentile(50)
}
