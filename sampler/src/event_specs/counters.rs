//! Describes the hardware counters that are read over time: the memory traffic of each socket, and
//! the program's cache and TLB misses.
//!
//! Traffic is counted by the *uncore*, the parts of a socket outside its cores. Each memory
//! controller or cache slice there is a monitoring unit (PMU) of its own, so one counter is the sum
//! of many events.

use super::pmu::{CORE_PMU, HYBRID_CORE_PMUS, Pmu};
use super::spec::{EventConfig, EventSpec, Role};
use perf_event_open_sys::bindings::{
    PERF_COUNT_HW_CACHE_DTLB, PERF_COUNT_HW_CACHE_LL, PERF_COUNT_HW_CACHE_OP_READ,
    PERF_COUNT_HW_CACHE_RESULT_MISS, PERF_PMU_TYPE_SHIFT, PERF_TYPE_HW_CACHE,
};
use std::path::Path;

const CACHE_LINE_BYTES: u64 = 64;

// Each of these is followed by a number in the name of a PMU.
const INTEL_MEMORY_CONTROLLER: &str = "uncore_imc_";
const AMD_MEMORY_CONTROLLER: &str = "amd_umc_";
/// CXL is the link by which memory expanders and accelerators are attached.
const INTEL_CXL_LINK: &str = "uncore_cxlcm_";
const INTEL_CXL_DATA_PATH: &str = "uncore_cxldp_";
/// The caching and home agent (CHA) tracks the requests that miss one slice of the last cache.
const INTEL_CACHING_AGENT: &str = "uncore_cha_";

/// One of the events whose sum is the counter called `spec.name`.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterPart {
    /// The event.
    pub spec: EventSpec,
    /// What one count stands for, in the counter's unit.
    pub scale: u64,
}

/// How one kind of uncore PMU adds to a counter.
struct UncoreCounter {
    name: &'static str,
    pmu_prefix: &'static str,
    events: UncoreEvents,
    scale: u64,
}

enum UncoreEvents {
    /// The events are whichever of these names the kernel has.
    Named(&'static [&'static str]),
    /// The kernel has no name for the event, which has these settings.
    Terms(&'static str),
}

const UNCORE_COUNTERS: &[UncoreCounter] = &[
    // A column access (`cas`) moves one cache line. Some CPUs count each subchannel (`sch`) apart.
    UncoreCounter {
        name: "dram_read_bytes",
        pmu_prefix: INTEL_MEMORY_CONTROLLER,
        events: UncoreEvents::Named(&[
            "cas_count_read",
            "cas_count_read_sch0",
            "cas_count_read_sch1",
        ]),
        scale: CACHE_LINE_BYTES,
    },
    UncoreCounter {
        name: "dram_write_bytes",
        pmu_prefix: INTEL_MEMORY_CONTROLLER,
        events: UncoreEvents::Named(&[
            "cas_count_write",
            "cas_count_write_sch0",
            "cas_count_write_sch1",
        ]),
        scale: CACHE_LINE_BYTES,
    },
    UncoreCounter {
        name: "dram_read_bytes",
        pmu_prefix: AMD_MEMORY_CONTROLLER,
        events: UncoreEvents::Terms("event=0x0a,rdwrmask=1"),
        scale: CACHE_LINE_BYTES,
    },
    UncoreCounter {
        name: "dram_write_bytes",
        pmu_prefix: AMD_MEMORY_CONTROLLER,
        events: UncoreEvents::Terms("event=0x0a,rdwrmask=2"),
        scale: CACHE_LINE_BYTES,
    },
    // That each count of these two is one cache line is not confirmed.
    UncoreCounter {
        name: "cxl_read_bytes",
        pmu_prefix: INTEL_CXL_LINK,
        events: UncoreEvents::Terms("event=0x41,umask=0x10"),
        scale: CACHE_LINE_BYTES,
    },
    UncoreCounter {
        name: "cxl_write_bytes",
        pmu_prefix: INTEL_CXL_DATA_PATH,
        events: UncoreEvents::Terms("event=0x02,umask=0x20"),
        scale: CACHE_LINE_BYTES,
    },
    // Event 0x35 counts reads. Event 0x36 counts the cycles that they were waiting, called their
    // occupancy. The occupancy divided by the reads is their mean latency. The mask chooses the
    // kind of device, and which kind a device shows as is not confirmed.
    UncoreCounter {
        name: "cxl_accelerator_reads",
        pmu_prefix: INTEL_CACHING_AGENT,
        events: UncoreEvents::Terms("event=0x35,umask=0x10c8178201"),
        scale: 1,
    },
    UncoreCounter {
        name: "cxl_accelerator_occupancy",
        pmu_prefix: INTEL_CACHING_AGENT,
        events: UncoreEvents::Terms("event=0x36,umask=0x10c8178201"),
        scale: 1,
    },
    UncoreCounter {
        name: "cxl_expander_reads",
        pmu_prefix: INTEL_CACHING_AGENT,
        events: UncoreEvents::Terms("event=0x35,umask=0x20c8168201"),
        scale: 1,
    },
    UncoreCounter {
        name: "cxl_expander_occupancy",
        pmu_prefix: INTEL_CACHING_AGENT,
        events: UncoreEvents::Terms("event=0x36,umask=0x20c8168201"),
        scale: 1,
    },
];

/// Returns the parts of every counter that the hardware has. `devices` is the folder of PMUs.
pub fn available(devices: &Path) -> Vec<CounterPart> {
    let mut parts = uncore_parts(devices);
    for pmu_number in core_pmu_numbers(devices) {
        parts.push(read_misses(
            "llc_misses",
            PERF_COUNT_HW_CACHE_LL,
            pmu_number,
        ));
        parts.push(read_misses(
            "dtlb_misses",
            PERF_COUNT_HW_CACHE_DTLB,
            pmu_number,
        ));
    }
    parts
}

fn uncore_parts(devices: &Path) -> Vec<CounterPart> {
    let has_cxl = !Pmu::instances(devices, INTEL_CXL_LINK).is_empty();

    let mut parts = Vec::new();
    for counter in UNCORE_COUNTERS {
        // The caching agent's codes mean other things on CPUs from before CXL.
        if counter.pmu_prefix == INTEL_CACHING_AGENT && !has_cxl {
            continue;
        }
        for pmu in Pmu::instances(devices, counter.pmu_prefix) {
            for config in counter.configs(&pmu) {
                parts.push(counter.part(&pmu, config));
            }
        }
    }
    parts
}

impl UncoreCounter {
    fn configs(&self, pmu: &Pmu) -> Vec<EventConfig> {
        match self.events {
            UncoreEvents::Named(names) => names.iter().filter_map(|name| pmu.event(name)).collect(),
            UncoreEvents::Terms(terms) => match pmu.encode(terms) {
                Some(config) => vec![config],
                None => {
                    log::debug!("{} cannot encode {terms} for {}", pmu.name, self.name);
                    Vec::new()
                }
            },
        }
    }

    fn part(&self, pmu: &Pmu, config: EventConfig) -> CounterPart {
        let mut spec =
            EventSpec::new(self.name, Role::Counter, pmu.number, config).including_kernel();
        spec.system_wide = true;
        // This lists one CPU of each socket, on which that socket's unit is opened.
        spec.cpus = pmu.cpus("cpumask");
        CounterPart {
            spec,
            scale: self.scale,
        }
    }
}

/// Returns the number by which a generic cache event names each kind of core.
fn core_pmu_numbers(devices: &Path) -> Vec<u32> {
    let mut numbers = Vec::new();
    // Where there is only one kind, it needs no naming.
    if Pmu::find(devices, CORE_PMU).is_some() {
        numbers.push(0);
    }
    for name in HYBRID_CORE_PMUS {
        if let Some(pmu) = Pmu::find(devices, name) {
            numbers.push(pmu.number);
        }
    }
    numbers
}

/// Returns the kernel's generic event for the reads that miss a cache, on one kind of core.
fn read_misses(name: &str, cache: u32, pmu_number: u32) -> CounterPart {
    let event =
        cache | (PERF_COUNT_HW_CACHE_OP_READ << 8) | (PERF_COUNT_HW_CACHE_RESULT_MISS << 16);
    let config = (u64::from(pmu_number) << PERF_PMU_TYPE_SHIFT) | u64::from(event);
    // Such an event uses only the first of the three configuration words.
    CounterPart {
        spec: EventSpec::new(name, Role::Counter, PERF_TYPE_HW_CACHE, [config, 0, 0]),
        scale: 1,
    }
}
