//! The page faults over time, and the hardware's counters.

use crate::report::Report;
use crate::series::TIME_BINS;
use memprof_analysis::kernel::faults;
use memprof_trace::Time;
use serde::Serialize;

const MOST_COUNTERS: usize = 200;

/// The page faults in each equal part of the run, and by how long they took.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FaultsData {
    minor: Vec<u64>,
    major: Vec<u64>,
    /// The list is empty if they were not timed.
    latencies: Vec<FaultLatency>,
}

/// The faults that took from some time to twice that.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FaultLatency {
    from_ns: u64,
    minor: u64,
    major: u64,
}

impl FaultsData {
    /// Returns `None` if faults were not recorded.
    pub fn new(report: &Report) -> Option<FaultsData> {
        if !report.has_faults() {
            return None;
        }
        let mut latencies = Vec::new();
        for bucket in faults::latencies(report.profile) {
            latencies.push(FaultLatency {
                from_ns: bucket.from_ns,
                minor: bucket.faults.minor,
                major: bucket.faults.major,
            });
        }
        let over_time = faults::over_time(report.profile, TIME_BINS);
        Some(FaultsData {
            minor: over_time.minor,
            major: over_time.major,
            latencies,
        })
    }
}

/// The first of the hardware's counters.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CountersData {
    shown: Vec<CounterData>,
    count: usize,
}

/// One counter.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct CounterData {
    name: String,
    /// The socket, if it sees a whole one and not only the program.
    socket: Option<u32>,
    is_scaled: bool,
    /// Its mean count for each second, in each equal part of the run.
    rates: Vec<Option<f64>>,
}

impl CountersData {
    /// Gathers the counters of all the recordings.
    pub fn new(report: &Report) -> CountersData {
        let counters = report.counters();
        let mut shown = Vec::new();
        for counter in counters.iter().take(MOST_COUNTERS) {
            shown.push(CounterData {
                name: counter.name.to_owned(),
                socket: counter.socket,
                is_scaled: counter.scaled,
                rates: mean_rates(report, &counter.rates),
            });
        }
        CountersData {
            shown,
            count: counters.len(),
        }
    }
}

/// Takes the end of each of some consecutive intervals in seconds, with the rate during it. Each
/// rate counts in every bin that its interval touches.
fn mean_rates(report: &Report, readings: &[(f64, Option<f64>)]) -> Vec<Option<f64>> {
    let mut rates_by_bin = vec![Vec::new(); TIME_BINS];
    let mut first_bin = 0;
    for &(end_seconds, rate) in readings {
        let end = Time((end_seconds * 1e9) as u64);
        let last_bin = report.time_bin(end).max(first_bin);
        for rates in &mut rates_by_bin[first_bin..=last_bin] {
            rates.extend(rate);
        }
        first_bin = last_bin;
    }
    rates_by_bin
        .iter()
        .map(|rates| rounded_mean(rates))
        .collect()
}

fn rounded_mean(rates: &[f64]) -> Option<f64> {
    if rates.is_empty() {
        return None;
    }
    let mean = rates.iter().sum::<f64>() / rates.len() as f64;
    Some(mean.round())
}
