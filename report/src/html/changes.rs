//! What has changed since another recording, and what would change with less DRAM.

use super::code::{CodeTable, bytes_of_text, shortened};
use super::flames::FlameBoxes;
use super::positions::Positions;
use crate::diff::{Diff, DiffSide};
use crate::report::Report;
use crate::tiering::Tiering;
use crate::wording::{self, names};
use memprof_analysis::diff::ObjectState;
use memprof_profile::{Places, Profile};
use serde::Serialize;

/// A row takes about this many bytes of JSON, besides its name.
const BYTES_OF_A_ROW: usize = 280;
/// This many rows are kept, however little room there is.
const FEWEST_ROWS: usize = 500;

/// The result of `--diff`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DiffData {
    before: DiffRun,
    after: DiffRun,
    headline: String,
    /// What has become of the findings.
    conclusion: String,
    /// The places are predicted, and not measured.
    is_predicted: bool,
    warnings: Vec<String>,
    findings: Vec<FindingFateData>,
    /// The objects, the greatest change first.
    rows: Vec<DiffRow>,
    row_count: usize,
    flame_title: &'static str,
    flame_unit: &'static str,
    /// The earlier run's weights are multiplied by this to compare them with the later's.
    scale: f64,
}

/// One of the two runs.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct DiffRun {
    name: String,
    headline: String,
    times: String,
    non_local: Option<f64>,
    boxes: FlameBoxes,
    /// The other run's own weight for each box.
    other_totals: Vec<u64>,
}

/// A finding of either run.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FindingFateData {
    pattern: &'static str,
    title: String,
    is_predicted: bool,
    fate: &'static str,
}

/// One object in both runs.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct DiffRow {
    name: String,
    /// Its id in the later run.
    id: Option<String>,
    before: Option<DiffState>,
    after: Option<DiffState>,
    is_significant: bool,
    has_other_bytes: bool,
}

/// One object in one run.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct DiffState {
    samples: u64,
    non_local: Option<f64>,
    bytes: Option<u64>,
    faults: Option<u64>,
    pattern: Option<&'static str>,
}

impl DiffData {
    /// `report` is that of the later run. It has no rows yet.
    pub fn new(
        report: &Report,
        diff: &Diff,
        positions: &Positions,
        code: &mut CodeTable,
    ) -> DiffData {
        let changes = &diff.changes;
        let mut findings = Vec::new();
        for change in &diff.findings {
            findings.push(FindingFateData {
                pattern: change.pattern,
                title: shortened(&change.title),
                is_predicted: change.is_predicted,
                fate: wording::changes::fate(change.fate),
            });
        }

        let boxes_before = FlameBoxes::unlinked(&diff.before.flame);
        let boxes_after = FlameBoxes::linked(&diff.after.flame, report, positions, code);
        DiffData {
            before: run(&diff.before, changes.places_before, boxes_before),
            after: run(&diff.after, changes.places_after, boxes_after),
            headline: wording::changes::headline(changes),
            conclusion: wording::changes::conclusion(&diff.findings),
            is_predicted: changes.is_predicted,
            warnings: diff.warnings.clone(),
            findings,
            rows: Vec::new(),
            row_count: changes.objects.len(),
            flame_title: diff.metric.title(),
            flame_unit: diff.metric.unit(),
            scale: diff.scale,
        }
    }

    /// Adds the objects' rows, for as long as `code` has room.
    pub fn add_rows(&mut self, diff: &Diff, code: &mut CodeTable) {
        for change in &diff.changes.objects {
            if self.rows.len() >= FEWEST_ROWS && !code.has_room() {
                break;
            }
            let name = shortened(&change.name);
            code.bytes += BYTES_OF_A_ROW + bytes_of_text(&name);
            self.rows.push(DiffRow {
                name,
                id: change.after.as_ref().map(|state| state.id.clone()),
                before: change.before.as_ref().map(state),
                after: change.after.as_ref().map(state),
                is_significant: change.is_significant,
                has_other_bytes: change.has_other_bytes(),
            });
        }
    }
}

fn run(side: &DiffSide, places: Places, boxes: FlameBoxes) -> DiffRun {
    DiffRun {
        name: shortened(&side.name),
        headline: side.headline.clone(),
        times: side.times.clone(),
        non_local: places.non_local_share_if_known(),
        boxes,
        other_totals: side.other_totals.clone(),
    }
}

fn state(state: &ObjectState) -> DiffState {
    DiffState {
        samples: state.samples,
        non_local: state.places.non_local_share_if_known(),
        bytes: state.bytes,
        faults: state.minor_faults,
        pattern: (state.samples > 0).then(|| names::pattern(state.pattern)),
    }
}

/// The result of `--fast-capacity`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TieringData {
    answer: String,
    points: Vec<CapacityData>,
    notes: Vec<String>,
}

/// What is predicted for one limit on DRAM.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct CapacityData {
    capacity: u64,
    /// The share of the accesses that stays in DRAM under a plan, unless no plan fits.
    fast_share: Option<f64>,
    slow_bytes: u64,
    /// The same two figures if single pages move.
    fast_share_by_page: f64,
    slow_bytes_by_page: u64,
}

impl TieringData {
    /// Describes each limit that was asked for.
    pub fn new(profile: &Profile, tiering: &Tiering) -> TieringData {
        let mut points = Vec::new();
        for point in &tiering.points {
            points.push(CapacityData {
                capacity: point.fast_capacity,
                fast_share: point.fits.then_some(point.predicted_fast_share),
                slow_bytes: point.slow_bytes,
                fast_share_by_page: point.by_page.predicted_fast_share,
                slow_bytes_by_page: point.by_page.slow_bytes,
            });
        }
        TieringData {
            answer: wording::tiering::answer(tiering),
            points,
            notes: wording::tiering::notes(profile, tiering),
        }
    }
}
