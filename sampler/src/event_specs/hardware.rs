//! Describes the events with which a CPU samples accesses by itself: Intel's precise event-based
//! sampling (PEBS), and AMD's instruction-based sampling (IBS).
//!
//! A *PMU* is a performance monitoring unit. Its folder in sysfs names its events, and the *terms*
//! (settings) that they take. The term `ldlat` leaves out the loads that took fewer cycles than its
//! value, and `swfilt` has the kernel drop the samples of an excluded mode, which IBS cannot do.

use super::pmu::Pmu;
use super::spec::{EventConfig, EventSpec, Role, SampleRate};
use super::tuning::Tuning;
use crate::decode::field::{ADDR, CALLCHAIN, DATA_SRC, PERIOD, RAW, REGS_INTR, WEIGHT_STRUCT};
use std::ops::RangeInclusive;
use std::path::Path;

/// This many loads are sampled in a second, and as many stores. At about 6 µs a sample, the two are
/// predicted to cost 5% of a thread's time.
const PEBS_FREQUENCY: u32 = 3989;
/// Most IBS samples are not memory operations, so it gets the whole budget in one event.
const IBS_FREQUENCY: u32 = 7993;
/// On many CPUs the rates are lower, so that all together take no more samples than this in a
/// second. The rate of an event that threads have inherited cannot be lowered later.
const MOST_SAMPLES_A_SECOND: usize = 160_000;
const PEBS_EVENTS_ON_A_CPU: usize = 2;
const IBS_EVENTS_ON_A_CPU: usize = 1;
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
    let pmus = Pmu::of_cores(devices);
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
        return Err(why_no_loads(&pmus[0]).into());
    }
    Ok(events)
}

fn why_no_loads(pmu: &Pmu) -> &'static str {
    match pmu.generation() {
        Some(name) if name.starts_with("generic") => {
            "this kernel is older than the CPU, and has no mem-loads event for it; use a newer one"
        }
        Some(_) => {
            "the CPU has no mem-loads event, as when a hypervisor hides PEBS; use bare metal"
        }
        None => "the CPU has no mem-loads event: it is not Intel's, or the hypervisor hides PEBS",
    }
}

/// Returns the user's rate, or else the full rate unless there are too many CPUs for that.
fn rate(tuning: Tuning, full_frequency: u32, events_on_a_cpu: usize) -> SampleRate {
    let events = tuning.cpus.unwrap_or(1).max(1) * events_on_a_cpu;
    let default = full_frequency.min((MOST_SAMPLES_A_SECOND / events).max(1) as u32);
    SampleRate::PerSecond(tuning.frequency.unwrap_or(default).into())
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
    let mut event = EventSpec::new(format!("{}/{name}/", pmu.name), role, pmu.number, config)
        .sampling(rate(tuning, PEBS_FREQUENCY, PEBS_EVENTS_ON_A_CPU))
        .with_fields(ADDR | PERIOD | DATA_SRC | WEIGHT_STRUCT)
        // Without this, the registers before Ice Lake are those of the later interrupt.
        .with_fields(REGS_INTR)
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

    // The raw registers read the same on every kernel, while the decoded fields have changed with
    // each.
    let mut event = EventSpec::new(format!("ibs_op/{terms}/"), Role::Ibs, pmu.number, config)
        .sampling(rate(tuning, IBS_FREQUENCY, IBS_EVENTS_ON_A_CPU))
        .with_fields(PERIOD | RAW)
        // The registers are those of the later interrupt, and only this has its instruction.
        .with_fields(CALLCHAIN)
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
