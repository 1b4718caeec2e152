//! Words the causes that lie outside a program's source, and the advice for those who run it.

use super::commands::{first_process, node_list, policy_over, service_of};
use super::names;
use crate::units;
use memprof_analysis::diagnosis::{Constraint, Runtime, fill_if_full};
use memprof_profile::Profile;
use memprof_trace::policy::{NodePolicy, PolicyMode};
use memprof_trace::{NodeId, ProcessId};

/// Says what kept some pages from lying with their users.
pub fn constraint(profile: &Profile, constraint: &Constraint) -> String {
    match constraint {
        Constraint::PageCache => String::from(
            "These are a file's pages in the page cache. No recorded page fault read them in, \
             so they lie wherever the file was first read or written.",
        ),
        Constraint::Cpuset(allowed) => {
            format!(
                "The process's cpuset allows it memory only on {}.",
                names::nodes(allowed)
            )
        }
        Constraint::MappingPolicy(policy) => {
            format!(
                "This memory has a policy of its own, which {}.",
                effect(policy)
            )
        }
        Constraint::ThreadPolicy(policy) => {
            format!(
                "The process runs under a memory policy that {}.",
                effect(policy)
            )
        }
        Constraint::FullNode(node) => full_node(profile, *node),
    }
}

fn effect(policy: &NodePolicy) -> String {
    let nodes = names::nodes(&policy.nodes);
    match policy.mode {
        PolicyMode::Bind => format!("binds it to {nodes}"),
        PolicyMode::Prefer => format!("prefers {nodes}"),
        PolicyMode::Interleave => format!("interleaves it over {nodes}"),
    }
}

fn full_node(profile: &Profile, node: NodeId) -> String {
    let mut text = format!("The pages were first touched from node {node}, which was full");
    if let Some(fill) = profile.runs.iter().find_map(|run| fill_if_full(run, node)) {
        text += &format!(
            ": it had {} free, and {} in cached files",
            units::bytes(fill.free_bytes),
            units::bytes(fill.cache_bytes)
        );
    }
    text + "."
}

/// Says how to start a process with its threads and its memory on one node.
pub fn start_on_node(profile: &Profile, process: ProcessId, node: NodeId) -> String {
    let how = how_to_start(
        profile,
        process,
        &format!("--cpunodebind={node} --preferred={node}"),
        &format!("NUMAPolicy=preferred, NUMAMask={node} and CPUAffinity=numa"),
    );
    format!("All its work is done from node {node}, so start it there from now on, {how}.")
}

/// Says how to start a process with all its memory spread over some nodes.
pub fn start_interleaved(profile: &Profile, process: ProcessId, nodes: &[NodeId]) -> String {
    let list = node_list(nodes);
    let how = how_to_start(
        profile,
        process,
        &format!("--interleave={list}"),
        &format!("NUMAPolicy=interleave and NUMAMask={list}"),
    );
    format!("Or interleave all of its memory from its next start, {how}.")
}

/// Says to put all of a program's memory on some nodes.
pub fn place_everything(profile: &Profile, nodes: &[NodeId]) -> String {
    let mut text = format!(
        "No one object is to blame, so put all of the program's memory on {}",
        names::nodes(nodes)
    );
    if let Some(service) = first_process(profile).and_then(|first| service_of(profile, first)) {
        text += &format!(
            ", with NUMAPolicy={} and NUMAMask={} under [Service] in {service}",
            policy_over(nodes),
            node_list(nodes)
        );
    }
    text + "."
}

/// Says to spread shared memory.
pub fn interleave_segment(is_predicted: bool) -> String {
    let plan = a_plan(is_predicted);
    format!(
        "Interleave this segment over the nodes; {plan} does so, and leaves each process's own \
         memory local. The remote share will stay, but each node will hold its share of the pages."
    )
}

/// Says to move a file's pages in the page cache.
pub fn move_cached_file(is_interleaved: bool, is_predicted: bool) -> String {
    let change = if is_interleaved {
        "Interleave the cached pages over the nodes"
    } else {
        "Move the cached pages to their users"
    };
    format!(
        "{change}; {} does so. Or drop the file from the cache (dd if=FILE iflag=nocache count=0) \
         while nothing maps it, and read it again under the right policy.",
        a_plan(is_predicted)
    )
}

fn a_plan(is_predicted: bool) -> &'static str {
    if is_predicted {
        "a plan from `memreport --plan` with `--predict`"
    } else {
        "a plan"
    }
}

fn how_to_start(profile: &Profile, process: ProcessId, flags: &str, settings: &str) -> String {
    match service_of(profile, &profile.processes[process.index()]) {
        Some(service) => format!("with {settings} under [Service] in {service}"),
        None => format!("under numactl {flags} (in a systemd unit: {settings})"),
    }
}

/// Says how to let a process have memory where it runs.
pub fn change_cpuset(allowed: &[NodeId], wanted: &[NodeId]) -> String {
    format!(
        "Add {} to the cpuset (cpuset.mems; AllowedMemoryNodes= in systemd, --cpuset-mems in \
         Docker, or the job's or the pod's settings), or run the threads on {}. No policy or plan \
         can leave a cpuset.",
        names::nodes(wanted),
        names::nodes(allowed)
    )
}

/// Names a runtime's own switch. What it does is not modelled, so nothing is promised of it.
pub fn runtime_switch(runtime: Runtime) -> String {
    let switch = match runtime {
        Runtime::Java => "-XX:+UseNUMA, with the G1 or the parallel collector",
        Runtime::LlamaCpp => {
            "--numa distribute, once the model has been dropped from the page cache"
        }
        Runtime::MySql => "innodb_numa_interleave=ON",
    };
    format!(
        "The program has a switch of its own for this: {switch}. Its effect is not predicted, so \
         time it."
    )
}
