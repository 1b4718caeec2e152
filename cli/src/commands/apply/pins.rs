//! Pins the threads of running processes, and remembers how to undo that.

use super::processes::TargetProcess;
use crate::machine;
use memprof_plan::{CheckedPlan, LocatedRule, RuleSubject, RunningPart};
use memprof_sampler::procfs;
use memprof_sampler::sys::process::{affinity, set_affinity_of};
use memprof_trace::{CpuId, Tid};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

/// Whether anything is to be changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    ForReal,
}

/// What became of one rule for threads.
pub struct PinResult<'a> {
    pub located: &'a LocatedRule,
    /// Each thread that is now on the rule's nodes, with its CPUs before if those were others.
    pub pinned: Vec<(Tid, Option<Vec<CpuId>>)>,
    /// How many of its threads do not exist.
    pub missing: usize,
    /// Why each of the others could not be pinned.
    pub refusals: Vec<String>,
}

/// Carries out each rule for threads that is for any of the processes, in the plan's order.
pub fn pin_all<'a>(
    plan: &'a CheckedPlan,
    targets: &[TargetProcess],
    mode: Mode,
) -> Vec<PinResult<'a>> {
    let topology = machine::topology();
    let mut taken = BTreeSet::new();
    let mut results = Vec::new();
    for located in &plan.rules {
        let of_processes = targets
            .iter()
            .filter_map(|target| threads_of(plan, located, target));
        let wanted: Vec<Option<Tid>> = of_processes.flatten().collect();
        if wanted.is_empty() {
            continue;
        }

        let on_nodes = topology
            .cpu_nodes()
            .filter(|(_, node)| located.rule.nodes.contains(node));
        let cpus: Vec<CpuId> = on_nodes.map(|(cpu, _)| cpu).collect();
        let mut result = PinResult {
            located,
            pinned: Vec::new(),
            missing: 0,
            refusals: Vec::new(),
        };
        for thread in wanted {
            match thread.and_then(|tid| Some((tid, affinity(tid)?))) {
                Some((tid, before)) if taken.insert(tid) => result.pin(tid, before, &cpus, mode),
                Some(_) => {}
                None => result.missing += 1,
            }
        }
        results.push(result);
    }
    results
}

impl PinResult<'_> {
    /// The thread's own choice of CPUs stands, as far as it lies within those of the rule.
    fn pin(&mut self, tid: Tid, before: Vec<CpuId>, planned: &[CpuId], mode: Mode) {
        let mut cpus = planned.to_vec();
        cpus.retain(|cpu| before.contains(cpu));
        if cpus.len() == before.len() {
            self.pinned.push((tid, None));
            return;
        }
        if cpus.is_empty() {
            cpus = planned.to_vec();
        }

        let attempt = match mode {
            Mode::ForReal => set_affinity_of(tid, &cpus),
            Mode::DryRun => Ok(()),
        };
        match attempt {
            Ok(()) => self.pinned.push((tid, Some(before))),
            Err(error) => self.refusals.push(describe_refusal(&error)),
        }
    }
}

fn describe_refusal(error: &io::Error) -> String {
    match error.kind() {
        // The kernel gives this only if none of the CPUs is allowed.
        ErrorKind::InvalidInput => "the process's cpuset has none of those CPUs".into(),
        ErrorKind::PermissionDenied => "that needs the process's own user, or CAP_SYS_NICE".into(),
        _ => error.to_string(),
    }
}

/// Returns each thread that a rule names in one process, or `None` in place of one that is not
/// there.
fn threads_of(
    plan: &CheckedPlan,
    located: &LocatedRule,
    target: &TargetProcess,
) -> Option<Vec<Option<Tid>>> {
    if !target.takes(&located.rule) {
        return None;
    }
    let mut living = procfs::threads(target.pid);
    match &located.rule.subject {
        RuleSubject::Running(_, RunningPart::Threads(tids)) => Some(
            tids.iter()
                .map(|tid| living.binary_search(tid).ok().map(|_| *tid))
                .collect(),
        ),
        // Numbers are wrong once a thread has ended, so they give way to any rule that has tids.
        RuleSubject::Threads(numbers) if !names_tids_of(plan, target) => {
            // Tids are handed out in order from the pid on, but wrap around.
            living.sort_by_key(|tid| tid.0.wrapping_sub(target.pid.0));
            Some(
                numbers
                    .iter()
                    .map(|&number| living.get(number as usize).copied())
                    .collect(),
            )
        }
        _ => None,
    }
}

fn names_tids_of(plan: &CheckedPlan, target: &TargetProcess) -> bool {
    let mut rules = plan.rules.iter().map(|located| &located.rule);
    rules.any(|rule| {
        matches!(
            rule.subject,
            RuleSubject::Running(_, RunningPart::Threads(_))
        ) && target.takes(rule)
    })
}
