//! Works out quantities over time and between nodes, for the renderers that draw them.
//!
//! A chart over time divides the run into [`TIME_BINS`] equal parts, which are called bins.

use crate::Report;
use memprof_profile::{CounterSeries, Places, Sample};
use memprof_trace::{NodeId, ProcessId, Time};
use std::collections::{BTreeMap, HashMap};

/// A chart over time divides the run into this many equal parts.
pub const TIME_BINS: usize = 100;

/// The rate of one hardware counter over time.
pub struct Counter<'a> {
    /// Our name for what it counts.
    pub name: &'a str,
    /// The socket, for a counter that sees a whole one and not only the program.
    pub socket: Option<u32>,
    /// It shared the hardware with other counters at times, and those values are scaled up.
    pub scaled: bool,
    /// Each pair is the end of an interval in seconds, and the count for each second of it if the
    /// counter was running. The JSON has them in this form.
    pub rates: Vec<(f64, Option<f64>)>,
}

impl Counter<'_> {
    fn of(series: &CounterSeries) -> Counter<'_> {
        let mut rates = Vec::new();
        for point in &series.points {
            let end_seconds = point.end.0 as f64 / 1e9;
            rates.push((end_seconds, point.per_second()));
        }
        Counter {
            name: &series.name,
            socket: series.socket,
            scaled: series.scaled,
            rates,
        }
    }
}

impl Report<'_> {
    /// Returns the bin that a time is in. A time after the end of the run is in the last.
    pub(crate) fn time_bin(&self, time: Time) -> usize {
        self.profile.time_bin(time, TIME_BINS)
    }

    /// Counts samples in each bin by where their memory was. Each counts for its weight, so the
    /// result is an estimate if the profile kept only some of the run's samples.
    pub(crate) fn places_over_time<'s>(
        &self,
        samples: impl Iterator<Item = &'s Sample>,
    ) -> Vec<Places> {
        let mut bins = vec![Places::default(); TIME_BINS];
        for sample in samples {
            bins[self.time_bin(sample.time)].add(sample.locality, sample.weight);
        }
        bins
    }

    /// Returns the most that the live heap blocks of all processes came to in each bin. Processes
    /// peak at different moments within a bin, so with several this is an upper bound.
    pub(crate) fn heap_over_time(&self) -> Vec<u64> {
        let profile = self.profile;
        let mut points = profile.heap.iter().peekable();
        let mut live_bytes: HashMap<ProcessId, u64> = HashMap::new();
        let mut totals = Vec::new();

        for bin in 0..TIME_BINS {
            let mut highest_bytes = live_bytes.clone();
            while let Some(point) = points.next_if(|point| self.time_bin(point.time) <= bin) {
                let highest = highest_bytes.entry(point.process).or_default();
                *highest = point.highest_bytes.max(*highest);
                // A point covers a stretch of time, and the size at its end carries into later
                // bins.
                live_bytes.insert(point.process, point.final_bytes);
            }
            totals.push(highest_bytes.into_values().fold(0, u64::saturating_add));

            // A process's heap ends with it, whether or not it was freed.
            live_bytes.retain(|process, _| {
                let end = profile.processes[process.index()].end;
                self.time_bin(end) > bin
            });
        }
        totals
    }

    /// Returns the exact number of samples for each pair of the CPU's node and the page's. Those
    /// that a cache is known to have served are left out.
    pub(crate) fn node_matrix(&self) -> BTreeMap<(NodeId, NodeId), u64> {
        let mut matrix = BTreeMap::new();
        for (route, places) in &self.profile.traffic {
            let from_memory = places.placed() - places.cached;
            if let Some(cpu_node) = route.cpu_node
                && let Some(page_node) = route.page_node
                && from_memory > 0
            {
                matrix.insert((cpu_node, page_node), from_memory);
            }
        }
        matrix
    }

    /// Returns the hardware counters of each recording in turn, by name and then by socket.
    pub(crate) fn counters(&self) -> Vec<Counter<'_>> {
        let mut all = Vec::new();
        for run in &self.profile.runs {
            let mut counters: Vec<Counter> = run.counters.iter().map(Counter::of).collect();
            counters.sort_by_key(|counter| (counter.name, counter.socket));
            all.extend(counters);
        }
        all
    }
}
