//! What each node's memory is. No file says so: it follows from the device behind it, its CPUs and its bandwidth.

use crate::sysfs;
use memprof_trace::NodeId;
use memprof_trace::topology::{Node, NodeKind};
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
enum Device {
    Cxl,
    Pmem,
    /// Set aside by the firmware, which does that for both HBM and CXL.
    Reserved,
}

/// On entry a node is `Dram` if it has CPUs, `None` if it has no memory, and otherwise `MemoryOnly`.
pub fn classify(root: &Path, nodes: &mut [Node]) {
    let devices = devices(root);
    let device = |node: &Node| {
        devices
            .iter()
            .find(|(id, _)| *id == node.id)
            .map(|&(_, device)| device)
    };
    for node in nodes
        .iter_mut()
        .filter(|node| node.kind == NodeKind::MemoryOnly)
    {
        match device(node) {
            Some(Device::Cxl) => node.kind = NodeKind::Cxl,
            Some(Device::Pmem) => node.kind = NodeKind::Pmem,
            Some(Device::Reserved) | None => {}
        }
    }
    // Some machines put CPUs and their DRAM in separate nodes.
    let fastest_tier = nodes
        .iter()
        .filter(|node| node.kind == NodeKind::Dram)
        .filter_map(|node| node.tier)
        .min();
    let is_slower = |node: &Node| {
        node.tier
            .zip(fastest_tier)
            .is_some_and(|(tier, fastest)| tier > fastest)
    };
    let is_ordinary = |node: &Node| {
        node.kind == NodeKind::Dram
            || node.kind == NodeKind::MemoryOnly && device(node).is_none() && !is_slower(node)
    };
    let homes: Vec<Option<NodeId>> = nodes
        .iter()
        .map(|node| local_memory(node, nodes, is_ordinary))
        .collect();
    for (node, home) in nodes.iter_mut().zip(&homes) {
        node.local_memory = *home;
        if node.kind == NodeKind::MemoryOnly && homes.contains(&Some(node.id)) {
            node.kind = NodeKind::Dram;
        }
    }
    let is_plain_dram = |node: &&Node| node.kind == NodeKind::Dram && device(node).is_none();
    let dram_bandwidth = nodes
        .iter()
        .filter(is_plain_dram)
        .filter_map(|node| node.firmware.read_bandwidth_mb_s)
        .max();
    for node in nodes
        .iter_mut()
        .filter(|node| matches!(node.kind, NodeKind::Dram | NodeKind::MemoryOnly))
    {
        if node
            .firmware
            .read_bandwidth_mb_s
            .zip(dram_bandwidth)
            .is_some_and(|(own, dram)| own > dram.saturating_add(dram / 2))
        {
            node.kind = NodeKind::Hbm;
        }
    }
}

fn local_memory(
    node: &Node,
    nodes: &[Node],
    is_ordinary: impl Fn(&Node) -> bool,
) -> Option<NodeId> {
    if node.cpus.is_empty() {
        return None;
    }
    if node.kind != NodeKind::None {
        return Some(node.id);
    }
    let candidates = node.distances.iter().filter(|(id, _)| {
        nodes
            .iter()
            .any(|other| other.id == *id && is_ordinary(other))
    });
    candidates
        .min_by_key(|(_, distance)| distance)
        .map(|&(id, _)| id)
}

/// The dax devices that have been turned into system memory.
fn devices(root: &Path) -> Vec<(NodeId, Device)> {
    let folder = root.join("sys/bus/dax/devices");
    let device = |name: String| {
        let link = folder.join(name);
        let target = std::fs::read_link(&link)
            .ok()?
            .to_string_lossy()
            .into_owned();
        if std::fs::read_link(link.join("driver")).is_ok_and(|driver| !driver.ends_with("kmem")) {
            return None;
        }
        let kinds = [
            ("/ndbus", Device::Pmem),
            ("/dax_region", Device::Cxl),
            ("/hmem", Device::Reserved),
        ];
        let (_, kind) = kinds.into_iter().find(|(part, _)| target.contains(part))?;
        Some((NodeId(sysfs::number(link.join("target_node"))?), kind))
    };
    sysfs::names(&folder)
        .into_iter()
        .filter_map(device)
        .collect()
}
