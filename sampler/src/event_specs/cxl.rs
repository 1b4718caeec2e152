//! Describes the counters of traffic to CXL memory on Intel's servers. The choice of events is that
//! of Intel's PCM.
//!
//! A *caching agent* tracks the requests that miss one slice of the last cache. A socket has
//! dozens, and addresses are hashed evenly over them.

use super::counters::{CACHE_LINE_BYTES, CounterHints, CounterPart, on_each};
use super::pmu::{CORE_PMU, Pmu};
use crate::decode::CpuModel;
use std::path::Path;

const READ_COUNTER: &str = "cxl_read_bytes";
const WRITE_COUNTER: &str = "cxl_write_bytes";

// Each of these is followed by a number in the name of a PMU.
const LINK: &str = "uncore_cxlcm_";
const DATA_PATH: &str = "uncore_cxldp_";
const CACHING_AGENT: &str = "uncore_cha_";

/// This event of an agent counts requests.
const INSERTS: u8 = 0x35;
/// This one counts the cycles for which they wait, and only an agent's first counter can.
const OCCUPANCY: u8 = 0x36;
/// An agent has four counters, of which demand reads and their occupancy take two.
const FREE_COUNTERS: usize = 2;
/// The kernel calls it Sapphire Rapids too.
const EMERALD_RAPIDS: CpuModel = CpuModel {
    family: 6,
    model: 0xcf,
};

/// How one generation's agents count the requests that read CXL memory.
struct AgentMasks {
    /// The names of the counters of demand reads start so.
    name: &'static str,
    demand_reads: u64,
    /// These are the prefetches, the reads for ownership, and the reads from other sockets.
    other_reads: &'static [u64],
}

const SAPPHIRE_RAPIDS_MASKS: AgentMasks = AgentMasks {
    name: "cxl_accelerator",
    demand_reads: 0x10c8178201,
    other_reads: &[
        0x10c80b8201,
        0x10c8078201,
        0x10c8878201,
        0x10ccc78201,
        0x10c8978201,
        0x10ccd78201,
        0x10cccf8201,
    ],
};

const EMERALD_RAPIDS_MASKS: AgentMasks = AgentMasks {
    name: "cxl_expander",
    demand_reads: 0x20c8168201,
    other_reads: &[
        0x20c8068201,
        0x20c8868201,
        0x20ccc68201,
        0x20c8968201,
        0x20ccd68201,
        0x20e87e8240,
        0x20e8068240,
        0x20e80e8240,
        0x20e8168240,
        0x20e8268240,
    ],
};

/// Returns the counters of Granite Rapids and later, whose links count both directions.
pub(super) fn from_granite_rapids(devices: &Path) -> Vec<CounterPart> {
    let mut parts = on_each(
        devices,
        LINK,
        "event=0x41,umask=0x10",
        READ_COUNTER,
        CACHE_LINE_BYTES,
    );
    if parts.is_empty() {
        return parts;
    }
    parts.extend(on_each(
        devices,
        DATA_PATH,
        "event=0x02,umask=0x20",
        WRITE_COUNTER,
        CACHE_LINE_BYTES,
    ));
    parts.extend(EMERALD_RAPIDS_MASKS.latency_parts(devices));
    parts
}

/// Returns the counters of Sapphire and Emerald Rapids, whose links miscount reads.
pub(super) fn before_granite_rapids(devices: &Path, hints: CounterHints) -> Vec<CounterPart> {
    // A link counts each line that it writes twice.
    let mut parts = on_each(
        devices,
        LINK,
        "event=0x02,umask=0x10",
        WRITE_COUNTER,
        CACHE_LINE_BYTES / 2,
    );

    // Linux 6.1 has no PMU for the links. The agents' masks mean other things on older CPUs.
    let generation = Pmu::find(devices, CORE_PMU).and_then(|pmu| pmu.generation());
    let may_have_cxl = hints.has_slow_memory && generation.as_deref() == Some("sapphire_rapids");
    if parts.is_empty() && !may_have_cxl {
        return parts;
    }

    let masks = if hints.cpu == Some(EMERALD_RAPIDS) {
        EMERALD_RAPIDS_MASKS
    } else {
        SAPPHIRE_RAPIDS_MASKS
    };
    parts.extend(masks.latency_parts(devices));
    parts.extend(masks.read_parts(devices).unwrap_or_default());
    parts
}

impl AgentMasks {
    /// The occupancy divided by the reads is their mean latency.
    fn latency_parts(&self, devices: &Path) -> Vec<CounterPart> {
        let mut parts = Vec::new();
        for (event, ending) in [(INSERTS, "reads"), (OCCUPANCY, "occupancy")] {
            let name = format!("{}_{ending}", self.name);
            parts.extend(on_each(
                devices,
                CACHING_AGENT,
                &terms(event, self.demand_reads),
                &name,
                1,
            ));
        }
        parts
    }

    /// There are more kinds of read than counters, and the kernel would swap them at every tick. So
    /// each kind is counted by some of the agents, and scaled up to all.
    ///
    /// Returns `None` if some kind cannot be counted.
    fn read_parts(&self, devices: &Path) -> Option<Vec<CounterPart>> {
        let agents = Pmu::instances(devices, CACHING_AGENT);
        let masks = [&[self.demand_reads], self.other_reads].concat();
        let groups = masks.chunks(FREE_COUNTERS);
        let group_count = groups.len();
        if agents.len() < group_count {
            return None;
        }

        let mut parts = Vec::new();
        for (first_agent, group) in groups.enumerate() {
            let counting = agents[first_agent..].iter().step_by(group_count);
            let units = agents.len() as f64 / counting.len() as f64;
            for agent in counting {
                for &mask in group {
                    let config = agent.encode(&terms(INSERTS, mask))?;
                    let part =
                        CounterPart::of_uncore(READ_COUNTER, agent, config, CACHE_LINE_BYTES);
                    parts.push(CounterPart { units, ..part });
                }
            }
        }
        Some(parts)
    }
}

fn terms(event: u8, mask: u64) -> String {
    format!("event={event},umask={mask}")
}
