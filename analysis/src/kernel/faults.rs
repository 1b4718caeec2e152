//! Sums page faults: when they happened, on which objects, and how long they took.

use memprof_profile::{FaultsByKind, ObjectIndex, Profile};
use memprof_trace::Time;
use std::cmp::Reverse;
use std::ops::Range;

/// About this many minor faults take as long as one read from a disk. It is for ordering only.
const MINOR_FAULTS_IN_A_MAJOR: u64 = 50;

/// Why the counts of faults are not exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undercount {
    /// Some records were dropped, or the recording lacks something else.
    RecordsLost,
    /// Sampling was paused for part of the run.
    SamplingPaused,
    /// Only some were recorded, and the counts are scaled up from those.
    Sampled,
}

/// The faults that took from one power of two of nanoseconds up to the next.
#[derive(Clone, Copy)]
pub struct FaultLatencyBucket {
    /// The least time that they took.
    pub from_ns: u64,
    /// How many there were.
    pub faults: FaultsByKind,
}

/// The number of faults in each equal part of the run.
pub struct FaultsOverTime {
    /// The faults that needed no disk.
    pub minor: Vec<u64>,
    /// The faults that waited for a disk.
    pub major: Vec<u64>,
}

/// Tells whether every recording has page faults.
pub fn were_recorded(profile: &Profile) -> bool {
    profile.runs.iter().all(|run| run.setup.records_faults)
}

/// Tells whether every recording also has the faults that were taken inside system calls.
pub fn include_system_calls(profile: &Profile) -> bool {
    profile
        .runs
        .iter()
        .all(|run| run.setup.records_kernel_faults)
}

/// Returns why the counts are not exact, or `None` if they are.
pub fn undercount(profile: &Profile) -> Option<Undercount> {
    if profile.runs.iter().any(|run| run.setup.samples_faults) {
        Some(Undercount::Sampled)
    } else if profile.unmatched.lost > 0 || !profile.complete {
        Some(Undercount::RecordsLost)
    } else if profile.runs.iter().any(|run| !run.pauses.is_empty()) {
        Some(Undercount::SamplingPaused)
    } else {
        None
    }
}

/// Returns those of `objects` that had faults, with those that probably lost most time first.
pub fn slowest_objects(profile: &Profile, objects: &[ObjectIndex]) -> Vec<ObjectIndex> {
    let mut faulting = Vec::new();
    for &index in objects {
        if profile.objects[index].faults().all() > 0 {
            faulting.push(index);
        }
    }
    faulting.sort_by_key(|&index| {
        let faults = profile.objects[index].faults();
        let major_as_minor = faults.major.saturating_mul(MINOR_FAULTS_IN_A_MAJOR);
        Reverse(major_as_minor.saturating_add(faults.minor))
    });
    faulting
}

/// Returns a bucket for each power of two from the quickest fault to the slowest. Faults are timed
/// only under `--faults full`, and otherwise there are no buckets.
pub fn latencies(profile: &Profile) -> Vec<FaultLatencyBucket> {
    let by_power = &profile.kernel.fault_latencies;
    let mut buckets = Vec::new();
    if let Some((&lowest, _)) = by_power.first_key_value()
        && let Some((&highest, _)) = by_power.last_key_value()
    {
        for power in lowest..=highest {
            buckets.push(FaultLatencyBucket {
                from_ns: 1 << power,
                faults: by_power.get(&power).copied().unwrap_or_default(),
            });
        }
    }
    buckets
}

/// Divides the run into `bin_count` equal parts, and counts the faults in each.
pub fn over_time(profile: &Profile, bin_count: usize) -> FaultsOverTime {
    let mut minor = vec![0; bin_count];
    let mut major = vec![0; bin_count];
    for interval in &profile.kernel.fault_intervals {
        spread(interval.faults.minor, &interval.span, profile, &mut minor);
        spread(interval.faults.major, &interval.span, profile, &mut major);
    }
    FaultsOverTime { minor, major }
}

/// Adds the faults of one span to the bins that it overlaps, in proportion, losing none to
/// rounding.
fn spread(faults: u64, span: &Range<Time>, profile: &Profile, bins: &mut [u64]) {
    let first = profile.time_bin(span.start, bins.len());
    let last = profile.time_bin(span.end.max(span.start), bins.len());
    let bin_ns = profile.duration.0.max(1) as f64 / bins.len() as f64;
    let span_ns = span.end.since(span.start).max(1) as f64;

    let mut dealt = 0;
    for (index, bin) in (first..).zip(&mut bins[first..=last]) {
        let due = if index == last {
            faults
        } else {
            let bin_end_ns = (index + 1) as f64 * bin_ns;
            let share_passed = (bin_end_ns - span.start.0 as f64) / span_ns;
            ((faults as f64 * share_passed) as u64).clamp(dealt, faults)
        };
        *bin = bin.saturating_add(due - dealt);
        dealt = due;
    }
}
