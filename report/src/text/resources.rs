//! Writes the summary's tables of what the run used: the nodes, the heap, and the hardware's
//! counters.

use super::page::Page;
use crate::report::Report;
use crate::series::Counter;
use crate::units::{self, percent};
use memprof_analysis::counting::{Frequencies, share};
use memprof_profile::{Allocated, ObjectIndex, Process};
use std::cmp::Reverse;
use std::io;

/// The table of the heap has this many *sites*. A site is a heap object: all the blocks that one
/// call stack allocates.
const HEAP_SITES: usize = 5;

/// Writes the share of the accesses that each node made and served, if there are several nodes.
pub fn write_nodes(page: &mut Page, report: &Report) -> io::Result<()> {
    let matrix = report.node_matrix();
    let Some(run) = report.profile.runs.first() else {
        return Ok(());
    };
    if report.analysis.measured.nodes <= 1 || matrix.is_empty() {
        return Ok(());
    }

    let mut made = Frequencies::default();
    let mut served = Frequencies::default();
    for ((from, to), samples) in matrix {
        made.add(from, samples);
        served.add(to, samples);
    }
    let all = made.total_weight();

    let mut rows = Vec::new();
    for node in &run.setup.topology.nodes {
        rows.push(vec![
            node.id.to_string(),
            percent(share(made.weight_of(&node.id).unwrap_or(0), all)),
            percent(share(served.weight_of(&node.id).unwrap_or(0), all)),
            node.kind.name().to_owned(),
        ]);
    }
    page.heading("Nodes")?;
    page.table(&["node", "accesses made", "accesses served", "kind"], rows)
}

/// Writes the heap's totals and the sites that held most at its peak, if any block was seen.
pub fn write_heap(page: &mut Page, report: &Report) -> io::Result<()> {
    let profile = report.profile;
    let mut sites: Vec<ObjectIndex> = report.heap_sites().map(|(index, _)| index).collect();
    let listed = profile.processes.iter().filter(|process| process.is_listed);
    let Some(largest_process) = listed.max_by_key(|process| process.peak_bytes) else {
        return Ok(());
    };
    if sites.is_empty() {
        return Ok(());
    }

    page.heading("Heap")?;
    page.paragraph("  ", &heap_totals(report.heap_total(), largest_process))?;

    let blocks_of = |index: ObjectIndex| profile.objects[index].allocated.unwrap_or_default();
    sites.sort_by_cached_key(|&index| {
        let site = blocks_of(index);
        Reverse((site.peak_bytes, site.bytes))
    });
    let mut rows = Vec::new();
    for &index in sites.iter().take(HEAP_SITES) {
        let site = blocks_of(index);
        rows.push(vec![
            units::bytes(site.peak_bytes),
            units::count(site.count),
            units::bytes(site.unfreed_bytes),
            profile.title_of(index),
        ]);
    }
    page.table(&["at peak", "allocations", "unfreed", "site"], rows)?;
    page.left_out(sites.len().saturating_sub(HEAP_SITES))
}

fn heap_totals(total: Allocated, largest_process: &Process) -> String {
    format!(
        "{} allocations of {} in all; {} never freed. The largest heap peaked at {}, after {}.",
        units::count(total.count),
        units::bytes(total.bytes),
        units::bytes(total.unfreed_bytes),
        units::bytes(largest_process.peak_bytes),
        units::seconds(largest_process.peak_time.0)
    )
}

/// Writes the mean and the highest rate of each of the hardware's counters, if any was read.
pub fn write_counters(page: &mut Page, report: &Report) -> io::Result<()> {
    let rows: Vec<Vec<String>> = report.counters().iter().map(counter_row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    page.heading("Counters, each second")?;
    page.table(&["mean", "highest", "counter"], rows)
}

fn counter_row(counter: &Counter) -> Vec<String> {
    let mut scope = match counter.socket {
        Some(socket) => format!("all of socket {socket}"),
        None => "this program".to_owned(),
    };
    // A scaled counter shared the hardware with others, so its values are partly estimates.
    if counter.scaled {
        scope += ", scaled";
    }
    let name = format!("{} ({scope})", counter.name);

    let rates: Vec<f64> = counter.rates.iter().filter_map(|&(_, rate)| rate).collect();
    if rates.is_empty() {
        return vec!["absent".to_owned(), "absent".to_owned(), name];
    }
    let mean = rates.iter().sum::<f64>() / rates.len() as f64;
    let highest = rates.iter().copied().fold(0.0, f64::max);
    let in_its_unit = if counter.name.ends_with("bytes") {
        units::bytes
    } else {
        units::count
    };
    vec![in_its_unit(mean as u64), in_its_unit(highest as u64), name]
}
