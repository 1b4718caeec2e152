//! Writes one object as JSON.
//!
//! An object is a variable, or all the blocks that one call stack allocates. A field that was not
//! measured, or does not apply to its kind, is `null` and never 0.

use super::values::{frames, with_places};
use super::{findings, kernel, layout, machine, ranks};
use crate::report::Report;
use crate::wording::names;
use memprof_analysis::diagnosis::Diagnosis;
use memprof_analysis::kernel::faults;
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{
    HardwareTally, LatencyHistogram, Object, ObjectIndex, ObjectKind, Profile, Resident, Tally,
};
use memprof_trace::sample::{MemoryLevel, Source};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Describes an object, with its call stack, its fields, and each MPI rank's part of it.
pub fn object_in_full(report: &Report, index: ObjectIndex) -> Value {
    let profile = report.profile;
    let stack = profile.objects[index].stack;
    let mut fields = object(report, index);
    fields["stack"] = frames(profile, profile.stacks.frame_ids(stack));
    fields["fields"] = layout::fields(report, index).into();
    fields["ranks"] = ranks::parts(profile, index).into();
    fields
}

/// Describes an object, but leaves `stack`, `fields` and `ranks` empty, since they can be long.
pub fn object(report: &Report, index: ObjectIndex) -> Value {
    let profile = report.profile;
    let object = &profile.objects[index];
    let tally = object.tally();
    let hardware = tally.hardware.as_deref();
    let faults = object.faults();
    let measured = &report.analysis.measured;
    let verdict = measured.verdict(index);
    let predicted = report.analysis.predicted.as_ref();

    let has_accesses = profile
        .runs
        .iter()
        .any(|run| run.setup.source != Source::None);
    // Only a timer's samples count as stalled, which means that the thread was waiting for memory.
    let is_timed = has_accesses && !report.has_hardware_samples();
    let can_be_freed = !matches!(object.kind, ObjectKind::Static | ObjectKind::Binary);
    let freeable = object.allocated.filter(|_| can_be_freed);
    let on_heap = object.allocated.filter(|_| object.kind == ObjectKind::Heap);

    let fields = json!({
        "id": object.id_text(),
        "name": profile.name_of(index),
        "variable": object.variable(),
        "type": profile.type_of(index).map(|element| &element.name),
        "fields": null,
        "kind": object.kind,
        "stack": [],
        "allocations": object.allocated.map(|allocated| allocated.count),
        "bytes": object.allocated.map(|allocated| allocated.bytes),
        "unfreed_bytes": freeable.map(|allocated| allocated.unfreed_bytes),
        "peak_bytes": on_heap.map(|allocated| allocated.peak_bytes),
        "lifetimes": freeable.map(|allocated| allocated.lifetimes),
        "samples": tally.samples,
        "stalled": is_timed.then_some(tally.stalled),
        "cost": has_accesses.then_some(report.analysis.cost(index)),
        "write_share": tally.write_share(profile),
        "stores": stores(tally),
        "levels": hardware.map(levels),
        "latency": hardware.and_then(|hardware| latency(&hardware.latency)),
        "hitm": hardware.map(|hardware| hardware.hitm),
        "tlb_misses": hardware.map(|hardware| hardware.tlb_misses),
        "minor_faults": report.has_faults().then_some(faults.minor),
        "major_faults": report.has_faults().then_some(faults.major),
        "system_call_faults": faults::include_system_calls(profile).then_some(faults.in_kernel),
        "huge_page_share": faults.huge_page_share(),
        "page_moves": PageMoves::of(profile, index).map(kernel::page_moves),
        "ranks": null,
        "pattern": names::pattern(verdict.pattern),
        "cache_resident": verdict.cache_resident,
        "false_sharing": verdict.false_sharing,
        "advice": findings::advice(profile, measured.advice_for(index)),
        "predicted": predicted.map(|predicted| prediction(profile, predicted, index)),
    });
    with_places(with_sizes(fields, object), tally.places)
}

/// Adds how much of an object was alive, resident and in use.
fn with_sizes(mut fields: Value, object: &Object) -> Value {
    let resident = object.resident.as_deref();
    fields["live_bytes"] = object
        .allocated
        .map(|allocated| allocated.live_bytes)
        .into();
    fields["resident_bytes"] = object.resident_bytes().into();
    fields["resident_by_node"] = resident
        .map(|resident| machine::bytes_by_node(&resident.by_node))
        .into();
    fields["working_set_bytes"] = resident.and_then(Resident::working_set_bytes).into();
    fields
}

/// Counts hardware samples by the level of memory that served them.
pub fn levels(hardware: &HardwareTally) -> Value {
    let counts: BTreeMap<MemoryLevel, u64> = hardware.levels().collect();
    json!(counts)
}

/// Describes the stores that the hardware sampled, if it did.
fn stores(tally: &Tally) -> Option<Value> {
    let stores = tally.stores.as_deref()?;
    Some(json!({
        "samples": tally.places.stores,
        "to_far_pages": tally.far_stores,
        "levels": levels(stores),
        "latency": latency(&stores.latency),
        "hitm": stores.hitm,
    }))
}

/// Sums up latencies in cycles, unless none was measured.
fn latency(histogram: &LatencyHistogram) -> Option<Value> {
    Some(json!({
        "p50": histogram.percentile(50)?,
        "p90": histogram.percentile(90)?,
        "p99": histogram.percentile(99)?,
        "max": histogram.max_cycles(),
        "total": histogram.total_cycles(),
    }))
}

fn prediction(profile: &Profile, predicted: &Diagnosis, index: ObjectIndex) -> Value {
    let verdict = predicted.verdict(index);
    json!({
        "local": verdict.places.local,
        "remote": verdict.places.remote,
        "pattern": names::pattern(verdict.pattern),
        "advice": findings::advice(profile, predicted.advice_for(index)),
    })
}
