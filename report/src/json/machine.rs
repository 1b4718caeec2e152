//! Writes the JSON about the machines: their nodes, the traffic between those, and their counters.

use crate::report::Report;
use memprof_profile::Profile;
use memprof_trace::joined::BytesByNode;
use memprof_trace::topology::Node;
use serde_json::{Map, Value, json};
use std::collections::HashSet;

/// Describes one memory node of the machine that is called `host`.
pub fn node(host: &str, node: &Node) -> Value {
    let mut distances = Map::new();
    for &(other, distance) in &node.distances {
        distances.insert(other.to_string(), distance.into());
    }
    json!({
        "host": host,
        "id": node.id,
        "cpus": node.cpus,
        "kind": node.kind,
        "memory_bytes": node.memory_bytes,
        "tier": node.tier,
        "socket": node.socket,
        "local_memory": node.local_memory,
        "distances": distances,
        "firmware": node.firmware,
    })
}

/// Lists the nodes of each machine once, however many recordings were made on it.
pub fn nodes(profile: &Profile) -> Vec<Value> {
    let mut seen_hosts = HashSet::new();
    let mut nodes = Vec::new();
    for run in &profile.runs {
        let host = &run.setup.host;
        if seen_hosts.insert(host) {
            nodes.extend(run.setup.topology.nodes.iter().map(|each| node(host, each)));
        }
    }
    nodes
}

/// Gives bytes by the id of their node, or under `unknown`.
pub fn bytes_by_node(bytes: &BytesByNode) -> Value {
    let mut by_node = Map::new();
    for &(node, bytes) in &bytes.0 {
        by_node.insert(
            node.map_or("unknown".to_owned(), |node| node.to_string()),
            bytes.into(),
        );
    }
    by_node.into()
}

/// Describes the whole program's resident memory, if a census counted it.
pub fn resident(profile: &Profile) -> Option<Value> {
    let residency = profile.residency.as_ref()?;
    let working_set = residency.working_set;
    Some(json!({
        "bytes": residency.by_node.total(),
        "by_node": bytes_by_node(&residency.by_node),
        "working_set_bytes": working_set.map(|working_set| working_set.bytes),
        "watched_ns": working_set.map(|working_set| working_set.watched_ns),
    }))
}

/// Lists how many samples went from each node's CPUs to each node's memory.
pub fn matrix(report: &Report) -> Vec<Value> {
    let mut cells = Vec::new();
    for ((from, to), samples) in report.node_matrix() {
        cells.push(json!({"from": from, "to": to, "samples": samples}));
    }
    cells
}

/// Lists the hardware's counters with their rates over time, unless none was read.
pub fn counters(report: &Report) -> Option<Vec<Value>> {
    let mut counters = Vec::new();
    for counter in report.counters() {
        counters.push(json!({
            "name": counter.name,
            "socket": counter.socket,
            "scaled": counter.scaled,
            "per_second": counter.rates,
        }));
    }
    (!counters.is_empty()).then_some(counters)
}
