//! Says how much longer an access to each node's memory takes than a local one.
//!
//! That *excess* is a share of the local time: 0 for local memory, 0.2 for a neighbour in the same
//! socket at distance 12, and 2.2 for another socket at distance 32.

use super::access::Access;
use memprof_trace::NodeId;
use memprof_trace::topology::{Locality, Node, NodeKind, Topology};

/// The firmware gives local memory this distance.
const LOCAL_DISTANCE: u32 = 10;
/// This is the usual distance between two sockets. It stands in where none is known.
const USUAL_DISTANCE: u32 = 21;
/// Some firmware gives every node the same distance, but another node's memory is never as near.
const LEAST_EXCESS: f64 = 0.1;
/// Linux has no more nodes than this, so only a damaged recording does.
const MAX_NODES: usize = 1024;

/// The excess between each pair of one machine's nodes.
pub struct Distances {
    /// The nodes, in order. A node's position here is its *slot*.
    nodes: Vec<NodeId>,
    /// There is a row for each user, with an entry for each home.
    excess: Vec<f64>,
    cpu_nodes: Vec<NodeId>,
    typical_excess: f64,
}

impl Distances {
    /// Goes by the firmware's latencies where it gives them, and else by its distances.
    pub fn measured(topology: &Topology) -> Distances {
        let mut nodes: Vec<&Node> = topology.nodes.iter().take(MAX_NODES).collect();
        nodes.sort_by_key(|node| node.id);

        let mut excess = Vec::new();
        for user in &nodes {
            excess.extend(nodes.iter().map(|home| excess_between(&nodes, user, home)));
        }
        let mut cpu_nodes = Vec::new();
        for node in &nodes {
            if !node.cpus.is_empty() && node.local_memory == Some(node.id) {
                cpu_nodes.push(node.id);
            }
        }
        let ids = nodes.iter().map(|node| node.id).collect();
        Distances::new(ids, excess, cpu_nodes)
    }

    /// Imagines this many nodes, each a socket of its own.
    pub fn imagined(node_count: u16) -> Distances {
        let nodes: Vec<NodeId> = (0..node_count).map(NodeId).collect();
        let mut excess = Vec::new();
        for user in &nodes {
            for home in &nodes {
                excess.push(if user == home { 0.0 } else { usual_excess() });
            }
        }
        Distances::new(nodes.clone(), excess, nodes)
    }

    fn new(nodes: Vec<NodeId>, excess: Vec<f64>, cpu_nodes: Vec<NodeId>) -> Distances {
        let mut distances = Distances {
            nodes,
            excess,
            cpu_nodes,
            typical_excess: usual_excess(),
        };
        let cpu_nodes = &distances.cpu_nodes;
        let mut sum = 0.0;
        for &user in cpu_nodes {
            for &home in cpu_nodes {
                sum += distances.excess(user, home);
            }
        }
        if sum > 0.0 {
            distances.typical_excess = sum / (cpu_nodes.len() * (cpu_nodes.len() - 1)) as f64;
        }
        distances
    }

    /// Returns the nodes of every kind, by their slots.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// Returns the nodes that have both CPUs and memory, in order.
    pub fn cpu_nodes(&self) -> &[NodeId] {
        &self.cpu_nodes
    }

    /// Returns the mean excess of an access from one node with CPUs to another.
    pub fn typical_excess(&self) -> f64 {
        self.typical_excess
    }

    /// Returns how many nodes there are, of every kind.
    pub fn slot_count(&self) -> usize {
        self.nodes.len()
    }

    /// Returns a node's position among all the nodes.
    pub fn slot(&self, node: NodeId) -> Option<usize> {
        // Nodes are nearly always numbered without gaps.
        let expected = usize::from(node.0);
        if self.nodes.get(expected) == Some(&node) {
            return Some(expected);
        }
        self.nodes.binary_search(&node).ok()
    }

    /// Returns the excess of an access from the CPUs of `user` to the memory of `home`.
    pub fn excess(&self, user: NodeId, home: NodeId) -> f64 {
        match (self.slot(user), self.slot(home)) {
            (Some(row), Some(column)) => self.excess[row * self.nodes.len() + column],
            _ if user == home => 0.0,
            _ => usual_excess(),
        }
    }

    /// Returns the excess of an access as it was made.
    pub fn excess_of(&self, access: &Access) -> f64 {
        self.excess_on_route(access.locality, access.user, access.home)
    }

    /// Returns the excess of an access that had this locality, whether or not its nodes are known.
    pub fn excess_on_route(
        &self,
        locality: Locality,
        user: Option<NodeId>,
        home: Option<NodeId>,
    ) -> f64 {
        match (user, home) {
            _ if !locality.is_non_local() => 0.0,
            (Some(user), Some(home)) if user != home => self.excess(user, home),
            // Only the hardware's report says that it was not local.
            _ => self.typical_excess,
        }
    }
}

fn usual_excess() -> f64 {
    f64::from(USUAL_DISTANCE) / f64::from(LOCAL_DISTANCE) - 1.0
}

fn distance(from: &Node, to: NodeId) -> f64 {
    let known = from.distances.iter().find(|&&(node, _)| node == to);
    let distance = known.map_or(USUAL_DISTANCE, |&(_, distance)| distance);
    distance.max(LOCAL_DISTANCE).into()
}

fn excess_between(nodes: &[&Node], user: &Node, home: &Node) -> f64 {
    if user.id == home.id || is_nearest_high_bandwidth(nodes, user, home) {
        return 0.0;
    }
    let by_distance = distance(user, home.id) / f64::from(LOCAL_DISTANCE);
    let ratio = latency_ratio(nodes, user, home).unwrap_or(by_distance);
    (ratio - 1.0).max(LEAST_EXCESS)
}

fn is_nearest_high_bandwidth(nodes: &[&Node], user: &Node, home: &Node) -> bool {
    let own_distance = distance(user, home.id);
    let is_nearer =
        |other: &&Node| other.kind == NodeKind::Hbm && distance(user, other.id) < own_distance;
    home.kind == NodeKind::Hbm && !nodes.iter().any(is_nearer)
}

/// Linux keeps the firmware's latency only for the CPUs that are nearest to each memory. For other
/// CPUs it is scaled up by their distance.
fn latency_ratio(nodes: &[&Node], user: &Node, home: &Node) -> Option<f64> {
    let local_ns = user.firmware.read_latency_ns.filter(|&ns| ns > 0)?;
    let from_nearest_ns = home.firmware.read_latency_ns.filter(|&ns| ns > 0)?;

    let mut nearest_distance = f64::from(LOCAL_DISTANCE);
    if home.cpus.is_empty() {
        let with_cpus = nodes.iter().filter(|node| !node.cpus.is_empty());
        let distances = with_cpus.map(|node| distance(node, home.id));
        nearest_distance = distances.reduce(f64::min)?;
    }
    let far_ns = from_nearest_ns as f64 * distance(user, home.id) / nearest_distance;
    Some(far_ns / local_ns as f64)
}
