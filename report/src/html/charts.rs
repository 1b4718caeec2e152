//! Gathers the data for the page's charts of the whole run.
//!
//! A chart over time divides the run into equal *bins*. Each kept sample counts for its weight,
//! which is the number of samples that it stands for.

use super::source_lines::shortened;
use crate::flame::{Metric, Tree};
use crate::report::Report;
use crate::series::TIME_BINS;
use memprof_profile::Sample;
use memprof_trace::Time;
use serde_json::{Value, json};

/// A flame graph has at most this many boxes.
const FLAME_NODES: usize = 5000;
/// The chart of latencies has a row for each of this many powers of two of cycles.
const LATENCY_ROWS: usize = 16;

/// Returns, for each bin, the counts of its samples by where their memory was.
pub fn places_over_time(report: &Report) -> Vec<[u64; 5]> {
    let bins = report.places_over_time(report.profile.samples.iter());
    bins.into_iter().map(|places| places.counts()).collect()
}

/// Counts samples by the power of two of their cycles, and then by bin. Returns `None` if no
/// latency was measured.
pub fn latency_over_time<'a>(
    report: &Report,
    samples: impl Iterator<Item = &'a Sample>,
) -> Option<Vec<Vec<u64>>> {
    let mut counts = None;
    for sample in samples {
        let Some(cycles) = sample.latency_cycles() else {
            continue;
        };
        let rows = counts.get_or_insert_with(|| vec![vec![0; TIME_BINS]; LATENCY_ROWS]);
        let power = cycles.max(1).ilog2() as usize;
        rows[power.min(LATENCY_ROWS - 1)][report.time_bin(sample.time)] += sample.weight;
    }
    counts
}

/// Lists the first `most` of the hardware's counters, each with its mean rate in each bin.
pub fn counters(report: &Report, most: usize) -> Vec<Value> {
    let mut list = Vec::new();
    for counter in report.counters().iter().take(most) {
        list.push(json!({
            "name": counter.name,
            "socket": counter.socket,
            "scaled": counter.scaled,
            "rates": mean_rates(report, &counter.rates),
        }));
    }
    list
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

/// Lists a flame graph for each metric.
pub fn flames(report: &Report) -> Value {
    Metric::ALL
        .into_iter()
        .map(|metric| flame(report, metric))
        .collect()
}

fn flame(report: &Report, metric: Metric) -> Value {
    let tree = Tree::new(report, metric).pruned(FLAME_NODES);
    let names: Vec<String> = tree.names.iter().map(|name| shortened(name)).collect();
    let mut nodes = Vec::new();
    for node in &tree.nodes {
        nodes.push(json!([node.parent, node.name, node.total]));
    }
    json!({
        "name": metric.name(),
        "title": metric.title_for(report.profile),
        "unit": metric.unit(),
        "names": names,
        "nodes": nodes,
    })
}
