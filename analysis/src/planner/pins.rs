//! Writes the rules that pin threads to nodes.
//!
//! Tids differ from run to run, so a rule knows a thread by its program and by its number in order
//! of creation, where the main thread is 0.

use super::decision::{DecidedRule, RuleReason};
use memprof_plan::{PlanAction, PlanRule, RuleSubject};
use memprof_profile::Profile;
use memprof_trace::{NodeId, ThreadId};
use std::collections::BTreeMap;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NumberedThread {
    program: Option<String>,
    number: u32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ProgramOnNode {
    program: Option<String>,
    node: NodeId,
}

/// Takes the node that each thread is to run on, and returns one rule for each program and node.
pub fn pin_rules(profile: &Profile, seats: &BTreeMap<ThreadId, NodeId>) -> Vec<DecidedRule> {
    // Several processes of one program have threads of the same number, and the first decides.
    let mut nodes: BTreeMap<NumberedThread, NodeId> = BTreeMap::new();
    for (&thread, &node) in seats {
        let numbered = NumberedThread {
            program: profile.process_of(thread).program.clone(),
            number: number_in_its_process(profile, thread),
        };
        nodes.entry(numbered).or_insert(node);
    }

    let mut groups: BTreeMap<ProgramOnNode, Vec<u32>> = BTreeMap::new();
    for (NumberedThread { program, number }, node) in nodes {
        groups
            .entry(ProgramOnNode { program, node })
            .or_default()
            .push(number);
    }

    let mut rules = Vec::new();
    for (ProgramOnNode { program, node }, numbers) in groups {
        rules.push(DecidedRule {
            rule: PlanRule {
                program,
                subject: RuleSubject::Threads(numbers),
                action: PlanAction::Pin,
                nodes: vec![node],
                weights: Vec::new(),
            },
            reason: RuleReason::PinsThreads,
        });
    }
    rules
}

fn number_in_its_process(profile: &Profile, thread: ThreadId) -> u32 {
    let process = profile.thread(thread).process;
    let order = profile.creation_order(thread);
    let mut earlier_threads = 0;
    for other in profile.thread_ids() {
        if profile.thread(other).process == process && profile.creation_order(other) < order {
            earlier_threads += 1;
        }
    }
    earlier_threads
}
