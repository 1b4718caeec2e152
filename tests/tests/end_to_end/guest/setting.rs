//! This module changes the guest kernel's settings for the length of a test.

use std::fs;

const NODES: &str = "/sys/devices/system/node";

/// A changed setting, which gets its old value back when this is dropped.
pub struct KernelSetting {
    path: String,
    old_value: String,
}

impl KernelSetting {
    /// Changes a file of `/proc/sys/kernel`.
    pub fn change(name: &str, value: &str) -> KernelSetting {
        KernelSetting::at(format!("/proc/sys/kernel/{name}"), value)
    }

    /// Sets aside this many huge pages of 2 MiB on a node.
    pub fn reserve_huge_pages(node: u32, count: u64) -> KernelSetting {
        let path = format!("{NODES}/node{node}/hugepages/hugepages-2048kB/nr_hugepages");
        KernelSetting::at(path, &count.to_string())
    }

    /// Takes all of a node's free memory but for about this many MiB.
    pub fn fill_node(node: u32, spared_mib: u64) -> KernelSetting {
        let figures = fs::read_to_string(format!("{NODES}/node{node}/meminfo")).unwrap();
        let mut words = figures
            .split_whitespace()
            .skip_while(|&word| word != "MemFree:");
        let free_kib: u64 = words.nth(1).unwrap().parse().unwrap();
        KernelSetting::reserve_huge_pages(node, (free_kib / 1024 - spared_mib) / 2)
    }

    /// It panics outside the guest, so that no real machine is changed.
    fn at(path: String, value: &str) -> KernelSetting {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        assert!(mounts.starts_with("host / 9p"), "this is not the guest");

        let old_value = fs::read_to_string(&path).unwrap();
        fs::write(&path, value).unwrap();
        KernelSetting { path, old_value }
    }
}

impl Drop for KernelSetting {
    fn drop(&mut self) {
        fs::write(&self.path, &self.old_value).unwrap();
    }
}
