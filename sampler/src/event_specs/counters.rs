//! Counters that are read over time: memory traffic for each socket, and the program's cache and TLB misses.

use super::{EventSpec, Pmu, Role};
use std::path::Path;

const CACHE_EVENTS: u32 = 3;
const LINE_BYTES: u64 = 64;

/// One of the events whose sum is the counter called `spec.name`.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterPart {
    pub spec: EventSpec,
    /// What one count stands for.
    pub scale: u64,
}

enum Encoding {
    /// Whichever of these names the kernel has.
    Named(&'static [&'static str]),
    Terms(&'static str),
}

/// The counter, its PMUs, its encoding, and its scale.
const UNCORE: &[(&str, &str, Encoding, u64)] = {
    use Encoding::{Named, Terms};
    &[
        (
            "dram_read_bytes",
            "uncore_imc_",
            Named(&[
                "cas_count_read",
                "cas_count_read_sch0",
                "cas_count_read_sch1",
            ]),
            LINE_BYTES,
        ),
        (
            "dram_write_bytes",
            "uncore_imc_",
            Named(&[
                "cas_count_write",
                "cas_count_write_sch0",
                "cas_count_write_sch1",
            ]),
            LINE_BYTES,
        ),
        (
            "dram_read_bytes",
            "amd_umc_",
            Terms("event=0x0a,rdwrmask=1"),
            LINE_BYTES,
        ),
        (
            "dram_write_bytes",
            "amd_umc_",
            Terms("event=0x0a,rdwrmask=2"),
            LINE_BYTES,
        ),
        (
            "cxl_read_bytes",
            "uncore_cxlcm_",
            Terms("event=0x41,umask=0x10"),
            LINE_BYTES,
        ),
        (
            "cxl_write_bytes",
            "uncore_cxldp_",
            Terms("event=0x02,umask=0x20"),
            LINE_BYTES,
        ),
        (
            "cxl_accelerator_reads",
            "uncore_cha_",
            Terms("event=0x35,umask=0x10c8178201"),
            1,
        ),
        (
            "cxl_accelerator_occupancy",
            "uncore_cha_",
            Terms("event=0x36,umask=0x10c8178201"),
            1,
        ),
        (
            "cxl_expander_reads",
            "uncore_cha_",
            Terms("event=0x35,umask=0x20c8168201"),
            1,
        ),
        (
            "cxl_expander_occupancy",
            "uncore_cha_",
            Terms("event=0x36,umask=0x20c8168201"),
            1,
        ),
    ]
};

pub fn plan(devices: &Path) -> Vec<CounterPart> {
    // The CHA's codes mean other things on CPUs from before CXL, which have no CXL PMU.
    let has_cxl = !Pmu::instances(devices, "uncore_cxlcm_").is_empty();
    let mut parts = Vec::new();
    for (name, prefix, encoding, scale) in UNCORE
        .iter()
        .filter(|(_, prefix, ..)| has_cxl || *prefix != "uncore_cha_")
    {
        for pmu in Pmu::instances(devices, prefix) {
            let configs: Vec<[u64; 3]> = match encoding {
                Encoding::Named(names) => names.iter().filter_map(|name| pmu.event(name)).collect(),
                Encoding::Terms(terms) => pmu.encode(terms).into_iter().collect(),
            };
            let spec = |config| EventSpec {
                user_only: false,
                system_wide: true,
                cpus: pmu.cpus("cpumask"),
                ..EventSpec::new(*name, Role::Counter, pmu.number, config)
            };
            parts.extend(configs.into_iter().map(|config| CounterPart {
                spec: spec(config),
                scale: *scale,
            }));
        }
    }
    // A hybrid CPU has a PMU for each kind of core, named in the config's upper half.
    let hybrid = ["cpu_core", "cpu_atom"]
        .iter()
        .filter_map(|name| Pmu::find(devices, name))
        .map(|pmu| u64::from(pmu.number));
    for pmu in Pmu::find(devices, "cpu")
        .map(|_| 0)
        .into_iter()
        .chain(hybrid)
    {
        for (name, read_miss) in [("llc_misses", 0x1_0002), ("dtlb_misses", 0x1_0003)] {
            parts.push(CounterPart {
                spec: EventSpec::new(
                    name,
                    Role::Counter,
                    CACHE_EVENTS,
                    [pmu << 32 | read_miss, 0, 0],
                ),
                scale: 1,
            });
        }
    }
    parts
}
