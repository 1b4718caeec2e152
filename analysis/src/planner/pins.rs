//! Decides which threads a plan can pin, and writes the rules that pin them.
//!
//! A thread's *seat* is the node that it is to be pinned to. Tids differ from run to run, so a rule
//! knows a thread by its program and by its number in order of creation, where the main thread is
//! 0. Threads that follow one another fill one *post*, and need one CPU between them.

use super::decision::{DecidedRule, PinObstacle, RuleReason};
use super::targets::Target;
use crate::traffic::{NodeView, Post};
use crate::what_if::{Seats, usable_cpus};
use memprof_plan::{HIGHEST_THREAD, PlanAction, PlanRule, RuleSubject};
use memprof_profile::Profile;
use memprof_trace::{NodeId, ProcessId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// Where there are more threads than CPUs, no node may get this many times its share of the work.
const MOST_IMBALANCE: f64 = 1.25;

/// Returns those of the proposed seats that are in the processes which use `targets`, if a plan can
/// give them.
pub fn plannable_seats(
    view: &NodeView,
    proposed: &Seats,
    targets: &[Target],
) -> Result<Seats, PinObstacle> {
    let profile = view.profile;
    let accesses = targets.iter().flat_map(|target| &target.accesses);
    let users: BTreeSet<ProcessId> = accesses
        .map(|access| profile.thread(access.sample.thread).process)
        .collect();

    let mut seats = Seats::default();
    let mut processes = BTreeSet::new();
    for (thread, node) in proposed.iter() {
        let process = profile.thread(thread).process;
        if users.contains(&process) {
            seats.seat(thread, node);
            processes.insert(process);
        }
    }

    if processes
        .iter()
        .any(|&process| has_namesakes(profile, process) && !is_only_for_apply(profile, process))
    {
        return Err(PinObstacle::SeveralProcesses);
    }
    let threads = profile
        .threads
        .iter()
        .filter(|thread| processes.contains(&thread.process));
    if threads.count() > HIGHEST_THREAD as usize {
        return Err(PinObstacle::TooManyThreads);
    }
    if view.assumption.is_none() && !keeps_cpus_busy(view, &seats, &processes) {
        return Err(PinObstacle::TooFewCpus);
    }
    Ok(seats)
}

/// The plan of a program that was attached to is for the running processes, and names their tids.
fn is_only_for_apply(profile: &Profile, id: ProcessId) -> bool {
    profile.runs[profile.processes[id.index()].run]
        .setup
        .attached
        .is_some()
}

/// A rule would pin the threads of every process of the program alike, and so all to the same
/// nodes.
fn has_namesakes(profile: &Profile, id: ProcessId) -> bool {
    let own = &profile.processes[id.index()];
    profile.processes.iter().any(|other| {
        let is_another = (other.run, other.pid) != (own.run, own.pid);
        let is_matched = own.program.is_none() || other.program == own.program;
        is_another && is_matched && other.is_listed
    })
}

/// The work that is pinned to one node.
#[derive(Default)]
struct NodeWork {
    posts: usize,
    samples: u64,
}

/// Tells whether no thread would wait for a CPU while one on another node has nothing to do.
fn keeps_cpus_busy(view: &NodeView, seats: &Seats, processes: &BTreeSet<ProcessId>) -> bool {
    let leaders: BTreeSet<ProcessId> = processes
        .iter()
        .map(|&process| view.crew.leader_of(process))
        .collect();
    let posts: Vec<&Post> = leaders
        .into_iter()
        .flat_map(|leader| view.crew.posts_with(leader))
        .collect();
    let cpus = usable_cpus(view, &posts);

    let mut work: BTreeMap<NodeId, NodeWork> = cpus
        .keys()
        .map(|&node| (node, NodeWork::default()))
        .collect();
    for post in &posts {
        let thread = post.threads[0];
        let node = seats.of(thread).or(view.usual_node(thread));
        let Some(work) = node.and_then(|node| work.get_mut(&node)) else {
            return false;
        };
        work.posts += 1;
        work.samples += post.samples;
    }
    if work.iter().all(|(node, work)| work.posts <= cpus[node]) {
        return true;
    }

    let all_samples: u64 = work.values().map(|work| work.samples).sum();
    let samples_for_each_cpu = all_samples as f64 / cpus.values().sum::<usize>() as f64;
    work.iter().all(|(node, work)| {
        let most_samples = MOST_IMBALANCE * samples_for_each_cpu * cpus[node] as f64;
        work.posts >= cpus[node] && work.samples as f64 <= most_samples
    })
}

/// Returns one rule for each node and each process that could be started again.
pub fn pin_rules(profile: &Profile, seats: &Seats) -> Vec<DecidedRule> {
    let mut threads: Vec<ThreadId> = profile.thread_ids().collect();
    threads.retain(|&id| !is_only_for_apply(profile, profile.thread(id).process));
    threads.sort_by_key(|&id| (profile.thread(id).process, profile.creation_order(id)));

    let mut rules = Vec::new();
    for of_process in threads
        .chunk_by(|&left, &right| profile.thread(left).process == profile.thread(right).process)
    {
        let mut numbers_by_node: BTreeMap<NodeId, Vec<u32>> = BTreeMap::new();
        for (number, &thread) in (0..).zip(of_process) {
            if let Some(node) = seats.of(thread) {
                numbers_by_node.entry(node).or_default().push(number);
            }
        }
        for (node, numbers) in numbers_by_node {
            rules.push(DecidedRule {
                rule: PlanRule {
                    program: profile.process_of(of_process[0]).program.clone(),
                    subject: RuleSubject::Threads(numbers),
                    action: PlanAction::Pin,
                    nodes: vec![node],
                    weights: Vec::new(),
                    part: None,
                },
                reason: RuleReason::PinsThreads,
            });
        }
    }
    rules
}
