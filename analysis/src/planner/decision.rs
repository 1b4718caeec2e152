//! What the planner decides: the rules of a plan, the reason for each, and remarks on the whole.
//!
//! A plan tells a later run on which nodes to put its objects and threads. An object is a variable,
//! or all the *blocks* that one call stack allocates.

use super::by_page::PagePoint;
use crate::diagnosis::{Assumption, Gain, Pattern, Topic, WhyNoFindings};
use crate::traffic::Flow;
use memprof_plan::{Percentages, PlanAction, PlanRule};
use memprof_profile::{ObjectIndex, ObjectKind};
use memprof_trace::{NodeId, Pid, ProcessId};

/// A placement plan, before it is put into words.
pub struct DecidedPlan {
    /// What the user should know about the plan as a whole.
    pub remarks: Vec<PlanRemark>,
    /// The rules, in the order in which they are to be tried.
    pub rules: Vec<DecidedRule>,
}

/// One rule, and why the plan has it.
pub struct DecidedRule {
    /// The rule itself.
    pub rule: PlanRule,
    /// Why the plan has it.
    pub reason: RuleReason,
}

/// Why a plan has a rule.
#[derive(Clone, Copy)]
pub enum RuleReason {
    /// It places this object, for this reason. If it was replayed, this is the predicted result.
    Places(ObjectIndex, PlacementReason, Option<ShareChange>),
    /// It keeps this object's blocks when they are freed.
    Retains(ObjectIndex),
    /// It keeps huge pages from spanning the parts of this object.
    KeepsPagesSmall(ObjectIndex),
    /// It pins threads that the placements need to stay put.
    PinsThreads,
    /// It pins such threads of a running process.
    PinsRunningThreads,
    /// It moves all the memory of this running process to the node that does its work.
    MovesProcess(ProcessId),
}

/// Why an object is placed as it is.
#[derive(Clone, Copy)]
pub enum PlacementReason {
    /// This is the plain answer to its pattern.
    Answers(Pattern),
    /// It has this pattern, but no rule can give it the placement that would suit it best.
    NearestPossible(Pattern),
    /// It is read by several nodes. A plan cannot give each a copy, and so interleaves it.
    CannotReplicate,
    /// It has too few accesses for its size to earn a place in DRAM.
    GivesUpDram(ObjectDemand),
    /// A range of it has so few. The figures are that range's.
    RangeGivesUpDram(ObjectDemand),
    /// It has enough accesses for its size to earn a place in DRAM.
    KeepsDram(ObjectDemand),
}

/// What a replay predicts for some accesses that no cache serves. Shares are from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct ShareChange {
    /// The share that is not local today.
    pub non_local_before: f64,
    /// The share that would not be.
    pub non_local_after: f64,
    /// The share of the parallel ones that the busiest node's memory serves today.
    pub busiest_before: f64,
    /// The share that it would serve.
    pub busiest_after: f64,
}

impl ShareChange {
    pub(super) fn between(before: &Flow, after: &Flow) -> ShareChange {
        ShareChange {
            non_local_before: before.non_local_share(),
            non_local_after: after.non_local_share(),
            busiest_before: before.busiest_share(),
            busiest_after: after.busiest_share(),
        }
    }
}

/// How much memory an object needs, and how much it is used.
#[derive(Clone, Copy, Default)]
pub struct ObjectDemand {
    /// The most bytes that it has at one time.
    pub peak_bytes: u64,
    /// Its share of all the accesses that go to memory.
    pub access_share: f64,
}

/// Something that the user should know about a plan as a whole.
pub enum PlanRemark {
    /// The plan rests on a prediction, which assumes this.
    RestsOnPrediction(Assumption),
    /// This is what its seats and placements are predicted to do to the whole run.
    Predicts(ShareChange),
    /// It retains blocks, which is estimated to gain this.
    Retains(Gain),
    /// It pins no threads, for this reason.
    NotPinned(PinObstacle),
    /// It is empty, although there are findings.
    NoRuleGains,
    /// The plan keeps to a limit on DRAM.
    KeepsToCapacity {
        /// What is predicted for that limit.
        point: CapacityPoint,
        /// The most bytes at one time in memory that no rule can move.
        fixed_bytes: u64,
    },
    /// There are cold objects, which stay in DRAM because no limit was given.
    ColdObjectsNeedCapacity,
    /// No rule can answer a finding of this kind.
    Unanswered(Topic),
    /// These objects have advice but get no rule, for this reason.
    LeftAlone(Vec<ObjectIndex>, Obstacle),
    /// The plan is empty, because the diagnosis found nothing.
    NothingToPlan(WhyNoFindings),
    /// The machine has one node, and a prediction for more might find something.
    CouldPredict,
    /// Some of its rules are only for these processes, which are running.
    IsForRunning(Vec<Pid>),
}

/// What is predicted for one limit on DRAM.
#[derive(Clone, Copy)]
pub struct CapacityPoint {
    /// The limit, in bytes.
    pub fast_capacity: u64,
    /// The most bytes that are in DRAM at one time.
    pub fast_bytes: u64,
    /// The most bytes that are in the slow tier at one time.
    pub slow_bytes: u64,
    /// The share of the accesses that stay in DRAM.
    pub predicted_fast_share: f64,
    /// This is false if what cannot move exceeds the limit by itself.
    pub fits: bool,
    /// What is predicted if single pages move, and not whole objects.
    pub by_page: PagePoint,
}

/// Why no rule can place an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// A policy applies to whole pages, and its blocks typically have only this many bytes.
    BlocksTooSmall(u64),
    /// The call that allocates it was not seen.
    AllocationNotSeen,
    /// It is a variable, and its binary has no symbol for it.
    NoSymbol,
    /// Plans cannot place objects of this kind.
    UnsupportedKind(ObjectKind),
    /// It is reallocated, but is not large heap blocks that are mostly faulted in each time.
    CannotBeRetained,
    /// Its threads may run on any node, and the plan does not pin them.
    ThreadsNotPinned,
    /// A replay shows that no rule would help it.
    NoGain,
    /// Placing each of its blocks would take longer than it saves.
    BlocksTooShortLived,
    /// The nodes that it belongs on are too full.
    NoRoom,
    /// The process's cpuset lacks the nodes that it belongs on.
    OutsideCpuset,
    /// It is known only by its addresses, and its process has ended.
    ProcessHasEnded,
}

/// The objects that get no rule, by why not.
#[derive(Default)]
pub(super) struct LeftAlone(Vec<(Obstacle, Vec<ObjectIndex>)>);

impl LeftAlone {
    pub fn add(&mut self, object: ObjectIndex, obstacle: Obstacle) {
        match self.0.iter_mut().find(|(known, _)| *known == obstacle) {
            // An object's rules are written one after another, and may meet the same obstacle.
            Some((_, objects)) if objects.last() == Some(&object) => {}
            Some((_, objects)) => objects.push(object),
            None => self.0.push((obstacle, vec![object])),
        }
    }

    /// Returns one remark for each obstacle.
    pub fn into_remarks(self) -> impl Iterator<Item = PlanRemark> {
        let groups = self.0.into_iter();
        groups.map(|(obstacle, objects)| PlanRemark::LeftAlone(objects, obstacle))
    }
}

/// Why a plan pins no threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PinObstacle {
    /// The program runs as several processes, which a rule cannot tell apart.
    SeveralProcesses,
    /// It starts more threads than a rule can number.
    TooManyThreads,
    /// Some threads would wait for a CPU while others had nothing to do.
    TooFewCpus,
    /// Some object that no rule places would be worse off.
    WouldHarm,
    /// Some node would get more than it has room for.
    NoRoom,
}

/// What to do with one object, and why.
#[derive(Clone)]
pub(super) struct ObjectPlacement {
    pub action: PlanAction,
    pub nodes: Vec<NodeId>,
    /// These are the relative sizes of the parts of a split. The list is empty if they are equal.
    pub weights: Vec<u8>,
    /// This is the part of each block that is placed, if not all of it.
    pub part: Option<Percentages>,
    pub reason: PlacementReason,
    /// This is what a replay predicts for it and the objects that are used like it.
    pub change: Option<ShareChange>,
}

impl ObjectPlacement {
    pub fn new(action: PlanAction, nodes: Vec<NodeId>, reason: PlacementReason) -> ObjectPlacement {
        ObjectPlacement {
            action,
            nodes,
            weights: Vec::new(),
            part: None,
            reason,
            change: None,
        }
    }

    /// Returns how many memory policies the library would give each block.
    pub fn policies_for_each_block(&self) -> usize {
        match self.action {
            PlanAction::Split => self.nodes.len(),
            _ => 1,
        }
    }
}
