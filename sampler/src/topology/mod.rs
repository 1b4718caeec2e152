//! Reads a machine's NUMA nodes from sysfs: their CPUs, memory, distances and kinds.

mod dax;
mod kinds;

use crate::sysfs;
use memprof_trace::topology::{Firmware, Node, NodeKind, Topology};
use memprof_trace::{CpuId, NodeId};
use std::path::Path;

const NODE_FOLDER: &str = "sys/devices/system/node";
const CPU_FOLDER: &str = "sys/devices/system/cpu";
const TIER_FOLDER: &str = "sys/devices/virtual/memory_tiering";
/// The distance that the kernel gives from a node to itself.
const LOCAL_DISTANCE: u32 = 10;

/// Reads the nodes from a tree that holds `sys/`, which is `/` for this machine. What cannot be
/// read is left unknown.
pub fn read(root: &Path) -> Topology {
    let cpu_folder = root.join(CPU_FOLDER);
    let online_cpus = sysfs::list(cpu_folder.join("online"))
        .unwrap_or_else(|| sysfs::numbered(&cpu_folder, "cpu"));
    let online_nodes = sysfs::numbered(root.join(NODE_FOLDER), "node");

    let mut nodes = Vec::new();
    for &id in &online_nodes {
        nodes.push(read_node(root, id, &online_nodes, &online_cpus));
    }
    // A kernel without NUMA support lists no nodes.
    if nodes.is_empty() && !online_cpus.is_empty() {
        nodes.push(whole_machine(&online_cpus));
    }
    // This settles each node's kind, and fills in which memory is local to its CPUs.
    kinds::classify(&mut nodes, &dax::devices_by_node(root));

    Topology {
        nodes,
        cache_bytes: online_cpus
            .first()
            .and_then(|&cpu| largest_cache(root, cpu)),
    }
}

fn whole_machine(cpus: &[u32]) -> Node {
    Node {
        id: NodeId(0),
        kind: NodeKind::Dram,
        cpus: cpus.iter().copied().map(CpuId).collect(),
        memory_bytes: None,
        tier: None,
        socket: None,
        local_memory: None,
        distances: vec![(NodeId(0), LOCAL_DISTANCE)],
        firmware: Firmware::default(),
    }
}

/// Reads one node, and gives it the kind that follows from its own CPUs and memory alone.
fn read_node(root: &Path, id: u32, online_nodes: &[u32], online_cpus: &[u32]) -> Node {
    let folder = root.join(NODE_FOLDER).join(format!("node{id}"));

    let mut cpus = sysfs::mask(folder.join("cpumap"))
        .or_else(|| sysfs::list(folder.join("cpulist")))
        .unwrap_or_default();
    // A socket whose CPUs are all offline still has DRAM.
    let is_socket = !cpus.is_empty() || !sysfs::numbered(&folder, "cpu").is_empty();
    cpus.retain(|cpu| online_cpus.binary_search(cpu).is_ok());

    let memory_bytes = total_memory(&folder);
    let kind = if memory_bytes == Some(0) {
        NodeKind::None
    } else if is_socket {
        NodeKind::Dram
    } else {
        NodeKind::MemoryOnly
    };

    Node {
        id: NodeId(id as u16),
        kind,
        socket: cpus.first().and_then(|&cpu| socket_of(root, cpu)),
        cpus: cpus.into_iter().map(CpuId).collect(),
        memory_bytes,
        tier: tier_of(root, id),
        local_memory: None,
        distances: distances(&folder, online_nodes),
        firmware: firmware(&folder),
    }
}

fn total_memory(node_folder: &Path) -> Option<u64> {
    let text = sysfs::text(node_folder.join("meminfo"))?;
    let kib: u64 = sysfs::number_after(&text, "MemTotal:")?;
    kib.checked_mul(1024)
}

fn socket_of(root: &Path, cpu: u32) -> Option<u32> {
    let file = format!("cpu{cpu}/topology/physical_package_id");
    sysfs::number(root.join(CPU_FOLDER).join(file))
}

/// Returns the distance from one node to each online node.
fn distances(node_folder: &Path, online_nodes: &[u32]) -> Vec<(NodeId, u32)> {
    let text = sysfs::text(node_folder.join("distance")).unwrap_or_default();
    let row: Vec<u32> = text
        .split_whitespace()
        .filter_map(|entry| entry.parse().ok())
        .collect();

    // A row has one entry for each online node, so positions are not ids. Some kernels list
    // offline nodes too.
    let possible_nodes = sysfs::list(node_folder.join("../possible")).unwrap_or_default();
    let columns = if row.len() == online_nodes.len() {
        online_nodes
    } else if row.len() == possible_nodes.len() {
        &possible_nodes
    } else {
        return Vec::new();
    };

    let mut distances = Vec::new();
    for (&id, distance) in columns.iter().zip(row) {
        if online_nodes.contains(&id) {
            distances.push((NodeId(id as u16), distance));
        }
    }
    distances
}

/// Returns the memory tier in which the kernel has put a node.
fn tier_of(root: &Path, node: u32) -> Option<u32> {
    let folder = root.join(TIER_FOLDER);
    for tier in sysfs::numbered(&folder, "memory_tier") {
        let nodes = sysfs::list(folder.join(format!("memory_tier{tier}/nodelist")));
        if nodes.is_some_and(|nodes| nodes.contains(&node)) {
            return Some(tier);
        }
    }
    None
}

fn firmware(node_folder: &Path) -> Firmware {
    Firmware {
        read_latency_ns: firmware_figure(node_folder, "read_latency"),
        write_latency_ns: firmware_figure(node_folder, "write_latency"),
        read_bandwidth_mb_s: firmware_figure(node_folder, "read_bandwidth"),
        write_bandwidth_mb_s: firmware_figure(node_folder, "write_bandwidth"),
    }
}

/// Returns one of the figures that the firmware declares for a node's memory.
fn firmware_figure(node_folder: &Path, name: &str) -> Option<u64> {
    // Class 1 is access from CPUs, and class 0 from any initiator.
    for class in ["access1", "access0"] {
        let file = node_folder.join(class).join("initiators").join(name);
        // A 0 means that the figure is unknown.
        if let Some(value) = sysfs::number(file)
            && value != 0
        {
            return Some(value);
        }
    }
    None
}

/// Returns the size in bytes of the largest cache that a CPU can use.
fn largest_cache(root: &Path, cpu: u32) -> Option<u64> {
    let folder = root.join(CPU_FOLDER).join(format!("cpu{cpu}/cache"));
    sysfs::numbered(&folder, "index")
        .into_iter()
        .filter_map(|index| sysfs::text(folder.join(format!("index{index}/size"))))
        .filter_map(|size| memprof_settings::parse_size(&size))
        .max()
}
