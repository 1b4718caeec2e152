//! Keeps the number of a profile's fault intervals small.
//!
//! A recording's intervals lengthen with the run, except while a live view follows it, when there
//! are five a second. Those are added together here.

use super::resolution::is_one_stretch;
use crate::model::{FaultInterval, FaultsByKind};
use memprof_trace::{ThreadId, Time};
use std::collections::BTreeMap;
use std::ops::Range;

/// Each thread's faults in the latest stretch of time, which may still grow.
#[derive(Default)]
pub struct RecentFaults {
    span: Range<Time>,
    by_thread: BTreeMap<ThreadId, FaultsByKind>,
}

impl RecentFaults {
    /// Goes on to the recording's next interval. A stretch that is long enough moves to `finished`.
    pub fn begin_interval(&mut self, span: Range<Time>, finished: &mut Vec<FaultInterval>) {
        // A stretch may last a small, fixed fraction of the run so far.
        if !is_one_stretch(self.span.start, span.end) {
            self.close(finished);
            self.span.start = span.start;
        }
        self.span.end = span.end;
    }

    /// Counts faults that a thread took in the current interval.
    pub fn add(&mut self, thread: ThreadId, minor: u64, major: u64) {
        self.by_thread.entry(thread).or_default().add(minor, major);
    }

    /// Moves the current stretch to `finished`.
    pub fn close(&mut self, finished: &mut Vec<FaultInterval>) {
        for (thread, faults) in std::mem::take(&mut self.by_thread) {
            finished.push(FaultInterval {
                span: self.span.clone(),
                thread,
                faults,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_short_intervals_makes_few_and_loses_no_fault() {
        const INTERVALS: u64 = 5 * 86_400;
        const LENGTH_NS: u64 = 200_000_000;
        let mut recent = RecentFaults::default();
        let mut finished = Vec::new();
        for index in 0..INTERVALS {
            let start = Time(index * LENGTH_NS);
            recent.begin_interval(start..start.plus(LENGTH_NS), &mut finished);
            recent.add(ThreadId(0), 3, 0);
        }
        recent.close(&mut finished);

        assert!(finished.len() < 2500, "{}", finished.len());
        let faults: u64 = finished.iter().map(|interval| interval.faults.minor).sum();
        assert_eq!(faults, 3 * INTERVALS);
    }
}
