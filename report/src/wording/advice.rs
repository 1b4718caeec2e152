//! Words the advice of findings.

use super::findings::FIELDS_NAMED;
use super::{names, operators, padding};
use crate::units;
use memprof_analysis::diagnosis::{Advice, Hindrance};
use memprof_profile::{Profile, is_openmp_runtime};

/// Returns the short name of what to do. Scripts match on these names, so they must never change.
pub fn action(advice: &Advice) -> &'static str {
    match advice {
        Advice::PinThreadsFirst | Advice::PinThreadsOnly | Advice::PinTurnTakersTogether => {
            "pin-threads"
        }
        Advice::Bind { .. } => "bind",
        Advice::MigrateOnce | Advice::MigrateEachTurn => "migrate",
        Advice::Replicate => "replicate",
        Advice::InterleaveEverything { nodes } if nodes.len() == 1 => "bind",
        Advice::Interleave | Advice::InterleaveEverything { .. } => "interleave",
        Advice::SmallPages => "small-pages",
        Advice::ParallelFirstTouch { .. } => "parallel-first-touch",
        Advice::Promote { .. } => "promote",
        Advice::Demote { .. } => "demote",
        Advice::InterleaveSegment { .. } | Advice::StartInterleaved { .. } => "interleave",
        Advice::PinProcess { .. } => "pin-threads",
        Advice::MoveProcess(_) | Advice::MoveCachedFile { .. } => "migrate",
        Advice::StartOnNode { .. } => "bind",
        Advice::ApplyPlan(_) => "apply-plan",
        Advice::ChangeMappingPolicy | Advice::ChangeThreadPolicy => "change-policy",
        Advice::ChangeCpuset { .. } => "change-cpuset",
        Advice::FreeNode(_) => "free-node",
        Advice::StopBalancer => "stop-balancer",
        Advice::UseSwitchOf(..) => "runtime-switch",
        Advice::Pad(_) => "pad",
        Advice::SplitElements(_) => "split-elements",
        Advice::Retain { .. } => "retain",
    }
}

/// Says what to do, and how.
pub fn text(profile: &Profile, advice: &Advice) -> String {
    match advice {
        Advice::PinThreadsFirst => format!(
            "Pin the threads first ({}): they may run on any node, and what follows holds only \
             while they stay put.",
            ways_to_pin(profile)
        ),
        Advice::PinTurnTakersTogether => {
            String::from("Pin the threads that take turns to the same node.")
        }
        Advice::PinThreadsOnly => format!(
            "Pin the threads before they touch their data ({}). Nothing else need change.",
            ways_to_pin(profile)
        ),
        Advice::Bind { users } if users.len() > 1 => String::from(
            "Allocate each block on the node that uses it: have the thread that uses a block \
             allocate and fill it.",
        ),
        Advice::Bind { users } => format!(
            "Allocate the memory where it is used ({}): have the thread that uses it allocate \
             and fill it, or use numa_alloc_onnode or mbind.",
            names::nodes(users)
        ),
        Advice::MigrateOnce => String::from(
            "Or move the pages once, with mbind and MPOL_MF_MOVE, when that thread takes over.",
        ),
        Advice::MigrateEachTurn => String::from(
            "Move the pages to the next node as its turn begins, with mbind and MPOL_MF_MOVE.",
        ),
        Advice::Replicate => String::from(
            "Check that nothing writes it after set-up, since sampling can miss a rare write. \
             Then give each node its own copy, and have each thread read the copy on its node.",
        ),
        Advice::Interleave => String::from(
            "Interleave the pages over the nodes (numa_alloc_interleaved, or mbind with \
             MPOL_INTERLEAVE). The remote share will stay, but one node will no longer serve \
             everything.",
        ),
        Advice::InterleaveEverything { nodes } => operators::place_everything(profile, nodes),
        Advice::ParallelFirstTouch {
            hindrance,
            needs_small_pages,
        } => parallel_first_touch(*hindrance, *needs_small_pages),
        Advice::SmallPages => String::from(
            "Use small pages for this memory (madvise with MADV_NOHUGEPAGE before it is touched), \
             or align each thread's part to a huge page.",
        ),
        Advice::Promote { users } => format!(
            "Keep it in the DRAM of {}: bind it there with mbind, or make room by moving colder \
             objects to the slow tier.",
            names::nodes(users)
        ),
        Advice::Demote { node, kind } => format!(
            "If DRAM is short, bind this memory to node {node} ({}).",
            kind.name()
        ),
        Advice::Pad(layout) => padding::text(profile, layout.as_ref()),
        Advice::SplitElements(fields) => format!(
            "Move {} into an array apart from the other fields, so that these loops fetch fewer \
             cache lines and pages.",
            units::listed(fields, FIELDS_NAMED)
        ),
        Advice::Retain {
            can_be_planned: true,
        } => String::from(
            "Allocate once, outside the loop. Or, with no change to the program, have the blocks \
             kept: `memreport --plan` writes a plan that does so.",
        ),
        Advice::Retain {
            can_be_planned: false,
        } => String::from("Allocate or map the memory once, outside the loop, and use it again."),
        Advice::InterleaveSegment { is_predicted, .. } => {
            operators::interleave_segment(*is_predicted)
        }
        Advice::MoveCachedFile {
            is_interleaved,
            is_predicted,
            ..
        } => operators::move_cached_file(*is_interleaved, *is_predicted),
        Advice::ApplyPlan(_) => String::from(
            "A plan can move the pages now, with no restart. What follows makes the change last.",
        ),
        Advice::PinProcess { node, .. } => format!(
            "Keep the process's threads on node {node}, so that they stay with their memory."
        ),
        Advice::MoveProcess(whole) => format!(
            "Move the process's memory to node {}, with no restart. `memreport --plan` and \
             `memprof apply` do the same at a bounded rate.",
            whole.node
        ),
        Advice::StartOnNode { process, node } => operators::start_on_node(profile, *process, *node),
        Advice::StartInterleaved { process, nodes } => {
            operators::start_interleaved(profile, *process, nodes)
        }
        Advice::ChangeMappingPolicy => String::from(
            "Change or remove what sets that policy: a call of mbind or numa_alloc_onnode in the \
             program, or a rule of a plan.",
        ),
        Advice::ChangeThreadPolicy => String::from(
            "Change or remove what sets that policy: a flag of numactl such as --membind, \
             NUMAPolicy= in a systemd unit, or a call of set_mempolicy in the program.",
        ),
        Advice::ChangeCpuset { allowed, wanted } => operators::change_cpuset(allowed, wanted),
        Advice::FreeNode(node) => format!(
            "Make room on node {node}, by moving other programs off it or dropping its cached \
             files. If this program fills it alone, spread its threads and their memory over more \
             nodes."
        ),
        Advice::StopBalancer => String::from(
            "Place the memory with a policy or a plan, which the balancer leaves alone. Once \
             threads and pages are in place, it can also be switched off, for the whole machine.",
        ),
        Advice::UseSwitchOf(runtime, _) => operators::runtime_switch(*runtime),
    }
}

fn parallel_first_touch(hindrance: Option<Hindrance>, needs_small_pages: bool) -> String {
    let mut text = String::from(
        "Have each thread be the first to write its own part, with the same split as the work.",
    );
    text += match hindrance {
        None => "",
        Some(Hindrance::FilledWhenAllocated) => {
            " The line that allocates also fills, so adding a parallel loop after it would not \
             help: allocate without initialising."
        }
        Some(Hindrance::RecycledPages) => {
            " That places only fresh pages, so allocate the block once, at its largest, and keep \
             it with the same split."
        }
        Some(Hindrance::PlacedOtherwise) => {
            " That places pages only under the default policy, and while the nodes have room."
        }
    };
    if needs_small_pages {
        text += " The parts are too small for huge pages, so ask for small ones too (madvise with \
                 MADV_NOHUGEPAGE).";
    }
    text
}

/// Names the ways to pin threads. OpenMP's is of use only to a program that has its runtime.
fn ways_to_pin(profile: &Profile) -> &'static str {
    let mut modules = profile.runs.iter().flat_map(|run| &run.modules);
    if modules.any(|module| is_openmp_runtime(module)) {
        "OMP_PROC_BIND=true, pthread_setaffinity_np or a plan"
    } else {
        "taskset, pthread_setaffinity_np or a plan"
    }
}
