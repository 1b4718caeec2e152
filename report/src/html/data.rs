//! Gathers the data that the page's script draws.

use super::source_lines::{SourceLines, shortened};
use super::threads::ShownThreads;
use super::{charts, objects};
use crate::diff::Diff;
use crate::report::Report;
use crate::tiering::Tiering;
use crate::{json, wording};
use memprof_analysis::diagnosis::{Diagnosis, Finding};
use memprof_profile::Profile;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// A list that has no limit of its own is cut to this many entries.
const LISTED: usize = 200;
const CACHE_LINES_SHOWN: usize = 20;
/// A comparison with another run shows this many call stacks.
const COMPARED_STACKS: usize = 400;
/// Each of those stacks has at most this many frames.
const COMPARED_FRAMES: usize = 96;

/// Returns everything that the page shows.
pub fn page_data(report: &Report) -> Value {
    let profile = report.profile;
    let analysis = &report.analysis;
    let contended = &analysis.measured.contended_lines;
    let threads = ShownThreads::new(profile);
    let shown_objects = objects::choose(report);

    let mut lines = SourceLines::default();
    let objects = objects::describe(report, &shown_objects, &threads, &mut lines);
    let measured = diagnosis(report, &analysis.measured, &mut lines);
    let predicted = analysis
        .predicted
        .as_ref()
        .map(|predicted| diagnosis(report, predicted, &mut lines));

    let mut data = json!({
        "title": shortened(&wording::overview::title(profile)),
        "headline": wording::overview::headline(report),
        "complete": profile.complete,
        "warnings": first_listed(&profile.warnings),
        "method": wording::method::notes(report),
        "seconds": profile.duration.0 as f64 / 1e9,
        "nodes": json::machine::nodes(profile),
        "matrix": json::machine::matrix(report),
        "phases": first_listed(&json::phases(profile)),
        "accesses": report.measured_accesses(),
        "counters": charts::counters(report, LISTED),
        "costUnit": json::cost_unit(report),
        "measured": measured,
        "predicted": predicted,
        "objectCount": report.ranking.len(),
        "threads": threads.timelines(report, &shown_objects),
        "threadCount": threads.sampled_count,
        "overTime": charts::places_over_time(report),
        "heap": report.heap_over_time(),
        "latency": charts::latency_over_time(report, profile.samples.iter()),
        "tiering": report.tiering.as_ref().map(|each| tiering(report.profile, each)),
        "diff": report.diff.as_ref().map(diff),
        "faults": json::kernel::faults(report),
        "cacheLines": wording::sharing::section(profile, contended, CACHE_LINES_SHOWN),
        "kernel": wording::kernel_sections(report),
        "ranks": report.ranks().map(|ranks| wording::ranks::section(profile, ranks)),
    });

    // These are the large parts. They are moved in, because `json!` would copy them.
    data["objects"] = objects;
    data["flames"] = charts::flames(report);
    data["lines"] = lines.to_json(profile);
    data
}

fn first_listed<T>(list: &[T]) -> &[T] {
    &list[..list.len().min(LISTED)]
}

fn diagnosis(report: &Report, diagnosis: &Diagnosis, lines: &mut SourceLines) -> Value {
    let mut findings = Vec::new();
    for each in first_listed(&diagnosis.findings) {
        findings.push(finding(report.profile, diagnosis, each, lines));
    }
    json!({
        "nodes": diagnosis.nodes,
        "assumption": wording::diagnosis::assumption_of(report.profile, diagnosis),
        "allClear": wording::diagnosis::no_findings(report, diagnosis.why_no_findings()),
        "shortage": wording::diagnosis::shortage_of(report.profile, diagnosis),
        "places": diagnosis.places.counts(),
        "findings": findings,
    })
}

fn finding(
    profile: &Profile,
    diagnosis: &Diagnosis,
    finding: &Finding,
    lines: &mut SourceLines,
) -> Value {
    let allocated_at = lines.numbers(finding.allocated_at.iter().copied(), LISTED);
    let first_touched_at = lines.numbers(finding.first_touched_at.iter().copied(), LISTED);
    json!({
        "pattern": wording::names::topic(finding.topic()),
        "text": wording::findings::text(profile, diagnosis, finding),
        "evidence": wording::findings::evidence(profile, diagnosis, finding),
        "advice": json::findings::advice(profile, &finding.advice),
        "outlook": wording::outlook::text(profile, finding),
        "phases": wording::outlook::phase_names(profile, finding),
        "objects": json::findings::object_ids(profile, first_listed(&finding.objects)),
        "allocatedAt": allocated_at,
        "firstTouchedAt": first_touched_at,
        "accessedBy": finding.accessed_by,
    })
}

fn tiering(profile: &memprof_profile::Profile, tiering: &Tiering) -> Value {
    json!({
        "points": json::changes::capacity_points(&tiering.points),
        "caveat": wording::tiering::notes(profile, tiering).join(" "),
    })
}

fn diff(diff: &Diff) -> Value {
    let most_changed = first_listed(&diff.changes.objects).iter();
    let objects: Vec<Value> = most_changed.map(json::changes::object_change).collect();
    json!({
        "headline": wording::changes::headline(&diff.changes),
        "warnings": diff.warnings,
        "objects": objects,
        "title": diff.metric.title(),
        "unit": diff.metric.unit(),
        "stacks": heaviest_stacks(diff),
    })
}

/// Lists each stack as its frames, and then its weights before and after.
fn heaviest_stacks(diff: &Diff) -> Vec<Value> {
    let mut stacks: Vec<_> = diff.stacks.iter().collect();
    stacks.sort_by_key(|(_, weights)| Reverse(weights.before.max(weights.after)));
    stacks.truncate(COMPARED_STACKS);

    let mut list = Vec::new();
    for (path, weights) in stacks {
        let frames: Vec<String> = path
            .split(';')
            .take(COMPARED_FRAMES)
            .map(shortened)
            .collect();
        list.push(json!([frames, [weights.before, weights.after]]));
    }
    list
}
