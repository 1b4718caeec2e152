//! Intel PEBS and AMD IBS.

use super::{EventSpec, Pmu, Rate, Role, Tuning};
use crate::decode::field::{ADDR, DATA_SRC, PERIOD, RAW, WEIGHT_STRUCT};
use std::path::Path;

/// For each of loads and stores. At about 6 µs a sample, the two are predicted to cost 5%.
const PEBS_FREQUENCY: u32 = 3989;
/// Most IBS samples are not memory operations, so it gets the whole budget in one event.
const IBS_FREQUENCY: u32 = 7993;
/// Less than a timer sample takes, because one thread must drain these rates from every CPU.
const STACK_BYTES: u32 = 1024;
/// In cycles: slower than any L1 or L2 hit.
const DEFAULT_MIN_LATENCY: u16 = 30;
const IBS_MIN_LATENCY: std::ops::RangeInclusive<u16> = 128..=2048;

pub fn pebs(devices: &Path, tuning: Tuning) -> Result<Vec<EventSpec>, String> {
    let pmus: Vec<Pmu> = ["cpu", "cpu_core", "cpu_atom"]
        .iter()
        .filter_map(|name| Pmu::find(devices, name))
        .collect();
    if pmus.is_empty() {
        return Err(
            "the kernel sees no CPU counters, as in most virtual machines; use bare metal or a virtual PMU".into()
        );
    }
    let events: Vec<EventSpec> = pmus
        .iter()
        .flat_map(|pmu| pebs_events(pmu, tuning))
        .collect();
    if !events.iter().any(|event| event.role == Role::Load) {
        return Err(
            "the CPU has no mem-loads event: it is not Intel's, or the hypervisor hides PEBS"
                .into(),
        );
    }
    Ok(events)
}

fn pebs_events(pmu: &Pmu, tuning: Tuning) -> impl Iterator<Item = EventSpec> {
    let rate = Rate::PerSecond(tuning.frequency.unwrap_or(PEBS_FREQUENCY).into());
    let event = |name: &str, role, config| EventSpec {
        // Level 3 needs a counter that loads may not use on recent cores, whatever `max_precise` says.
        precise: 2,
        cpus: pmu.cpus("cpus"),
        ..EventSpec::new(format!("{}/{name}/", pmu.name), role, pmu.number, config)
            .sampling(rate, ADDR | PERIOD | DATA_SRC | WEIGHT_STRUCT)
            .with_stack(STACK_BYTES)
    };
    let threshold = tuning.min_latency.unwrap_or(DEFAULT_MIN_LATENCY).max(3);
    let loads = pmu.event("mem-loads").map(|config| EventSpec {
        leader_config: pmu.event("mem-loads-aux").map(|config| config[0]),
        ..event(
            &format!("mem-loads,ldlat={threshold}"),
            Role::Load,
            pmu.with(config, "ldlat", threshold.into())
                .unwrap_or(config),
        )
    });
    loads.into_iter().chain(
        pmu.event("mem-stores")
            .map(|config| event("mem-stores", Role::Store, config)),
    )
}

pub fn ibs(devices: &Path, tuning: Tuning) -> Result<Vec<EventSpec>, String> {
    let pmu = Pmu::find(devices, "ibs_op")
        .ok_or("there is no ibs_op PMU: the CPU is not AMD's, or this is a virtual machine")?;
    // Counting operations and not cycles makes each sample stand for a number of accesses.
    let mut terms: Vec<String> = ["cnt_ctl", "swfilt"]
        .iter()
        .filter(|name| pmu.has(&format!("format/{name}")))
        .map(|name| format!("{name}=1"))
        .collect();
    if tuning.l3_miss_only {
        if !pmu.has("format/l3missonly") {
            return Err(
                "L3-miss filtering needs Zen 4 and Linux 5.19; leave out --l3-miss-only".into(),
            );
        }
        terms.push("l3missonly=1".into());
    }
    if let Some(cycles) = tuning.min_latency {
        if !pmu.has("format/ldlat") || !IBS_MIN_LATENCY.contains(&cycles) {
            return Err(
                "a latency threshold needs Zen 5, Linux 6.15 and 128 to 2048 cycles; leave out --min-latency, \
                        and filter with `memreport --min-latency`"
                    .into(),
            );
        }
        terms.push(format!("ldlat={cycles}"));
    }
    let terms = terms.join(",");
    let config = if terms.is_empty() {
        [0; 3]
    } else {
        pmu.encode(&terms)
            .ok_or("ibs_op's format files cannot be read")?
    };
    let rate = Rate::PerSecond(tuning.frequency.unwrap_or(IBS_FREQUENCY).into());
    // The raw registers read the same on every kernel, while the decoded fields have changed with each.
    let event = EventSpec::new(format!("ibs_op/{terms}/"), Role::Ibs, pmu.number, config)
        .sampling(rate, PERIOD | RAW);
    // Without the software filter, any exclusion is refused.
    Ok(vec![EventSpec {
        user_only: pmu.has("format/swfilt"),
        ..event.with_stack(STACK_BYTES)
    }])
}
