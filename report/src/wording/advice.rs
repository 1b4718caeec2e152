//! Words the advice of findings.

use super::names;
use crate::printable::printable;
use crate::units;
use memprof_analysis::diagnosis::{Advice, Hindrance};
use memprof_profile::Profile;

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
        Advice::Pad => "pad",
        Advice::Retain { .. } => "retain",
    }
}

/// Says what to do, and how.
pub fn text(advice: &Advice) -> String {
    match advice {
        Advice::PinThreadsFirst => String::from(
            "Pin the threads first (OMP_PROC_BIND=true, pthread_setaffinity_np or a plan): \
             they may run on any node, and what follows holds only while they \
             stay put.",
        ),
        Advice::PinTurnTakersTogether => {
            String::from("Pin the threads that take turns to the same node.")
        }
        Advice::PinThreadsOnly => String::from(
            "Pin the threads before they touch their data (OMP_PROC_BIND=true, \
             pthread_setaffinity_np or a plan). Nothing else need change.",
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
        Advice::InterleaveEverything { nodes } => format!(
            "No one object is to blame, so put all of the program's memory on {}.",
            names::nodes(nodes)
        ),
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
        Advice::Pad => String::from(
            "Give each thread's data a line of its own: align it to 64 bytes (alignas(64)), or \
             work on a local copy.",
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

/// Returns a command line that follows the advice, if there is one.
pub fn command(profile: &Profile, advice: &Advice) -> Option<String> {
    let prefix = match advice {
        Advice::InterleaveEverything { nodes } => {
            let flag = if nodes.len() == 1 {
                "preferred"
            } else {
                "interleave"
            };
            let list = units::ranges(nodes.iter().map(|node| node.0.into()));
            format!("numactl --{flag}={list}")
        }
        Advice::Retain {
            can_be_planned: true,
        } => {
            let folders: Option<Vec<&str>> =
                profile.folders.iter().map(|path| path.to_str()).collect();
            let recordings = quoted(&folders?)?;
            format!("memreport --plan -- {recordings} && memprof run --plan memprof-plan.toml")
        }
        _ => return None,
    };
    Some(format!("{prefix} -- {}", command_line(profile)?))
}

/// Returns the program's command line. A job's is its launcher's, which is not known.
fn command_line(profile: &Profile) -> Option<String> {
    let process = profile.processes.iter().find(|process| process.is_listed)?;
    if profile.runs[process.run].setup.rank.is_some() {
        return None;
    }
    let words: Vec<&str> = process.command.iter().map(String::as_str).collect();
    quoted(&words)
}

/// Quotes words for a shell. A control character could not be shown as it is, or pasted safely.
fn quoted(words: &[&str]) -> Option<String> {
    if words.iter().any(|&word| printable(word) != word) {
        return None;
    }
    shlex::try_join(words.iter().copied()).ok()
}
