//! Deals a program's threads onto imagined nodes, for a prediction. A thread's node is its *seat*.
//!
//! A prediction says how a run would go on a machine with more nodes than it had.

use super::crew::{Crew, Post, order_in_crew};
use super::huge_pages::HugePageSetting;
use memprof_profile::Profile;
use memprof_trace::{CpuId, NodeId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// The machine that a prediction is for.
#[derive(Clone, Copy)]
pub struct ImaginedMachine {
    /// How many nodes it has.
    pub nodes: u16,
    /// Its setting for transparent huge pages.
    pub huge_pages: HugePageSetting,
}

/// What a prediction assumes, besides that each page lies with the thread that touched it first.
#[derive(Clone)]
pub struct Assumption {
    /// The machine that is imagined.
    pub machine: ImaginedMachine,
    /// The node of each thread that was given one. Every other thread is on node 0.
    pub seats: BTreeMap<ThreadId, NodeId>,
    /// How the seats were chosen.
    pub rule: SeatingRule,
    /// How much rests on more than the page faults that were seen.
    pub guesses: Guesses,
}

/// The shares of the samples whose pages no recorded fault placed.
#[derive(Clone, Copy)]
pub struct Guesses {
    /// Their page fault was not seen, so the first touch is inferred.
    pub inferred_share: f64,
    /// They fell on a file that was in memory already, which is taken to lie on one node.
    pub cached_file_share: f64,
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

/// The imagined node of each thread.
pub struct ImaginedSeats {
    machine: ImaginedMachine,
    /// Every CPU that the program may use, in order. They are divided evenly among the nodes.
    cpus: Vec<CpuId>,
    pinned: BTreeSet<ThreadId>,
    seats: BTreeMap<ThreadId, NodeId>,
}

impl ImaginedSeats {
    /// Seats the pinned threads by their CPUs, and spreads each crew's other workers evenly. Its
    /// helpers are spread by themselves.
    pub fn new(profile: &Profile, crew: &Crew, machine: ImaginedMachine) -> ImaginedSeats {
        let mut cpus = BTreeSet::new();
        for thread in &profile.threads {
            cpus.extend(&thread.allowed_cpus);
        }
        let mut imagined = ImaginedSeats {
            machine,
            cpus: cpus.into_iter().collect(),
            pinned: BTreeSet::new(),
            seats: BTreeMap::new(),
        };

        for id in profile.thread_ids() {
            let allowed = &profile.thread(id).allowed_cpus;
            if let Some(&first_cpu) = allowed.first()
                && allowed.len() < imagined.cpus.len()
            {
                imagined.pinned.insert(id);
                imagined.seats.insert(id, imagined.node_of_cpu(first_cpu));
            }
        }

        for mut free in posts_to_spread(profile, crew) {
            free.retain(|post| post.threads.iter().any(|&id| !imagined.is_pinned(id)));
            for (position, post) in free.iter().enumerate() {
                let node = NodeId((position * usize::from(machine.nodes) / free.len()) as u16);
                for &id in &post.threads {
                    imagined.seats.entry(id).or_insert(node);
                }
            }
        }
        imagined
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

    /// Records the seats for the user.
    pub fn into_assumption(self, guesses: Guesses) -> Assumption {
        let rule = if self.pinned.is_empty() {
            SeatingRule::ByCreation
        } else if self.pinned.len() == self.seats.len() {
            SeatingRule::ByPinnedCpus
        } else {
            SeatingRule::Mixed
        };
        Assumption {
            machine: self.machine,
            seats: self.seats,
            rule,
            guesses,
        }
    }

    fn node_of_cpu(&self, cpu: CpuId) -> NodeId {
        let lower_cpus = self.cpus.partition_point(|&other| other < cpu);
        let position = lower_cpus.min(self.cpus.len() - 1);
        NodeId((position * usize::from(self.machine.nodes) / self.cpus.len()) as u16)
    }
}

/// Returns the lists of posts that are each spread over the nodes, in order of creation.
fn posts_to_spread<'c>(profile: &Profile, crew: &'c Crew) -> Vec<Vec<&'c Post>> {
    let mut lists = Vec::new();
    for (process, workers) in &crew.posts {
        let mut helpers: Vec<&Post> = crew.helpers.get(process).into_iter().flatten().collect();
        // A lone worker leaves the other nodes idle, so that is where its helpers would run.
        if let [worker] = &workers[..] {
            helpers.push(worker);
            helpers.sort_by_key(|post| order_in_crew(profile, post.threads[0]));
        } else {
            lists.push(workers.iter().collect());
        }
        lists.push(helpers);
    }
    lists
}
