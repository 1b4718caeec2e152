//! The heap's totals, and those of its sites that the page has no room to tell of in full.
//!
//! A *site* is a heap object: all the blocks that one call stack allocates.

use super::code::{CodeTable, bytes_of_text, shortened};
use super::objects::usual_lifetime;
use crate::report::Report;
use memprof_analysis::counting::{Frequencies, share};
use memprof_profile::{Allocated, ObjectIndex, Profile};
use serde::Serialize;
use std::cmp::Reverse;

/// A lesser site takes about this many bytes of JSON, besides its name and its stack.
const BYTES_OF_A_SITE: usize = 55;
const MOST_LINES: usize = 500;

/// The totals of all the sites, on the page or not.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HeapData {
    site_count: usize,
    allocations: u64,
    bytes: u64,
    /// The sum of each process's bytes at its own peak.
    peak_bytes: u64,
    unfreed_bytes: u64,
    /// The most live bytes in each equal part of the run.
    over_time: Vec<u64>,
    /// The lines that held most at the peak.
    at_peak: HeapLines,
    /// The lines that left most unfreed.
    unfreed: HeapLines,
}

/// One of the heap's totals, divided by the lines that the sites are named for.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct HeapLines {
    shown: Vec<HeapLine>,
    /// How many lines have any of it.
    count: usize,
}

/// One line's part of a total, summed over all the call stacks that lead to it.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct HeapLine {
    /// The line, unless no call stack was seen.
    frame: Option<u32>,
    bytes: u64,
}

impl HeapLines {
    fn new(report: &Report, measure: fn(Allocated) -> u64, code: &mut CodeTable) -> HeapLines {
        let mut by_line = Frequencies::default();
        for (index, site) in report.heap_sites().filter(|&(_, site)| measure(site) > 0) {
            by_line.add(report.profile.objects[index].site, measure(site));
        }
        let count = by_line.distinct();
        let mut shown = Vec::new();
        for (line, bytes) in by_line.by_frequency().into_iter().take(MOST_LINES) {
            let frame = line.map(|line| code.frame(line));
            shown.push(HeapLine { frame, bytes });
        }
        HeapLines { shown, count }
    }
}

impl HeapData {
    /// Sums up the heap.
    pub fn new(report: &Report, code: &mut CodeTable) -> HeapData {
        let total = report.heap_total();
        HeapData {
            site_count: report.heap_sites().count(),
            allocations: total.count,
            bytes: total.bytes,
            peak_bytes: total.peak_bytes,
            unfreed_bytes: total.unfreed_bytes,
            over_time: report.heap_over_time(),
            at_peak: HeapLines::new(report, |site| site.peak_bytes, code),
            unfreed: HeapLines::new(report, |site| site.unfreed_bytes, code),
        }
    }
}

/// Returns the sites, by the greatest share that each has of any of the heap's totals.
pub fn sites_by_importance(report: &Report) -> Vec<ObjectIndex> {
    let total = report.heap_total();
    let importance = |site: Allocated| {
        let shares = [
            share(site.peak_bytes, total.peak_bytes),
            share(site.unfreed_bytes, total.unfreed_bytes),
            share(site.bytes, total.bytes),
            share(site.count, total.count),
        ];
        // The bits of a number that is not negative are in the order of its value.
        shares.into_iter().fold(0.0, f64::max).to_bits()
    };
    let objects = &report.profile.objects;
    let mut sites: Vec<ObjectIndex> = report.heap_sites().map(|(index, _)| index).collect();
    sites.sort_by_cached_key(|&index| Reverse(objects[index].allocated.map_or(0, importance)));
    sites
}

/// Sites of which the page has only the stack and the totals. Each list has an entry for each.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LesserSites {
    ids: Vec<String>,
    names: Vec<String>,
    stacks: Vec<u32>,
    sites: Vec<Option<u32>>,
    counts: Vec<u64>,
    bytes: Vec<u64>,
    live_bytes: Vec<u64>,
    peak_bytes: Vec<u64>,
    unfreed_bytes: Vec<u64>,
    usual_lifetimes: Vec<Option<usize>>,
}

impl LesserSites {
    /// Takes sites, in order, for as long as `code` has room.
    pub fn new(profile: &Profile, sites: &[ObjectIndex], code: &mut CodeTable) -> LesserSites {
        let mut list = LesserSites::default();
        for &index in sites {
            if !code.has_room() {
                break;
            }
            let object = &profile.objects[index];
            let allocated = object.allocated.unwrap_or_default();
            let name = shortened(&profile.title_of(index));
            list.stacks.push(code.stack(object.stack));
            code.bytes += BYTES_OF_A_SITE + bytes_of_text(&name);

            list.ids.push(object.id_text());
            list.names.push(name);
            list.sites.push(object.site.map(|site| code.frame(site)));
            list.counts.push(allocated.count);
            list.bytes.push(allocated.bytes);
            list.live_bytes.push(allocated.live_bytes);
            list.peak_bytes.push(allocated.peak_bytes);
            list.unfreed_bytes.push(allocated.unfreed_bytes);
            list.usual_lifetimes.push(usual_lifetime(allocated));
        }
        list
    }
}
