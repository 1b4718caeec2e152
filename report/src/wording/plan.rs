//! Words the comments in a placement plan, and the reasons why one cannot be made.

use super::{diagnosis, names};
use crate::report::Report;
use crate::units::{self, percent};
use memprof_analysis::planner::{
    ObjectDemand, Obstacle, PlacementReason, PlanRemark, RuleReason, TierProblem,
};
use memprof_profile::Profile;

/// This is the error for a limit on DRAM when no access was sampled.
pub const NO_ACCESSES: &str = "--fast-capacity needs sampled accesses, and there are none; record \
                               for longer, and see `memprof doctor`";

/// Says why a plan cannot keep to a limit on DRAM, and what to do.
pub fn tier_problem(problem: TierProblem) -> &'static str {
    match problem {
        TierProblem::NoSlowNodes => {
            "the recorded machine has no slow tier; name the nodes of the one that will run the \
             plan with --slow-nodes"
        }
        TierProblem::NoFastNodes => {
            "--slow-nodes names every DRAM node of the recorded machine; name only those of the \
             slow tier"
        }
    }
}

/// Says what stays in DRAM under any limit. `fixed_bytes` are in heap blocks that cannot move.
pub fn tiering_caveat(fixed_bytes: u64) -> String {
    format!(
        "Objects move whole. Stacks, files and {} of blocks that are too small to place stay in \
         DRAM whatever the limit.",
        units::bytes(fixed_bytes)
    )
}

/// Words a remark on a plan as a whole.
pub fn remark(report: &Report, remark: &PlanRemark) -> String {
    let profile = report.profile;
    match remark {
        PlanRemark::RestsOnPrediction(assumption) => format!(
            "This plan rests on a prediction, not on a measurement. {}",
            diagnosis::assumption(profile, assumption)
        ),
        PlanRemark::KeepsToCapacity { point, fixed_bytes } => format!(
            "With {} of DRAM, {} of accesses are predicted to stay in it, and up to {} goes to \
             the slow tier. {}",
            units::bytes(point.fast_capacity),
            percent(point.predicted_fast_share),
            units::bytes(point.slow_bytes),
            tiering_caveat(*fixed_bytes)
        ),
        PlanRemark::ColdObjectsNeedCapacity => {
            "To move cold objects out of DRAM, pass --fast-capacity.".to_owned()
        }
        PlanRemark::Unanswered(topic) => format!(
            "No rule answers the {} finding; see memreport's advice.",
            names::topic(*topic)
        ),
        PlanRemark::LeftAlone(object, why) => {
            let name = &profile.objects[*object].name;
            format!("{name} is left alone: {}.", obstacle(*why))
        }
        PlanRemark::NothingToPlan(why) => diagnosis::no_findings(report, *why).to_owned(),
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
        Obstacle::AllocationNotSeen => "the call that allocates it was not seen".to_owned(),
        Obstacle::NoSymbol => "its binary has no symbol for it".to_owned(),
        Obstacle::UnsupportedKind(kind) => format!(
            "a plan places heap blocks, anonymous mappings and statics, and this is of kind {}",
            kind.name()
        ),
        Obstacle::BlocksInNoOrder => String::from(
            "its blocks belong on different nodes, in no order that a plan can follow. Have each \
             thread allocate its own",
        ),
    }
}

/// Returns the comment that goes above a rule.
pub fn rule_reason(profile: &Profile, reason: RuleReason) -> String {
    match reason {
        RuleReason::Places(object, why) => {
            format!(
                "{}: {}",
                profile.objects[object].name,
                placement_reason(why)
            )
        }
        RuleReason::PinsThreads => {
            "Threads count in order of creation, and 0 is the main thread.".to_owned()
        }
    }
}

fn placement_reason(reason: PlacementReason) -> String {
    match reason {
        PlacementReason::Answers(pattern) => format!("{}.", names::pattern(pattern)),
        PlacementReason::EachBlockToItsUser(pattern) => {
            format!(
                "{}. Each block goes to its own user.",
                names::pattern(pattern)
            )
        }
        PlacementReason::CannotReplicate => String::from(
            "concurrent-read-mostly. A copy for each node would be better, but needs a change to \
             the source, so this interleaves instead.",
        ),
        PlacementReason::TurnTakersPinnedWithIt => {
            String::from("alternating. Its threads are pinned there too.")
        }
        PlacementReason::EachPartToItsThreads => String::from(
            "partitioned. Each part goes to the node of its threads, which are pinned below.",
        ),
        PlacementReason::GivesUpDram(demand) => {
            format!("{}, so it gives up DRAM.", size_and_use(demand))
        }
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
