//! Writes the command lines that follow some advice. Whatever came from the program is quoted.

use crate::printable::printable;
use crate::units;
use memprof_analysis::diagnosis::{Advice, Runtime};
use memprof_profile::{Process, Profile};
use memprof_trace::sample::Source;
use memprof_trace::{NodeId, ProcessId};
use std::collections::HashSet;

/// A command names at most this many processes.
const MOST_PIDS: usize = 512;

/// Returns a command line that follows the advice, if there is one.
pub fn command(profile: &Profile, advice: &Advice) -> Option<String> {
    let process_at = |id: &ProcessId| &profile.processes[id.index()];
    match advice {
        Advice::InterleaveEverything { nodes } => {
            let flags = format!("--{}={}", policy_over(nodes), node_list(nodes));
            under_numactl(profile, only_program(profile)?, &flags)
        }
        Advice::StartInterleaved { process, nodes } => {
            let flags = format!("--interleave={}", node_list(nodes));
            under_numactl(profile, process_at(process), &flags)
        }
        Advice::StartOnNode { process, node } => {
            let flags = format!("--cpunodebind={node} --preferred={node}");
            under_numactl(profile, process_at(process), &flags)
        }
        Advice::Retain {
            can_be_planned: true,
        } => by_plan(profile, &[]),
        Advice::InterleaveSegment {
            is_predicted: false,
            running,
        }
        | Advice::MoveCachedFile {
            is_predicted: false,
            running,
            ..
        }
        | Advice::ApplyPlan(running) => by_plan(profile, running),
        Advice::PinProcess { process, node } => {
            let process = process_at(process);
            let cpus = &profile.runs[process.run].setup.topology.node(*node)?.cpus;
            let list = units::ranges(cpus.iter().map(|cpu| cpu.0));
            Some(format!(
                "taskset --all-tasks --cpu-list --pid {list} {}",
                process.pid
            ))
        }
        Advice::MoveProcess(whole) => {
            let pid = process_at(&whole.process).pid;
            Some(format!(
                "migratepages {pid} {} {}",
                node_list(&whole.strayed_to),
                whole.node
            ))
        }
        Advice::UseSwitchOf(runtime, process) => {
            with_switch(profile, process_at(process), *runtime)
        }
        Advice::StopBalancer => Some("sudo sysctl kernel.numa_balancing=0".into()),
        Advice::FreeNode(node) => Some(format!("cat /sys/devices/system/node/node{node}/meminfo")),
        _ => None,
    }
}

/// Names the policy that puts memory on some nodes, as `numactl` and systemd do.
pub fn policy_over(nodes: &[NodeId]) -> &'static str {
    match nodes {
        [_] => "preferred",
        _ => "interleave",
    }
}

/// Lists nodes as `numactl` and systemd take them.
pub fn node_list(nodes: &[NodeId]) -> String {
    units::ranges(nodes.iter().map(|node| node.0.into()))
}

/// Returns the systemd service that a process was attached to as a part of. One that we started is
/// in whichever service happened to start us.
pub fn service_of<'a>(profile: &Profile, process: &'a Process) -> Option<&'a str> {
    let is_a_service = process.lives_on || profile.runs[process.run].setup.attached.is_some();
    process
        .surroundings
        .as_ref()
        .filter(|_| is_a_service)?
        .service
        .as_deref()
}

/// Returns the process that stands for the whole program.
pub fn first_process(profile: &Profile) -> Option<&Process> {
    profile.processes.iter().find(|process| process.is_listed)
}

/// Returns the process to start again, unless the recordings are of different commands.
pub(super) fn only_program(profile: &Profile) -> Option<&Process> {
    let first = first_process(profile)?;
    let mut runs = HashSet::new();
    let listed = profile.processes.iter().filter(|process| process.is_listed);
    let mut starters = listed.filter(|process| runs.insert(process.run));
    starters
        .all(|starter| starter.command == first.command)
        .then_some(first)
}

/// For a service, the advice's text gives the settings to put into its unit.
fn under_numactl(profile: &Profile, process: &Process, flags: &str) -> Option<String> {
    if let Some(service) = service_of(profile, process) {
        return Some(format!("sudo systemctl edit -- {}", quoted(&[service])?));
    }
    Some(format!(
        "numactl {flags} -- {}",
        command_line(profile, process)?
    ))
}

/// Starts a process again with its runtime's own switch.
fn with_switch(profile: &Profile, process: &Process, runtime: Runtime) -> Option<String> {
    let line = command_line(profile, process).filter(|_| service_of(profile, process).is_none())?;
    Some(match runtime {
        // The variable reaches a virtual machine however that is launched.
        Runtime::Java => format!("JAVA_TOOL_OPTIONS=\"$JAVA_TOOL_OPTIONS -XX:+UseNUMA\" {line}"),
        Runtime::LlamaCpp => format!("{line} --numa distribute"),
        Runtime::MySql => format!("{line} --innodb-numa-interleave=ON"),
    })
}

/// Writes a plan, and applies it to the `running` processes, or else starts the program under it.
fn by_plan(profile: &Profile, running: &[ProcessId]) -> Option<String> {
    let folders: Option<Vec<&str>> = profile.folders.iter().map(|path| path.to_str()).collect();
    let planning = format!("memreport --plan -- {}", quoted(&folders?)?);
    if running.is_empty() {
        let program = command_line(profile, only_program(profile)?)?;
        return Some(format!(
            "{planning} && memprof run --plan memprof-plan.toml -- {program}"
        ));
    }

    Some(format!("{planning} && {}", applying(profile, running)))
}

/// Returns the command that applies the usual plan to some running processes.
pub(super) fn applying(profile: &Profile, running: &[ProcessId]) -> String {
    let pid_of = |id: &ProcessId| profile.processes[id.index()].pid.to_string();
    let pids: Vec<String> = running.iter().take(MOST_PIDS).map(pid_of).collect();
    format!(
        "memprof apply --plan memprof-plan.toml -p {}",
        pids.join(",")
    )
}

/// Returns a process's command line. A job's is its launcher's, which is not known, and an import
/// has only the program's name.
pub(super) fn command_line(profile: &Profile, process: &Process) -> Option<String> {
    let setup = &profile.runs[process.run].setup;
    // A service that was running already may have written its status over its arguments.
    let is_a_title = setup.attached.is_some() && process.command.first()?.contains(' ');
    if setup.rank.is_some() || setup.source == Source::Import || is_a_title {
        return None;
    }
    let words: Vec<&str> = process.command.iter().map(String::as_str).collect();
    quoted(&words)
}

/// Quotes words for a shell. A control character could not be shown as it is, or pasted safely.
pub(super) fn quoted(words: &[&str]) -> Option<String> {
    if words.iter().any(|&word| printable(word) != word) {
        return None;
    }
    shlex::try_join(words.iter().copied()).ok()
}
