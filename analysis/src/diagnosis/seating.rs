//! Deals a program's threads onto imagined nodes, for a prediction. A thread's node is its *seat*.
//!
//! A prediction says how a run would go on a machine with more nodes than it had.

use memprof_profile::Profile;
use memprof_trace::{CpuId, NodeId, ProcessId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// A thread with fewer samples than this share of the busiest one's is a helper, and takes no seat.
const WORKER_SHARE: f64 = 0.05;

/// What a prediction assumes, besides that each page lies with the thread that touched it first.
#[derive(Clone)]
pub struct Assumption {
    /// How many nodes are imagined.
    pub nodes: u16,
    /// The node of each thread that was given one. Every other thread is on node 0.
    pub seats: BTreeMap<ThreadId, NodeId>,
    /// How the seats were chosen.
    pub rule: SeatingRule,
    /// The share of the samples whose page fault was not seen, so that the first touch is inferred.
    pub inferred_share: f64,
}

/// How threads were dealt onto the imagined nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeatingRule {
    /// No thread was pinned, so all went in order of creation.
    ByCreation,
    /// Every thread was pinned, and went by its CPUs.
    ByPinnedCpus,
    /// Pinned threads went by their CPUs, and the others in order of creation.
    Mixed,
}

/// Tells whether several threads did the work on a machine that has one node.
pub fn is_worth_predicting(profile: &Profile) -> bool {
    for run in &profile.runs {
        let has_one_node = run.setup.topology.only_memory_node().is_some();
        // Attaching shows neither who allocated nor who first touched.
        if !has_one_node || run.setup.attached.is_some() {
            return false;
        }
    }
    workers(profile).values().any(|threads| threads.len() > 1)
}

/// Returns each process's sampled threads in order of creation, without those that hardly ran.
fn workers(profile: &Profile) -> BTreeMap<ProcessId, Vec<ThreadId>> {
    let mut workers: BTreeMap<ProcessId, Vec<ThreadId>> = BTreeMap::new();
    for id in profile.thread_ids() {
        let thread = profile.thread(id);
        if thread.samples > 0 {
            workers.entry(thread.process).or_default().push(id);
        }
    }

    for threads in workers.values_mut() {
        threads.sort_by_key(|&id| profile.creation_order(id));
        let busiest = threads.iter().map(|&id| profile.thread(id).samples).max();
        let least_samples = WORKER_SHARE * busiest.unwrap_or(0) as f64;
        threads.retain(|&id| {
            profile.is_main_thread(id) || profile.thread(id).samples as f64 >= least_samples
        });
    }
    workers
}

/// The imagined node of each thread.
pub struct Seating {
    nodes: u16,
    /// Every CPU that the program may use, in order. They are divided evenly among the nodes.
    cpus: Vec<CpuId>,
    pinned: BTreeSet<ThreadId>,
    seats: BTreeMap<ThreadId, NodeId>,
}

impl Seating {
    /// Deals a profile's threads onto this many nodes.
    pub fn new(profile: &Profile, nodes: u16) -> Seating {
        let mut cpus = BTreeSet::new();
        for thread in &profile.threads {
            cpus.extend(&thread.allowed_cpus);
        }
        let mut seating = Seating {
            nodes,
            cpus: cpus.into_iter().collect(),
            pinned: BTreeSet::new(),
            seats: BTreeMap::new(),
        };

        for id in profile.thread_ids() {
            let allowed = &profile.thread(id).allowed_cpus;
            if let Some(&first_cpu) = allowed.first()
                && allowed.len() < seating.cpus.len()
            {
                seating.pinned.insert(id);
                seating.seats.insert(id, seating.node_of_cpu(first_cpu));
            }
        }
        for threads in workers(profile).into_values() {
            seating.seat_free_workers(profile, threads);
        }
        seating
    }

    /// Tells whether a thread could run on only some of the program's CPUs.
    pub fn is_pinned(&self, thread: ThreadId) -> bool {
        self.pinned.contains(&thread)
    }

    /// Returns the node of a thread when it was on `cpu`, which matters only if it is pinned.
    pub fn node(&self, thread: ThreadId, cpu: Option<CpuId>) -> NodeId {
        match cpu {
            Some(cpu) if self.is_pinned(thread) => self.node_of_cpu(cpu),
            _ => self.seats.get(&thread).copied().unwrap_or_default(),
        }
    }

    /// Records the seats for the user. See [`Assumption::inferred_share`] for the argument.
    pub fn into_assumption(self, inferred_share: f64) -> Assumption {
        let rule = if self.pinned.is_empty() {
            SeatingRule::ByCreation
        } else if self.pinned.len() == self.seats.len() {
            SeatingRule::ByPinnedCpus
        } else {
            SeatingRule::Mixed
        };
        Assumption {
            nodes: self.nodes,
            seats: self.seats,
            rule,
            inferred_share,
        }
    }

    /// Spreads those of one process's workers that are not pinned evenly over the nodes, in order.
    fn seat_free_workers(&mut self, profile: &Profile, mut threads: Vec<ThreadId>) {
        let nodes = usize::from(self.nodes);
        threads.retain(|&id| !self.is_pinned(id));

        // The first thread may be a main thread that only sets things up. It is taken for one if it
        // has under half the next one's samples, or if the rest divide evenly among the nodes. It
        // then gets no seat, which leaves it on node 0 with the first worker.
        let first_is_idle = threads.len() > 2
            && profile.thread(threads[0]).samples * 2 < profile.thread(threads[1]).samples;
        let first_is_odd_one_out = threads.len() > 1 && threads.len() % nodes == 1;
        if first_is_idle || first_is_odd_one_out {
            threads.remove(0);
        }

        for (position, &id) in threads.iter().enumerate() {
            let node = position * nodes / threads.len();
            self.seats.insert(id, NodeId(node as u16));
        }
    }

    fn node_of_cpu(&self, cpu: CpuId) -> NodeId {
        let lower_cpus = self.cpus.partition_point(|&other| other < cpu);
        let position = lower_cpus.min(self.cpus.len() - 1);
        NodeId((position * usize::from(self.nodes) / self.cpus.len()) as u16)
    }
}
