//! The threads on the page.

use super::code::shortened;
use super::positions::Positions;
use crate::report::Report;
use crate::series::TIME_BINS;
use memprof_analysis::circumstances::Circumstances;
use memprof_analysis::counting::Frequencies;
use memprof_profile::Thread;
use serde::Serialize;

/// One thread.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ThreadData {
    tid: u32,
    name: String,
    pid: u32,
    rank: Option<u32>,
    /// Its samples on objects that were local, remote, tiered, cached and unknown.
    places: [u64; 5],
    /// The node that it mostly ran on.
    node: Option<u16>,
    /// The node that it mostly ran on in each equal part of the run.
    nodes_over_time: Vec<Option<u16>>,
    /// The node that a prediction imagines it on, if it has a sample on an object.
    imagined_node: Option<u16>,
    cpu_moves: u64,
    node_moves: u64,
}

/// Lists the threads that `positions` has chosen.
pub fn list(
    report: &Report,
    circumstances: &Circumstances,
    positions: &Positions,
) -> Vec<ThreadData> {
    let profile = report.profile;
    let mut imagined_nodes = vec![None; profile.threads.len()];
    if report.analysis.predicted.is_some() {
        for (sample, known) in profile.samples.iter().zip(&circumstances.of_samples) {
            imagined_nodes[sample.thread.index()] = known.user.map(|node| node.0);
        }
    }

    let mut list = Vec::new();
    for &id in &positions.threads {
        let thread = profile.thread(id);
        let stays = thread.stays.iter();
        let nodes: Frequencies<u16> = stays
            .filter_map(|stay| Some((stay.node?.0, stay.samples.into())))
            .collect();
        list.push(ThreadData {
            tid: thread.tid.0,
            name: shortened(&thread.name),
            pid: profile.process_of(id).pid.0,
            rank: profile.setup_of(id).rank,
            places: thread.places.counts(),
            node: nodes.most_frequent(),
            nodes_over_time: nodes_over_time(report, thread),
            imagined_node: imagined_nodes[id.index()],
            cpu_moves: thread.cpu_moves,
            node_moves: thread.node_moves,
        });
    }
    list
}

fn nodes_over_time(report: &Report, thread: &Thread) -> Vec<Option<u16>> {
    let mut bins = vec![Frequencies::default(); TIME_BINS];
    // A stay counts the thread's samples on one node in a stretch that is shorter than a bin.
    for stay in &thread.stays {
        if let Some(node) = stay.node {
            bins[report.time_bin(stay.start)].add(node.0, stay.samples.into());
        }
    }
    bins.iter().map(Frequencies::most_frequent).collect()
}
