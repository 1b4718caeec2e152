//! Sums what the kernel's automatic NUMA balancing did.
//!
//! There are two sources. Tracepoints report what the balancer did to this program. The counters in
//! `/proc/vmstat` cover the whole machine.
//!
//! A profile merges one or more recordings, its `runs`, such as one for each rank of an MPI job.

use crate::counting::Frequencies;
use memprof_profile::{Profile, Run, SkippedRanges, SwapTotals};
use memprof_trace::balancing::{SYSTEM_COUNTS, Tracepoint};
use memprof_trace::sample::Source;
use std::collections::BTreeMap;

/// The name of the one system-wide count that advances even when balancing is off.
const DEMOTIONS: &str = "demotions";

/// What the balancer did in one profile.
pub struct BalancingSummary {
    /// The exchanges of CPUs between two threads, if their tracepoint was open.
    pub swaps: Option<SwapTotals>,
    /// How often each thread was moved, if that is known and there are threads.
    pub thread_moves: Option<MovesForEachThread>,
    /// The mappings that the scanner passed over, each with how often, the most frequent first.
    pub skips: Vec<(SkippedRanges, u64)>,
    /// The machine's counts, in the order of [`SYSTEM_COUNTS`].
    pub system_wide: Vec<SystemWideCount>,
    tracepoints: [EventCount; Tracepoint::ALL.len()],
}

/// One of the counts for the whole machine.
pub struct SystemWideCount {
    /// Its name in [`SYSTEM_COUNTS`].
    pub name: &'static str,
    /// How far it advanced during the run.
    pub count: EventCount,
}

/// How often something happened. A count that is absent or zero says why.
#[derive(Clone)]
pub struct EventCount {
    /// The count, unless it could not be taken.
    pub count: Option<u64>,
    /// Why it is absent or zero, if it is.
    pub reason: Option<WhyNoEvents>,
}

/// Why a count is absent or zero.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyNoEvents {
    /// It was counted, and did not happen.
    DidNotHappen,
    /// It was counted, but automatic balancing was off.
    BalancingOff,
    /// The machine has one node, so nothing was counted.
    OneNode,
    /// The tracepoint could not be opened, for the reason that the recording gives.
    Refused(String),
    /// This source of samples opens no tracepoints.
    SourceHasNoTracepoints(Source),
    /// The machine's counters were not read.
    NotRead,
    /// The kernel has no such counter.
    NoSuchCounter,
}

/// The distribution of how often the balancer moved each thread.
#[derive(Clone, Copy)]
pub struct MovesForEachThread {
    /// How many threads there were, including those that never moved.
    pub threads: usize,
    /// The mean number of moves.
    pub mean: f64,
    /// The standard deviation of the number of moves.
    pub standard_deviation: f64,
    /// The most moves that one thread had.
    pub max: u64,
}

impl BalancingSummary {
    /// Sums a profile.
    pub fn new(profile: &Profile) -> BalancingSummary {
        let totals = &profile.kernel.balancing;
        let skips: Frequencies<SkippedRanges> = totals.skips.clone().into_iter().collect();
        let mut summary = BalancingSummary {
            swaps: None,
            thread_moves: None,
            skips: skips.by_frequency(),
            system_wide: system_wide_counts(profile),
            tracepoints: Tracepoint::ALL.map(|tracepoint| count_firings(profile, tracepoint)),
        };

        if summary.firings(Tracepoint::Swap).count.is_some() {
            summary.swaps = Some(totals.swaps);
        }
        if summary.knows_thread_moves() {
            let mut moves = Vec::new();
            for thread in &profile.threads {
                if thread.samples > 0 || thread.balancer_moves > 0 {
                    moves.push(thread.balancer_moves);
                }
            }
            summary.thread_moves = MovesForEachThread::of(&moves);
        }
        summary
    }

    /// Returns how often a tracepoint fired.
    pub fn firings(&self, tracepoint: Tracepoint) -> &EventCount {
        &self.tracepoints[tracepoint as usize]
    }

    /// Tells whether both ways in which the balancer moves a thread were counted: by itself, and as
    /// another's partner in a swap.
    pub fn knows_thread_moves(&self) -> bool {
        self.firings(Tracepoint::Move).count.is_some()
            && self.firings(Tracepoint::Swap).count.is_some()
    }
}

impl EventCount {
    fn absent(reason: WhyNoEvents) -> EventCount {
        EventCount {
            count: None,
            reason: Some(reason),
        }
    }

    fn counted(count: u64, reason_if_zero: WhyNoEvents) -> EventCount {
        EventCount {
            count: Some(count),
            reason: (count == 0).then_some(reason_if_zero),
        }
    }
}

impl MovesForEachThread {
    fn of(moves: &[u64]) -> Option<MovesForEachThread> {
        let max = *moves.iter().max()?;
        let threads = moves.len();
        let mean = moves.iter().sum::<u64>() as f64 / threads as f64;
        let squares = moves.iter().map(|&count| (count as f64 - mean).powi(2));
        let variance = squares.sum::<f64>() / threads as f64;
        Some(MovesForEachThread {
            threads,
            mean,
            standard_deviation: variance.sqrt(),
            max,
        })
    }
}

/// Returns why there were none of some event that only the balancer causes.
fn why_balancer_was_idle(profile: &Profile) -> WhyNoEvents {
    if profile.runs.iter().any(|run| run.setup.numa_balancing) {
        WhyNoEvents::DidNotHappen
    } else {
        WhyNoEvents::BalancingOff
    }
}

fn has_one_node(run: &Run) -> bool {
    run.setup.topology.only_memory_node().is_some()
}

fn why_not_open(run: &Run, tracepoint: Tracepoint) -> Option<WhyNoEvents> {
    let mut attempts = run.setup.tracepoints.iter();
    match attempts.find(|attempt| attempt.tracepoint == tracepoint) {
        Some(attempt) => attempt.refusal.clone().map(WhyNoEvents::Refused),
        None if has_one_node(run) => Some(WhyNoEvents::OneNode),
        None => Some(WhyNoEvents::SourceHasNoTracepoints(run.setup.source)),
    }
}

fn count_firings(profile: &Profile, tracepoint: Tracepoint) -> EventCount {
    for run in &profile.runs {
        if let Some(reason) = why_not_open(run, tracepoint) {
            return EventCount::absent(reason);
        }
    }
    let reason_if_zero = match tracepoint {
        // Pages also migrate for other reasons than balancing.
        Tracepoint::Migrate => WhyNoEvents::DidNotHappen,
        _ => why_balancer_was_idle(profile),
    };
    EventCount::counted(profile.kernel.balancing.firings(tracepoint), reason_if_zero)
}

fn system_wide_counts(profile: &Profile) -> Vec<SystemWideCount> {
    let mut counts = Vec::new();
    for (position, &(name, _)) in SYSTEM_COUNTS.iter().enumerate() {
        let count = match sum_over_hosts(profile, position) {
            Some(total) if name == DEMOTIONS => {
                EventCount::counted(total, WhyNoEvents::DidNotHappen)
            }
            Some(total) => EventCount::counted(total, why_balancer_was_idle(profile)),
            None => EventCount::absent(why_system_count_is_absent(profile)),
        };
        counts.push(SystemWideCount { name, count });
    }
    counts
}

/// Sums the count at one position of [`SYSTEM_COUNTS`], unless some host lacks it.
fn sum_over_hosts(profile: &Profile, position: usize) -> Option<u64> {
    // Ranks on one host all saw the same counter, so it is counted once for each host.
    let mut by_host: BTreeMap<&str, Option<u64>> = BTreeMap::new();
    for run in &profile.runs {
        let count = run.system.and_then(|counts| counts[position]);
        let highest = by_host.entry(&run.setup.host).or_default();
        *highest = count.max(*highest);
    }

    let mut total: u64 = 0;
    for count in by_host.into_values() {
        total = total.saturating_add(count?);
    }
    Some(total)
}

fn why_system_count_is_absent(profile: &Profile) -> WhyNoEvents {
    match profile.runs.iter().find(|run| run.system.is_none()) {
        Some(run) if has_one_node(run) => WhyNoEvents::OneNode,
        Some(_) => WhyNoEvents::NotRead,
        None => WhyNoEvents::NoSuchCounter,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_never_moved_count_in_the_spread() {
        let spread = MovesForEachThread::of(&[0, 0, 4, 4]).unwrap();
        assert_eq!(spread.mean, 2.0);
        assert_eq!(spread.standard_deviation, 2.0);
        assert_eq!(spread.max, 4);
    }
}
