//! Words a finding's advice in brief. A condition on which the advice is safe stays in it.

use super::{names, padding};
use crate::units;
use memprof_analysis::diagnosis::{Advice, Finding, FindingDetail, Hindrance};
use memprof_profile::Profile;

/// A sentence names this many fields.
const FIELDS_NAMED: usize = 4;

/// Says what to do first, or why there is nothing to do.
pub fn text(profile: &Profile, finding: &Finding) -> String {
    let mut clause = match &finding.advice[..] {
        [] => without_advice(finding).to_owned(),
        // What to align or to part is the whole of that advice.
        [Advice::Pad(Some(layout)), ..] => return padding::text(profile, Some(layout)),
        // A finding's figures are for its lasting fix, which a plan may only come near.
        [Advice::ApplyPlan(_), lasting @ ..] if !lasting.is_empty() => up_to_the_fix(lasting),
        all => up_to_the_fix(all),
    };
    clause[..1].make_ascii_uppercase();
    clause + "."
}

/// Lists the steps that prepare for the fix, and then the fix. What follows that is optional.
fn up_to_the_fix(advice: &[Advice]) -> String {
    let only_prepares = |advice: &&Advice| {
        matches!(
            advice,
            Advice::PinThreadsFirst
                | Advice::PinTurnTakersTogether
                | Advice::PinProcess { .. }
                | Advice::ChangeMappingPolicy
                | Advice::ChangeThreadPolicy
                | Advice::StopBalancer
        )
    };
    let preparations = advice.iter().take_while(only_prepares).count();
    let steps: Vec<String> = advice.iter().take(preparations + 1).map(step).collect();
    steps.join(", then ")
}

fn without_advice(finding: &Finding) -> &'static str {
    match finding.detail {
        FindingDetail::TrueSharing(_) => {
            "keep a value for each thread, and combine them less often"
        }
        FindingDetail::OverloadedNode {
            is_explained: true, ..
        } => "this follows from the other findings",
        _ => "no placement is predicted to help the run as a whole",
    }
}

/// Returns a clause that starts with a small letter.
fn step(advice: &Advice) -> String {
    match advice {
        Advice::PinThreadsFirst => "pin the threads".into(),
        Advice::PinTurnTakersTogether => "pin the threads that take turns to one node".into(),
        Advice::PinThreadsOnly => "pin the threads before they touch their data".into(),
        Advice::Bind { .. } => "have the thread that uses it allocate and fill it".into(),
        Advice::MigrateOnce => "move the pages when their user takes over".into(),
        Advice::MigrateEachTurn => "move the pages to each node as its turn begins".into(),
        Advice::Replicate => {
            "check that nothing writes it after set-up, and give each node a copy".into()
        }
        Advice::Interleave | Advice::InterleaveSegment { .. } => {
            "interleave the pages over the nodes".into()
        }
        Advice::InterleaveEverything { nodes } | Advice::StartInterleaved { nodes, .. } => {
            format!(
                "start the program with its memory on {}",
                names::nodes(nodes)
            )
        }
        Advice::ParallelFirstTouch {
            hindrance,
            needs_small_pages,
        } => parallel_first_touch(*hindrance, *needs_small_pages),
        Advice::SmallPages => "use small pages for this memory".into(),
        Advice::Promote { users } if users.len() != 1 => {
            "keep it in the DRAM of the nodes that use it".into()
        }
        Advice::Promote { users } => format!("keep it in the DRAM of {}", names::nodes(users)),
        Advice::Demote { node, .. } => format!("if DRAM is short, bind it to node {node}"),
        Advice::Pad(_) => "give each thread's data a cache line of its own".into(),
        Advice::SplitElements(fields) => format!(
            "move {} into an array apart from the other fields",
            units::listed(fields, FIELDS_NAMED)
        ),
        Advice::Retain { .. } => "allocate once, outside the loop".into(),
        Advice::MoveCachedFile { .. } => "move the file's cached pages with a plan".into(),
        Advice::ApplyPlan(_) => "move the pages with a plan, which needs no restart".into(),
        Advice::PinProcess { node, .. } => format!("keep the threads on node {node}"),
        Advice::MoveProcess(whole) => format!("move the process's memory to node {}", whole.node),
        Advice::StartOnNode { node, .. } => format!("start the program on node {node}"),
        Advice::ChangeMappingPolicy => "change the memory policy of its mapping".into(),
        Advice::ChangeThreadPolicy => "change the memory policy of the process".into(),
        Advice::ChangeCpuset { .. } => "let the cpuset have memory where the threads run".into(),
        Advice::FreeNode(node) => format!("make room on node {node}"),
        Advice::StopBalancer => "keep the balancer off it with a policy or a plan".into(),
        Advice::UseSwitchOf(..) => "turn on the runtime's own switch for NUMA".into(),
    }
}

fn parallel_first_touch(hindrance: Option<Hindrance>, needs_small_pages: bool) -> String {
    let condition = match hindrance {
        None => "",
        Some(Hindrance::FilledWhenAllocated) => "allocate without initialising, and ",
        Some(Hindrance::RecycledPages) => "allocate once, keep the memory, and ",
        Some(Hindrance::PlacedOtherwise) => "under the default policy, ",
    };
    let pages = if needs_small_pages {
        ", on small pages"
    } else {
        ""
    };
    format!("{condition}have each thread be the first to write its own part{pages}")
}
