//! Prints what `memprof doctor` has found, as text or as JSON.

use super::examination::{Examination, SourceStatus};
use memprof_report::{printable, units};
use memprof_trace::topology::Node;
use serde_json::{Value, json};
use std::io::{self, Write};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the document that `--json` prints.
pub fn json(examination: &Examination) -> Value {
    let nodes = examination.topology.nodes.iter();
    let nodes: Value = nodes
        .map(|node| memprof_report::json::node(&examination.host, node))
        .collect();
    let sources = examination.sources.iter();
    let sources: Value = sources
        .map(|status| source_json(status, examination))
        .collect();

    json!({
        "schema": 1,
        "version": VERSION,
        "kernel": examination.kernel,
        "nodes": nodes,
        "sources": sources,
        "best_source": examination.best_source().map(|source| source.name()),
        "counters": examination.counters,
        "page_node_problem": examination.page_node_problem,
        "allowed_nodes": examination.allowed_nodes,
        "allowed_cpus": examination.allowed_cpus,
    })
}

fn source_json(status: &SourceStatus, examination: &Examination) -> Value {
    let opens = match status.trial {
        Err(_) => Some(false),
        Ok(_) if examination.is_live => Some(true),
        // A snapshot can rule a source out, but cannot show that it opens.
        Ok(_) => None,
    };
    json!({
        "name": status.source.name(),
        "opens": opens,
        "events": status.trial.as_ref().ok().map(|trial| &trial.events),
        "shortcomings": status.trial.as_ref().ok().map(|trial| &trial.shortcomings),
        "reason": status.trial.as_ref().err(),
    })
}

/// Writes the findings for a person to read.
pub fn write_text(examination: &Examination, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "memprof {VERSION}, Linux {}",
        printable(&examination.kernel)
    )?;

    writeln!(out, "\nNodes")?;
    for node in &examination.topology.nodes {
        let facts = node_facts(node).join(", ");
        writeln!(out, "  {:>3}  {:<12}{facts}", node.id, node.kind.name())?;
    }

    for limit in limits(examination) {
        writeln!(out, "  {limit}")?;
    }

    writeln!(out, "\nSources")?;
    for status in &examination.sources {
        let verdict = match &status.trial {
            Ok(trial) if examination.is_live => format!("works: {}", trial.events.join(", ")),
            Ok(trial) => format!("would try: {}", trial.events.join(", ")),
            Err(reason) => format!("no: {reason}"),
        };
        writeln!(out, "  {:<7}{verdict}", status.source.name())?;
        for shortcoming in status.trial.iter().flat_map(|trial| &trial.shortcomings) {
            writeln!(out, "  {:<7}but {shortcoming}", "")?;
        }
    }

    let counters: Vec<&str> = examination.counters.iter().map(String::as_str).collect();
    if counters.is_empty() {
        writeln!(out, "\nCounters: none on this machine")?;
    } else {
        writeln!(out, "\nCounters: {}", counters.join(", "))?;
    }

    if let Some(problem) = examination.page_node_problem {
        writeln!(out, "Page nodes: {problem}")?;
    }
    if let Some(best) = examination.best_source() {
        writeln!(out, "`--source auto` will use {}.", best.name())?;
    }
    Ok(())
}

/// Says which of the machine's nodes and CPUs this process is kept to, if not all of them.
fn limits(examination: &Examination) -> Vec<String> {
    let topology = &examination.topology;
    let mut limits = Vec::new();
    if let Some(nodes) = &examination.allowed_nodes
        && nodes.len() < topology.memory_nodes().count()
    {
        let list = units::ranges(nodes.iter().map(|node| node.0.into()));
        limits.push(format!(
            "A cpuset allows memory only on these nodes here: {list}."
        ));
    }
    if let Some(cpus) = &examination.allowed_cpus
        && cpus.len() < topology.cpu_nodes().count()
    {
        let list = units::ranges(cpus.iter().map(|cpu| cpu.0));
        limits.push(format!(
            "A cpuset or an affinity allows only these CPUs here: {list}."
        ));
    }
    limits
}

/// Returns a phrase for each thing that is known of a node.
fn node_facts(node: &Node) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(bytes @ 1..) = node.memory_bytes {
        facts.push(units::bytes(bytes));
    }
    if node.cpus.is_empty() {
        facts.push("no CPUs".into());
    } else {
        let cpus = units::ranges(node.cpus.iter().map(|cpu| cpu.0));
        facts.push(format!("CPUs {cpus}"));
    }
    if let Some(socket) = node.socket {
        facts.push(format!("socket {socket}"));
    }
    if let Some(home) = node.local_memory
        && home != node.id
    {
        facts.push(format!("local memory on node {home}"));
    }
    if let Some(tier) = node.tier {
        facts.push(format!("tier {tier}"));
    }
    if let Some(latency) = node.firmware.read_latency_ns {
        facts.push(format!("{latency} ns by firmware"));
    }
    if let Some(bandwidth) = node.firmware.read_bandwidth_mb_s {
        facts.push(format!("{bandwidth} MB/s by firmware"));
    }

    let distances: Vec<String> = node
        .distances
        .iter()
        .map(|(_, distance)| distance.to_string())
        .collect();
    facts.push(format!("distances {}", distances.join(" ")));
    facts
}
