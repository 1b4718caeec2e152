//! Says on which nodes each kept sample's thread and page were: as measured, or as predicted for a
//! machine with more nodes. The diagnosis and the planner work the same on either.
//!
//! An access's `user` is the node of its thread, and its `home` is the node of its page. A long run
//! keeps only some samples, each weighted by how many it stands for, and a few *windows* of time
//! whole.

use super::access::Access;
use super::assumption::{Assumption, Guesses, ImaginedMachine, ImaginedSeats};
use super::cache::WorkingSets;
use super::crew::Crew;
use super::distances::Distances;
use super::huge_pages::{HugePageSetting, merge_into_huge_pages};
use super::inference::infer_first_touchers;
use super::phases::mark_serial;
use super::set_up::mark_set_up;
use super::stragglers::mark_straggling;
use crate::counting::{Frequencies, share};
use memprof_profile::{ObjectIndex, Profile, Sample};
use memprof_trace::topology::{Locality, Topology};
use memprof_trace::{NodeId, ThreadId};

/// A thread that spends this share of its time on a second node was moved there by the scheduler.
const WANDERING_SHARE: f64 = 0.05;
/// One process, such as a download or a copy, usually brings a whole file into memory.
const NODE_OF_CACHED_FILES: NodeId = NodeId(0);

/// A profile's kept samples, each with the node of its thread and of its page.
pub struct NodeView<'a> {
    /// The profile that the samples are from.
    pub profile: &'a Profile,
    /// The accesses, by object, then by block, and then by time.
    pub accesses: Vec<Access<'a>>,
    /// How many nodes have memory.
    pub nodes: usize,
    /// What it costs to go from each node to each other.
    pub distances: Distances,
    /// The threads that do the work.
    pub crew: Crew,
    /// What the prediction assumes. It is `None` if the nodes are the measured ones.
    pub assumption: Option<Assumption>,
    /// The accesses in a thinned profile's windows, by object. Only their users are filled in.
    window_accesses: Vec<Access<'a>>,
    threads: Vec<ThreadWhereabouts>,
}

#[derive(Clone, Copy)]
struct ThreadWhereabouts {
    usual_node: Option<NodeId>,
    is_free: bool,
}

impl<'a> NodeView<'a> {
    /// Takes the nodes from the recording, or imagines them if a machine is given.
    pub fn new(profile: &'a Profile, imagined: Option<ImaginedMachine>) -> NodeView<'a> {
        let mut view = NodeView::as_recorded(profile);
        if let Some(machine) = imagined {
            view.imagine(machine);
        }

        // The sorts are stable, so time order is kept.
        let accesses = &mut view.accesses;
        accesses.sort_by_cached_key(|access| (access.block.object, access.block_id));
        view.window_accesses
            .sort_by_cached_key(|access| access.block.object);

        for block in accesses.chunk_by_mut(|left, right| left.block_id == right.block_id) {
            mark_set_up(block);
        }
        let working_sets = WorkingSets::new(profile);
        for object in accesses.chunk_by_mut(|left, right| left.block.object == right.block.object) {
            working_sets.mark_hits(profile, object);
        }
        view
    }

    /// Returns a view whose accesses are in time order.
    fn as_recorded(profile: &'a Profile) -> NodeView<'a> {
        let locate = |samples: &'a [Sample]| -> Vec<Access<'a>> {
            let numbered = (0..).zip(samples);
            numbered
                .map(|(id, sample)| Access::measured(profile, sample, id))
                .collect()
        };
        let mut accesses = locate(&profile.samples);
        mark_serial(profile, &mut accesses);
        mark_straggling(profile, &mut accesses);
        let mut window_accesses = Vec::new();
        if profile.is_thinned() {
            window_accesses = locate(profile.windows());
        }

        let topologies = profile.runs.iter().map(|run| &run.setup.topology);
        let largest = topologies.max_by_key(|topology| topology.memory_nodes().count());
        let no_nodes = Topology::default();
        let topology = largest.unwrap_or(&no_nodes);
        NodeView {
            profile,
            crew: Crew::new(profile, &accesses),
            accesses,
            nodes: topology.memory_nodes().count(),
            distances: Distances::measured(topology),
            assumption: None,
            window_accesses,
            threads: profile
                .thread_ids()
                .map(|id| measured_whereabouts(profile, id))
                .collect(),
        }
    }

    /// Deals the threads onto imagined nodes, and puts each page on the node of the thread that
    /// touched it first. A file that was in memory already is put on one node.
    fn imagine(&mut self, machine: ImaginedMachine) {
        let profile = self.profile;
        let seats = ImaginedSeats::new(profile, &self.crew, machine);
        for access in self.accesses.iter_mut().chain(&mut self.window_accesses) {
            access.user = Some(seats.node(access.sample.thread, access.sample.cpu));
        }

        let mut inferred_weight = 0;
        let mut cached_file_weight = 0;
        for (access, likely_toucher) in self.accesses.iter_mut().zip(infer_first_touchers(profile))
        {
            if access.was_cached_before(profile) {
                cached_file_weight += access.sample.weight;
                access.placed_by = None;
                access.home = Some(NODE_OF_CACHED_FILES);
                continue;
            }

            // The fault on a huge page does not say who would have touched each small one.
            let touch = access.sample.first_touch;
            let touch = touch
                .filter(|touch| !touch.is_huge || machine.huge_pages != HugePageSetting::Never);
            if touch.is_none() {
                inferred_weight += access.sample.weight;
            }
            let toucher = touch.map_or(likely_toucher, |touch| touch.thread);
            access.placed_by = Some(toucher);
            access.home = Some(seats.node(toucher, touch.and_then(|touch| touch.cpu)));
            access.is_on_huge_page = touch.is_some_and(|touch| touch.is_huge);
        }
        if machine.huge_pages == HugePageSetting::Always {
            merge_into_huge_pages(profile, &mut self.accesses);
        }
        for access in &mut self.accesses {
            access.locality = match access.locality {
                apart @ (Locality::Cached | Locality::Store) => apart,
                _ if access.user == access.home => Locality::Local,
                _ => Locality::Remote,
            };
        }

        for (id, thread) in profile.thread_ids().zip(&mut self.threads) {
            thread.usual_node = Some(seats.node(id, None));
            thread.is_free = !seats.is_pinned(id);
        }
        self.nodes = machine.nodes.into();
        self.distances = Distances::imagined(machine.nodes);
        let guesses = Guesses {
            inferred_share: share(inferred_weight, profile.total.samples),
            cached_file_share: share(cached_file_weight, profile.total.samples),
        };
        self.assumption = Some(seats.into_assumption(guesses));
    }

    /// Returns the accesses of each sampled object in turn. None of the lists is empty.
    pub fn by_object(&self) -> impl Iterator<Item = &[Access<'a>]> {
        self.accesses
            .chunk_by(|left, right| left.block.object == right.block.object)
    }

    /// Returns the accesses of one object, by block and then by time.
    pub fn accesses_of(&self, object: ObjectIndex) -> &[Access<'a>] {
        part_of(&self.accesses, object)
    }

    /// Returns the accesses in the windows of a thinned profile. There are none otherwise.
    pub fn window_accesses(&self) -> &[Access<'a>] {
        &self.window_accesses
    }

    /// Returns one object's part of [`Self::window_accesses`].
    pub fn window_accesses_of(&self, object: ObjectIndex) -> &[Access<'a>] {
        part_of(&self.window_accesses, object)
    }

    /// Tells whether a thread may run on more than one node.
    pub fn is_free(&self, thread: ThreadId) -> bool {
        self.threads[thread.index()].is_free
    }

    /// Returns the node whose memory was most often local to a thread.
    pub fn usual_node(&self, thread: ThreadId) -> Option<NodeId> {
        self.threads[thread.index()].usual_node
    }

    /// Returns how often a thread was sampled on the CPUs to which each node's memory is local.
    pub fn nodes_visited(&self, thread: ThreadId) -> Frequencies<NodeId> {
        nodes_visited(self.profile, thread)
    }
}

fn part_of<'list, 'a>(by_object: &'list [Access<'a>], object: ObjectIndex) -> &'list [Access<'a>] {
    let start = by_object.partition_point(|access| access.block.object < object);
    let end = by_object.partition_point(|access| access.block.object <= object);
    &by_object[start..end]
}

fn nodes_visited(profile: &Profile, thread: ThreadId) -> Frequencies<NodeId> {
    let topology = &profile.setup_of(thread).topology;
    let mut nodes = Frequencies::default();
    for stay in &profile.thread(thread).stays {
        if let Some(node) = stay.node.and_then(|id| topology.node(id)?.local_memory) {
            nodes.add(node, stay.samples.into());
        }
    }
    nodes
}

fn measured_whereabouts(profile: &Profile, id: ThreadId) -> ThreadWhereabouts {
    let thread = profile.thread(id);
    let visited = nodes_visited(profile, id);
    let is_allowed = |cpu| thread.allowed_cpus.binary_search(cpu).is_ok();
    let is_free = if thread.allowed_cpus.is_empty() {
        // The thread's affinity was never seen, so go by where it was sampled.
        share(
            visited.total_weight() - visited.top_weight(),
            thread.samples,
        ) > WANDERING_SHARE
    } else {
        let nodes = profile.setup_of(id).topology.nodes.iter();
        nodes
            .filter(|node| node.cpus.iter().any(is_allowed))
            .count()
            > 1
    };
    ThreadWhereabouts {
        usual_node: visited.most_frequent(),
        is_free,
    }
}
