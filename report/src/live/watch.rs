//! Sums up who touched an address that `memprof watch` had hardware watchpoints on.
//!
//! Each sample here is one access. One watchpoint fires on every access and another on writes only,
//! so a write is sampled twice: once as a read and once as a write.

use crate::json;
use crate::section::Section;
use crate::units::{self, count};
use crate::wording::{cells, names};
use memprof_analysis::counting::{Frequencies, count_distinct};
use memprof_profile::{Profile, Sample};
use memprof_trace::{Address, NodeId, StackId, ThreadId};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The table of threads has this many rows.
const THREADS_LISTED: usize = 64;

/// The accesses to one watched address.
pub struct Touches<'a> {
    profile: &'a Profile,
    samples: Vec<&'a Sample>,
}

#[derive(Clone, Copy, Default)]
struct ReadsAndWrites {
    reads: u64,
    writes: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ThreadOnNode {
    thread: ThreadId,
    node: Option<NodeId>,
}

impl<'a> Touches<'a> {
    /// Picks out the accesses to one address. The profile must have kept every sample.
    pub fn new(profile: &'a Profile, address: Address) -> Touches<'a> {
        let samples = profile
            .samples
            .iter()
            .filter(|sample| sample.address == address);
        Touches {
            profile,
            samples: samples.collect(),
        }
    }

    /// Returns the reads and writes of each thread and of each call stack, as JSON.
    pub fn json(&self) -> Value {
        let profile = self.profile;
        let mut threads = Vec::new();
        for (toucher, counts) in self.by_thread() {
            let thread = profile.thread(toucher.thread);
            threads.push(json!({
                "tid": thread.tid,
                "name": thread.name,
                "node": toucher.node,
                "reads": counts.reads,
                "writes": counts.writes,
            }));
        }

        let mut stacks = Vec::new();
        for (stack, counts) in self.by_stack() {
            stacks.push(json!({
                "reads": counts.reads,
                "writes": counts.writes,
                "stack": json::frames(profile, profile.stacks.frame_ids(stack)),
            }));
        }
        json!({"page_node": self.page_node(), "threads": threads, "stacks": stacks})
    }

    /// Returns the reads and writes of each thread and of each call stack, as tables with no title.
    pub fn section(&self) -> Section {
        let profile = self.profile;
        let mut section = Section::new("");
        section.text(self.overview());

        let mut rows = Vec::new();
        for (toucher, counts) in self.by_thread() {
            rows.push([
                count(counts.reads),
                count(counts.writes),
                cells::or_dash(toucher.node),
                names::thread(profile.thread(toucher.thread)),
            ]);
        }
        section.long_table(THREADS_LISTED, ["reads", "writes", "node", "thread"], rows);

        let mut rows = Vec::new();
        for (stack, counts) in self.by_stack() {
            let labels: Vec<String> = profile
                .stacks
                .frames(stack)
                .map(|frame| frame.label())
                .collect();
            rows.push([
                count(counts.reads),
                count(counts.writes),
                labels.join(" < "),
            ]);
        }
        section.table(["reads", "writes", "stack"], rows);
        section
    }

    fn overview(&self) -> String {
        if self.samples.is_empty() {
            return "Nothing touched it. Accesses by the kernel are not seen.".to_owned();
        }
        let touchers = count_distinct(self.samples.iter().map(|sample| sample.thread));
        let writes = self.samples.iter().filter(|sample| sample.write);
        let writers = count_distinct(writes.map(|sample| sample.thread));
        format!(
            "{} touched it, and {writers} wrote. Its page is on node {}.",
            units::counted(touchers, "thread"),
            cells::or_dash(self.page_node())
        )
    }

    fn page_node(&self) -> Option<NodeId> {
        let mut nodes = Frequencies::default();
        for sample in &self.samples {
            if let Some(node) = sample.page_node {
                nodes.add(node, sample.weight);
            }
        }
        nodes.most_frequent()
    }

    fn by_thread(&self) -> Vec<(ThreadOnNode, ReadsAndWrites)> {
        self.count_by(|sample| ThreadOnNode {
            thread: sample.thread,
            node: sample.cpu_node,
        })
    }

    fn by_stack(&self) -> Vec<(StackId, ReadsAndWrites)> {
        self.count_by(|sample| sample.stack)
    }

    /// Counts the reads and writes for each key, the busiest first.
    fn count_by<K: Ord>(&self, key_of: impl Fn(&Sample) -> K) -> Vec<(K, ReadsAndWrites)> {
        let mut by_key: BTreeMap<K, ReadsAndWrites> = BTreeMap::new();
        for sample in &self.samples {
            let counts = by_key.entry(key_of(sample)).or_default();
            if sample.write {
                counts.writes += sample.weight;
            } else {
                counts.reads += sample.weight;
            }
        }
        // Each write was also sampled as a read.
        for counts in by_key.values_mut() {
            counts.reads = counts.reads.saturating_sub(counts.writes);
        }

        let mut list: Vec<(K, ReadsAndWrites)> = by_key.into_iter().collect();
        list.sort_by_key(|(_, counts)| Reverse(counts.reads + counts.writes));
        list
    }
}
