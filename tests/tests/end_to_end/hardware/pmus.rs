//! This module writes made-up copies of `/sys/bus/event_source/devices`, the folder in which the
//! kernel describes each PMU and the events that it has.

use memprof_tests::*;
use std::path::PathBuf;

/// How a kind of Intel core encodes its memory events, in the words of its `events/` files.
#[derive(Clone, Copy)]
pub struct MemoryEvents {
    /// The event that samples loads.
    pub loads: &'static str,
    /// The event that samples stores.
    pub stores: &'static str,
    /// The event that must lead the loads' group, on the cores that need one.
    pub auxiliary: Option<&'static str>,
}

/// A folder of made-up PMUs.
#[derive(Default)]
pub struct Pmus(Scratch);

impl Pmus {
    /// Returns the folder's path.
    pub fn folder(&self) -> PathBuf {
        self.0.path("")
    }

    /// Adds a PMU. `pmu_type` is the number by which `perf_event_open` knows it.
    pub fn add(&self, pmu: &str, pmu_type: u32) {
        self.set(pmu, "type", &pmu_type.to_string());
    }

    /// Writes one of a PMU's files.
    pub fn set(&self, pmu: &str, file: &str, line: &str) {
        self.0.write(&format!("{pmu}/{file}"), format!("{line}\n"));
    }

    /// Adds the PMU of a kind of Intel core.
    pub fn add_intel_core(&self, pmu: &str, pmu_type: u32, events: MemoryEvents) {
        self.add(pmu, pmu_type);
        self.set(pmu, "format/event", "config:0-7");
        self.set(pmu, "format/umask", "config:8-15");
        self.set(pmu, "format/ldlat", "config1:0-15");
        self.set(pmu, "caps/max_precise", "3");
        self.set(pmu, "events/mem-loads", events.loads);
        self.set(pmu, "events/mem-stores", events.stores);
        if let Some(auxiliary) = events.auxiliary {
            self.set(pmu, "events/mem-loads-aux", auxiliary);
        }
    }
}
