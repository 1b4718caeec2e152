//! What the page says of each object that it tells of in full.
//!
//! An object is a variable, or all the *blocks* that one call stack allocates.

use super::code::{CodeTable, shortened};
use super::positions::Positions;
use super::usage::UsageData;
use crate::report::Report;
use crate::wording;
use crate::wording::label::ObjectLabel;
use memprof_analysis::diagnosis::first_touch_lines;
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{Allocated, Object, ObjectIndex, ObjectKind, Resident};
use serde::Serialize;

/// One object.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ObjectData {
    id: String,
    name: String,
    kind: &'static str,
    /// What its blocks hold.
    contents: Option<String>,
    /// How it is used, unless it has neither samples nor findings.
    label: Option<ObjectLabel>,
    /// The stack that allocates it.
    stack: u32,
    /// The frame of that stack that it is named for.
    site: Option<u32>,
    first_touched_at: Vec<u32>,
    blocks: Option<BlocksData>,
    resident: Option<ResidentData>,
    faults: Option<FaultCounts>,
    /// Between which nodes its watched pages moved.
    page_moves: Option<String>,
    usage: Option<UsageData>,
}

/// The totals of an object's blocks.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct BlocksData {
    count: u64,
    bytes: u64,
    /// The most bytes that were alive at once.
    live_bytes: u64,
    /// The bytes that were alive when the heap was largest, if it is on the heap.
    peak_bytes: Option<u64>,
    /// The bytes that were never freed, if it can be freed.
    unfreed_bytes: Option<u64>,
    /// See [`usual_lifetime`].
    usual_lifetime: Option<usize>,
}

/// An object's pages, at their most.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ResidentData {
    bytes: u64,
    working_set_bytes: Option<u64>,
    /// The same in words, with the nodes.
    text: String,
}

/// An object's page faults.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FaultCounts {
    minor: u64,
    major: u64,
    huge_page_share: Option<f64>,
}

/// Lists the objects that `positions` has chosen.
pub fn list(report: &Report, positions: &Positions, code: &mut CodeTable) -> Vec<ObjectData> {
    let objects = positions.objects.iter().enumerate();
    objects
        .map(|(position, &index)| describe(report, index, position, code))
        .collect()
}

fn describe(
    report: &Report,
    index: ObjectIndex,
    position: usize,
    code: &mut CodeTable,
) -> ObjectData {
    let profile = report.profile;
    let analysis = &report.analysis;
    let object = &profile.objects[index];
    let samples = analysis.samples_of(index).iter().copied();
    let faults = object.faults();
    let has_label =
        object.tally().samples > 0 || analysis.measured.findings_about(index).next().is_some();
    let resident = |resident: &Resident| ResidentData {
        bytes: resident.bytes(),
        working_set_bytes: resident.working_set_bytes(),
        text: wording::residency::of_object(profile, resident),
    };

    ObjectData {
        id: object.id_text(),
        name: shortened(&profile.title_of(index)),
        kind: object.kind.name(),
        contents: wording::fields::contents(profile, index).map(|text| shortened(&text)),
        label: has_label.then(|| ObjectLabel::of(analysis, index)),
        stack: code.stack(object.stack),
        site: object.site.map(|site| code.frame(site)),
        first_touched_at: code.frame_list(first_touch_lines(profile, index, samples)),
        blocks: blocks(object),
        resident: object.resident.as_deref().map(resident),
        faults: report.has_faults().then(|| FaultCounts {
            minor: faults.minor,
            major: faults.major,
            huge_page_share: faults.huge_page_share(),
        }),
        page_moves: PageMoves::of(profile, index).map(wording::moves::routes),
        usage: UsageData::new(report, index, position, code),
    }
}

fn blocks(object: &Object) -> Option<BlocksData> {
    let allocated = object.allocated?;
    let can_be_freed = !matches!(object.kind, ObjectKind::Static | ObjectKind::Binary);
    Some(BlocksData {
        count: allocated.count,
        bytes: allocated.bytes,
        live_bytes: allocated.live_bytes,
        peak_bytes: (object.kind == ObjectKind::Heap).then_some(allocated.peak_bytes),
        unfreed_bytes: can_be_freed.then_some(allocated.unfreed_bytes),
        usual_lifetime: usual_lifetime(allocated),
    })
}

/// Returns the power of ten of microseconds that most of the freed blocks stayed under, unless none
/// was freed. The last stands for a second or more.
pub fn usual_lifetime(allocated: Allocated) -> Option<usize> {
    let classes = allocated.lifetimes.into_iter().enumerate();
    let (class, blocks) = classes.max_by_key(|&(_, blocks)| blocks)?;
    (blocks > 0).then_some(class)
}
