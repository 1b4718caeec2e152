//! The tables of the views that follow a running program: `memprof top` and `memprof watch`.

use crate::kernel::{balancing, moves};
use crate::section::Section;
use crate::tally::{Places, by_frequency};
use crate::units::{self, count, percent, share};
use crate::{Report, json};
use memprof_profile::{ObjectIndex, Profile, Sample};
use memprof_trace::{Address, NodeId, StackId, ThreadId};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    NotLocal,
    Samples,
    Faults,
}

fn not_local(places: Places) -> String {
    if places.known() > 0 {
        percent(places.non_local_share())
    } else {
        "-".into()
    }
}

impl Order {
    fn key(self, places: Places, samples: u64, faults: u64) -> Reverse<[u64; 2]> {
        Reverse([
            [places.non_local(), samples, faults][self as usize],
            samples,
        ])
    }
}

impl Report<'_> {
    fn fault_text(&self, faults: u64) -> String {
        if self.has_faults() {
            count(faults)
        } else {
            "-".into()
        }
    }

    pub fn status_lines(&self) -> [String; 2] {
        let faults = self.profile.kernel.faults;
        let totals = format!(
            "{} from source {}, {} lost; {} not local; {} minor and {} major faults",
            units::counted(self.sample_count() as usize, "sample"),
            self.source_name(),
            count(self.profile.unmatched.lost),
            not_local(self.total.places),
            self.fault_text(faults.minor),
            self.fault_text(faults.major)
        );
        [
            totals,
            format!(
                "balancing: {}",
                balancing::Summary::new(self.profile).line()
            ),
        ]
    }

    pub fn live_objects(&self, order: Order, most: usize) -> Section {
        let (mut section, objects) = (Section::new("Objects"), &self.profile.objects);
        let mut active: Vec<ObjectIndex> = self
            .ranking
            .iter()
            .copied()
            .filter(|&index| self.tally(index).samples + objects[index].faults().all() > 0)
            .collect();
        active.sort_by_key(|&index| {
            order.key(
                self.tally(index).places,
                self.tally(index).samples,
                objects[index].faults().all(),
            )
        });
        let row = |index: ObjectIndex| {
            let (tally, object, moves) = (
                self.tally(index),
                &objects[index],
                self.page_moves.get(&index).map_or(0, |moves| moves.moves),
            );
            [
                count(tally.samples),
                not_local(tally.places),
                self.fault_text(object.faults().all()),
                count(moves),
                object.kind.name().into(),
                object.name.to_string(),
            ]
        };
        section.long_table(
            most,
            [
                "samples",
                "not local",
                "faults",
                "page moves",
                "kind",
                "name",
            ],
            active.into_iter().take(most).map(row),
        );
        section
    }

    pub fn live_threads(&self, order: Order, most: usize) -> Section {
        let (mut section, profile) = (Section::new("Threads"), self.profile);
        let mut totals: BTreeMap<ThreadId, (Places, u64)> = BTreeMap::new();
        profile.samples.iter().for_each(|sample| {
            totals
                .entry(sample.thread)
                .or_default()
                .0
                .add(sample.locality, sample.weight)
        });
        profile.kernel.fault_intervals.iter().for_each(|each| {
            totals.entry(each.thread).or_default().1 += each.faults.minor + each.faults.major
        });
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|(id, (places, faults))| {
            order.key(*places, profile.threads[id.index()].samples, *faults)
        });
        let row = |(id, (places, faults)): (ThreadId, (Places, u64))| {
            let thread = &profile.threads[id.index()];
            let (node, [cpus, nodes]) = (thread.last_node, moves::of_thread(thread));
            let (samples, node) = (
                count(thread.samples),
                node.map_or("-".into(), |node| node.to_string()),
            );
            [
                samples,
                not_local(places),
                self.fault_text(faults),
                count(cpus),
                count(nodes),
                node,
                format!(
                    "{}/{} {}",
                    profile.process_of(id).pid,
                    thread.tid,
                    thread.name
                ),
            ]
        };
        section.long_table(
            most,
            [
                "samples",
                "not local",
                "faults",
                "CPU moves",
                "node moves",
                "node",
                "pid/tid",
            ],
            totals.into_iter().take(most).map(row),
        );
        section
    }

    pub fn live_nodes(&self, most: usize) -> Section {
        let (mut section, samples) = (Section::new("Nodes"), &self.profile.samples);
        let row = |node: &memprof_trace::topology::Node| {
            let made: Places = samples
                .iter()
                .filter(|sample| sample.cpu_node == Some(node.id))
                .map(|sample| (sample.locality, sample.weight))
                .collect();
            let served = samples
                .iter()
                .filter(|sample| sample.page_node == Some(node.id))
                .count();
            let of_all = |part: u64| percent(share(part, samples.len() as u64));
            [
                node.id.to_string(),
                of_all(made.counts().iter().sum()),
                not_local(made),
                of_all(served as u64),
                node.kind.name().into(),
            ]
        };
        let nodes = self
            .profile
            .runs
            .iter()
            .take(1)
            .flat_map(|run| &run.setup.topology.nodes);
        section.long_table(
            most,
            [
                "node",
                "accesses made",
                "not local",
                "accesses served",
                "kind",
            ],
            nodes.take(most).map(row),
        );
        section
    }
}

/// Reads and writes for each key, the busiest first.
type Counts<K> = Vec<(K, [u64; 2])>;

/// Who touched one watched address.
pub struct Touches<'a> {
    profile: &'a Profile,
    samples: Vec<&'a Sample>,
}

impl<'a> Touches<'a> {
    pub fn new(profile: &'a Profile, address: Address) -> Touches<'a> {
        Touches {
            profile,
            samples: profile
                .samples
                .iter()
                .filter(|sample| sample.address == address)
                .collect(),
        }
    }

    /// A write sets off both watchpoints, and so is there twice.
    fn by<K: Ord>(&self, key: impl Fn(&Sample) -> K) -> Counts<K> {
        let mut counts: BTreeMap<K, [u64; 2]> = BTreeMap::new();
        self.samples.iter().for_each(|sample| {
            counts.entry(key(sample)).or_default()[usize::from(sample.write)] += 1
        });
        let mut counts: Vec<_> = counts
            .into_iter()
            .map(|(key, [all, writes])| (key, [all.saturating_sub(writes), writes]))
            .collect();
        counts.sort_by_key(|(_, [reads, writes])| Reverse(reads + writes));
        counts
    }

    fn threads(&self) -> Counts<(ThreadId, Option<NodeId>)> {
        self.by(|sample| (sample.thread, sample.cpu_node))
    }

    fn stacks(&self) -> Counts<StackId> {
        self.by(|sample| sample.stack)
    }

    fn page_node(&self) -> Option<NodeId> {
        crate::tally::most_frequent(self.samples.iter().filter_map(|sample| sample.page_node))
    }

    pub fn json(&self) -> Value {
        let thread = |((id, node), [reads, writes]): ((ThreadId, _), [u64; 2])| {
            let thread = &self.profile.threads[id.index()];
            json!({"tid": thread.tid, "name": thread.name, "node": node, "reads": reads, "writes": writes})
        };
        let stack = |(stack, [reads, writes]): (StackId, [u64; 2])| json!({"reads": reads, "writes": writes, "stack": self.profile.stacks.frame_ids(stack).map(|id| json::frame(self.profile, id)).collect::<Value>()});
        json!({"page_node": self.page_node(), "threads": self.threads().into_iter().map(thread).collect::<Value>(), "stacks": self.stacks().into_iter().map(stack).collect::<Value>()})
    }

    pub fn section(&self) -> Section {
        let (mut section, node) = (Section::new(""), |node: Option<NodeId>| {
            node.map_or("-".into(), |node| node.to_string())
        });
        let distinct = |writers_only: bool| {
            by_frequency(
                self.samples
                    .iter()
                    .filter(|sample| sample.write || !writers_only)
                    .map(|sample| sample.thread),
            )
            .len()
        };
        section.text(match distinct(false) {
            0 => "Nothing touched it. Accesses by the kernel are not seen.".into(),
            threads => format!(
                "{} touched it, and {} wrote. Its page is on node {}.",
                units::counted(threads, "thread"),
                distinct(true),
                node(self.page_node())
            ),
        });
        let row = |((id, on), [reads, writes]): ((ThreadId, _), [u64; 2])| {
            let thread = &self.profile.threads[id.index()];
            [
                count(reads),
                count(writes),
                node(on),
                format!("{} {}", thread.tid, thread.name),
            ]
        };
        section.long_table(
            64,
            ["reads", "writes", "node", "thread"],
            self.threads().into_iter().map(row),
        );
        let row = |(stack, [reads, writes]): (StackId, [u64; 2])| {
            [
                count(reads),
                count(writes),
                self.profile
                    .stacks
                    .frames(stack)
                    .map(|frame| frame.label())
                    .collect::<Vec<_>>()
                    .join(" < "),
            ]
        };
        section.table(
            ["reads", "writes", "stack"],
            self.stacks().into_iter().map(row),
        );
        section
    }
}
