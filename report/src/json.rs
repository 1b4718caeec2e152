//! `--json`. Fields may be added, and never removed or renamed. What was not measured is `null`, never 0.

use crate::Report;
use crate::diagnosis::{Diagnosis, Finding};
use crate::kernel::{balancing, faults, moves};
use crate::ranks::{self, Ranks};
use crate::tally::Hardware;
use memprof_profile::{FrameId, ObjectIndex, ObjectKind, Profile};
use memprof_trace::sample::Source;
use memprof_trace::topology::Node;
use serde_json::{Value, json};
use std::io::{self, Write};

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    // Objects are written one by one, because there can be a million.
    let mut head = summary(report);
    head["diff"] = json!(report.diff);
    let head = format!("{head:#}");
    write!(
        out,
        "{},\n  \"objects\": [",
        head.strip_suffix("\n}").unwrap_or(&head)
    )?;
    let limit = report.object_limit.unwrap_or(usize::MAX);
    for (position, &index) in report.ranking.iter().take(limit).enumerate() {
        write!(
            out,
            "{}\n    {}",
            if position == 0 { "" } else { "," },
            object(report, index, true)
        )?;
    }
    writeln!(out, "\n  ]\n}}")
}

pub fn node(host: &str, node: &Node) -> Value {
    json!({
        "host": host, "id": node.id, "cpus": node.cpus, "kind": node.kind,
        "memory_bytes": node.memory_bytes, "tier": node.tier, "socket": node.socket, "local_memory": node.local_memory,
        "distances": node.distances.iter().map(|(id, distance)| (id.to_string(), json!(distance))).collect::<Value>(),
        "firmware": node.firmware,
    })
}

/// Everything but the objects.
pub(crate) fn summary(report: &Report) -> Value {
    let profile = report.profile;
    let mut hosts = std::collections::HashSet::new();
    let setups = profile
        .runs
        .iter()
        .map(|run| &run.setup)
        .filter(|setup| hosts.insert(&setup.host));
    let process = |process: &memprof_profile::Process| {
        json!({
            "host": profile.runs[process.run].setup.host, "pid": process.pid, "command": process.command,
            "rank": profile.runs[process.run].setup.rank,
            "user_ns": process.usage.map(|usage| usage.user_ns), "kernel_ns": process.usage.map(|usage| usage.kernel_ns),
            "peak_heap_bytes": process.tracked.then_some(process.peak_bytes),
        })
    };
    let counter = |counter: &crate::series::Counter| json!({"name": counter.name, "socket": counter.socket, "scaled": counter.scaled, "per_second": counter.rates});
    let counters: Vec<Value> = report.counters().iter().map(counter).collect();
    let prediction = |predicted: &Diagnosis| json!({"nodes": predicted.nodes, "assumption": predicted.assumption, "local": predicted.places.local, "remote": predicted.places.remote, "findings": findings(report, predicted)});
    json!({
        "schema": 1,
        "source": report.source_name(),
        "complete": profile.complete,
        "warnings": profile.warnings,
        "method": report.method(),
        "duration_ns": profile.duration,
        "nodes": setups.flat_map(|setup| setup.topology.nodes.iter().map(|each| node(&setup.host, each))).collect::<Value>(),
        "processes": profile.processes.iter().filter(|process| process.is_listed).map(process).collect::<Value>(),
        "threads": threads(report),
        "phases": profile.phases.iter().map(|phase| json!({"start_ns": phase.start, "name": phase.name})).collect::<Value>(),
        "samples": samples(report),
        "cost_unit": if report.has_hardware_samples() { "latency-cycles" } else { "cpu-ns" },
        "matrix": report.node_matrix().into_iter().map(|((from, to), samples)| json!({"from": from, "to": to, "samples": samples})).collect::<Value>(),
        "counters": (!counters.is_empty()).then_some(counters),
        "findings": findings(report, &report.measured),
        "predicted": report.predicted.as_ref().map(prediction),
        "tiering": report.tiering,
        "attached": profile.runs.first().and_then(|run| run.setup.attached.as_ref()),
        "faults": faults::json(report),
        "balancing": balancing::Summary::new(profile),
        "job": Ranks::new(report),
    })
}

fn threads(report: &Report) -> Value {
    let (profile, migrations) = (report.profile, balancing::migrations(report.profile));
    let thread = |(index, thread): (usize, &memprof_profile::Thread)| {
        let (id, [cpu_moves, node_moves]) =
            (memprof_trace::ThreadId::at(index), moves::of_thread(thread));
        json!({
            "pid": profile.process_of(id).pid,
            "tid": thread.tid,
            "name": thread.name,
            "samples": thread.samples,
            "cpu_moves": cpu_moves,
            "node_moves": node_moves,
            "balancer_moves": migrations.as_ref().and_then(|counts| counts.get(&id)),
        })
    };
    profile
        .threads
        .iter()
        .enumerate()
        .filter(|(_, thread)| !thread.samples.eq(&0))
        .map(thread)
        .collect()
}

fn samples(report: &Report) -> Value {
    let unmatched = &report.profile.unmatched;
    let mut samples = json!({
        "total": report.sample_count(), "attributed": report.total.samples, "unattributed": unmatched.unattributed,
        "no_address": unmatched.no_address, "waiting": unmatched.waiting, "lost": unmatched.lost, "profiler": unmatched.profiler,
    });
    let mut all = report.total.hardware.as_deref().cloned();
    if let Some(more) = &unmatched.hardware {
        all.get_or_insert_default().merge(more);
    }
    if let Some(hardware) = all.as_ref().map(Hardware::of) {
        (samples["levels"], samples["hitm"]) = (json!(hardware.levels), json!(hardware.hitm));
    }
    samples
}

pub(crate) fn frame(profile: &Profile, id: FrameId) -> Value {
    let frame = profile.stacks.frame(id);
    let function = frame
        .source
        .function
        .clone()
        .unwrap_or_else(|| frame.function());
    json!({"function": function, "file": frame.source.file, "line": frame.source.line, "module": frame.module, "text": frame.source.text})
}

fn findings(report: &Report, diagnosis: &Diagnosis) -> Value {
    let frames = |frames: &[FrameId]| {
        frames
            .iter()
            .map(|&id| frame(report.profile, id))
            .collect::<Value>()
    };
    let finding = |finding: &Finding| {
        json!({
            "pattern": finding.name(),
            "objects": finding.objects.iter().map(|&object| report.profile.objects[object].id_text()).collect::<Value>(),
            "text": finding.text, "advice": finding.advice, "evidence": finding.evidence.sentence(),
            "samples": finding.evidence.samples, "share": finding.evidence.share(), "interval": finding.evidence.interval(),
            "allocated_at": frames(&finding.allocated_at), "first_touched_at": frames(&finding.first_touched_at),
            "accessed_by": finding.accessed_by,
        })
    };
    diagnosis.findings.iter().map(finding).collect()
}

pub(crate) fn object(report: &Report, index: ObjectIndex, with_stack: bool) -> Value {
    let (object, tally, verdict) = (
        &report.profile.objects[index],
        report.tally(index),
        report.measured.verdict(index),
    );
    let has_accesses = report
        .profile
        .runs
        .iter()
        .any(|run| run.setup.source != Source::None);
    let (is_timed, faults) = (
        has_accesses && !report.has_hardware_samples(),
        |count: u64| report.has_faults().then_some(count),
    );
    let (hardware, freeable) = (
        tally.hardware.as_deref().map(Hardware::of),
        object
            .allocated
            .filter(|_| !matches!(object.kind, ObjectKind::Static | ObjectKind::Binary)),
    );
    let predicted = |predicted: &Diagnosis| {
        let verdict = predicted.verdict(index);
        json!({"local": verdict.places.local, "remote": verdict.places.remote, "pattern": verdict.pattern, "advice": predicted.advice(index)})
    };
    json!({
        "id": object.id_text(), "name": object.name, "kind": object.kind,
        "stack": report.profile.stacks.frame_ids(object.stack).filter(|_| with_stack).map(|id| frame(report.profile, id)).collect::<Value>(),
        "allocations": object.allocated.map(|allocated| allocated.count),
        "bytes": object.allocated.map(|allocated| allocated.bytes),
        "unfreed_bytes": freeable.map(|allocated| allocated.unfreed_bytes),
        "peak_bytes": freeable.filter(|_| object.kind == ObjectKind::Heap).map(|allocated| allocated.peak_bytes),
        "lifetimes": freeable.map(|allocated| allocated.lifetimes),
        "samples": tally.samples, "stalled": is_timed.then_some(tally.stalled), "cost": has_accesses.then_some(tally.cost),
        "local": tally.places.local, "remote": tally.places.remote, "tiered": tally.places.tiered,
        "cached": tally.places.cached, "unknown": tally.places.unknown,
        "write_share": (tally.samples > 0).then_some(tally.write_share()),
        "levels": hardware.as_ref().map(|hardware| &hardware.levels), "latency": hardware.as_ref().map(|hardware| &hardware.latency),
        "hitm": hardware.as_ref().map(|hardware| hardware.hitm), "tlb_misses": hardware.as_ref().map(|hardware| hardware.tlb_misses),
        "minor_faults": faults(object.faults().minor), "major_faults": faults(object.faults().major),
        "system_call_faults": faults::sees_kernel(report.profile).then_some(object.faults().in_kernel),
        "huge_page_share": object.faults().huge_page_share(),
        "page_moves": report.page_moves.get(&index),
        "ranks": ranks::parts(report, index).filter(|_| with_stack),
        "pattern": verdict.pattern,
        "cache_resident": verdict.cache_resident, "false_sharing": verdict.false_sharing,
        "advice": report.measured.advice(index),
        "predicted": report.predicted.as_ref().map(predicted),
    })
}
