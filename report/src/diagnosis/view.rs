//! Where each sample's thread and page were: as measured, or on imagined nodes.

use super::first_touch::Inference;
use crate::units;
use memprof_profile::{ObjectIndex, Profile, Sample, Thread};
use memprof_trace::topology::{Locality, NodeKind};
use memprof_trace::{CpuId, NodeId, ProcessId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// A thread with fewer samples than this share of the busiest one's is a helper, and takes no seat.
const WORKER_SHARE: f64 = 0.05;
/// A thread that spends this share of its time on a second node has been moved there by the scheduler.
const WANDERING_SHARE: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub sample: &'a Sample,
    /// The memory that is local to the thread.
    pub node: Option<NodeId>,
    /// Where the page is.
    pub home: Option<NodeId>,
    pub locality: Locality,
}

pub struct View<'a> {
    pub accesses: Vec<Access<'a>>,
    /// The samples that no cache is known to have served.
    pub in_memory: u64,
    /// How many have memory.
    pub nodes: usize,
    pub assumption: Option<String>,
    /// Threads that may run on more than one node.
    pub unpinned: BTreeSet<ThreadId>,
}

pub fn is_worth_predicting(profile: &Profile) -> bool {
    let has_one_node = profile
        .runs
        .iter()
        .all(|run| run.setup.topology.only_memory_node().is_some());
    // Attaching shows neither who allocated nor who first touched.
    let saw_set_up = profile.runs.iter().all(|run| run.setup.attached.is_none());
    has_one_node && saw_set_up && workers(profile).values().any(|threads| threads.len() > 1)
}

/// Each process's sampled threads in order of creation, leaving out those that hardly ran.
fn workers(profile: &Profile) -> BTreeMap<ProcessId, Vec<ThreadId>> {
    let mut workers: BTreeMap<ProcessId, Vec<ThreadId>> = BTreeMap::new();
    let mut threads: Vec<_> = profile
        .threads
        .iter()
        .enumerate()
        .filter(|(_, thread)| !thread.samples.eq(&0))
        .collect();
    // Tids are handed out in order, but wrap around.
    threads.sort_by_key(|(_, thread)| {
        thread
            .tid
            .0
            .wrapping_sub(profile.processes[thread.process.index()].pid.0)
    });
    threads.into_iter().for_each(|(index, thread)| {
        workers
            .entry(thread.process)
            .or_default()
            .push(ThreadId::at(index))
    });
    for threads in workers.values_mut() {
        let samples = |id: &ThreadId| profile.threads[id.index()].samples as f64;
        let busiest = threads.iter().map(samples).fold(0.0, f64::max);
        let is_main =
            |id: &ThreadId| profile.threads[id.index()].tid.0 == profile.process_of(*id).pid.0;
        threads.retain(|id| is_main(id) || samples(id) >= WORKER_SHARE * busiest);
    }
    workers
}

impl<'a> View<'a> {
    pub fn measured(profile: &'a Profile) -> View<'a> {
        let access = |sample: &'a Sample| {
            let node = sample.cpu_node.and_then(|node| {
                profile
                    .setup_of(sample.thread)
                    .topology
                    .node(node)?
                    .local_memory
            });
            Access {
                sample,
                node,
                home: sample.page_node,
                locality: sample.locality_for_cost,
            }
        };
        let is_unpinned = |&id: &ThreadId| {
            let (thread, topology) = (&profile.threads[id.index()], &profile.setup_of(id).topology);
            let allowed = topology.nodes.iter().filter(|node| {
                node.cpus
                    .iter()
                    .any(|cpu| thread.allowed_cpus.binary_search(cpu).is_ok())
            });
            if thread.allowed_cpus.is_empty() {
                has_wandered(thread)
            } else {
                allowed.count() > 1
            }
        };
        let memory_nodes = |run: &memprof_profile::Run| {
            run.setup
                .topology
                .nodes
                .iter()
                .filter(|node| node.kind != NodeKind::None)
                .count()
        };
        View {
            accesses: profile.samples.iter().map(access).collect(),
            nodes: profile.runs.iter().map(memory_nodes).max().unwrap_or(0),
            in_memory: in_memory(profile),
            assumption: None,
            unpinned: (0..profile.threads.len())
                .map(ThreadId::at)
                .filter(is_unpinned)
                .collect(),
        }
    }

    pub fn by_object(&self, profile: &Profile) -> BTreeMap<ObjectIndex, Vec<Access<'a>>> {
        let mut by_object: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.accesses.iter().for_each(|access| {
            by_object
                .entry(profile.instance_of(access.sample).object)
                .or_default()
                .push(*access)
        });
        by_object
    }

    /// Without set-up, and grouped by instance.
    pub fn steady_by_object(&self, profile: &Profile) -> BTreeMap<ObjectIndex, Vec<Access<'a>>> {
        self.by_object(profile)
            .into_iter()
            .map(|(object, all)| (object, super::phases::steady_instances(&all).concat()))
            .collect()
    }

    /// The nodes that have both CPUs and memory.
    pub fn cpu_nodes(&self, profile: &Profile) -> Vec<NodeId> {
        let nodes = profile
            .runs
            .iter()
            .take(1)
            .flat_map(|run| &run.setup.topology.nodes);
        match self.assumption {
            Some(_) => (0..self.nodes as u16).map(NodeId).collect(),
            None => nodes
                .filter(|node| !node.cpus.is_empty() && node.local_memory == Some(node.id))
                .map(|node| node.id)
                .collect(),
        }
    }

    /// Deals the threads onto `nodes` nodes, and homes each page with the thread that touched it first.
    pub fn predicted(profile: &'a Profile, nodes: u16) -> View<'a> {
        let (seating, inference, mut inferred) =
            (Seating::new(profile, nodes), Inference::new(profile), 0);
        let access = |sample: &'a Sample| {
            inferred += u64::from(sample.first_touch.is_none());
            let node = seating.node(sample.thread, sample.cpu);
            let home = sample.first_touch.map_or_else(
                || seating.node(inference.toucher(sample), None),
                |touch| seating.node(touch.thread, touch.cpu),
            );
            let locality = match sample.locality {
                Locality::Cached => Locality::Cached,
                _ if node == home => Locality::Local,
                _ => Locality::Remote,
            };
            Access {
                sample,
                node: Some(node),
                home: Some(home),
                locality,
            }
        };
        let accesses: Vec<Access> = profile.samples.iter().map(access).collect();
        let mut assumption = seating.describe(profile)
            + " Each page is assumed to lie with the thread that touched it first.";
        if let share @ 0.1.. = units::share(inferred, accesses.len() as u64) {
            assumption += &format!(
                " For {} of samples no page fault was seen, so the first touch is inferred: from early samples, or else taken to be the allocating or the main thread's.",
                units::percent(share)
            );
        }
        let unpinned = (0..profile.threads.len())
            .map(ThreadId::at)
            .filter(|id| !seating.pinned.contains(id))
            .collect();
        View {
            accesses,
            in_memory: in_memory(profile),
            nodes: nodes.into(),
            assumption: Some(assumption),
            unpinned,
        }
    }
}

fn in_memory(profile: &Profile) -> u64 {
    profile
        .samples
        .iter()
        .filter(|sample| sample.locality != Locality::Cached)
        .count() as u64
}

fn has_wandered(thread: &Thread) -> bool {
    let nodes = crate::tally::by_weight(
        thread
            .stays
            .iter()
            .filter_map(|stay| Some((stay.node?, u64::from(stay.samples)))),
    );
    nodes
        .get(1)
        .is_some_and(|&(_, count)| units::share(count, thread.samples) > WANDERING_SHARE)
}

struct Seating {
    nodes: u16,
    /// Every CPU that the program may use, ascending.
    cpus: Vec<CpuId>,
    pinned: BTreeSet<ThreadId>,
    seats: BTreeMap<ThreadId, NodeId>,
}

impl Seating {
    fn new(profile: &Profile, nodes: u16) -> Seating {
        let cpus = Vec::from_iter(
            profile
                .threads
                .iter()
                .flat_map(|thread| thread.allowed_cpus.iter().copied())
                .collect::<BTreeSet<_>>(),
        );
        let mut seating = Seating {
            nodes,
            cpus,
            pinned: BTreeSet::new(),
            seats: BTreeMap::new(),
        };
        for (index, thread) in profile.threads.iter().enumerate() {
            if let Some(&first) = thread
                .allowed_cpus
                .first()
                .filter(|_| thread.allowed_cpus.len() < seating.cpus.len())
            {
                seating.pinned.insert(ThreadId::at(index));
                seating
                    .seats
                    .insert(ThreadId::at(index), seating.node_of_cpu(first));
            }
        }
        for mut threads in workers(profile).into_values() {
            threads.retain(|id| !seating.pinned.contains(id));
            // A main thread that only sets things up sits with the first worker.
            let samples = |id: &ThreadId| profile.threads[id.index()].samples;
            if threads.len() > 2 && samples(&threads[0]) * 2 < samples(&threads[1])
                || threads.len() % usize::from(nodes) == 1 && threads.len() > 1
            {
                threads.remove(0);
            }
            let seat = |(position, &id): (usize, &ThreadId)| {
                (
                    id,
                    NodeId((position * usize::from(nodes) / threads.len()) as u16),
                )
            };
            seating.seats.extend(threads.iter().enumerate().map(seat));
        }
        seating
    }

    fn node_of_cpu(&self, cpu: CpuId) -> NodeId {
        let position = self
            .cpus
            .partition_point(|&other| other < cpu)
            .min(self.cpus.len() - 1);
        NodeId((position * usize::from(self.nodes) / self.cpus.len()) as u16)
    }

    fn node(&self, thread: ThreadId, cpu: Option<CpuId>) -> NodeId {
        let by_cpu = cpu
            .filter(|_| self.pinned.contains(&thread))
            .map(|cpu| self.node_of_cpu(cpu));
        by_cpu
            .or_else(|| self.seats.get(&thread).copied())
            .unwrap_or_default()
    }

    fn describe(&self, profile: &Profile) -> String {
        let on_node = |node: u16| {
            let tids: Vec<String> = self
                .seats
                .iter()
                .filter(|(_, seat)| seat.0 == node)
                .map(|(id, _)| profile.threads[id.index()].tid.to_string())
                .collect();
            (!tids.is_empty()).then(|| format!("{} on node {node}", units::listed(&tids, 4)))
        };
        let rule = match (self.pinned.len(), self.seats.len()) {
            (0, _) => "in order of creation, the main thread with the first",
            (pinned, all) if pinned == all => "by the CPUs that they were pinned to",
            _ => "pinned ones by their CPUs and the others in order of creation",
        };
        let seats: Vec<String> = (0..self.nodes).filter_map(on_node).take(4).collect();
        format!(
            "Threads are dealt onto {} imagined nodes {rule}: {}.",
            self.nodes,
            if seats.is_empty() {
                "none was sampled".into()
            } else {
                seats.join("; ")
            }
        )
    }
}
