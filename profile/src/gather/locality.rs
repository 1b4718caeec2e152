//! Decides whether each access was local, and counts the accesses between each pair of nodes.
//!
//! Whether memory is local, remote or tiered (not DRAM, such as CXL) is decided by the page's node,
//! because Intel's sampling never reports CXL. The level that the hardware reports is used for
//! cache hits, and where the nodes do not tell.
//!
//! The hardware samples loads and stores as different events, and says less of a store. So its
//! stores are counted apart, unless they are all that is asked for.

use crate::model::{Places, Route};
use memprof_trace::sample::{AddressEvidence, DataAccess, MemoryLevel, PageNode};
use memprof_trace::topology::{Locality, NodeKind, Topology};
use memprof_trace::{CpuId, NodeId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A hit in a line fill buffer (`Lfb`) means that the line was already on its way. If the load
/// still took this many cycles, the line was coming from memory, so it counts as no cache hit.
const LONGER_THAN_ANY_CACHE: u32 = 150;

/// Where an access went.
#[derive(Clone, Copy)]
pub struct AccessPlace {
    pub locality: Locality,
    /// The locality by which the cost of the access is reckoned. It differs only for high-bandwidth
    /// memory, which is not slow and so counts as local or remote, and not as tiered.
    pub for_cost: Locality,
}

/// Knows one machine's nodes.
pub struct AccessLocator {
    topology: Topology,
    cpu_nodes: FxHashMap<CpuId, NodeId>,
    only_memory_node: Option<NodeId>,
    /// What each pair of nodes means when the hardware says nothing. Working it out is slow.
    by_nodes: FxHashMap<Route, AccessPlace>,
    traffic: FxHashMap<Route, Places>,
    sets_stores_apart: bool,
}

impl AccessLocator {
    /// Starts with no accesses counted.
    pub fn new(topology: Topology, sets_stores_apart: bool) -> AccessLocator {
        AccessLocator {
            cpu_nodes: topology.cpu_nodes().collect(),
            only_memory_node: topology.only_memory_node(),
            topology,
            by_nodes: FxHashMap::default(),
            traffic: FxHashMap::default(),
            sets_stores_apart,
        }
    }

    /// Goes by another description of the machine from here on.
    pub fn set_topology(&mut self, topology: Topology) {
        let traffic = std::mem::take(&mut self.traffic);
        *self = AccessLocator::new(topology, self.sets_stores_apart);
        self.traffic = traffic;
    }

    /// Returns the node of a CPU, if both are known.
    #[inline]
    pub fn node_of(&self, cpu: Option<CpuId>) -> Option<NodeId> {
        self.cpu_nodes.get(&cpu?).copied()
    }

    /// Returns the node of a page. If only one node has memory, the kernel was never asked.
    #[inline]
    pub fn page_node(&self, answer: Option<PageNode>) -> Option<NodeId> {
        answer.map(|page| page.node).or(self.only_memory_node)
    }

    /// Decides where an access went, from its two nodes and from what the hardware said.
    #[inline]
    pub fn place(&mut self, route: Route, access: DataAccess) -> AccessPlace {
        let by_nodes = self.by_nodes(route);
        let is_store = access.write && matches!(access.evidence, AddressEvidence::Hardware(_));
        let by_hardware = match (serving_level(access.evidence), by_nodes.locality) {
            _ if self.is_set_apart(access) => Locality::Store,
            // Of such a store, many CPUs say only that it missed the first cache or two.
            (MemoryLevel::Other, _) if is_store => Locality::Unknown,
            (level, _) if level.is_near_cache() => Locality::Cached,
            (MemoryLevel::RemoteCache, _) => Locality::Remote,
            (MemoryLevel::LocalDram, Locality::Unknown) => Locality::Local,
            (MemoryLevel::RemoteDram, Locality::Unknown) => Locality::Remote,
            (MemoryLevel::Cxl | MemoryLevel::Pmem, Locality::Unknown) => Locality::Tiered,
            _ => return by_nodes,
        };
        AccessPlace {
            locality: by_hardware,
            for_cost: by_hardware,
        }
    }

    /// Tells whether an access is a store that is counted apart from the loads.
    #[inline]
    pub fn is_set_apart(&self, access: DataAccess) -> bool {
        self.sets_stores_apart
            && access.write
            && matches!(access.evidence, AddressEvidence::Hardware(_))
    }

    /// Tells whether an access was to a page that is not local, and not known to hit a cache.
    pub fn may_have_gone_far(&mut self, route: Route, evidence: AddressEvidence) -> bool {
        match serving_level(evidence) {
            level if level.is_near_cache() => false,
            MemoryLevel::RemoteDram | MemoryLevel::Cxl | MemoryLevel::Pmem => true,
            _ => self.by_nodes(route).for_cost.is_non_local(),
        }
    }

    #[inline]
    fn by_nodes(&mut self, route: Route) -> AccessPlace {
        let entry = self.by_nodes.entry(route);
        *entry.or_insert_with(|| place_by_nodes(&self.topology, route))
    }

    /// Counts a sample that has this weight.
    #[inline]
    pub fn count(&mut self, route: Route, locality: Locality, weight: u64) {
        self.traffic.entry(route).or_default().add(locality, weight);
    }

    /// Returns the counts.
    pub fn into_traffic(self) -> BTreeMap<Route, Places> {
        self.traffic.into_iter().collect()
    }
}

/// Returns `Other` if the hardware did not say, or if what it said does not tell.
fn serving_level(evidence: AddressEvidence) -> MemoryLevel {
    let AddressEvidence::Hardware(detail) = evidence else {
        return MemoryLevel::Other;
    };
    if detail.level == MemoryLevel::Lfb && detail.latency_cycles >= Some(LONGER_THAN_ANY_CACHE) {
        return MemoryLevel::Other;
    }
    detail.level
}

fn place_by_nodes(topology: &Topology, route: Route) -> AccessPlace {
    let locality = topology.locality(route.cpu_node, route.page_node);
    let mut for_cost = locality;
    if locality == Locality::Tiered
        && let Some(page_node) = route.page_node
        && is_high_bandwidth(topology, page_node)
    {
        for_cost = as_if_dram(topology, route.cpu_node, page_node);
    }
    AccessPlace { locality, for_cost }
}

fn is_high_bandwidth(topology: &Topology, node: NodeId) -> bool {
    let node = topology.node(node);
    node.is_some_and(|node| node.kind == NodeKind::Hbm)
}

/// Counts the high-bandwidth memory that is nearest to a CPU as local, and any other as remote.
fn as_if_dram(topology: &Topology, cpu_node: Option<NodeId>, page_node: NodeId) -> Locality {
    let Some(cpu_node) = cpu_node.and_then(|id| topology.node(id)) else {
        return Locality::Unknown;
    };
    let distances = cpu_node.distances.iter();
    let nearest = distances
        .filter(|&&(node, _)| is_high_bandwidth(topology, node))
        .map(|&(_, distance)| distance)
        .min();
    match nearest {
        Some(distance) if cpu_node.distances.contains(&(page_node, distance)) => Locality::Local,
        _ => Locality::Remote,
    }
}
