//! Reads a machine's nodes from a tree that holds `sys/` and `proc/`.

mod kinds;

use crate::sysfs;
use memprof_trace::topology::{Firmware, Node, NodeKind, Topology};
use memprof_trace::{CpuId, NodeId};
use std::path::Path;

pub fn read(root: &Path) -> Topology {
    let (node_folder, cpu_folder) = (
        root.join("sys/devices/system/node"),
        root.join("sys/devices/system/cpu"),
    );
    let online_cpus = sysfs::list(cpu_folder.join("online"))
        .unwrap_or_else(|| sysfs::numbered(&cpu_folder, "cpu"));
    let ids = sysfs::numbered(&node_folder, "node");
    let mut nodes: Vec<Node> = ids
        .iter()
        .map(|&id| read_node(root, id, &ids, &online_cpus))
        .collect();
    if nodes.is_empty() && !online_cpus.is_empty() {
        nodes.push(whole_machine(&online_cpus));
    }
    kinds::classify(root, &mut nodes);
    Topology {
        nodes,
        cache_bytes: online_cpus
            .first()
            .and_then(|cpu| largest_cache(&cpu_folder.join(format!("cpu{cpu}/cache")))),
    }
}

/// A kernel without NUMA support lists no nodes.
fn whole_machine(cpus: &[u32]) -> Node {
    Node {
        id: NodeId(0),
        kind: NodeKind::Dram,
        cpus: cpus.iter().copied().map(CpuId).collect(),
        memory_bytes: None,
        tier: None,
        socket: None,
        local_memory: None,
        distances: vec![(NodeId(0), 10)],
        firmware: Firmware::default(),
    }
}

fn read_node(root: &Path, id: u32, online_nodes: &[u32], online_cpus: &[u32]) -> Node {
    let folder = root.join(format!("sys/devices/system/node/node{id}"));
    let mut cpus = sysfs::mask(folder.join("cpumap"))
        .or_else(|| sysfs::list(folder.join("cpulist")))
        .unwrap_or_default();
    // A socket whose CPUs are all offline still has DRAM.
    let is_socket = !cpus.is_empty() || !sysfs::numbered(&folder, "cpu").is_empty();
    cpus.retain(|cpu| online_cpus.binary_search(cpu).is_ok());
    let memory_bytes = total_memory(&folder);
    let package = |cpu: &u32| {
        sysfs::number(root.join(format!(
            "sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"
        )))
    };
    Node {
        id: NodeId(id as u16),
        kind: match (memory_bytes, is_socket) {
            (Some(0), _) => NodeKind::None,
            (_, true) => NodeKind::Dram,
            (_, false) => NodeKind::MemoryOnly,
        },
        socket: cpus.first().and_then(package),
        cpus: cpus.into_iter().map(CpuId).collect(),
        memory_bytes,
        tier: tier(root, id),
        local_memory: None,
        distances: distances(&folder, online_nodes),
        firmware: firmware(&folder),
    }
}

fn total_memory(node: &Path) -> Option<u64> {
    let text = sysfs::text(node.join("meminfo"))?;
    text.split_once("MemTotal:")?
        .1
        .split_whitespace()
        .next()?
        .parse::<u64>()
        .ok()?
        .checked_mul(1024)
}

/// A row has one entry for each online node, so positions are not ids. Some kernels list offline nodes too.
fn distances(node: &Path, online: &[u32]) -> Vec<(NodeId, u32)> {
    let text = sysfs::text(node.join("distance")).unwrap_or_default();
    let row: Vec<u32> = text
        .split_whitespace()
        .filter_map(|entry| entry.parse().ok())
        .collect();
    let possible = sysfs::list(node.join("../possible")).unwrap_or_default();
    let columns = [online, &possible]
        .into_iter()
        .find(|ids| ids.len() == row.len())
        .unwrap_or_default();
    columns
        .iter()
        .zip(row)
        .filter(|(id, _)| online.contains(id))
        .map(|(&id, distance)| (NodeId(id as u16), distance))
        .collect()
}

fn tier(root: &Path, node: u32) -> Option<u32> {
    let folder = root.join("sys/devices/virtual/memory_tiering");
    let holds_node = |tier: &u32| {
        sysfs::list(folder.join(format!("memory_tier{tier}/nodelist")))
            .is_some_and(|list| list.contains(&node))
    };
    sysfs::numbered(&folder, "memory_tier")
        .into_iter()
        .find(holds_node)
}

/// Class 1 is access from CPUs, and class 0 from any initiator. A 0 means unknown.
fn firmware(node: &Path) -> Firmware {
    let figure = |name: &str| {
        let from_class = |class| {
            sysfs::number(node.join(format!("access{class}/initiators/{name}")))
                .filter(|&value| value != 0)
        };
        from_class(1).or_else(|| from_class(0))
    };
    Firmware {
        read_latency_ns: figure("read_latency"),
        write_latency_ns: figure("write_latency"),
        read_bandwidth_mb_s: figure("read_bandwidth"),
        write_bandwidth_mb_s: figure("write_bandwidth"),
    }
}

fn largest_cache(folder: &Path) -> Option<u64> {
    let size = |index| {
        memprof_settings::parse_size(&sysfs::text(folder.join(format!("index{index}/size")))?)
    };
    sysfs::numbered(folder, "index")
        .into_iter()
        .filter_map(size)
        .max()
}
