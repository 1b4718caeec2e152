//! Advice for those who run a program and cannot change its source.

use super::advice::{Advice, Runtime};
use super::constraints::Constraint;
use super::origin::PlacementOrigin;
use super::whole_process::WholeProcess;
use crate::traffic::{Access, frequencies_of};
use memprof_profile::{ObjectIndex, ObjectKind, Profile};
use memprof_trace::{NodeId, ProcessId};

/// The processes that use some misplaced objects.
pub struct Users {
    /// The one that uses them most.
    pub busiest: ProcessId,
    /// Those that were still running when the recording ended, in order.
    pub running: Vec<ProcessId>,
}

impl Users {
    /// Returns `None` if there are no accesses.
    pub fn of(profile: &Profile, accesses: &[&Access]) -> Option<Users> {
        let processes = frequencies_of(accesses.iter().copied(), |access| {
            Some(profile.thread(access.sample.thread).process)
        });
        let busiest = processes.most_frequent()?;
        let all = processes.by_value().map(|(process, _)| process);
        let running = all.filter(|process| profile.processes[process.index()].lives_on);
        Some(Users {
            busiest,
            running: running.collect(),
        })
    }
}

/// Returns what undoes the cause, if that lies outside the program's own loops. `wanted` are the
/// nodes that use the memory from afar.
pub fn against_cause(origin: &PlacementOrigin, wanted: &[NodeId]) -> Option<Advice> {
    let constraint = match origin {
        PlacementOrigin::Constrained(constraint) => constraint,
        PlacementOrigin::MovedByBalancer => return Some(Advice::StopBalancer),
        _ => return None,
    };
    Some(match constraint {
        // The cache is not to be undone: its pages are moved.
        Constraint::PageCache => return None,
        Constraint::Cpuset(allowed) => Advice::ChangeCpuset {
            allowed: allowed.clone(),
            wanted: wanted.to_vec(),
        },
        Constraint::MappingPolicy(_) => Advice::ChangeMappingPolicy,
        Constraint::ThreadPolicy(_) => Advice::ChangeThreadPolicy,
        Constraint::FullNode(node) => Advice::FreeNode(*node),
    })
}

/// Returns the steps that put a whole process on its node: now if it is running, and at its next
/// start.
pub fn for_whole_process(profile: &Profile, whole: &WholeProcess) -> Vec<Advice> {
    let WholeProcess { process, node, .. } = *whole;
    let mut advice = Vec::new();
    if profile.processes[process.index()].lives_on && !whole.strayed_to.is_empty() {
        if whole.is_free {
            advice.push(Advice::PinProcess { process, node });
        }
        advice.push(Advice::MoveProcess(whole.clone()));
    }
    advice.push(Advice::StartOnNode { process, node });
    advice
}

/// Returns the runtime that manages these objects, if it has a switch for NUMA that was not given.
pub fn runtime_with_switch(
    profile: &Profile,
    objects: &[ObjectIndex],
    users: &Users,
) -> Option<Runtime> {
    let process = &profile.processes[users.busiest.index()];
    let program = process.program.as_deref().unwrap_or_default();
    let modules = &profile.runs[process.run].modules;
    let has_module = |start: &str| modules.iter().any(|module| module.starts_with(start));
    let has_kind = |kind| {
        objects
            .iter()
            .any(|&index| profile.objects[index].kind == kind)
    };

    let (runtime, switch) = if has_module("libjvm.") && has_kind(ObjectKind::Mmap) {
        (Runtime::Java, "UseNUMA")
    } else if (has_module("libllama.") || program.starts_with("llama-"))
        && has_kind(ObjectKind::File)
    {
        (Runtime::LlamaCpp, "--numa")
    } else if matches!(program, "mysqld" | "mariadbd") && has_kind(ObjectKind::Mmap) {
        (Runtime::MySql, "numa")
    } else {
        return None;
    };
    let was_given = process.command.iter().any(|word| word.contains(switch));
    (!was_given).then_some(runtime)
}
