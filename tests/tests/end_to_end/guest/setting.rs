//! This module changes the guest kernel's settings for the length of a test.

use std::fs;

/// A changed file of `/proc/sys/kernel`, which gets its old value back when this is dropped.
pub struct KernelSetting {
    path: String,
    old_value: String,
}

impl KernelSetting {
    /// Changes a setting. It panics outside the guest, so that no real machine is changed.
    pub fn change(name: &str, value: &str) -> KernelSetting {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        assert!(mounts.starts_with("host / 9p"), "this is not the guest");

        let path = format!("/proc/sys/kernel/{name}");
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
