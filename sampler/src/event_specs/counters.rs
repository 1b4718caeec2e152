//! Describes the hardware counters that are read over time: the memory traffic of each socket, and
//! the program's cache and TLB misses.
//!
//! Traffic is counted by the *uncore*, the parts of a socket outside its cores. Each memory
//! controller or cache slice there is a monitoring unit (PMU) of its own, so one counter is the sum
//! of many events.

use super::cxl;
use super::pmu::{CORE_PMU, Pmu};
use super::spec::{EventConfig, EventSpec, Role};
use crate::decode::CpuModel;
use memprof_trace::topology::Topology;
use perf_event_open_sys::bindings::{
    PERF_COUNT_HW_CACHE_DTLB, PERF_COUNT_HW_CACHE_LL, PERF_COUNT_HW_CACHE_OP_READ,
    PERF_COUNT_HW_CACHE_RESULT_MISS, PERF_PMU_TYPE_SHIFT, PERF_TYPE_HW_CACHE,
};
use std::path::Path;

/// One access to memory moves this much.
pub(super) const CACHE_LINE_BYTES: u64 = 64;
/// The name of the counter of the bytes that a socket reads from its DRAM.
pub const DRAM_READ_COUNTER: &str = "dram_read_bytes";
const DRAM_WRITE_COUNTER: &str = "dram_write_bytes";

// Each of these is followed by a number in the name of a PMU.
const INTEL_MEMORY_CONTROLLER: &str = "uncore_imc_";
const AMD_MEMORY_CONTROLLER: &str = "amd_umc_";
/// Only Granite Rapids, Sierra Forest and their successors have this bridge to memory.
const INTEL_MEMORY_BRIDGE: &str = "uncore_b2cmi_";

/// One of the events whose sum is the counter called `spec.name`.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterPart {
    /// The event.
    pub spec: EventSpec,
    /// What one count stands for, in the counter's unit.
    pub scale: u64,
    /// How many units it stands for. That is above 1 if only some of them count this event.
    pub units: f64,
}

impl CounterPart {
    /// Returns the part that is all of its counter, or all that one unit adds to it.
    pub(crate) fn whole(spec: EventSpec, scale: u64) -> CounterPart {
        CounterPart {
            spec,
            scale,
            units: 1.0,
        }
    }

    /// Returns the part that one unit of each socket adds to the counter called `name`.
    pub(super) fn of_uncore(name: &str, pmu: &Pmu, config: EventConfig, scale: u64) -> CounterPart {
        let mut spec = EventSpec::new(name, Role::Counter, pmu.number, config).including_kernel();
        spec.system_wide = true;
        // This lists one CPU of each socket, on which that socket's unit is opened.
        spec.cpus = pmu.cpus("cpumask");
        CounterPart::whole(spec, scale)
    }
}

/// What the choice of counters depends on, apart from the PMUs.
#[derive(Clone, Copy, Default)]
pub struct CounterHints {
    /// The kind of CPU.
    pub cpu: Option<CpuModel>,
    /// Whether some node's memory is not DRAM.
    pub has_slow_memory: bool,
}

impl CounterHints {
    /// Describes the machine that has these nodes, and whose `proc/` is in `root`.
    pub fn read(root: &Path, topology: &Topology) -> CounterHints {
        CounterHints {
            cpu: CpuModel::read(root),
            has_slow_memory: topology.nodes.iter().any(|node| node.kind.is_slow()),
        }
    }
}

/// Returns the parts of every counter that the hardware has. `devices` is the folder of PMUs.
pub fn available(devices: &Path, hints: CounterHints) -> Vec<CounterPart> {
    let mut parts = dram_parts(devices);
    if is_granite_rapids_or_later(devices) {
        parts.extend(cxl::from_granite_rapids(devices));
    } else {
        parts.extend(cxl::before_granite_rapids(devices, hints));
    }

    for pmu in Pmu::of_cores(devices) {
        // Where there is only one kind of core, a generic event need not name it.
        let number = if pmu.name == CORE_PMU { 0 } else { pmu.number };
        parts.push(read_misses("llc_misses", PERF_COUNT_HW_CACHE_LL, number));
        parts.push(read_misses("dtlb_misses", PERF_COUNT_HW_CACHE_DTLB, number));
    }
    parts
}

fn is_granite_rapids_or_later(devices: &Path) -> bool {
    let generation = Pmu::find(devices, CORE_PMU).and_then(|pmu| pmu.generation());
    generation.as_deref() == Some("granite_rapids")
        || !Pmu::instances(devices, INTEL_MEMORY_BRIDGE).is_empty()
}

/// A column access (`cas`) moves one cache line.
fn dram_parts(devices: &Path) -> Vec<CounterPart> {
    let mut parts = Vec::new();
    for (name, intel_event, intel_mask, amd_mask) in [
        (DRAM_READ_COUNTER, "cas_count_read", 0xcf, 1),
        (DRAM_WRITE_COUNTER, "cas_count_write", 0xf0, 2),
    ] {
        let amd_terms = format!("event=0x0a,rdwrmask={amd_mask}");
        parts.extend(on_each(
            devices,
            AMD_MEMORY_CONTROLLER,
            &amd_terms,
            name,
            CACHE_LINE_BYTES,
        ));

        // These CPUs count each subchannel apart, and older kernels name only the first.
        if is_granite_rapids_or_later(devices) {
            for subchannel_event in [0x05, 0x06] {
                let terms = format!("event={subchannel_event},umask={intel_mask}");
                parts.extend(on_each(
                    devices,
                    INTEL_MEMORY_CONTROLLER,
                    &terms,
                    name,
                    CACHE_LINE_BYTES,
                ));
            }
            continue;
        }
        for pmu in Pmu::instances(devices, INTEL_MEMORY_CONTROLLER) {
            for ending in ["", "_sch0", "_sch1"] {
                if let Some(config) = pmu.event(&format!("{intel_event}{ending}")) {
                    parts.push(CounterPart::of_uncore(name, &pmu, config, CACHE_LINE_BYTES));
                }
            }
        }
    }
    parts
}

/// Returns the event with these `terms` on each PMU of one kind that can encode them.
pub(super) fn on_each(
    devices: &Path,
    pmu_prefix: &str,
    terms: &str,
    name: &str,
    scale: u64,
) -> Vec<CounterPart> {
    let part = |pmu: &Pmu| Some(CounterPart::of_uncore(name, pmu, pmu.encode(terms)?, scale));
    let pmus = Pmu::instances(devices, pmu_prefix);
    pmus.iter().filter_map(part).collect()
}

/// Returns the kernel's generic event for the reads that miss a cache, on one kind of core.
fn read_misses(name: &str, cache: u32, pmu_number: u32) -> CounterPart {
    let event =
        cache | (PERF_COUNT_HW_CACHE_OP_READ << 8) | (PERF_COUNT_HW_CACHE_RESULT_MISS << 16);
    let config = (u64::from(pmu_number) << PERF_PMU_TYPE_SHIFT) | u64::from(event);
    // Such an event uses only the first of the three configuration words.
    let spec = EventSpec::new(name, Role::Counter, PERF_TYPE_HW_CACHE, [config, 0, 0]);
    CounterPart::whole(spec, 1)
}
