//! Words the advice of findings.

use super::names;
use memprof_analysis::diagnosis::Advice;

/// Returns the short name of what to do. Scripts match on these names, so they must never change.
pub fn action(advice: &Advice) -> &'static str {
    match advice {
        Advice::PinThreadsFirst
        | Advice::PinTurnTakersTogether
        | Advice::PinSharersOfSmallObject
        | Advice::PinSharersOfSpreadObject => "pin-threads",
        Advice::Bind { .. } => "bind",
        Advice::MigrateOnce | Advice::MigrateEachTurn => "migrate",
        Advice::Replicate => "replicate",
        Advice::Interleave | Advice::InterleaveEverything => "interleave",
        Advice::ParallelFirstTouch { .. } => "parallel-first-touch",
        Advice::Promote { .. } => "promote",
        Advice::Demote { .. } => "demote",
        Advice::Pad => "pad",
        Advice::Retain => "retain",
    }
}

/// Says what to do, and how.
pub fn text(advice: &Advice) -> String {
    match advice {
        Advice::PinThreadsFirst => String::from(
            "Pin the threads first (OMP_PROC_BIND=true, pthread_setaffinity_np or numactl \
             --cpunodebind): they may run on any node, and what follows holds only while they \
             stay put.",
        ),
        Advice::PinTurnTakersTogether => {
            String::from("Pin the threads that take turns to the same node.")
        }
        Advice::PinSharersOfSmallObject => String::from(
            "It is too small to spread out, so run the threads that share it on one node.",
        ),
        Advice::PinSharersOfSpreadObject => String::from(
            "The pages are already spread out, so only running these threads on one node, if \
             they fit, would make them local.",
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
            "Or, if each turn is long, move the pages to the next node as its turn begins.",
        ),
        Advice::Replicate => String::from(
            "After set-up, give each node its own copy, and have each thread read the copy on \
             its node.",
        ),
        Advice::Interleave => String::from(
            "Interleave the pages over the nodes (numa_alloc_interleaved, or mbind with \
             MPOL_INTERLEAVE). The remote share will stay, but one node will no longer serve \
             everything.",
        ),
        Advice::InterleaveEverything => String::from(
            "No one object is to blame, so spread them all: run under `numactl \
             --interleave=all`.",
        ),
        Advice::ParallelFirstTouch {
            is_filled_when_allocated,
        } => {
            let mut text = String::from(
                "Have each thread be the first to write its own part, with the same split as \
                 the work.",
            );
            if *is_filled_when_allocated {
                text += " The line that allocates also fills, so adding a parallel loop after it \
                         would not help: allocate without initialising.";
            }
            text
        }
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
        Advice::Retain => String::from(
            "Allocate once, outside the loop. Or have glibc keep freed memory: set \
             MALLOC_TRIM_THRESHOLD_ and MALLOC_TOP_PAD_ above the blocks' total size, and \
             MALLOC_MMAP_MAX_=0.",
        ),
    }
}
