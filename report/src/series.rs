//! Quantities over time and between nodes, for the renderers that draw.

use crate::Report;
use crate::tally::{Places, by_frequency};
use memprof_profile::Sample;
use memprof_trace::{NodeId, Time};
use std::collections::{BTreeMap, HashMap};

pub const TIME_BINS: usize = 100;

pub struct Counter<'a> {
    pub name: &'a str,
    pub socket: Option<u32>,
    pub scaled: bool,
    /// The end of each interval in seconds, and the count for each second of it.
    pub rates: Vec<(f64, Option<f64>)>,
}

impl Report<'_> {
    pub(crate) fn time_bin(&self, time: Time) -> usize {
        ((time.0 as f64 / self.profile.duration.0.max(1) as f64 * TIME_BINS as f64) as usize)
            .min(TIME_BINS - 1)
    }

    pub(crate) fn places_over_time<'s>(
        &self,
        samples: impl Iterator<Item = &'s Sample>,
    ) -> Vec<Places> {
        let mut bins = vec![Places::default(); TIME_BINS];
        samples.for_each(|sample| {
            bins[self.time_bin(sample.time)].add(sample.locality, sample.weight)
        });
        bins
    }

    /// The most that the live heap blocks of all processes came to in each bin. Processes peak at different moments
    /// within a bin, so with several this is an upper bound.
    pub(crate) fn heap_over_time(&self) -> Vec<u64> {
        let (mut points, mut levels) = (self.profile.heap.iter().peekable(), HashMap::new());
        let bin = |bin: usize| {
            let mut highest = levels.clone();
            while let Some(point) = points.next_if(|point| self.time_bin(point.time) <= bin) {
                levels.insert(point.process, point.final_bytes);
                highest
                    .entry(point.process)
                    .and_modify(|bytes: &mut u64| *bytes = point.highest_bytes.max(*bytes))
                    .or_insert(point.highest_bytes);
            }
            levels.retain(|process, _| {
                self.time_bin(self.profile.processes[process.index()].end) > bin
            });
            highest.into_values().fold(0, u64::saturating_add)
        };
        (0..TIME_BINS).map(bin).collect()
    }

    /// Samples by the CPU's node and the page's.
    pub(crate) fn node_matrix(&self) -> BTreeMap<(NodeId, NodeId), u64> {
        let in_memory = self
            .profile
            .samples
            .iter()
            .filter(|sample| sample.locality != memprof_trace::topology::Locality::Cached);
        by_frequency(in_memory.filter_map(|sample| sample.cpu_node.zip(sample.page_node)))
            .into_iter()
            .collect()
    }

    pub(crate) fn counters(&self) -> Vec<Counter<'_>> {
        let mut counters = BTreeMap::new();
        for (index, run) in self.profile.runs.iter().enumerate() {
            for series in &run.counters {
                let rates = series
                    .points
                    .iter()
                    .map(|point| (point.end.0 as f64 / 1e9, point.per_second()))
                    .collect();
                counters.insert(
                    (index, &series.name, series.socket),
                    Counter {
                        name: &series.name,
                        socket: series.socket,
                        scaled: series.scaled,
                        rates,
                    },
                );
            }
        }
        counters.into_values().collect()
    }
}
