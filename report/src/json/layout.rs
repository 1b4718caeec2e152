//! Writes the fields of objects, and the contended cache lines, as JSON.

use super::values::frames;
use crate::report::Report;
use crate::wording::names;
use memprof_analysis::diagnosis::{ContendedLine, LinePart, SharedBytes, Topic};
use memprof_analysis::fields::ObjectFields;
use memprof_profile::{ObjectIndex, Profile};
use serde_json::{Value, json};

/// Lists an object's fields, if it has any and was sampled.
pub fn fields(report: &Report, index: ObjectIndex) -> Option<Vec<Value>> {
    let found = ObjectFields::of(report.profile, index, report.analysis.samples_of(index))?;
    let mut list = Vec::new();
    for used in found.fields {
        list.push(json!({
            "name": used.field.name,
            "offset": used.field.offset,
            "size": (used.field.size > 0).then_some(used.field.size),
            "samples": used.samples,
            "writes": used.writes,
        }));
    }
    Some(list)
}

/// Lists the contended cache lines, the busiest first.
pub fn cache_lines(report: &Report) -> Vec<Value> {
    let lines = report.analysis.measured.contended_lines.iter();
    lines.map(|line| cache_line(report, line)).collect()
}

fn cache_line(report: &Report, line: &ContendedLine) -> Value {
    let profile = report.profile;
    let topic = match line.bytes {
        SharedBytes::Different => Topic::FalseSharing,
        SharedBytes::Same => Topic::TrueSharing,
    };
    let parts: Vec<Value> = line.parts.iter().map(|used| part(profile, used)).collect();
    json!({
        "pid": profile.processes[line.process.index()].pid,
        "address": format!("{:#x}", line.address.0),
        "pattern": names::topic(topic),
        "samples": line.total().all(),
        "handovers": line.handovers,
        "hitm": report.has_hardware_samples().then(|| line.total().hitm),
        "parts": parts,
    })
}

fn part(profile: &Profile, part: &LinePart) -> Value {
    let mut uses = Vec::new();
    for (&(thread, code), counts) in &part.uses {
        uses.push(json!({
            "tid": profile.thread(thread).tid,
            "at": frames(profile, code).get(0),
            "reads": counts.reads,
            "writes": counts.writes,
            "spins": counts.spins,
        }));
    }
    let place = part.place.as_ref();
    json!({
        "offset": part.offset,
        "object": profile.objects[part.object].id_text(),
        "element": place.map(|place| place.element),
        "field": place.and_then(|place| Some(&place.field.as_ref()?.name)),
        "uses": uses,
    })
}
