//! Words what `memprof apply` has done, or would do.

use super::blocks::{Hindrance, RuleWork};
use super::mover::{MoveResult, PageCounts, StayReason};
use super::pins::PinResult;
use super::processes::TargetProcess;
use super::share::Measurement;
use crate::machine;
use memprof_plan::{CheckedPlan, LocatedRule};
use memprof_report::units::{self, bytes, percent, share};
use memprof_sampler::procfs;
use memprof_sampler::sys::process::affinity;
use memprof_trace::{NodeId, Pid};
use std::collections::BTreeSet;

/// Fewer samples than this give no share that is worth stating.
const ENOUGH_SAMPLES: u64 = 30;

fn line_about(plan: &CheckedPlan, located: &LocatedRule, parts: Vec<String>) -> String {
    format!(
        "{}, line {}: {}",
        plan.file_name,
        located.line,
        parts.join("; ")
    )
}

/// Says what each rule would do.
pub fn of_dry_run(
    plan: &CheckedPlan,
    work: &[RuleWork],
    counts: &[PageCounts],
    pins: &[PinResult],
    bytes_each_second: u64,
) -> Vec<String> {
    let mut lines: Vec<String> = pins
        .iter()
        .map(|pin| of_pin(plan, pin, "would pin"))
        .collect();
    let mut all_bytes = 0;
    for (rule, counts) in work.iter().zip(counts) {
        let stray_bytes = counts.resident_bytes - counts.in_place_bytes;
        all_bytes += stray_bytes;
        let deed = format!(
            "would move up to {} of {}",
            bytes(stray_bytes),
            bytes(counts.resident_bytes)
        );
        lines.push(line_about(
            plan,
            rule.located,
            with_hindrance(rule, counts, vec![deed]),
        ));
    }

    let nanoseconds = (share(all_bytes, bytes_each_second) * 1e9) as u64;
    lines.push(format!(
        "Nothing was changed, so it is not known what the kernel would refuse. Moving it all would \
         take at least {}.",
        units::seconds(nanoseconds)
    ));
    lines
}

/// Says which threads have been pinned, and how to undo that.
pub fn of_pins(plan: &CheckedPlan, pins: &[PinResult]) -> Vec<String> {
    let mut lines: Vec<String> = pins.iter().map(|pin| of_pin(plan, pin, "pinned")).collect();
    let mut commands = Vec::new();
    for (tid, before) in pins.iter().flat_map(|pin| &pin.pinned) {
        if let Some(cpus) = before {
            let list = units::ranges(cpus.iter().map(|cpu| cpu.0));
            commands.push(format!("  taskset --cpu-list --pid {list} {tid}"));
        }
    }
    if !commands.is_empty() {
        lines.push("To undo the pinning:".to_owned());
        lines.append(&mut commands);
    }
    lines
}

fn of_pin(plan: &CheckedPlan, pin: &PinResult, verb: &str) -> String {
    let threads = |count| units::counted(count, "thread");
    let nodes = node_list(&pin.located.rule.nodes);
    let mut parts = vec![format!(
        "{verb} {} to node {nodes}",
        threads(pin.pinned.len())
    )];
    if pin.missing > 0 {
        parts.push(format!("could not find {}", threads(pin.missing)));
    }
    if let Some(reason) = pin.refusals.first() {
        parts.push(format!(
            "left {} alone: {reason}",
            threads(pin.refusals.len())
        ));
    }
    line_about(plan, pin.located, parts)
}

/// Says what each rule moved, and what it did not and why.
pub fn of_moves(
    plan: &CheckedPlan,
    work: &[RuleWork],
    counts: &[PageCounts],
    results: &[MoveResult],
) -> Vec<String> {
    let in_place =
        |counts: &PageCounts| percent(share(counts.in_place_bytes, counts.resident_bytes));
    let mut lines = Vec::new();
    for ((rule, before), result) in work.iter().zip(counts).zip(results) {
        let moved = bytes(result.moved_bytes);
        let mut parts = vec![format!("moved {moved} of {}", bytes(before.resident_bytes))];
        match &result.after {
            Some(after) if after.resident_bytes == 0 => parts.push("none is there now".to_owned()),
            Some(after) => parts.push(format!(
                "in place: {} before, {} now",
                in_place(before),
                in_place(after)
            )),
            None => {}
        }
        if let Some(failure) = &result.failure {
            parts.push(format!("stopped, since the kernel refused: {failure}"));
        }
        for (reason, &left_bytes) in &result.left {
            parts.push(format!(
                "left {}, {}",
                bytes(left_bytes),
                why_it_stayed(reason)
            ));
        }
        lines.push(line_about(
            plan,
            rule.located,
            with_hindrance(rule, before, parts),
        ));
    }
    lines
}

/// Returns `parts` only if the rule has found any pages, and adds whatever hindered it.
fn with_hindrance(rule: &RuleWork, counts: &PageCounts, mut parts: Vec<String>) -> Vec<String> {
    if counts.resident_bytes == 0 {
        parts.clear();
    }
    match rule.hindrance {
        Some(hindrance) => parts.push(describe_hindrance(hindrance)),
        None if parts.is_empty() => parts.push("matched no memory that has pages now".to_owned()),
        None => {}
    }
    parts
}

fn describe_hindrance(hindrance: Hindrance) -> String {
    match hindrance {
        Hindrance::NeedsRestart => String::from(
            "not applied, since it acts as memory is allocated; start the program with `memprof \
             run`",
        ),
        Hindrance::BlocksUnknown => String::from(
            "not applied, since the blocks of a process are known only while it is being recorded; \
             plan from `memprof record -p`, or start the program with `memprof record --paused`",
        ),
        Hindrance::OutsideCpuset(node) => {
            format!("not applied, since the process's cpuset lacks node {node}")
        }
    }
}

fn why_it_stayed(reason: &StayReason) -> String {
    match reason {
        StayReason::Shared => String::from(
            "which other processes have too (a rule for a file or a segment moves that, given \
             CAP_SYS_NICE)",
        ),
        StayReason::NoRoom(node) => format!("since node {node} is nearly full"),
        StayReason::Busy => "which the kernel could not let go of just then".to_owned(),
        StayReason::Refused(why) => format!("since the kernel refused: {why}"),
    }
}

/// Names those of some processes that are not running, if there are any.
pub fn of_ended(pids: &BTreeSet<Pid>) -> Option<String> {
    let ended = pids.iter().filter(|&&pid| procfs::is_gone(pid));
    let ended: Vec<String> = ended.map(Pid::to_string).collect();
    (!ended.is_empty()).then(|| format!("Not running: process {}.", units::listed(&ended, 8)))
}

/// Compares the shares of accesses that were not local, unless none were to be sampled.
pub fn of_shares(before: Option<Measurement>, after: Option<Measurement>) -> Option<String> {
    let describe = |measurement: Measurement| match measurement {
        Ok(places) if places.known() >= ENOUGH_SAMPLES => {
            format!(
                "{} of {} samples",
                percent(places.non_local_share()),
                units::count(places.known())
            )
        }
        Ok(_) => "too few samples".to_owned(),
        Err(reason) => format!("not measured ({reason})"),
    };
    Some(format!(
        "Accesses that were not local: {} before, {} after.",
        describe(before?),
        describe(after?)
    ))
}

/// Says what will become of the pages that are yet to come, and of those that have been moved.
pub fn of_the_future(targets: &[TargetProcess], work: &[RuleWork]) -> Vec<String> {
    let carried_out = work.iter().filter(|rule| !rule.blocks.is_empty());
    let nodes: BTreeSet<NodeId> = carried_out
        .flat_map(|rule| rule.located.rule.nodes.clone())
        .collect();
    let text = match Vec::from_iter(nodes)[..] {
        [] => return Vec::new(),
        [node] if targets.iter().all(|target| allocates_only_on(target, node)) => {
            return vec![format!(
                "Pages that are allocated later will go to node {node} too, where all the threads \
                 run."
            )];
        }
        _ => {
            "Pages that are allocated later are not covered, since a policy cannot be set from \
             outside. Apply a plan again, or start the program under one with `memprof run`."
        }
    };

    let mut lines = vec![text.to_owned()];
    if procfs::numa_balancing_is_on() {
        lines.push("The kernel's balancer is on, and may move these pages again.".to_owned());
    }
    lines
}

/// Tells whether all of a process's threads run on a node, and have no policy that leads elsewhere.
fn allocates_only_on(target: &TargetProcess, node: NodeId) -> bool {
    let topology = machine::topology();
    let own_cpus = topology.node(node).map_or(&[][..], |node| &node.cpus);
    let mut cpus = procfs::threads(target.pid)
        .into_iter()
        .filter_map(affinity)
        .flatten();
    let policies = memprof_sampler::policies_of(target.pid);
    cpus.all(|cpu| own_cpus.contains(&cpu)) && policies.iter().all(|policy| policy.nodes == [node])
}

fn node_list(nodes: &[NodeId]) -> String {
    units::ranges(nodes.iter().map(|node| node.0.into()))
}
