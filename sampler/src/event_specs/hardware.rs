//! Describes the events with which a CPU samples accesses by itself: Intel's precise event-based
//! sampling (PEBS), and AMD's instruction-based sampling (IBS).
//!
//! A *PMU* is a performance monitoring unit. Its folder in sysfs names its events, and the *terms*
//! (settings) that they take. The term `ldlat` leaves out the loads that took fewer cycles than its
//! value, and `swfilt` has the kernel drop the samples of an excluded mode, which IBS cannot do.

use super::pmu::{CORE_PMU, HYBRID_CORE_PMUS, Pmu};
use super::spec::{EventConfig, EventSpec, Role, SampleRate};
use super::tuning::Tuning;
use crate::decode::field::{ADDR, DATA_SRC, PERIOD, RAW, WEIGHT_STRUCT};
use std::ops::RangeInclusive;
use std::path::Path;

/// This many loads are sampled in a second, and as many stores. At about 6 µs a sample, the two are
/// predicted to cost 5% of a thread's time.
const PEBS_FREQUENCY: u32 = 3989;
/// Most IBS samples are not memory operations, so it gets the whole budget in one event.
const IBS_FREQUENCY: u32 = 7993;
/// Each sample copies this much of the stack. That is less than a timer sample takes, because one
/// thread must drain these rates from every CPU.
const STACK_BYTES: u32 = 1024;

/// This level of `precise_ip` gives the exact instruction. Level 3 needs a counter that loads may
/// not use on recent cores, whatever `max_precise` in sysfs says.
const PEBS_PRECISION: u8 = 2;
/// This many cycles is slower than any L1 or L2 hit.
const PEBS_DEFAULT_MIN_LATENCY: u16 = 30;
const PEBS_LOWEST_MIN_LATENCY: u16 = 3;
const IBS_MIN_LATENCIES: RangeInclusive<u16> = 128..=2048;

/// Returns the PEBS events for the loads and the stores of each kind of core, or why there are
/// none. `devices` is the folder of PMUs.
pub fn pebs(devices: &Path, tuning: Tuning) -> Result<Vec<EventSpec>, String> {
    let mut pmus = Vec::new();
    pmus.extend(Pmu::find(devices, CORE_PMU));
    for name in HYBRID_CORE_PMUS {
        pmus.extend(Pmu::find(devices, name));
    }
    if pmus.is_empty() {
        let reason = "the kernel sees no CPU counters, as in most virtual machines; \
                      use bare metal or a virtual PMU";
        return Err(reason.into());
    }

    let mut events = Vec::new();
    for pmu in &pmus {
        events.extend(pebs_loads(pmu, tuning));
        events.extend(pebs_stores(pmu, tuning));
    }
    if !events.iter().any(|event| event.role == Role::Load) {
        let reason = "the CPU has no mem-loads event: it is not Intel's, \
                      or the hypervisor hides PEBS";
        return Err(reason.into());
    }
    Ok(events)
}

fn pebs_loads(pmu: &Pmu, tuning: Tuning) -> Option<EventSpec> {
    let threshold = tuning
        .min_latency
        .unwrap_or(PEBS_DEFAULT_MIN_LATENCY)
        .max(PEBS_LOWEST_MIN_LATENCY);
    let named_config = pmu.event("mem-loads")?;
    let config = pmu
        .with_term(named_config, "ldlat", threshold.into())
        .unwrap_or(named_config);

    let name = format!("mem-loads,ldlat={threshold}");
    let mut loads = pebs_event(pmu, &name, Role::Load, config, tuning);
    // Some cores sample loads only in a group that this event leads. The kernel names it only
    // there.
    loads.leader_config = pmu.event("mem-loads-aux").map(|config| config[0]);
    Some(loads)
}

fn pebs_stores(pmu: &Pmu, tuning: Tuning) -> Option<EventSpec> {
    let config = pmu.event("mem-stores")?;
    Some(pebs_event(pmu, "mem-stores", Role::Store, config, tuning))
}

fn pebs_event(pmu: &Pmu, name: &str, role: Role, config: EventConfig, tuning: Tuning) -> EventSpec {
    let frequency = tuning.frequency.unwrap_or(PEBS_FREQUENCY);
    let mut event = EventSpec::new(format!("{}/{name}/", pmu.name), role, pmu.number, config)
        .sampling(SampleRate::PerSecond(frequency.into()))
        .with_fields(ADDR | PERIOD | DATA_SRC | WEIGHT_STRUCT)
        .with_stack(STACK_BYTES);
    event.precise = PEBS_PRECISION;
    event.cpus = pmu.cpus("cpus");
    event
}

/// Returns the one IBS event, or why there is none. `devices` is the folder of PMUs.
pub fn ibs(devices: &Path, tuning: Tuning) -> Result<Vec<EventSpec>, String> {
    let pmu = Pmu::find(devices, "ibs_op")
        .ok_or("there is no ibs_op PMU: the CPU is not AMD's, or this is a virtual machine")?;

    let terms = ibs_terms(&pmu, tuning)?.join(",");
    let config = if terms.is_empty() {
        EventConfig::default()
    } else {
        pmu.encode(&terms)
            .ok_or("ibs_op's format files cannot be read")?
    };

    let frequency = tuning.frequency.unwrap_or(IBS_FREQUENCY);
    // The raw registers read the same on every kernel, while the decoded fields have changed with
    // each.
    let mut event = EventSpec::new(format!("ibs_op/{terms}/"), Role::Ibs, pmu.number, config)
        .sampling(SampleRate::PerSecond(frequency.into()))
        .with_fields(PERIOD | RAW)
        .with_stack(STACK_BYTES);
    // Without the software filter, any exclusion is refused.
    event.user_only = pmu.has_term("swfilt");
    Ok(vec![event])
}

/// Returns the settings of the IBS event, or why the user's choices cannot be met.
fn ibs_terms(pmu: &Pmu, tuning: Tuning) -> Result<Vec<String>, String> {
    let mut terms = Vec::new();
    // Counting operations and not cycles makes each sample stand for a number of accesses.
    if pmu.has_term("cnt_ctl") {
        terms.push("cnt_ctl=1".into());
    }
    if pmu.has_term("swfilt") {
        terms.push("swfilt=1".into());
    }

    if tuning.l3_miss_only {
        if !pmu.has_term("l3missonly") {
            let reason = "L3-miss filtering needs Zen 4 and Linux 5.19; leave out --l3-miss-only";
            return Err(reason.into());
        }
        terms.push("l3missonly=1".into());
    }

    if let Some(cycles) = tuning.min_latency {
        if !pmu.has_term("ldlat") || !IBS_MIN_LATENCIES.contains(&cycles) {
            let reason = "a latency threshold needs Zen 5, Linux 6.15 and 128 to 2048 cycles; \
                          leave out --min-latency, and filter with `memreport --min-latency`";
            return Err(reason.into());
        }
        terms.push(format!("ldlat={cycles}"));
    }
    Ok(terms)
}
