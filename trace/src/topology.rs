//! A machine's memory nodes, and how near each is to each CPU.

use crate::{CpuId, NodeId};
use minicbor::{Decode, Encode};
use serde::Serialize;

/// The kind of memory that a node has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Encode, Decode)]
#[serde(rename_all = "kebab-case")]
#[cbor(index_only)]
pub enum NodeKind {
    /// It has ordinary memory.
    #[n(0)]
    Dram,
    /// It has memory behind a CXL link.
    #[n(1)]
    Cxl,
    /// It has persistent memory.
    #[n(2)]
    Pmem,
    /// It has high-bandwidth memory.
    #[n(3)]
    Hbm,
    /// It has no CPUs, and nothing says what its memory is.
    #[default]
    #[n(4)]
    MemoryOnly,
    /// It has no memory.
    #[n(5)]
    None,
}

impl NodeKind {
    /// Tells whether this memory is slower than DRAM.
    pub fn is_slow(self) -> bool {
        matches!(self, NodeKind::Cxl | NodeKind::Pmem | NodeKind::MemoryOnly)
    }

    /// Returns the name that reports use.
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Firmware {
    /// The time that a read takes, in nanoseconds.
    #[n(0)]
    pub read_latency_ns: Option<u64>,
    /// The time that a write takes, in nanoseconds.
    #[n(1)]
    pub write_latency_ns: Option<u64>,
    /// The megabytes that can be read in a second.
    #[n(2)]
    pub read_bandwidth_mb_s: Option<u64>,
    /// The megabytes that can be written in a second.
    #[n(3)]
    pub write_bandwidth_mb_s: Option<u64>,
}

/// A NUMA node: some CPUs, some memory, or both.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Node {
    /// The kernel's number for it.
    #[n(0)]
    pub id: NodeId,
    /// The kind of its memory.
    #[cbor(n(1), decode_with = "crate::tagged::or_default")]
    pub kind: NodeKind,
    /// Its CPUs that are online.
    #[n(2)]
    pub cpus: Vec<CpuId>,
    /// The size of its memory, if the kernel says.
    #[n(3)]
    pub memory_bytes: Option<u64>,
    /// The kernel's memory tier for it. Lower is faster.
    #[n(4)]
    pub tier: Option<u32>,
    /// The socket of its CPUs. Nodes that share one are sub-NUMA clusters.
    #[n(5)]
    pub socket: Option<u32>,
    /// The memory that is local to its CPUs: its own, or else the nearest DRAM.
    #[n(6)]
    pub local_memory: Option<NodeId>,
    /// Each node with its distance from this one, on a scale where local memory is 10.
    #[n(7)]
    pub distances: Vec<(NodeId, u32)>,
    /// The speed that the firmware declares for its memory.
    #[n(8)]
    pub firmware: Firmware,
}

/// All the nodes of one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Topology {
    /// The nodes that are online, in order of their ids.
    #[n(0)]
    pub nodes: Vec<Node>,
    /// The size of the largest cache that one CPU can use.
    #[n(1)]
    pub cache_bytes: Option<u64>,
}

/// Where a page was, seen from the CPU that reached for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Locality {
    /// It was in the CPU's own memory, or in the nearest DRAM of a node that has none.
    Local,
    /// It was in other DRAM, or in another node's cache.
    Remote,
    /// It was in memory that is not DRAM.
    Tiered,
    /// The hardware saw the access hit a cache of the CPU's own node.
    Cached,
    /// The node of the page or of the CPU is not known, or a cache may have served a store.
    Unknown,
    /// It was a store that the hardware sampled. Those are counted apart from its loads.
    Store,
}

impl Locality {
    /// Tells whether the access went to memory that is not the CPU's own.
    pub fn is_non_local(self) -> bool {
        matches!(self, Locality::Remote | Locality::Tiered)
    }
}

impl Topology {
    /// Finds a node by its id.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// Returns the nodes that have memory.
    pub fn memory_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.kind != NodeKind::None)
    }

    /// Returns the node of every page, if only one node has memory.
    pub fn only_memory_node(&self) -> Option<NodeId> {
        let mut nodes = self.memory_nodes();
        let first = nodes.next()?;
        nodes.next().is_none().then_some(first.id)
    }

    /// Returns each CPU with its node.
    pub fn cpu_nodes(&self) -> impl Iterator<Item = (CpuId, NodeId)> {
        self.nodes
            .iter()
            .flat_map(|node| node.cpus.iter().map(|&cpu| (cpu, node.id)))
    }

    /// Tells where a page on `page_node` lies for a CPU on `cpu_node`.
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
