//! Writes the JSON document as a whole: the facts about the run, and then each object.

use super::{changes, findings, kernel, machine, object, ranks};
use crate::report::Report;
use crate::wording;
use memprof_analysis::diagnosis::Diagnosis;
use memprof_profile::SampledTime;
use memprof_profile::{HardwareTally, Process, Profile};
use serde_json::{Value, json};
use std::io::{self, Write};

/// This changes only if a field is ever removed or renamed.
const SCHEMA: u32 = 1;

/// Writes the report as one JSON document, with at most [`Report::object_limit`] objects.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    // There can be a million objects, so the rest is left open and they are written one at a time.
    let head = format!("{:#}", all_but_objects(report));
    let open_head = head.strip_suffix("\n}").unwrap_or(&head);
    write!(out, "{open_head},\n  \"objects\": [")?;

    let limit = report.object_limit.unwrap_or(usize::MAX);
    let mut separator = "";
    for &index in report.ranking.iter().take(limit) {
        write!(
            out,
            "{separator}\n    {}",
            object::object_in_full(report, index)
        )?;
        separator = ",";
    }
    writeln!(out, "\n  ]\n}}")
}

fn all_but_objects(report: &Report) -> Value {
    let profile = report.profile;
    let analysis = &report.analysis;
    let first_run = profile.runs.first();
    json!({
        "schema": SCHEMA,
        "source": report.source_name(),
        "complete": profile.complete,
        "warnings": profile.warnings,
        "method": wording::method::notes(report),
        "filter": report.filter_flags,
        "verdict": findings::verdict(report),
        "duration_ns": profile.duration,
        "nodes": machine::nodes(profile),
        "processes": processes(profile),
        "threads": threads(report),
        "phases": phases(profile),
        "samples": samples(report),
        "cost_unit": cost_unit(report),
        "matrix": machine::matrix(report),
        "counters": machine::counters(report),
        "findings": findings::list(profile, &analysis.measured),
        "cache_lines": super::layout::cache_lines(report),
        "undecided": findings::undecided(profile, &analysis.measured),
        "predicted": analysis.predicted.as_ref().map(|found| prediction(profile, found)),
        "resident": machine::resident(profile),
        "tiering": report.tiering.as_ref().map(changes::tiering),
        "attached": first_run.and_then(|run| run.setup.attached.as_ref()),
        "faults": kernel::faults(report),
        "balancing": kernel::balancing(profile, &report.balancing),
        "job": report.ranks().map(|ranks| ranks::job(profile, ranks)),
        "diff": report.diff.as_ref().map(changes::diff),
    })
}

/// Returns the name of the unit that objects' costs are in.
fn cost_unit(report: &Report) -> &'static str {
    if report.has_hardware_samples() {
        "latency-cycles"
    } else {
        "cpu-ns"
    }
}

/// Returns the phases that the program named.
fn phases(profile: &Profile) -> Vec<Value> {
    let phases = profile.phases.iter();
    phases
        .map(|phase| json!({"start_ns": phase.start, "name": phase.name}))
        .collect()
}

/// A process is not listed if the filter leaves it out, or if it only forked and went on to exec.
fn processes(profile: &Profile) -> Vec<Value> {
    let listed = profile.processes.iter().filter(|process| process.is_listed);
    listed.map(|listed| process(profile, listed)).collect()
}

fn process(profile: &Profile, process: &Process) -> Value {
    let setup = &profile.runs[process.run].setup;
    json!({
        "host": setup.host,
        "pid": process.pid,
        "command": process.command,
        "program": process.program,
        "rank": setup.rank,
        "user_ns": process.usage.map(|usage| usage.user_ns),
        "kernel_ns": process.usage.map(|usage| usage.kernel_ns),
        // A process is tracked if its heap blocks were seen.
        "peak_heap_bytes": process.tracked.then_some(process.peak_bytes),
    })
}

/// Lists the threads that were sampled.
fn threads(report: &Report) -> Vec<Value> {
    let profile = report.profile;
    let knows_balancer_moves = report.balancing.knows_thread_moves();
    let mut threads = Vec::new();
    for id in profile.thread_ids() {
        let thread = profile.thread(id);
        if thread.samples == 0 {
            continue;
        }
        threads.push(json!({
            "pid": profile.process_of(id).pid,
            "tid": thread.tid,
            "name": thread.name,
            "samples": thread.samples,
            "cpu_moves": thread.cpu_moves,
            "node_moves": thread.node_moves,
            "balancer_moves": knows_balancer_moves.then_some(thread.balancer_moves),
        }));
    }
    threads
}

/// Counts the samples by what became of them. Those that fell on an object are *attributed*, and a
/// long run *keeps* only some of those. The rest are `unmatched`. `hitm` counts those that found
/// their cache line modified by another core.
fn samples(report: &Report) -> Value {
    let profile = report.profile;
    let unmatched = &profile.unmatched;
    let mut samples = json!({
        "total": report.sample_count(),
        "attributed": profile.total.samples,
        "kept": profile.samples.len(),
        "taken": profile.weights.taken,
        "largest_weight": profile.weights.largest.max(1),
        "missed_time_share": profile.sampled_time().map(SampledTime::missed_share),
        "unattributed": unmatched.unattributed,
        "no_address": unmatched.no_address,
        "waiting": unmatched.waiting,
        "lost": unmatched.lost,
        "profiler": unmatched.profiler,
    });

    if report.has_hardware_samples() {
        let mut hardware = HardwareTally::default();
        if let Some(on_objects) = &profile.total.hardware {
            hardware.merge(on_objects);
        }
        if let Some(elsewhere) = &unmatched.hardware {
            hardware.merge(elsewhere);
        }
        samples["levels"] = object::levels(&hardware);
        samples["hitm"] = hardware.hitm.into();
        samples["stores"] = profile.total.places.stores.into();
        samples["measured"] = report.measured_accesses().into();
    }
    samples
}

fn prediction(profile: &Profile, predicted: &Diagnosis) -> Value {
    json!({
        "nodes": predicted.nodes,
        "assumption": wording::diagnosis::assumption_of(profile, predicted),
        "local": predicted.places.local,
        "remote": predicted.places.remote,
        "findings": findings::list(profile, predicted),
        "undecided": findings::undecided(profile, predicted),
    })
}
