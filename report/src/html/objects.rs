//! Chooses the objects that the page shows, and gathers what it says of each.
//!
//! An object is a variable, or all the *blocks* that one call stack allocates; a sample's
//! `instance` says which block it fell on. A long run keeps only some samples, and each one's
//! `weight` is how many it stands for.

use super::charts::latency_over_time;
use super::source_lines::{SourceLines, shortened};
use super::threads::ShownThreads;
use crate::report::Report;
use crate::series::TIME_BINS;
use crate::{json, wording};
use memprof_analysis::counting::{count_distinct, saturating_sum};
use memprof_analysis::diagnosis::{Verdict, accessing_lines, first_touch_lines};
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{Allocated, ObjectIndex, ObjectKind, Profile, Sample};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The page shows this many of the most costly objects, and as many of those in findings.
const COSTLIEST_OBJECTS: usize = 1000;
/// It also shows this many of the heap's leading objects, by each of three measures.
const LEADING_HEAP_OBJECTS: usize = 100;
/// This many of the most costly objects get maps of who used which part when.
const MAPPED_OBJECTS: usize = 60;
/// A map has at most this many dots.
const DOTS_IN_A_MAP: u64 = 2500;
/// An object's allocating stack has at most this many frames.
const STACK_FRAMES: usize = 24;
/// An object lists this many of the lines that first touched it.
const FIRST_TOUCH_LINES: usize = 5;
/// An object lists this many of the lines that access it.
const ACCESSING_LINES: usize = 6;

/// Returns the most costly objects, those in findings, and the heap's leaders, in order of cost.
pub fn choose(report: &Report) -> Vec<ObjectIndex> {
    let findings = report
        .analysis
        .diagnoses()
        .flat_map(|diagnosis| &diagnosis.findings);
    let in_findings = findings.flat_map(|finding| &finding.objects);

    let mut chosen: BTreeSet<ObjectIndex> = BTreeSet::new();
    chosen.extend(in_findings.take(COSTLIEST_OBJECTS));
    chosen.extend(report.ranking.iter().take(COSTLIEST_OBJECTS));
    chosen.extend(leaders_of_the_heap(report));

    let ranking = report.ranking.iter().copied();
    ranking.filter(|index| chosen.contains(index)).collect()
}

/// Returns the heap objects with the most allocations, bytes at the peak, and bytes never freed.
fn leaders_of_the_heap(report: &Report) -> Vec<ObjectIndex> {
    let objects = &report.profile.objects;
    let mut heap = report.ranking.clone();
    heap.retain(|&index| {
        objects[index].kind == ObjectKind::Heap && objects[index].allocated.is_some()
    });

    let measures: [fn(Allocated) -> u64; 3] = [
        |allocated| allocated.count,
        |allocated| allocated.peak_bytes,
        |allocated| allocated.unfreed_bytes,
    ];
    let mut leaders = Vec::new();
    for measure in measures {
        heap.sort_by_cached_key(|&index| Reverse(objects[index].allocated.map_or(0, measure)));
        leaders.extend(heap.iter().take(LEADING_HEAP_OBJECTS));
    }
    leaders
}

/// Lists what the page says of each of the chosen objects.
pub fn describe(
    report: &Report,
    chosen: &[ObjectIndex],
    threads: &ShownThreads,
    lines: &mut SourceLines,
) -> Value {
    let mut list = Vec::new();
    for (position, &index) in chosen.iter().enumerate() {
        let mut fields = facts(report, index);
        add_code(report, index, lines, &mut fields);

        let samples = report.analysis.samples_of(index);
        if position < MAPPED_OBJECTS && !samples.is_empty() {
            fields["maps"] = maps(report, samples, threads);
            fields["fields"] = json!(wording::fields::section(report, index));
        }
        list.push(fields);
    }
    list.into()
}

/// Returns the object's JSON, with its long parts cut down or put into words.
fn facts(report: &Report, index: ObjectIndex) -> Value {
    let profile = report.profile;
    let analysis = &report.analysis;
    let predicted = analysis
        .predicted
        .as_ref()
        .map(|predicted| predicted.verdict(index));

    let mut fields = json::object(report, index);
    fields["name"] = shortened(&profile.title_of(index)).into();
    fields["variable"] = Value::Null;
    let places = report.tally(index).places;
    fields["unknown"] = places.unknown.into();
    fields["placed"] = places.placed().into();
    let contents = wording::fields::contents(profile, index);
    fields["type"] = contents.map(|text| shortened(&text)).into();
    // The page shows advice with the findings.
    fields["advice"] = Value::Null;
    let resident = profile.objects[index].resident.as_ref();
    fields["resident_by_node"] = resident
        .map(|resident| wording::residency::of_object(profile, resident))
        .into();
    fields["predicted"] = predicted.map(prediction).into();
    fields["page_moves"] = PageMoves::of(profile, index)
        .map(wording::moves::routes)
        .into();
    fields["residency"] = wording::names::residency(analysis.measured.verdict(index)).into();
    fields
}

fn prediction(verdict: &Verdict) -> Value {
    json!({"remote": verdict.places.remote, "pattern": wording::names::pattern(verdict.pattern)})
}

/// Adds the lines that allocate, first touch and access an object.
fn add_code(report: &Report, index: ObjectIndex, lines: &mut SourceLines, fields: &mut Value) {
    let profile = report.profile;
    let samples = report.analysis.samples_of(index);

    let stack = profile.stacks.frame_ids(profile.objects[index].stack);
    fields["stack"] = lines.numbers(stack, STACK_FRAMES).into();

    let first_touches = first_touch_lines(profile, index, samples.iter().copied());
    fields["firstTouchedAt"] = lines.numbers(first_touches, FIRST_TOUCH_LINES).into();

    let mut accessed_at = Vec::new();
    let busiest_lines = accessing_lines(profile, samples).by_frequency();
    for (frame, weight) in busiest_lines.into_iter().take(ACCESSING_LINES) {
        accessed_at.push(json!([lines.number(frame), weight]));
    }
    fields["accessedAt"] = accessed_at.into();
}

/// Returns the data for the pictures of one object, from its kept samples.
fn maps(report: &Report, samples: &[&Sample], threads: &ShownThreads) -> Value {
    let profile = report.profile;
    let largest_block = samples
        .iter()
        .map(|sample| profile.instance_of(sample).size)
        .max();
    let mut maps = json!({
        "blockBytes": largest_block,
        "blocks": count_distinct(samples.iter().map(|sample| sample.instance)),
        "homes": page_nodes_over_time(report, samples),
        "latency": latency_over_time(report, samples.iter().copied()),
    });
    // The dots are moved in, because `json!` would copy them.
    maps["dots"] = dots(profile, samples, threads).into();
    maps
}

/// Lists each node that had the samples' pages, with its samples in each equal part of the run.
fn page_nodes_over_time(report: &Report, samples: &[&Sample]) -> Vec<Value> {
    let mut bins_by_node = BTreeMap::new();
    for sample in samples {
        let bins = bins_by_node
            .entry(sample.page_node)
            .or_insert_with(|| vec![0; TIME_BINS]);
        bins[report.time_bin(sample.time)] += sample.weight;
    }
    bins_by_node
        .into_iter()
        .map(|(node, bins)| json!([node, bins]))
        .collect()
}

/// Picks samples at even steps of weight, so that each dot stands for about as many as any other.
fn dots(profile: &Profile, samples: &[&Sample], threads: &ShownThreads) -> Vec<Value> {
    let all_weight = saturating_sum(samples.iter().map(|sample| sample.weight));
    let step = all_weight.div_ceil(DOTS_IN_A_MAP);

    let mut dots = Vec::new();
    let mut weight_so_far = 0;
    let mut next_dot_at = 0;
    // A gather or scatter is not exact: its address is only the array's base.
    for sample in samples.iter().filter(|sample| sample.is_exact) {
        weight_so_far += sample.weight;
        if weight_so_far > next_dot_at {
            dots.push(dot(profile, sample, threads));
            next_dot_at = weight_so_far.next_multiple_of(step);
        }
    }
    dots
}

/// A dot is a time and an offset, both in thousandths, its thread's row, its CPU's node, and 1 for
/// a write.
fn dot(profile: &Profile, sample: &Sample, threads: &ShownThreads) -> Value {
    let block = profile.instance_of(sample);
    let offset = sample.address.0.wrapping_sub(block.start.0);
    json!([
        thousandths(sample.time.0, profile.duration.0),
        thousandths(offset, block.size),
        threads.row_of(sample.thread),
        sample.cpu_node,
        u8::from(sample.write)
    ])
}

/// Returns a number from 0 to 999.
fn thousandths(part: u64, whole: u64) -> u32 {
    let share = part as f64 / whole.max(1) as f64;
    (share * 1000.0).min(999.0) as u32
}
