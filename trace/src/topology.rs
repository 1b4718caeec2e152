//! A machine's memory nodes, and how near each is to each CPU.

use crate::{CpuId, NodeId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeKind {
    Dram,
    Cxl,
    Pmem,
    Hbm,
    /// It has no CPUs, and nothing says what its memory is.
    MemoryOnly,
    /// It has no memory.
    None,
}

impl NodeKind {
    /// Whether this memory is slower than DRAM.
    pub fn is_slow(self) -> bool {
        matches!(self, NodeKind::Cxl | NodeKind::Pmem | NodeKind::MemoryOnly)
    }

    pub fn name(self) -> &'static str {
        match self {
            NodeKind::Dram => "dram",
            NodeKind::Cxl => "cxl",
            NodeKind::Pmem => "pmem",
            NodeKind::Hbm => "hbm",
            NodeKind::MemoryOnly => "memory-only",
            NodeKind::None => "none",
        }
    }
}

/// What the firmware declares for access from the nearest CPUs. These are not measurements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firmware {
    pub read_latency_ns: Option<u64>,
    pub write_latency_ns: Option<u64>,
    pub read_bandwidth_mb_s: Option<u64>,
    pub write_bandwidth_mb_s: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub kind: NodeKind,
    /// Online CPUs only.
    pub cpus: Vec<CpuId>,
    pub memory_bytes: Option<u64>,
    /// The kernel's memory tier; lower is faster.
    pub tier: Option<u32>,
    /// Nodes that share one are sub-NUMA clusters.
    pub socket: Option<u32>,
    /// The memory that is local to this node's CPUs: its own, or else the nearest DRAM.
    pub local_memory: Option<NodeId>,
    pub distances: Vec<(NodeId, u32)>,
    pub firmware: Firmware,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub nodes: Vec<Node>,
    /// The largest cache that one CPU can use.
    pub cache_bytes: Option<u64>,
}

/// Where a page was, seen from the CPU that reached for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Locality {
    Local,
    Remote,
    Tiered,
    Cached,
    Unknown,
}

impl Topology {
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn memory_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.kind != NodeKind::None)
    }

    /// The node of every page, if only one node has memory.
    pub fn only_memory_node(&self) -> Option<NodeId> {
        let mut nodes = self.memory_nodes();
        nodes
            .next()
            .filter(|_| nodes.next().is_none())
            .map(|node| node.id)
    }

    pub fn cpu_nodes(&self) -> impl Iterator<Item = (CpuId, NodeId)> {
        self.nodes
            .iter()
            .flat_map(|node| node.cpus.iter().map(|&cpu| (cpu, node.id)))
    }

    pub fn locality(&self, cpu_node: Option<NodeId>, page_node: Option<NodeId>) -> Locality {
        let Some(page) = page_node.and_then(|id| self.node(id)) else {
            return Locality::Unknown;
        };
        if self.only_memory_node() == Some(page.id) {
            return Locality::Local;
        }
        match cpu_node.and_then(|id| self.node(id)) {
            Some(cpu) if cpu.local_memory == Some(page.id) => Locality::Local,
            _ if page.kind != NodeKind::Dram => Locality::Tiered,
            Some(_) => Locality::Remote,
            None => Locality::Unknown,
        }
    }
}
