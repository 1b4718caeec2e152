//! What the page says of the samples on one object.

use super::code::{CodeTable, shortened};
use crate::report::Report;
use crate::wording::terms;
use memprof_analysis::counting::count_distinct;
use memprof_analysis::fields::{FieldUse, ObjectFields};
use memprof_analysis::ranks::parts_by_rank;
use memprof_profile::{HardwareTally, ObjectIndex, Profile};
use serde::Serialize;

/// The page has at most this many rows for the ranks' parts of objects, the most costly first.
const MOST_RANK_PARTS: usize = 20_000;
/// A type with more fields than this is shown with only the busiest of those that have samples.
const MOST_FIELDS: usize = 100;
const LINES_OF_A_FIELD: usize = 3;

/// The totals of an object's samples.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UsageData {
    /// Its samples that were local, remote, tiered, cached and unknown.
    places: [u64; 5],
    /// The same on the imagined nodes, where what placement cannot change counts as cached.
    predicted_places: Option<[u64; 5]>,
    /// The nanoseconds stalled, or the cycles of latency, on memory that was not local.
    cost: u64,
    write_share: Option<f64>,
    /// How many threads have a kept sample on it.
    thread_count: usize,
    /// How many of its blocks have one.
    block_count: usize,
    smallest_block: u64,
    largest_block: u64,
    /// What the hardware said of the accesses that `places` counts.
    hardware: Option<HardwareData>,
    /// What it said of the stores that are counted apart.
    stores: Option<HardwareData>,
    /// How many of those were to a page that is not local, and not known to hit a cache.
    far_stores: u64,
    fields: Option<FieldsData>,
    ranks: Option<Vec<RankPartData>>,
}

/// What served some loads or some stores, and how long they took.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct HardwareData {
    levels: Vec<LevelData>,
    hitm: u64,
    tlb_misses: u64,
    /// The cycles that 50%, 90% and 99% of them did not exceed.
    latency: Option<[u32; 3]>,
}

/// One level of memory.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LevelData {
    name: &'static str,
    meaning: &'static str,
    samples: u64,
}

/// An object's samples by field.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FieldsData {
    shown: Vec<FieldData>,
    /// How many fields the type has.
    count: usize,
    /// The samples on no known field.
    elsewhere: u64,
}

/// One field, summed over all the elements.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FieldData {
    name: String,
    offset: u64,
    /// It is 0 for a field that takes the rest of the block.
    size: u64,
    samples: u64,
    writes: u64,
    /// The frames that use it most.
    lines: Vec<u32>,
    line_count: usize,
}

/// One rank's part of an object.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RankPartData {
    rank: u32,
    bytes: Option<u64>,
    places: [u64; 5],
}

impl UsageData {
    /// `position` is the object's on the page. An object with no samples has no usage.
    pub fn new(
        report: &Report,
        index: ObjectIndex,
        position: usize,
        code: &mut CodeTable,
    ) -> Option<UsageData> {
        let profile = report.profile;
        let analysis = &report.analysis;
        let tally = report.tally(index);
        if tally.samples == 0 {
            return None;
        }

        let samples = analysis.samples_of(index);
        let sizes = samples
            .iter()
            .map(|sample| profile.instance_of(sample).size);
        let predicted = analysis.predicted.as_ref();
        let has_room_for_ranks = (position + 1) * profile.runs.len() <= MOST_RANK_PARTS;
        Some(UsageData {
            places: tally.places.counts(),
            predicted_places: predicted
                .map(|predicted| predicted.verdict(index).headline_places().counts()),
            cost: analysis.cost(index),
            write_share: tally.write_share(profile),
            thread_count: count_distinct(samples.iter().map(|sample| sample.thread)),
            block_count: count_distinct(samples.iter().map(|sample| sample.instance)),
            smallest_block: sizes.clone().min().unwrap_or(0),
            largest_block: sizes.max().unwrap_or(0),
            hardware: tally.hardware.as_deref().map(hardware),
            stores: tally.stores.as_deref().map(hardware),
            far_stores: tally.far_stores,
            fields: ObjectFields::of(profile, index, samples).map(|found| fields(found, code)),
            ranks: has_room_for_ranks
                .then(|| rank_parts(profile, index))
                .flatten(),
        })
    }
}

fn hardware(tally: &HardwareTally) -> HardwareData {
    let mut levels = Vec::new();
    for (level, samples) in tally.levels().filter(|&(_, samples)| samples > 0) {
        levels.push(LevelData {
            name: level.name(),
            meaning: terms::level(level),
            samples,
        });
    }
    let percentile = |percent| tally.latency.percentile(percent);
    let latency = || Some([percentile(50)?, percentile(90)?, percentile(99)?]);
    HardwareData {
        levels,
        hitm: tally.hitm,
        tlb_misses: tally.tlb_misses,
        latency: latency(),
    }
}

fn fields(mut found: ObjectFields, code: &mut CodeTable) -> FieldsData {
    let count = found.fields.len();
    if count > MOST_FIELDS {
        found.fields.retain(|used| used.samples > 0);
        found
            .fields
            .sort_by_key(|used| std::cmp::Reverse(used.samples));
        found.fields.truncate(MOST_FIELDS);
        found.fields.sort_by_key(|used| used.field.offset);
    }
    FieldsData {
        shown: found
            .fields
            .into_iter()
            .map(|used| field(used, code))
            .collect(),
        count,
        elsewhere: found.elsewhere,
    }
}

fn field(used: FieldUse, code: &mut CodeTable) -> FieldData {
    let lines = used.lines.by_frequency();
    let busiest = lines.iter().take(LINES_OF_A_FIELD);
    FieldData {
        name: shortened(&used.field.name),
        offset: used.field.offset,
        size: used.field.size,
        samples: used.samples,
        writes: used.writes,
        lines: code.frame_list(busiest.map(|&(frame, _)| frame)),
        line_count: lines.len(),
    }
}

fn rank_parts(profile: &Profile, index: ObjectIndex) -> Option<Vec<RankPartData>> {
    let mut parts = Vec::new();
    for part in parts_by_rank(profile, index)? {
        parts.push(RankPartData {
            rank: part.rank,
            bytes: part.bytes,
            places: part.places.counts(),
        });
    }
    Some(parts)
}
