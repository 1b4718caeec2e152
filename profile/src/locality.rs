//! Whether an access was local, from its page's node and what the hardware said.

use memprof_trace::NodeId;
use memprof_trace::sample::{AddressEvidence, HardwareDetail, MemoryLevel};
use memprof_trace::topology::{Locality, NodeKind, Topology};

/// The page's node decides the tier, because PEBS never says CXL. The hardware's word is used for cache hits, and
/// where the node is not known.
pub fn locality(
    topology: &Topology,
    cpu_node: Option<NodeId>,
    page_node: Option<NodeId>,
    evidence: AddressEvidence,
) -> Locality {
    /// A load that waited this long for a line on its way was waiting for memory.
    const LONGER_THAN_ANY_CACHE: u32 = 150;
    let level = match evidence {
        AddressEvidence::Hardware(HardwareDetail {
            level: MemoryLevel::Lfb,
            latency_cycles: Some(LONGER_THAN_ANY_CACHE..),
            ..
        }) => MemoryLevel::Other,
        AddressEvidence::Hardware(measured) => measured.level,
        AddressEvidence::Stalled | AddressEvidence::Upcoming => MemoryLevel::Other,
    };
    match (topology.locality(cpu_node, page_node), level) {
        (_, level) if level.is_near_cache() => Locality::Cached,
        (_, MemoryLevel::RemoteCache) => Locality::Remote,
        (Locality::Unknown, MemoryLevel::LocalDram) => Locality::Local,
        (Locality::Unknown, MemoryLevel::RemoteDram) => Locality::Remote,
        (Locality::Unknown, MemoryLevel::Cxl | MemoryLevel::Pmem) => Locality::Tiered,
        (by_page, _) => by_page,
    }
}

/// Only for a page in high-bandwidth memory.
pub fn as_if_dram(
    topology: &Topology,
    cpu_node: Option<NodeId>,
    page_node: Option<NodeId>,
) -> Option<Locality> {
    let is_fast = |id: NodeId| {
        topology
            .node(id)
            .is_some_and(|node| node.kind == NodeKind::Hbm)
    };
    let page_node = page_node.filter(|&id| is_fast(id))?;
    let Some(cpu_node) = cpu_node.and_then(|id| topology.node(id)) else {
        return Some(Locality::Unknown);
    };
    let nearest = cpu_node
        .distances
        .iter()
        .filter(|(id, _)| is_fast(*id))
        .min_by_key(|(id, distance)| (*distance, *id != page_node));
    Some(if nearest.is_some_and(|(id, _)| *id == page_node) {
        Locality::Local
    } else {
        Locality::Remote
    })
}
