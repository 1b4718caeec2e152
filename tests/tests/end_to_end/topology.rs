//! These tests check the nodes and tiers that `memprof doctor --json --root` finds in copies of
//! other machines' sysfs.

use memprof_tests::*;
use serde_json::{Value, json};
use std::fs;

/// Returns the nodes of the machine whose `sys/` is in this folder.
fn nodes_of(machine: &Scratch) -> Vec<Value> {
    let root = machine.path("");
    let printed = machine.run_memprof(&["doctor", "--json", "--root", root.to_str().unwrap()]);
    list(&parse_json(&printed)["nodes"]).to_vec()
}

/// Returns an array of one field of every node.
fn column(nodes: &[Value], field: &str) -> Value {
    nodes.iter().map(|node| node[field].clone()).collect()
}

/// Returns the nodes of one of hwloc's public snapshots.
fn nodes_of_snapshot(name: &str) -> Vec<Value> {
    let machine = Scratch::default();
    let mut unpack = machine.command(&["tar", "-x", "--strip-components=1", "-f"]);
    succeed(unpack.arg(fixture(&format!("sysfs/{name}.tar.bz2"))));
    nodes_of(&machine)
}

fn cpus(first: u32, count: u32) -> Value {
    (first..first + count).collect()
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_snapshots_give_their_right_answers() {
    let two_sockets = nodes_of_snapshot("32em64t-2n8c+dax+nvme+mic+dimms");
    assert_eq!(
        column(&two_sockets, "cpus"),
        json!([cpus(0, 8), cpus(8, 8)])
    );
    assert_eq!(column(&two_sockets, "kind"), json!(["dram", "dram"]));
    assert_eq!(two_sockets[0]["distances"]["1"], 21);

    let sparse = nodes_of_snapshot("48amd64-4pa2n6c-sparse");
    let six_cpus_each: Value = (0..8).map(|position| cpus(6 * position, 6)).collect();
    assert_eq!(column(&sparse, "id"), json!([0, 1, 2, 33, 34, 45, 72, 73]));
    assert_eq!(column(&sparse, "cpus"), six_cpus_each);
    assert_eq!(sparse[0]["distances"]["33"], 22);

    let offline = nodes_of_snapshot("offline-cpu0-node0");
    assert_eq!(column(&offline, "id"), json!([1]));
    assert_eq!(offline[0]["cpus"], json!([5, 7, 9, 11, 13, 15, 17, 19]));
    assert_eq!(offline[0]["distances"], json!({"1": 10}));

    let split = nodes_of_snapshot("fakememinitiators-1np2c+1npp+gi");
    let (initiators, memories) = split.split_at(5);
    assert_eq!(column(initiators, "kind"), json!(vec!["none"; 5]));
    assert_eq!(
        column(initiators, "local_memory"),
        json!([5, 8, 6, 9, null])
    );
    assert_eq!(
        column(initiators, "cpus"),
        json!([[0, 1], [2, 3], [4, 5], [6, 7], []])
    );
    assert_eq!(
        column(memories, "kind"),
        json!(["dram", "dram", "pmem", "dram", "dram", "pmem"])
    );

    let tiers = nodes_of_snapshot("fakeheteromemtiers");
    assert_eq!(column(&tiers, "id"), json!([0, 1, 2, 4, 6, 8, 9]));
    assert_eq!(tiers[2]["cpus"], json!([4, 5]));
    assert_eq!(
        column(&tiers, "kind"),
        json!(["dram", "dram", "hbm", "hbm", "pmem", "pmem", "pmem"])
    );
}

const CPUS_PER_NODE: u32 = 256;
const ALL_CPUS: u32 = 1024;
const CXL_NODE: u32 = 4;

/// Writes a file of one line below `sys/devices`.
fn write_device_file(machine: &Scratch, path: &str, line: &str) {
    machine.write(&format!("sys/devices/{path}"), format!("{line}\n"));
}

/// Returns a node's mask of CPUs as the kernel prints it: in words of 32 bits, the highest first.
fn cpu_mask(node: u32) -> String {
    let mut words = Vec::new();
    for first_cpu in (0..ALL_CPUS).step_by(32).rev() {
        let is_on_node = first_cpu / CPUS_PER_NODE == node;
        words.push(if is_on_node { "ffffffff" } else { "00000000" });
    }
    words.join(",")
}

fn add_node(machine: &Scratch, node: u32) {
    let folder = format!("system/node/node{node}");
    write_device_file(machine, &format!("{folder}/cpumap"), &cpu_mask(node));

    let memory = format!("Node {node} MemTotal: 1024 kB");
    write_device_file(machine, &format!("{folder}/meminfo"), &memory);

    // Firmware that does not know a latency gives 0.
    let latency = if node == CXL_NODE { "300" } else { "0" };
    let path = format!("{folder}/access1/initiators/read_latency");
    write_device_file(machine, &path, latency);

    let first_cpu = node * CPUS_PER_NODE;
    let socket = node / 2;
    let path = format!("system/cpu/cpu{first_cpu}/topology/physical_package_id");
    write_device_file(machine, &path, &socket.to_string());
}

fn add_cxl_device(machine: &Scratch) {
    let device = "platform/ACPI0017:00/root0/decoder0.0/region0/dax_region0/dax0.0";
    write_device_file(
        machine,
        &format!("{device}/target_node"),
        &CXL_NODE.to_string(),
    );

    let bus = machine.path("sys/bus/dax/devices");
    fs::create_dir_all(&bus).unwrap();
    std::os::unix::fs::symlink(format!("../../../devices/{device}"), bus.join("dax0.0")).unwrap();
}

#[test]
fn a_synthetic_machine_with_1024_cpus_clusters_and_cxl() {
    // Each of two sockets has two nodes, and the last CPU is offline. Two more nodes have no CPUs.
    let machine = Scratch::default();
    write_device_file(&machine, "system/cpu/online", "0-1022");
    for node in 0..6 {
        add_node(&machine, node);
    }
    write_device_file(
        &machine,
        "virtual/memory_tiering/memory_tier22/nodelist",
        "4-5",
    );
    add_cxl_device(&machine);

    let nodes = nodes_of(&machine);
    assert_eq!(
        column(&nodes, "kind"),
        json!(["dram", "dram", "dram", "dram", "cxl", "memory-only"])
    );
    assert_eq!(column(&nodes, "socket"), json!([0, 0, 1, 1, null, null]));
    assert_eq!(nodes[3]["cpus"], cpus(768, 255));
    assert_eq!(nodes[4]["tier"], 22);
    assert_eq!(nodes[4]["firmware"]["read_latency_ns"], 300);
    assert!(nodes[0]["firmware"]["read_latency_ns"].is_null());
}
