//! Decides what each node's memory is. No file says so: it follows from the device behind the node,
//! from its CPUs, and from its bandwidth.
//!
//! Memory that is not ordinary DRAM usually comes from a *dax* device: CXL memory, persistent
//! memory, or a range that the firmware reserved, which may be CXL or high-bandwidth memory (HBM).
//! The kernel also ranks nodes in *tiers*, where a higher number means slower memory.

use super::dax::DaxDevice;
use memprof_trace::NodeId;
use memprof_trace::topology::{Node, NodeKind};
use std::collections::BTreeMap;

/// Settles each node's kind, and which memory is local to its CPUs.
///
/// On entry a node is `None` if it has no memory, `Dram` if it has CPUs, and otherwise
/// `MemoryOnly`.
pub fn classify(nodes: &mut [Node], devices: &BTreeMap<NodeId, DaxDevice>) {
    classify_by_device(nodes, devices);
    find_local_memory(nodes, devices);
    find_high_bandwidth_memory(nodes, devices);
}

fn classify_by_device(nodes: &mut [Node], devices: &BTreeMap<NodeId, DaxDevice>) {
    for node in nodes {
        if node.kind != NodeKind::MemoryOnly {
            continue;
        }
        match devices.get(&node.id) {
            Some(DaxDevice::Cxl) => node.kind = NodeKind::Cxl,
            Some(DaxDevice::Pmem) => node.kind = NodeKind::Pmem,
            Some(DaxDevice::Reserved) | None => {}
        }
    }
}

/// Some machines put CPUs and their DRAM in separate nodes. A node of memory alone that is local to
/// some CPUs is therefore DRAM.
fn find_local_memory(nodes: &mut [Node], devices: &BTreeMap<NodeId, DaxDevice>) {
    let candidates = possible_dram(nodes, devices);

    let mut local_to_some_cpu = Vec::new();
    for node in nodes.iter_mut() {
        node.local_memory = local_memory(node, &candidates);
        local_to_some_cpu.extend(node.local_memory);
    }

    for node in nodes {
        if node.kind == NodeKind::MemoryOnly && local_to_some_cpu.contains(&node.id) {
            node.kind = NodeKind::Dram;
        }
    }
}

/// Returns the nodes that are DRAM, and those of which nothing suggests otherwise.
fn possible_dram(nodes: &[Node], devices: &BTreeMap<NodeId, DaxDevice>) -> Vec<NodeId> {
    let fastest_dram_tier = nodes
        .iter()
        .filter(|node| node.kind == NodeKind::Dram)
        .filter_map(|node| node.tier)
        .min();

    let mut candidates = Vec::new();
    for node in nodes {
        let is_in_slower_tier = match (node.tier, fastest_dram_tier) {
            (Some(tier), Some(fastest)) => tier > fastest,
            _ => false,
        };
        let may_be_dram = match node.kind {
            NodeKind::Dram => true,
            NodeKind::MemoryOnly => !devices.contains_key(&node.id) && !is_in_slower_tier,
            _ => false,
        };
        if may_be_dram {
            candidates.push(node.id);
        }
    }
    candidates
}

/// Returns the memory that is local to a node's CPUs: its own, or else the nearest candidate.
fn local_memory(node: &Node, candidates: &[NodeId]) -> Option<NodeId> {
    if node.cpus.is_empty() {
        return None;
    }
    if node.kind != NodeKind::None {
        return Some(node.id);
    }

    let (nearest, _) = node
        .distances
        .iter()
        .filter(|(id, _)| candidates.contains(id))
        .min_by_key(|(_, distance)| distance)?;
    Some(*nearest)
}

/// Memory is taken for HBM if its declared bandwidth is more than one and a half times DRAM's.
fn find_high_bandwidth_memory(nodes: &mut [Node], devices: &BTreeMap<NodeId, DaxDevice>) {
    let dram_bandwidth = nodes
        .iter()
        .filter(|node| node.kind == NodeKind::Dram && !devices.contains_key(&node.id))
        .filter_map(|node| node.firmware.read_bandwidth_mb_s)
        .max();
    let Some(dram_bandwidth) = dram_bandwidth else {
        return;
    };

    let threshold = dram_bandwidth.saturating_add(dram_bandwidth / 2);
    for node in nodes {
        if matches!(node.kind, NodeKind::Dram | NodeKind::MemoryOnly)
            && let Some(bandwidth) = node.firmware.read_bandwidth_mb_s
            && bandwidth > threshold
        {
            node.kind = NodeKind::Hbm;
        }
    }
}
