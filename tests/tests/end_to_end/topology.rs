//! Nodes and tiers through `memprof doctor --json --root`.

use memprof_tests::*;
use serde_json::{Value, json};
use std::path::Path;

fn nodes(scratch: &Scratch, root: &Path) -> Vec<Value> {
    let printed =
        succeed(&mut scratch.memprof(&["doctor", "--json", "--root", root.to_str().unwrap()]));
    serde_json::from_str::<Value>(&printed).unwrap()["nodes"]
        .as_array()
        .unwrap()
        .clone()
}

fn column(nodes: &[Value], field: &str) -> Value {
    nodes.iter().map(|node| node[field].clone()).collect()
}

fn snapshot(name: &str) -> Vec<Value> {
    let scratch = Scratch::default();
    succeed(&mut scratch.command(&[
        "tar",
        "-x",
        "--strip-components=1",
        "-f",
        fixture(&format!("sysfs/{name}.tar.bz2")).to_str().unwrap(),
    ]));
    nodes(&scratch, &scratch.path(""))
}

fn cpus(first: u32, count: u32) -> Vec<u32> {
    (first..first + count).collect()
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_snapshots_give_their_right_answers() {
    let two_sockets = snapshot("32em64t-2n8c+dax+nvme+mic+dimms");
    assert_eq!(
        (column(&two_sockets, "cpus"), column(&two_sockets, "kind")),
        (json!([cpus(0, 8), cpus(8, 8)]), json!(["dram", "dram"]))
    );
    assert_eq!(two_sockets[0]["distances"]["1"], 21);

    let sparse = snapshot("48amd64-4pa2n6c-sparse");
    assert_eq!(column(&sparse, "id"), json!([0, 1, 2, 33, 34, 45, 72, 73]));
    assert_eq!(
        (column(&sparse, "cpus"), &sparse[0]["distances"]["33"]),
        ((0..8).map(|node| cpus(6 * node, 6)).collect(), &json!(22))
    );

    let offline = snapshot("offline-cpu0-node0");
    assert_eq!(
        (column(&offline, "id"), column(&offline, "cpus")),
        (json!([1]), json!([[5, 7, 9, 11, 13, 15, 17, 19]]))
    );
    assert_eq!(offline[0]["distances"], json!({"1": 10}));

    let split = snapshot("fakememinitiators-1np2c+1npp+gi");
    assert_eq!(
        column(&split, "kind"),
        json!([
            "none", "none", "none", "none", "none", "dram", "dram", "pmem", "dram", "dram", "pmem"
        ])
    );
    assert_eq!(
        column(&split[..5], "local_memory"),
        json!([5, 8, 6, 9, null])
    );
    assert_eq!(
        column(&split[..5], "cpus"),
        json!([[0, 1], [2, 3], [4, 5], [6, 7], []])
    );

    let tiers = snapshot("fakeheteromemtiers");
    assert_eq!(
        (column(&tiers, "id"), &tiers[2]["cpus"]),
        (json!([0, 1, 2, 4, 6, 8, 9]), &json!([4, 5]))
    );
    assert_eq!(
        column(&tiers, "kind"),
        json!(["dram", "dram", "hbm", "hbm", "pmem", "pmem", "pmem"])
    );
}

pub fn write(root: &Path, path: &str, text: &str) {
    std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    std::fs::write(root.join(path), format!("{text}\n")).unwrap();
}

#[test]
fn a_synthetic_machine_with_1024_cpus_clusters_and_cxl() {
    let scratch = Scratch::default();
    let root = scratch.path("machine");
    write(&root, "sys/devices/system/cpu/online", "0-1022");
    for node in 0..6 {
        let file = |name: &str, text: &str| {
            write(
                &root,
                &format!("sys/devices/system/node/node{node}/{name}"),
                text,
            )
        };
        file(
            "cpumap",
            &(0..32)
                .rev()
                .map(|word| {
                    if word / 8 == node {
                        "ffffffff"
                    } else {
                        "00000000"
                    }
                })
                .collect::<Vec<_>>()
                .join(","),
        );
        file("meminfo", &format!("Node {node} MemTotal: 1024 kB"));
        file(
            "access1/initiators/read_latency",
            if node == 4 { "300" } else { "0" },
        );
        write(
            &root,
            &format!(
                "sys/devices/system/cpu/cpu{}/topology/physical_package_id",
                node * 256
            ),
            &(node / 2).to_string(),
        );
    }
    write(
        &root,
        "sys/devices/virtual/memory_tiering/memory_tier22/nodelist",
        "4-5",
    );
    let device = "devices/platform/ACPI0017:00/root0/decoder0.0/region0/dax_region0/dax0.0";
    write(&root, &format!("sys/{device}/target_node"), "4");
    std::fs::create_dir_all(root.join("sys/bus/dax/devices")).unwrap();
    std::os::unix::fs::symlink(
        format!("../../../{device}"),
        root.join("sys/bus/dax/devices/dax0.0"),
    )
    .unwrap();

    let nodes = nodes(&scratch, &root);
    assert_eq!(
        column(&nodes, "kind"),
        json!(["dram", "dram", "dram", "dram", "cxl", "memory-only"])
    );
    assert_eq!(
        (column(&nodes, "socket"), &nodes[3]["cpus"]),
        (json!([0, 0, 1, 1, null, null]), &json!(cpus(768, 255)))
    );
    assert_eq!(
        [
            &nodes[4]["tier"],
            &nodes[4]["firmware"]["read_latency_ns"],
            &nodes[0]["firmware"]["read_latency_ns"]
        ],
        [&json!(22), &json!(300), &Value::Null]
    );
}
