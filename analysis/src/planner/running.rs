//! Writes the rules that are for one running process, and that only `memprof apply` follows.

use super::decision::{DecidedRule, RuleReason};
use crate::diagnosis::{Advice, Diagnosis, WholeProcess};
use crate::what_if::Seats;
use memprof_plan::{PlanAction, PlanRule, RuleSubject, RunningPart, RunningProcess};
use memprof_profile::Profile;
use memprof_trace::{NodeId, ProcessId, Tid};
use std::collections::BTreeMap;

/// Identifies a process, if it was still running when the recording ended.
pub fn running_process(profile: &Profile, id: ProcessId) -> Option<RunningProcess> {
    let process = profile
        .processes
        .get(id.index())
        .filter(|process| process.lives_on)?;
    let boot_id = profile.runs[process.run].machine.boot_id;
    let start_ticks = process.surroundings.as_ref()?.start_ticks;
    Some(RunningProcess {
        pid: process.pid,
        started: Some(RunningProcess::start_mark(boot_id, start_ticks)),
    })
}

/// Returns the process that the diagnosis advises moving as a whole, if there is one.
pub fn process_to_move(diagnosis: &Diagnosis) -> Option<&WholeProcess> {
    let mut advice = diagnosis
        .findings
        .iter()
        .flat_map(|finding| &finding.advice);
    advice.find_map(|advice| match advice {
        Advice::MoveProcess(whole) => Some(whole),
        _ => None,
    })
}

/// Returns the rules that put all of a process's memory and threads on its node.
pub fn whole_process_rules(profile: &Profile, whole: &WholeProcess) -> Vec<DecidedRule> {
    let mut rules = Vec::new();
    let memory = rule_for(profile, whole.process, RunningPart::AllMemory, whole.node);
    rules.extend(memory.map(|rule| DecidedRule {
        rule,
        reason: RuleReason::MovesProcess(whole.process),
    }));

    if whole.is_free {
        let mut seats = Seats::default();
        for thread in profile.thread_ids() {
            if profile.thread(thread).process == whole.process {
                seats.seat(thread, whole.node);
            }
        }
        rules.extend(running_pin_rules(profile, &seats));
    }
    rules
}

/// Returns one rule for each running process and node.
pub fn running_pin_rules(profile: &Profile, seats: &Seats) -> Vec<DecidedRule> {
    let mut tids_by_place: BTreeMap<(ProcessId, NodeId), Vec<Tid>> = BTreeMap::new();
    for (thread, node) in seats.iter() {
        let thread = profile.thread(thread);
        tids_by_place
            .entry((thread.process, node))
            .or_default()
            .push(thread.tid);
    }

    let mut rules = Vec::new();
    for ((process, node), tids) in tids_by_place {
        let rule = rule_for(profile, process, RunningPart::Threads(tids), node);
        rules.extend(rule.map(|rule| DecidedRule {
            rule,
            reason: RuleReason::PinsRunningThreads,
        }));
    }
    rules
}

fn rule_for(
    profile: &Profile,
    process: ProcessId,
    part: RunningPart,
    node: NodeId,
) -> Option<PlanRule> {
    let action = match part {
        RunningPart::Threads(_) => PlanAction::Pin,
        RunningPart::AllMemory | RunningPart::Addresses(_) => PlanAction::Prefer,
    };
    Some(PlanRule {
        program: profile.processes[process.index()].program.clone(),
        subject: RuleSubject::Running(running_process(profile, process)?, part),
        action,
        nodes: vec![node],
        weights: Vec::new(),
        part: None,
    })
}
