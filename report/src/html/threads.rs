//! Chooses the threads that the page shows, and gathers their timelines.
//!
//! A timeline divides the run into equal *bins*, and says for each where the thread mostly ran and
//! which object it mostly used.

use crate::report::Report;
use crate::series::TIME_BINS;
use crate::wording::names;
use memprof_analysis::counting::Frequencies;
use memprof_profile::{ObjectIndex, Profile, Thread};
use memprof_trace::{NodeId, ThreadId};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::HashMap;

/// The page shows this many threads.
const THREADS_SHOWN: usize = 128;

/// The busiest threads, each of which has a row in the page's charts.
pub struct ShownThreads {
    /// These are in order of id.
    ids: Vec<ThreadId>,
    /// How many threads were sampled, shown or not.
    pub sampled_count: usize,
}

impl ShownThreads {
    /// Chooses the threads that have the most samples.
    pub fn new(profile: &Profile) -> ShownThreads {
        let mut ids: Vec<ThreadId> = profile.thread_ids().collect();
        ids.retain(|&id| profile.thread(id).samples > 0);
        let sampled_count = ids.len();

        ids.sort_by_key(|&id| Reverse(profile.thread(id).samples));
        ids.truncate(THREADS_SHOWN);
        ids.sort();
        ShownThreads { ids, sampled_count }
    }

    /// Returns a thread's row, if it is shown.
    pub fn row_of(&self, thread: ThreadId) -> Option<usize> {
        self.ids.binary_search(&thread).ok()
    }

    /// Lists each thread's timeline. An object is given by its position in `shown_objects`.
    pub fn timelines(&self, report: &Report, shown_objects: &[ObjectIndex]) -> Vec<Value> {
        let mut timelines = Vec::new();
        for (&id, bins) in self
            .ids
            .iter()
            .zip(self.objects_used(report, shown_objects))
        {
            let thread = report.profile.thread(id);
            let objects: Vec<Option<usize>> = bins.iter().map(Frequencies::most_frequent).collect();
            timelines.push(json!({
                "label": names::thread(thread),
                "nodes": usual_nodes(report, thread),
                "objects": objects,
            }));
        }
        timelines
    }

    /// Sums the samples by the row of their thread, by bin, and by the position of their object.
    fn objects_used(
        &self,
        report: &Report,
        shown_objects: &[ObjectIndex],
    ) -> Vec<Vec<Frequencies<usize>>> {
        let profile = report.profile;
        let mut positions = HashMap::new();
        for (position, &object) in shown_objects.iter().enumerate() {
            positions.insert(object, position);
        }

        let mut rows = vec![vec![Frequencies::default(); TIME_BINS]; self.ids.len()];
        for sample in &profile.samples {
            if let Some(row) = self.row_of(sample.thread)
                && let Some(&position) = positions.get(&profile.object_of(sample))
            {
                rows[row][report.time_bin(sample.time)].add(position, sample.weight);
            }
        }
        rows
    }
}

/// Returns the node that a thread mostly ran on in each bin.
fn usual_nodes(report: &Report, thread: &Thread) -> Vec<Option<NodeId>> {
    let mut bins = vec![Frequencies::default(); TIME_BINS];
    // A stay counts the thread's samples on one node in a stretch that is shorter than a bin.
    for stay in &thread.stays {
        if let Some(node) = stay.node {
            bins[report.time_bin(stay.start)].add(node, stay.samples.into());
        }
    }
    bins.iter().map(Frequencies::most_frequent).collect()
}
