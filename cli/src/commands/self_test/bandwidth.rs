//! Compares the bytes that the memory controllers count with the bytes that a loop reads.

use super::checks::SelfTestCheck;
use super::workload::{self, BEYOND_THE_CACHE};
use crate::machine;
use crate::sampling::pmu_folder;
use memprof_report::units;
use memprof_sampler::Scope;
use memprof_sampler::event_specs::counters::DRAM_READ_COUNTER;
use memprof_sampler::stat::Stat;
use memprof_trace::Pid;
use std::hint::black_box;
use std::ops::RangeInclusive;

const PASSES: usize = 4;
/// The array is this many times the last cache, so that little of it stays there.
const TIMES_THE_CACHE: usize = 4;
/// The cache keeps a part, and other programs add to the count. A half or a double is a fault.
const RIGHT_RATIOS: RangeInclusive<f64> = 0.7..=1.5;

/// Reads a large array while the counters run.
pub fn check() -> SelfTestCheck {
    let skipped = |reason: &str| SelfTestCheck::skipped(&format!("counted bandwidth: {reason}"));
    let this_process = Scope::Processes(vec![Pid(std::process::id())]);
    let mut stat = match Stat::start(&this_process, &pmu_folder()) {
        Ok(stat) => stat,
        Err(reason) => return skipped(&reason),
    };
    if bytes_counted(&mut stat).is_none() {
        let reason = stat.reasons.get(DRAM_READ_COUNTER);
        return skipped(reason.map_or("this machine has no counters of it", String::as_str));
    }

    let cache_bytes = machine::topology().cache_bytes.unwrap_or(0) as usize;
    let array = workload::array(BEYOND_THE_CACHE.max(TIMES_THE_CACHE * cache_bytes), 1);
    // What filling it took is not to be counted.
    stat.read();
    for _ in 0..PASSES {
        black_box(black_box(&array).iter().sum::<u64>());
    }
    let counted = bytes_counted(&mut stat).unwrap_or(0);

    let read = (PASSES * size_of_val(&array[..])) as u64;
    let text = format!(
        "the memory controllers counted {} while {} were read, on a machine that should be idle",
        units::bytes(counted),
        units::bytes(read)
    );
    SelfTestCheck::that(
        RIGHT_RATIOS.contains(&(counted as f64 / read as f64)),
        &text,
    )
}

/// Returns what all the sockets have read since the last reading, if that is counted.
fn bytes_counted(stat: &mut Stat) -> Option<u64> {
    let (mut readings, _) = stat.read();
    readings.retain(|reading| reading.name == DRAM_READ_COUNTER);
    readings.first()?;
    readings.iter().map(|reading| reading.value).sum()
}
