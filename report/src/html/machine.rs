//! The machine, measured or imagined, and the traffic between its nodes.

use super::code::shortened;
use crate::report::Report;
use crate::units;
use memprof_analysis::counting::count_distinct;
use memprof_analysis::diagnosis::{Diagnosis, Traffic};
use memprof_trace::topology::{Node, NodeKind, Topology};
use serde::Serialize;

/// The nodes of one diagnosis, and where its accesses go.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct MachineData {
    /// How many hosts the traffic is summed over. The nodes are those of the largest.
    host_count: usize,
    nodes: Vec<NodeData>,
    now: TrafficData,
    /// This is predicted, if all the advice on placement is followed.
    advised: Option<TrafficData>,
    /// This is predicted under the plan that `memreport --plan` writes.
    planned: Option<TrafficData>,
    /// The samples between each pair of nodes. A prediction has none.
    matrix: Vec<MatrixCell>,
}

/// One node. An imagined one has only its id and its socket.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct NodeData {
    id: u16,
    socket: Option<u32>,
    /// Its CPUs as the kernel lists them.
    cpus: Option<String>,
    /// How many there are.
    cpu_count: Option<usize>,
    /// The kind of its memory, unless it has none.
    memory: Option<&'static str>,
    memory_bytes: Option<u64>,
    /// Its memory's place among the machine's tiers, from 1 for the fastest, if there are several.
    tier: Option<usize>,
    /// The node whose memory is local to its CPUs, if it has any.
    local_memory: Option<u16>,
    /// Its distance from each node, where the firmware gives one.
    distances: Vec<(u16, u32)>,
}

/// Where the accesses that placement can change go.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct TrafficData {
    non_local: f64,
    routes: Vec<RouteData>,
}

/// The share of the accesses that goes from one node's threads to one node's memory.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RouteData {
    from: u16,
    to: u16,
    share: f64,
    is_local: bool,
}

/// The exact count of the samples from one node's CPUs to one node's memory.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct MatrixCell {
    from: u16,
    to: u16,
    samples: u64,
}

impl From<&Traffic> for TrafficData {
    fn from(traffic: &Traffic) -> TrafficData {
        let mut routes = Vec::new();
        for route in &traffic.routes {
            routes.push(RouteData {
                from: route.from.0,
                to: route.to.0,
                share: route.share,
                is_local: route.is_local,
            });
        }
        TrafficData {
            non_local: traffic.non_local_share,
            routes,
        }
    }
}

impl MachineData {
    /// Describes the machine that a diagnosis is for.
    pub fn new(report: &Report, diagnosis: &Diagnosis) -> MachineData {
        let runs = &report.profile.runs;
        let is_planned = std::ptr::eq(diagnosis, report.analysis.predicted_or_measured());
        let planned = is_planned.then(|| report.traffic_under_plan()).flatten();
        let mut machine = MachineData {
            host_count: count_distinct(runs.iter().map(|run| &run.setup.host)),
            nodes: Vec::new(),
            now: TrafficData {
                // In a long run this is exact, and the routes are from the kept samples.
                non_local: diagnosis.headline().share(),
                ..TrafficData::from(&diagnosis.forecast.now)
            },
            advised: diagnosis.forecast.advised.as_ref().map(TrafficData::from),
            planned: planned.map(TrafficData::from),
            matrix: Vec::new(),
        };

        if let Some(assumption) = &diagnosis.assumption {
            machine.nodes = (0..assumption.machine.nodes).map(imagined_node).collect();
            return machine;
        }
        let topologies = runs.iter().map(|run| &run.setup.topology);
        if let Some(largest) = topologies.max_by_key(|topology| topology.memory_nodes().count()) {
            machine.nodes = measured_nodes(largest);
        }
        for ((from, to), samples) in report.node_matrix() {
            machine.matrix.push(MatrixCell {
                from: from.0,
                to: to.0,
                samples,
            });
        }
        machine
    }
}

fn imagined_node(id: u16) -> NodeData {
    NodeData {
        id,
        socket: Some(id.into()),
        memory: Some(NodeKind::Dram.name()),
        local_memory: Some(id),
        ..NodeData::default()
    }
}

fn measured_nodes(topology: &Topology) -> Vec<NodeData> {
    // The kernel's own numbers for the tiers mean nothing but their order.
    let mut tiers: Vec<u32> = topology.nodes.iter().filter_map(|node| node.tier).collect();
    tiers.sort_unstable();
    tiers.dedup();
    let place_of = |tier| tiers.binary_search(&tier).ok().filter(|_| tiers.len() > 1);

    let describe = |node: &Node| {
        let has_cpus = !node.cpus.is_empty();
        let cpus = units::ranges(node.cpus.iter().map(|cpu| cpu.0));
        let distances = node.distances.iter();
        NodeData {
            id: node.id.0,
            socket: node.socket,
            cpus: has_cpus.then(|| shortened(&cpus)),
            cpu_count: has_cpus.then_some(node.cpus.len()),
            memory: (node.kind != NodeKind::None).then(|| node.kind.name()),
            memory_bytes: node.memory_bytes,
            tier: node.tier.and_then(place_of).map(|place| place + 1),
            local_memory: node.local_memory.filter(|_| has_cpus).map(|id| id.0),
            distances: distances.map(|&(to, distance)| (to.0, distance)).collect(),
        }
    };
    topology.nodes.iter().map(describe).collect()
}
