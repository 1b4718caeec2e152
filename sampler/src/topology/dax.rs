//! Finds the *dax* devices that have been turned into system memory. Memory that is not ordinary
//! DRAM usually reaches the kernel as one, and the device's place in sysfs says what it is.

use crate::sysfs;
use memprof_trace::NodeId;
use std::collections::BTreeMap;
use std::path::Path;

/// What lies behind a dax device.
#[derive(Clone, Copy, PartialEq)]
pub enum DaxDevice {
    /// It is a region of CXL memory.
    Cxl,
    /// It is persistent memory.
    Pmem,
    /// It was set aside by the firmware, which does that for both HBM and CXL.
    Reserved,
}

/// Returns the first device of each node that has one. `root` is the tree that holds `sys/`.
pub fn devices_by_node(root: &Path) -> BTreeMap<NodeId, DaxDevice> {
    let folder = root.join("sys/bus/dax/devices");

    let mut devices = BTreeMap::new();
    for name in sysfs::names(&folder) {
        let link = folder.join(name);
        if let Some(device) = device_behind(&link)
            && is_system_memory(&link)
            && let Some(node) = sysfs::number(link.join("target_node"))
        {
            devices.entry(NodeId(node)).or_insert(device);
        }
    }
    devices
}

fn device_behind(link: &Path) -> Option<DaxDevice> {
    let target = std::fs::read_link(link)
        .inspect_err(|error| log::debug!("cannot follow {}: {error}", link.display()))
        .ok()?;

    let target = target.to_string_lossy();
    if target.contains("/ndbus") {
        Some(DaxDevice::Pmem)
    } else if target.contains("/dax_region") {
        Some(DaxDevice::Cxl)
    } else if target.contains("/hmem") {
        Some(DaxDevice::Reserved)
    } else {
        None
    }
}

fn is_system_memory(link: &Path) -> bool {
    match std::fs::read_link(link.join("driver")) {
        // This is the driver that hands a device's memory to the kernel as ordinary pages.
        Ok(driver) => driver.ends_with("kmem"),
        // Only another driver rules it out, and a copy of the tree may lack the link.
        Err(_) => true,
    }
}
