//! What the planner decides: the rules of a plan, the reason for each, and remarks on the whole.
//!
//! A plan tells a later run on which nodes to put its objects and threads. An object is a variable,
//! or all the *blocks* that one call stack allocates.

use crate::diagnosis::{Assumption, Pattern, Topic, WhyNoFindings};
use memprof_plan::{PlanAction, PlanRule};
use memprof_profile::{ObjectIndex, ObjectKind};
use memprof_trace::NodeId;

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
    /// It places this object, for this reason.
    Places(ObjectIndex, PlacementReason),
    /// It pins threads that the placements need to stay put.
    PinsThreads,
}

/// Why an object is placed as it is.
#[derive(Clone, Copy)]
pub enum PlacementReason {
    /// This is the plain answer to its pattern.
    Answers(Pattern),
    /// It has this pattern, and its blocks have different users, so each goes to its own.
    EachBlockToItsUser(Pattern),
    /// It is read by several nodes. A plan cannot give each a copy, and so interleaves it.
    CannotReplicate,
    /// Nodes use it in turn, so it goes to one of them, and its threads do too.
    TurnTakersPinnedWithIt,
    /// It is partitioned, so each part goes to the node of its threads.
    EachPartToItsThreads,
    /// It has too few accesses for its size to earn a place in DRAM.
    GivesUpDram(ObjectDemand),
    /// It has enough accesses for its size to earn a place in DRAM.
    KeepsDram(ObjectDemand),
}

/// How much memory an object needs, and how much it is used.
#[derive(Clone, Copy)]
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
    /// The plan keeps to a limit on DRAM.
    KeepsToCapacity {
        /// What is predicted for that limit.
        point: CapacityPoint,
        /// The most bytes at one time in heap blocks that no rule can move.
        fixed_bytes: u64,
    },
    /// There are cold objects, which stay in DRAM because no limit was given.
    ColdObjectsNeedCapacity,
    /// No rule can answer a finding of this kind.
    Unanswered(Topic),
    /// This object should be placed but cannot be, for this reason.
    LeftAlone(ObjectIndex, Obstacle),
    /// The plan is empty, because the diagnosis found nothing.
    NothingToPlan(WhyNoFindings),
    /// The machine has one node, and a prediction for more might find something.
    CouldPredict,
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
}

/// Why no rule can place an object.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// A policy applies to whole pages, and its blocks typically have only this many bytes.
    BlocksTooSmall(u64),
    /// The call that allocates it was not seen.
    AllocationNotSeen,
    /// It is a variable, and its binary has no symbol for it.
    NoSymbol,
    /// Plans cannot place objects of this kind.
    UnsupportedKind(ObjectKind),
    /// Its blocks belong on different nodes, in no order that a plan can follow.
    BlocksInNoOrder,
}

/// What to do with one object, and why.
#[derive(Clone)]
pub(super) struct ObjectPlacement {
    pub action: PlanAction,
    pub nodes: Vec<NodeId>,
    /// These are the relative sizes of the parts of a split. The list is empty if they are equal.
    pub weights: Vec<u8>,
    pub reason: PlacementReason,
}

impl ObjectPlacement {
    pub fn new(action: PlanAction, nodes: Vec<NodeId>, reason: PlacementReason) -> ObjectPlacement {
        ObjectPlacement {
            action,
            nodes,
            weights: Vec::new(),
            reason,
        }
    }
}
