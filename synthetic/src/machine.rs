//! The made-up machine that a synthetic run is on.

use memprof_trace::topology::{Firmware, Node, NodeKind, Topology};
use memprof_trace::{CpuId, NodeId};

const SLOW_NODE_BYTES: u64 = 64 << 30;
const CACHE_BYTES: u64 = 32 << 20;
const OWN_DISTANCE: u32 = 10;
const SAME_SOCKET_DISTANCE: u32 = 12;
const OTHER_SOCKET_DISTANCE: u32 = 32;
const SLOW_DISTANCE: u32 = 50;

/// A machine whose nodes with CPUs and DRAM come first, followed by any of CXL memory alone.
#[derive(Clone, Copy, Debug)]
pub struct SyntheticMachine {
    /// How many nodes have CPUs. There must be at least one.
    pub cpu_nodes: u16,
    /// How many of those share a socket.
    pub nodes_in_a_socket: u16,
    /// How many CPUs each has.
    pub cpus_in_a_node: u32,
    /// How many nodes of slow memory there are.
    pub slow_nodes: u16,
    /// How much memory each node with CPUs has. A slow one has more than any program uses.
    pub node_bytes: u64,
}

impl SyntheticMachine {
    /// Returns how many CPUs it has.
    pub fn cpus(&self) -> u32 {
        u32::from(self.cpu_nodes) * self.cpus_in_a_node
    }

    /// Returns the node of a CPU.
    pub fn node_of(&self, cpu: CpuId) -> NodeId {
        NodeId((cpu.0 / self.cpus_in_a_node) as u16)
    }

    /// Tells whether a node is one of the slow ones.
    pub fn is_slow(&self, node: NodeId) -> bool {
        node.0 >= self.cpu_nodes
    }

    /// Describes it as the recorder would.
    pub fn topology(&self) -> Topology {
        Topology {
            nodes: self.node_ids().map(|id| self.node(id)).collect(),
            cache_bytes: Some(CACHE_BYTES),
        }
    }

    fn node_ids(&self) -> impl Iterator<Item = NodeId> {
        (0..self.cpu_nodes + self.slow_nodes).map(NodeId)
    }

    fn node(&self, id: NodeId) -> Node {
        let distances = self.node_ids().map(|to| (to, self.distance(id, to)));
        let mut node = Node {
            id,
            kind: NodeKind::Cxl,
            cpus: Vec::new(),
            memory_bytes: Some(SLOW_NODE_BYTES),
            tier: None,
            socket: None,
            local_memory: None,
            distances: distances.collect(),
            firmware: Firmware::default(),
        };
        if !self.is_slow(id) {
            let first_cpu = u32::from(id.0) * self.cpus_in_a_node;
            node.kind = NodeKind::Dram;
            node.memory_bytes = Some(self.node_bytes);
            node.cpus = (first_cpu..first_cpu + self.cpus_in_a_node)
                .map(CpuId)
                .collect();
            node.socket = Some(self.socket(id).into());
            node.local_memory = Some(id);
        }
        node
    }

    fn socket(&self, node: NodeId) -> u16 {
        node.0 / self.nodes_in_a_socket
    }

    /// Returns the distance between two nodes, on the firmware's scale where local memory is 10.
    pub fn distance(&self, from: NodeId, to: NodeId) -> u32 {
        if from == to {
            OWN_DISTANCE
        } else if self.is_slow(from) || self.is_slow(to) {
            SLOW_DISTANCE
        } else if self.socket(from) == self.socket(to) {
            SAME_SOCKET_DISTANCE
        } else {
            OTHER_SOCKET_DISTANCE
        }
    }
}
