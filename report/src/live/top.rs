//! Makes the status lines and the tables of `memprof top`. Every figure comes from exact totals.

use crate::report::Report;
use crate::section::Section;
use crate::units::{self, count, percent};
use crate::wording::{self, cells};
use memprof_analysis::counting::share;
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{ObjectIndex, Places};
use memprof_trace::ThreadId;
use memprof_trace::topology::Node;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const OBJECT_HEADINGS: [&str; 6] = [
    "samples",
    "not local",
    "faults",
    "page moves",
    "kind",
    "name",
];
const THREAD_HEADINGS: [&str; 7] = [
    "samples",
    "not local",
    "faults",
    "CPU moves",
    "node moves",
    "node",
    "pid/tid",
];
const NODE_HEADINGS: [&str; 5] = [
    "node",
    "accesses made",
    "not local",
    "accesses served",
    "kind",
];

/// What the tables of objects and threads are sorted by. The most comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// They go by the number of samples that were not local.
    NotLocal,
    /// They go by the number of all samples.
    Samples,
    /// They go by the number of page faults.
    Faults,
}

impl Order {
    /// Returns a key to sort a row by. Ties go by the number of samples.
    fn key(self, places: Places, samples: u64, faults: u64) -> impl Ord + use<> {
        let chosen = match self {
            Order::NotLocal => places.non_local(),
            Order::Samples => samples,
            Order::Faults => faults,
        };
        Reverse((chosen, samples))
    }
}

impl Report<'_> {
    /// Returns two lines: the totals of samples and faults, and what the kernel's balancer did.
    pub fn status_lines(&self) -> [String; 2] {
        let profile = self.profile;
        let totals = format!(
            "{} from source {}, {} lost; {} not local; {} minor and {} major faults",
            units::counted(self.sample_count() as usize, "sample"),
            self.source_name(),
            count(profile.unmatched.lost),
            cells::not_local(profile.total.places),
            self.fault_cell(profile.kernel.faults.minor),
            self.fault_cell(profile.kernel.faults.major)
        );
        let balancing = format!("balancing: {}", wording::balancing::line(&self.balancing));
        [totals, balancing]
    }

    /// Returns a table of at most `most` of the objects that had samples or page faults.
    pub fn live_objects(&self, order: Order, most: usize) -> Section {
        let objects = &self.profile.objects;
        let mut active = self.ranking.clone();
        active.retain(|&index| self.tally(index).samples > 0 || objects[index].faults().all() > 0);
        active.sort_by_key(|&index| {
            let tally = self.tally(index);
            order.key(tally.places, tally.samples, objects[index].faults().all())
        });
        active.truncate(most);

        let mut section = Section::new("Objects");
        let rows = active.into_iter().map(|index| self.object_row(index));
        section.long_table(most, OBJECT_HEADINGS, rows);
        section
    }

    /// Returns a table of at most `most` of the threads that had samples on objects, or page
    /// faults.
    pub fn live_threads(&self, order: Order, most: usize) -> Section {
        let profile = self.profile;
        let mut faults_by_thread: BTreeMap<ThreadId, u64> = BTreeMap::new();
        for id in profile.thread_ids() {
            if profile.thread(id).places.all() > 0 {
                faults_by_thread.insert(id, 0);
            }
        }
        for interval in &profile.kernel.fault_intervals {
            let faults = faults_by_thread.entry(interval.thread).or_default();
            *faults += interval.faults.minor + interval.faults.major;
        }

        let mut active: Vec<(ThreadId, u64)> = faults_by_thread.into_iter().collect();
        active.sort_by_key(|&(id, faults)| {
            let thread = profile.thread(id);
            order.key(thread.places, thread.samples, faults)
        });
        active.truncate(most);

        let mut section = Section::new("Threads");
        let rows = active
            .into_iter()
            .map(|(id, faults)| self.thread_row(id, faults));
        section.long_table(most, THREAD_HEADINGS, rows);
        section
    }

    /// Returns a table of the machine's first `most` nodes.
    pub fn live_nodes(&self, most: usize) -> Section {
        let mut section = Section::new("Nodes");
        if let Some(run) = self.profile.runs.first() {
            let nodes = run.setup.topology.nodes.iter().take(most);
            section.long_table(most, NODE_HEADINGS, nodes.map(|node| self.node_row(node)));
        }
        section
    }

    fn fault_cell(&self, faults: u64) -> String {
        cells::or_dash(self.has_faults().then_some(count(faults)))
    }

    fn object_row(&self, index: ObjectIndex) -> [String; 6] {
        let object = &self.profile.objects[index];
        let page_moves = PageMoves::of(self.profile, index).map_or(0, |moves| moves.moves);
        [
            count(object.tally().samples),
            cells::not_local(object.tally().places),
            self.fault_cell(object.faults().all()),
            count(page_moves),
            object.kind.name().to_owned(),
            self.profile.title_of(index),
        ]
    }

    fn thread_row(&self, id: ThreadId, faults: u64) -> [String; 7] {
        let thread = self.profile.thread(id);
        let pid = self.profile.process_of(id).pid;
        [
            count(thread.samples),
            cells::not_local(thread.places),
            self.fault_cell(faults),
            count(thread.cpu_moves),
            count(thread.node_moves),
            cells::or_dash(thread.last_node),
            format!("{pid}/{}", wording::names::thread(thread)),
        ]
    }

    fn node_row(&self, node: &Node) -> [String; 5] {
        let mut made = Places::default();
        let mut served = Places::default();
        for (route, &places) in &self.profile.traffic {
            if route.cpu_node == Some(node.id) {
                made.merge(places);
            }
            if route.page_node == Some(node.id) {
                served.merge(places);
            }
        }

        let all_samples = self.profile.total.samples;
        [
            node.id.to_string(),
            percent(share(made.all(), all_samples)),
            cells::not_local(made),
            percent(share(served.all(), all_samples)),
            node.kind.name().to_owned(),
        ]
    }
}
