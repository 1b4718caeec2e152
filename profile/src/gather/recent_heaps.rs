//! Keeps the number of points in a profile's chart of live heap bytes small.
//!
//! A recording has each process's heap size for each of its intervals. Those lengthen with the run,
//! except while a live view follows it, when there are five a second. Those are combined here.

use super::resolution::is_one_stretch;
use crate::model::HeapPoint;
use memprof_trace::{ProcessId, Time};
use rustc_hash::FxHashMap;

/// Each process's latest point, which may still take in later ones.
#[derive(Default)]
pub struct RecentHeaps {
    latest: FxHashMap<ProcessId, LatestPoint>,
}

struct LatestPoint {
    /// Its position in the profile's list.
    position: usize,
    /// The time of the first point that went into it.
    start: Time,
}

impl RecentHeaps {
    /// Adds a point to `points`, or combines it with the same process's previous one.
    pub fn add(&mut self, point: HeapPoint, points: &mut Vec<HeapPoint>) {
        // One point may cover a small, fixed fraction of the run so far.
        if let Some(latest) = self.latest.get(&point.process)
            && is_one_stretch(latest.start, point.time)
        {
            let combined = &mut points[latest.position];
            combined.time = point.time;
            combined.highest_bytes = combined.highest_bytes.max(point.highest_bytes);
            combined.final_bytes = point.final_bytes;
            return;
        }

        let latest = LatestPoint {
            position: points.len(),
            start: point.time,
        };
        self.latest.insert(point.process, latest);
        points.push(point);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_short_intervals_makes_few_points_and_keeps_the_peak() {
        const INTERVALS: u64 = 5 * 86_400;
        const LENGTH_NS: u64 = 200_000_000;
        const PEAK_BYTES: u64 = 1 << 30;
        let mut recent = RecentHeaps::default();
        let mut points = Vec::new();
        for index in 1..=INTERVALS {
            let point = HeapPoint {
                time: Time(index * LENGTH_NS),
                process: ProcessId(0),
                highest_bytes: if index == 300_001 { PEAK_BYTES } else { index },
                final_bytes: index,
            };
            recent.add(point, &mut points);
        }

        assert!(points.len() < 2500, "{}", points.len());
        let highest = points.iter().map(|point| point.highest_bytes).max();
        assert_eq!(highest, Some(PEAK_BYTES));
        assert_eq!(points.last().unwrap().final_bytes, INTERVALS);
    }
}
