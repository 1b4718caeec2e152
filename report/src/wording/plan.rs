//! Words the comments in a placement plan, and the reasons why one cannot be made.

use super::verdict::NOTABLE_RELIEF;
use super::{diagnosis, findings, names, outlook};
use crate::report::Report;
use crate::units::{self, percent};
use memprof_analysis::planner::{
    ObjectDemand, Obstacle, PinObstacle, PlacementReason, PlanRemark, RuleReason, ShareChange,
    TierProblem,
};
use memprof_profile::Profile;

/// This is the error for a limit on DRAM when no access was sampled.
pub const NO_ACCESSES: &str = "--fast-capacity needs sampled accesses, and there are none; record \
                               for longer, and see `memprof doctor`";

/// Says why a plan cannot keep to a limit on DRAM, and what to do.
pub fn tier_problem(problem: TierProblem) -> String {
    let text = match problem {
        TierProblem::NoSlowNodes => {
            "the recorded machine has no slow tier; name the nodes of the one that will run the \
             plan with --slow-nodes"
        }
        TierProblem::SlowTierOutsideCpuset => {
            "the program's cpuset has no node of the slow tier; add one to its cpuset.mems, and \
             name it with --slow-nodes"
        }
        TierProblem::NoFastNodes => {
            "--slow-nodes names every DRAM node of the recorded machine; name only those of the \
             slow tier"
        }
        TierProblem::PoolsNotLocated => {
            "this recording does not say which blocks hold the program's pools and named ranges, \
             so a plan could send busy ones to the slow tier; record again with this version"
        }
        TierProblem::SlowTierTooSmall { needed, available } => {
            return format!(
                "{} would have to leave DRAM, and the slow tier has only {}; raise --fast-capacity",
                units::bytes(needed),
                units::bytes(available)
            );
        }
    };
    text.to_owned()
}

/// Words a remark on a plan as a whole.
pub fn remark(report: &Report, remark: &PlanRemark) -> String {
    let profile = report.profile;
    match remark {
        PlanRemark::RestsOnPrediction(assumption) => format!(
            "This plan rests on a prediction, not on a measurement. {}",
            diagnosis::assumption(profile, assumption)
        ),
        PlanRemark::KeepsToCapacity { point, fixed_bytes } if !point.fits => format!(
            "This plan cannot keep to {} of DRAM. {} Moving single pages, as the kernel's tiering \
             does, is predicted to keep {} of accesses in it.",
            units::bytes(point.fast_capacity),
            super::tiering::what_stays(*fixed_bytes),
            percent(point.by_page.predicted_fast_share)
        ),
        PlanRemark::IsForRunning(pids) => {
            let pids: Vec<String> = pids.iter().map(ToString::to_string).collect();
            format!(
                "The rules with a pid are for that running process, and no other: use `memprof \
                 apply --plan FILE -p {}`.",
                pids.join(",")
            )
        }
        PlanRemark::KeepsToCapacity { point, fixed_bytes } => format!(
            "With {} of DRAM, {} of accesses are predicted to stay in it, and up to {} goes to \
             the slow tier. {}",
            units::bytes(point.fast_capacity),
            percent(point.predicted_fast_share),
            units::bytes(point.slow_bytes),
            super::tiering::what_stays(*fixed_bytes)
        ),
        PlanRemark::ColdObjectsNeedCapacity => {
            "To move cold objects out of DRAM, pass --fast-capacity.".to_owned()
        }
        PlanRemark::Unanswered(topic) => format!(
            "No rule answers the {} finding; see memreport's advice.",
            names::topic(*topic)
        ),
        PlanRemark::Predicts(change) => format!(
            "Predicted by replaying the recording under this plan, without the accesses that a \
             cache serves: {}.",
            share_change(*change)
        ),
        PlanRemark::Retains(gain) => {
            format!(
                "Blocks that are allocated again and again are retained. {}",
                outlook::gain(*gain)
            )
        }
        PlanRemark::NotPinned(why) => format!("No thread is pinned: {}.", pin_obstacle(*why)),
        PlanRemark::LeftAlone(objects, why) => {
            let is = if objects.len() == 1 { "is" } else { "are" };
            let subject = findings::objects(profile, objects);
            format!("{subject} {is} left alone: {}.", obstacle(*why))
        }
        PlanRemark::NoRuleGains => {
            "This plan has no rules, because none is predicted to gain anything.".to_owned()
        }
        PlanRemark::NothingToPlan(why) => diagnosis::no_findings(report, *why),
        PlanRemark::CouldPredict => {
            "To plan for a machine with two nodes, pass --predict 2.".to_owned()
        }
    }
}

fn obstacle(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::BlocksTooSmall(bytes) => format!(
            "a policy applies to whole pages, and blocks of {} are too small to place",
            units::bytes(bytes)
        ),
        Obstacle::AllocationNotSeen => "the allocating call was not seen".to_owned(),
        Obstacle::NoSymbol => "the binary has no symbol to go by".to_owned(),
        Obstacle::UnsupportedKind(kind) => format!(
            "a plan places heap blocks, mappings, statics and named ranges, and nothing of kind {}",
            kind.name()
        ),
        Obstacle::CannotBeRetained => String::from(
            "retaining is sure to gain only for large heap blocks that are mostly faulted in anew",
        ),
        Obstacle::ThreadsNotPinned => {
            "the right node depends on where threads run, and they are not pinned".to_owned()
        }
        Obstacle::NoGain => "no rule that a plan can express is predicted to help".to_owned(),
        Obstacle::BlocksTooShortLived => {
            "the blocks live so briefly that placing each would cost more than it saves".to_owned()
        }
        Obstacle::NoRoom => "the right nodes have too little memory".to_owned(),
        Obstacle::OutsideCpuset => "the program's cpuset lacks the right nodes".to_owned(),
        Obstacle::ProcessHasEnded => String::from(
            "only its addresses are known, and its process has ended; record the program from its \
             start",
        ),
    }
}

fn pin_obstacle(obstacle: PinObstacle) -> &'static str {
    match obstacle {
        PinObstacle::SeveralProcesses => {
            "the program runs as several processes, and a rule would send them all to the same \
             nodes"
        }
        PinObstacle::TooManyThreads => "the program starts more threads than a rule can number",
        PinObstacle::TooFewCpus => "some threads would wait for a CPU while others were idle",
        PinObstacle::WouldHarm => "that would leave some object worse off",
        PinObstacle::NoRoom => "some node would be too full",
    }
}

fn share_change(change: ShareChange) -> String {
    let mut text = format!(
        "{} not local before, {} after",
        percent(change.non_local_before),
        percent(change.non_local_after)
    );
    if change.busiest_before - change.busiest_after >= NOTABLE_RELIEF {
        text += &format!(
            "; the busiest node serves {} before, {} after",
            percent(change.busiest_before),
            percent(change.busiest_after)
        );
    }
    text
}

/// Returns the comment that goes above a rule.
pub fn rule_reason(profile: &Profile, reason: RuleReason) -> String {
    let (object, why) = match reason {
        RuleReason::Places(object, why, None) => (object, placement_reason(why)),
        RuleReason::Places(object, why, Some(change)) => (
            object,
            format!(
                "{} Predicted: {}.",
                placement_reason(why),
                share_change(change)
            ),
        ),
        RuleReason::Retains(object) => (
            object,
            "reallocated. A freed block is kept for the next, with its pages.".to_owned(),
        ),
        RuleReason::KeepsPagesSmall(object) => {
            (object, "huge pages span its threads' parts.".to_owned())
        }
        RuleReason::PinsRunningThreads => {
            return "These threads are to stay with their memory.".to_owned();
        }
        RuleReason::MovesProcess(process) => {
            let pid = profile.processes[process.index()].pid;
            return format!(
                "Process {pid} does all its work from one node, so all its memory goes there."
            );
        }
        RuleReason::PinsThreads => {
            return "Threads count in order of creation, and 0 is the main thread.".to_owned();
        }
    };
    format!("{}: {why}", profile.title_of(object))
}

fn placement_reason(reason: PlacementReason) -> String {
    match reason {
        PlacementReason::Answers(pattern) => format!("{}.", names::pattern(pattern)),
        PlacementReason::NearestPossible(pattern) => format!(
            "{}. No rule can do what the report advises, so this only spreads the load.",
            names::pattern(pattern)
        ),
        PlacementReason::CannotReplicate => String::from(
            "concurrent-read-mostly. A copy for each node would be better, but needs a change to \
             the source, so this interleaves instead.",
        ),
        PlacementReason::GivesUpDram(demand) => {
            format!("{}, so it gives up DRAM.", size_and_use(demand))
        }
        PlacementReason::RangeGivesUpDram(demand) => format!(
            "a range of {}, so that gives up DRAM.",
            size_and_use(demand)
        ),
        PlacementReason::KeepsDram(demand) => {
            format!("{}, so it keeps DRAM.", size_and_use(demand))
        }
    }
}

fn size_and_use(demand: ObjectDemand) -> String {
    let size = units::bytes(demand.peak_bytes);
    format!(
        "{size} with {} of the accesses",
        percent(demand.access_share)
    )
}
