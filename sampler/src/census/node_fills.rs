//! Reads how full each node is, and how often it has had to pass a request on to another.

use crate::sysfs;
use memprof_trace::NodeId;
use memprof_trace::policy::NodeFill;
use memprof_trace::topology::Topology;

/// The nodes that have memory, each with its overflows before the recording began.
pub struct NodeFills(Vec<(NodeId, u64)>);

impl NodeFills {
    /// Counts overflows from now on.
    pub fn start(topology: &Topology) -> NodeFills {
        let nodes = topology.memory_nodes();
        NodeFills(nodes.map(|node| (node.id, overflows(node.id))).collect())
    }

    /// Describes each node that the kernel says anything of.
    pub fn read(&self) -> Vec<NodeFill> {
        let nodes = self.0.iter();
        nodes
            .filter_map(|&(node, before)| fill_of(node, before))
            .collect()
    }
}

fn fill_of(node: NodeId, overflows_before: u64) -> Option<NodeFill> {
    let meminfo = file_of(node, "meminfo")?;
    let bytes = |label| sysfs::number_after::<u64>(&meminfo, label).map(|kib| kib * 1024);
    Some(NodeFill {
        node,
        free_bytes: bytes("MemFree:")?,
        cache_bytes: bytes("Active(file):")? + bytes("Inactive(file):")?,
        overflows: overflows(node).saturating_sub(overflows_before),
    })
}

fn overflows(node: NodeId) -> u64 {
    let counts = file_of(node, "numastat").unwrap_or_default();
    sysfs::number_after(&counts, "numa_foreign").unwrap_or(0)
}

fn file_of(node: NodeId, name: &str) -> Option<String> {
    sysfs::text(format!("/sys/devices/system/node/node{node}/{name}"))
}
