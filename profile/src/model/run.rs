//! What a profile knows of one of its recordings as a whole.

use super::count::add_to;
use super::rate::SampledTime;
use memprof_trace::Time;
use memprof_trace::balancing::SystemCounts;
use memprof_trace::machine::Machine;
use memprof_trace::policy::NodeFill;
use memprof_trace::sample::{CounterReading, Setup};
use std::ops::Range;

/// At four readings a second, a counter has this many points after a quarter of an hour.
const MAX_COUNTER_POINTS: usize = 4096;
/// Several recordings share that limit, but each may have enough points for a chart.
const LEAST_COUNTER_LIMIT: usize = 256;

/// One recording.
#[derive(Default)]
pub struct Run {
    /// Where and how it was made.
    pub setup: Setup,
    /// The page size, instruction set and boot of its machine.
    pub machine: Machine,
    /// The hardware's counters, in the order in which they were first read.
    pub counters: Vec<CounterSeries>,
    /// How far the kernel's counts for the whole machine advanced, if they were read.
    pub system: Option<SystemCounts>,
    /// The stretches in which neither accesses nor faults were sampled.
    pub pauses: Vec<Range<Time>>,
    /// How much of its processes' time a timer sampled, if that can be told.
    pub sampled_time: Option<SampledTime>,
    /// Each node at its fullest, with all its overflows.
    pub node_fills: Vec<NodeFill>,
    /// The file names of the executables and libraries that were loaded.
    pub modules: Vec<String>,
    /// Those of them that were met and have no debug information.
    pub bare_modules: Vec<BareModule>,
}

/// The readings of one hardware counter over time.
pub struct CounterSeries {
    /// Our name for what it counts.
    pub name: String,
    /// The socket, for a counter that sees a whole one and not only the program.
    pub socket: Option<u32>,
    /// It shared the hardware with other counters at times, and those values are scaled up.
    pub scaled: bool,
    /// Consecutive stretches of time. In a long run each is the sum of several readings.
    pub points: Vec<CounterPoint>,
    readings_in_a_point: u64,
    readings: u64,
}

/// How far a counter advanced in one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterPoint {
    /// When the stretch ended.
    pub end: Time,
    /// For how much of the stretch the counter had a value.
    pub counted_ns: u64,
    /// The count, unless the counter was never on the hardware in this stretch.
    pub value: Option<u64>,
}

impl CounterPoint {
    /// Returns the count for each second, if there is a count.
    pub fn per_second(self) -> Option<f64> {
        Some(self.value? as f64 * 1e9 / self.counted_ns.max(1) as f64)
    }

    fn extend(&mut self, later: CounterPoint) {
        self.end = later.end;
        if let Some(value) = later.value {
            add_to(self.value.get_or_insert(0), value);
            add_to(&mut self.counted_ns, later.counted_ns);
        }
    }
}

/// An executable or a library that has no debug information.
#[derive(Clone)]
pub struct BareModule {
    /// The path by which it was loaded.
    pub path: String,
    /// It names only the functions that it exports.
    pub is_stripped: bool,
    /// The distribution's package that has its debug information, if that is known.
    pub debug_package: Option<String>,
}

impl Run {
    /// `recording_count` is how many the profile is of.
    pub(crate) fn add_counter_reading(
        &mut self,
        time: Time,
        reading: CounterReading,
        recording_count: usize,
    ) {
        let point = CounterPoint {
            end: time,
            counted_ns: reading.value.map_or(0, |_| reading.interval_ns),
            value: reading.value,
        };
        let is_its_series =
            |series: &CounterSeries| series.socket == reading.socket && series.name == reading.name;
        let position = self.counters.iter().position(is_its_series);
        let position = position.unwrap_or_else(|| {
            self.counters.push(CounterSeries {
                name: reading.name,
                socket: reading.socket,
                scaled: false,
                points: Vec::new(),
                readings_in_a_point: 1,
                readings: 0,
            });
            self.counters.len() - 1
        });
        self.counters[position].scaled |= reading.scaled;
        // Dividing by a power of two keeps the limit even, so that the points can be merged in
        // pairs.
        let limit = MAX_COUNTER_POINTS / recording_count.next_power_of_two();
        self.counters[position].add(point, limit.max(LEAST_COUNTER_LIMIT));
    }

    pub(crate) fn add_node_fills(&mut self, fills: Vec<NodeFill>) {
        for fill in fills {
            match self
                .node_fills
                .iter_mut()
                .find(|known| known.node == fill.node)
            {
                Some(known) if fill.free_bytes <= known.free_bytes => *known = fill,
                Some(known) => known.overflows = fill.overflows,
                None => self.node_fills.push(fill),
            }
        }
    }

    pub(crate) fn add_system_counts(&mut self, counts: SystemCounts) {
        let totals = self.system.get_or_insert_default();
        for (total, count) in totals.iter_mut().zip(counts) {
            *total = count.map(|count| count.saturating_add(total.unwrap_or(0)));
        }
    }
}

impl CounterSeries {
    /// `limit` is the most points that there may be, and is even.
    fn add(&mut self, point: CounterPoint, limit: usize) {
        let last_point_is_full = self.readings.is_multiple_of(self.readings_in_a_point);
        self.readings += 1;
        if !last_point_is_full && let Some(last) = self.points.last_mut() {
            last.extend(point);
            return;
        }
        if self.points.len() == limit {
            self.halve_resolution();
        }
        self.points.push(point);
    }

    fn halve_resolution(&mut self) {
        let (pairs, _) = self.points.as_chunks();
        let combine = |&[mut earlier, later]: &[CounterPoint; 2]| {
            earlier.extend(later);
            earlier
        };
        self.points = pairs.iter().map(combine).collect();
        self.readings_in_a_point *= 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_days_readings_keep_their_rate_and_their_sum_in_a_bounded_number_of_points() {
        const READINGS: u64 = 4 * 86_400;
        let mut run = Run::default();
        for index in 1..=READINGS {
            let reading = CounterReading {
                name: "reads".into(),
                socket: None,
                interval_ns: 250_000_000,
                value: (index % 3 != 0).then_some(100),
                scaled: false,
            };
            run.add_counter_reading(Time(index * 250_000_000), reading, 1);
        }

        let points = &run.counters[0].points;
        assert!((MAX_COUNTER_POINTS / 2..=MAX_COUNTER_POINTS).contains(&points.len()));
        assert!(points.iter().all(|point| point.per_second() == Some(400.0)));
        let sum: u64 = points.iter().filter_map(|point| point.value).sum();
        assert_eq!(sum, READINGS / 3 * 2 * 100);
    }
}
