//! Says on which nodes each kept sample's thread and page were: as measured, or as predicted for a
//! machine with more nodes. The rest of the diagnosis works the same on either.
//!
//! An access's `user` is the node of its thread, and its `home` is the node of its page. A long run
//! keeps only some samples, each weighted by how many it stands for, and a few *windows* of time
//! whole. A `Seating` gives each thread an imagined node.

use super::access::LocatedAccess;
use super::inference::infer_first_touchers;
use super::seating::{Assumption, Seating};
use super::turns::WindowVisits;
use crate::counting::{Frequencies, saturating_sum, share};
use memprof_profile::{ObjectIndex, Profile, Sample, Thread};
use memprof_trace::topology::Locality;
use memprof_trace::{NodeId, ThreadId};
use std::collections::BTreeSet;

/// A thread that spends this share of its time on a second node was moved there by the scheduler.
const WANDERING_SHARE: f64 = 0.05;

/// A profile's kept samples, each with the node of its thread and of its page.
pub struct NodeView<'a> {
    /// The profile that the samples are from.
    pub profile: &'a Profile,
    /// The accesses, by object, and in time order within each object.
    pub accesses: Vec<LocatedAccess<'a>>,
    /// The nodes that used each object in the profile's windows of time.
    pub window_visits: WindowVisits,
    /// How many nodes have memory.
    pub nodes: usize,
    /// What the prediction assumes. It is `None` if the nodes are the measured ones.
    pub assumption: Option<Assumption>,
    /// The threads that may run on more than one node.
    unpinned: BTreeSet<ThreadId>,
}

impl<'a> NodeView<'a> {
    /// Takes the nodes from the recording.
    pub fn measured(profile: &'a Profile) -> NodeView<'a> {
        let mut accesses = Vec::with_capacity(profile.samples.len());
        for sample in &profile.samples {
            accesses.push(LocatedAccess {
                sample,
                user: measured_user(profile, sample),
                home: sample.page_node,
                // In this form, high-bandwidth memory is not taken for a slow tier.
                locality: sample.locality_for_cost,
            });
        }
        accesses.sort_by_cached_key(|access| profile.object_of(access.sample));

        let runs = profile.runs.iter();
        let node_counts = runs.map(|run| run.setup.topology.memory_nodes().count());
        NodeView {
            profile,
            accesses,
            window_visits: WindowVisits::new(profile, |sample| measured_user(profile, sample)),
            nodes: node_counts.max().unwrap_or(0),
            assumption: None,
            unpinned: profile
                .thread_ids()
                .filter(|&id| may_change_node(profile, id))
                .collect(),
        }
    }

    /// Deals the threads onto `nodes` imagined nodes, and puts each page on the node of the thread
    /// that touched it first.
    pub fn predicted(profile: &'a Profile, nodes: u16) -> NodeView<'a> {
        let seating = Seating::new(profile, nodes);
        let likely_touchers = infer_first_touchers(profile);
        let mut accesses = Vec::with_capacity(profile.samples.len());
        for (sample, likely_toucher) in profile.samples.iter().zip(likely_touchers) {
            accesses.push(predict_access(sample, &seating, likely_toucher));
        }
        accesses.sort_by_cached_key(|access| profile.object_of(access.sample));

        NodeView {
            profile,
            accesses,
            window_visits: WindowVisits::new(profile, |sample| {
                Some(seating.node(sample.thread, sample.cpu))
            }),
            nodes: nodes.into(),
            unpinned: profile
                .thread_ids()
                .filter(|&id| !seating.is_pinned(id))
                .collect(),
            assumption: Some(seating.into_assumption(share_without_a_fault(profile))),
        }
    }

    /// Returns the accesses of each sampled object in turn. None of the lists is empty.
    pub fn by_object(&self) -> impl Iterator<Item = &[LocatedAccess<'a>]> {
        self.accesses
            .chunk_by(|left, right| self.object_of(left) == self.object_of(right))
    }

    /// Returns the accesses of one object, in time order.
    pub fn accesses_of(&self, object: ObjectIndex) -> &[LocatedAccess<'a>] {
        let start = self
            .accesses
            .partition_point(|access| self.object_of(access) < object);
        let end = self
            .accesses
            .partition_point(|access| self.object_of(access) <= object);
        &self.accesses[start..end]
    }

    /// Returns the object that an access fell on.
    pub fn object_of(&self, access: &LocatedAccess) -> ObjectIndex {
        self.profile.object_of(access.sample)
    }

    /// Tells whether an access was made by a thread that may run on more than one node.
    pub fn is_by_unpinned_thread(&self, access: &LocatedAccess) -> bool {
        self.unpinned.contains(&access.sample.thread)
    }

    /// Returns the nodes that have both CPUs and memory.
    pub fn cpu_nodes(&self) -> Vec<NodeId> {
        if let Some(assumption) = &self.assumption {
            return (0..assumption.nodes).map(NodeId).collect();
        }
        let Some(run) = self.profile.runs.first() else {
            return Vec::new();
        };
        let mut cpu_nodes = Vec::new();
        for node in &run.setup.topology.nodes {
            if !node.cpus.is_empty() && node.local_memory == Some(node.id) {
                cpu_nodes.push(node.id);
            }
        }
        cpu_nodes
    }
}

/// Returns the node whose memory was local to the sample's CPU.
fn measured_user(profile: &Profile, sample: &Sample) -> Option<NodeId> {
    let topology = &profile.setup_of(sample.thread).topology;
    topology.node(sample.cpu_node?)?.local_memory
}

fn predict_access<'a>(
    sample: &'a Sample,
    seating: &Seating,
    likely_toucher: ThreadId,
) -> LocatedAccess<'a> {
    let user = seating.node(sample.thread, sample.cpu);
    let home = match sample.first_touch {
        Some(touch) => seating.node(touch.thread, touch.cpu),
        None => seating.node(likely_toucher, None),
    };
    let locality = if sample.locality == Locality::Cached {
        Locality::Cached
    } else if user == home {
        Locality::Local
    } else {
        Locality::Remote
    };
    LocatedAccess {
        sample,
        user: Some(user),
        home: Some(home),
        locality,
    }
}

/// Returns the share of the samples for which the fault that placed the page was not seen.
fn share_without_a_fault(profile: &Profile) -> f64 {
    let unseen = profile
        .samples
        .iter()
        .filter(|sample| sample.first_touch.is_none());
    let unseen_weight = saturating_sum(unseen.map(|sample| sample.weight));
    share(unseen_weight, profile.total.samples)
}

fn may_change_node(profile: &Profile, id: ThreadId) -> bool {
    let thread = profile.thread(id);
    // The thread's affinity was never seen, so go by where it was sampled.
    if thread.allowed_cpus.is_empty() {
        return has_wandered(thread);
    }
    let mut allowed_nodes = 0;
    for node in &profile.setup_of(id).topology.nodes {
        if node
            .cpus
            .iter()
            .any(|cpu| thread.allowed_cpus.binary_search(cpu).is_ok())
        {
            allowed_nodes += 1;
        }
    }
    allowed_nodes > 1
}

fn has_wandered(thread: &Thread) -> bool {
    let mut nodes = Frequencies::default();
    for stay in &thread.stays {
        if let Some(node) = stay.node {
            nodes.add(node, stay.samples.into());
        }
    }
    match nodes.by_frequency()[..] {
        [_, (_, on_second_node), ..] => share(on_second_node, thread.samples) > WANDERING_SHARE,
        _ => false,
    }
}
