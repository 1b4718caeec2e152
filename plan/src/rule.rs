//! The rules that a placement plan is made of. Each chooses some blocks of memory, or some threads,
//! and says on which NUMA nodes they belong, what size of page they get, or that they are reused.

use memprof_trace::NodeId;
use serde::{Deserialize, Serialize};

/// A plan that has been read from a file, and that this machine can follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckedPlan {
    /// The path of the file, as messages show it.
    pub file_name: String,
    /// The rules in the file's order. Of each [`ActionKind`], the first that matches a block or a
    /// thread takes it.
    pub rules: Vec<LocatedRule>,
}

/// A rule, and where in the plan's file it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LocatedRule {
    /// The line on which the rule starts, counting from 1.
    pub line: usize,
    /// The rule itself.
    pub rule: PlanRule,
}

/// One instruction of a plan: what to place, how, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanRule {
    /// The file name of the executable that the rule is for. `None` means every process.
    pub program: Option<String>,
    /// The memory or the threads that the rule is for.
    pub subject: RuleSubject,
    /// What is done with the subject.
    pub action: PlanAction,
    /// The nodes to use. The list is empty unless [`PlanAction::needs_nodes`] says otherwise.
    pub nodes: Vec<NodeId>,
    /// The share of each node, in the order of `nodes`. It is empty if the rule gives no weights.
    pub weights: Vec<u8>,
}

/// The memory or the threads that a rule is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RuleSubject {
    /// The heap blocks and anonymous mappings that certain code allocates.
    Sites {
        /// The chains of calls that lead to the allocation, as [`crate::site`] spells them.
        sites: Vec<String>,
        /// The size in bytes of the smallest block that the rule takes.
        min_size: u64,
    },
    /// The static variable that has this symbol.
    Variable(String),
    /// These threads, numbered in order of creation within their process. The main thread is 0.
    Threads(Vec<u32>),
}

/// What a rule does with its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlanAction {
    /// Pages come only from the rule's nodes.
    Bind,
    /// Pages come from the rule's nodes while those have room.
    Prefer,
    /// Pages come from the node of the thread that allocates the block.
    Local,
    /// Pages are dealt to the nodes in turn.
    Interleave,
    /// Pages are dealt to the nodes in proportion to their weights.
    WeightedInterleave,
    /// Each block is cut into consecutive parts, one for each node.
    Split,
    /// Consecutive blocks go, whole, to the nodes in turn.
    InTurn,
    /// Threads run only on the CPUs of the rule's nodes.
    Pin,
    /// A heap block that the program frees is kept, pages and all, for a later allocation.
    Retain,
    /// The kernel is advised to use transparent huge pages.
    HugePages,
    /// The kernel is advised to use no huge pages, and those that exist are split.
    SmallPages,
}

/// The question that an action answers. Rules of different kinds do not compete for a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionKind {
    /// On which nodes do the pages or the threads belong?
    Placement,
    /// How large are the pages?
    PageSize,
    /// What happens to a block when it is freed?
    Retention,
}

impl PlanAction {
    /// The actions for memory, which is all of them but [`PlanAction::Pin`].
    pub const FOR_OBJECTS: [PlanAction; 10] = [
        PlanAction::Bind,
        PlanAction::Prefer,
        PlanAction::Local,
        PlanAction::Interleave,
        PlanAction::WeightedInterleave,
        PlanAction::Split,
        PlanAction::InTurn,
        PlanAction::Retain,
        PlanAction::HugePages,
        PlanAction::SmallPages,
    ];

    /// Returns the question that the action answers.
    #[inline]
    pub fn kind(self) -> ActionKind {
        match self {
            PlanAction::Retain => ActionKind::Retention,
            PlanAction::HugePages | PlanAction::SmallPages => ActionKind::PageSize,
            _ => ActionKind::Placement,
        }
    }

    /// Returns whether a rule with this action lists nodes.
    pub fn needs_nodes(self) -> bool {
        self.kind() == ActionKind::Placement && self != PlanAction::Local
    }

    /// Returns the action's name in a plan's file.
    pub fn name(self) -> &'static str {
        match self {
            PlanAction::Bind => "bind",
            PlanAction::Prefer => "prefer",
            PlanAction::Local => "local",
            PlanAction::Interleave => "interleave",
            PlanAction::WeightedInterleave => "weighted-interleave",
            PlanAction::Split => "split",
            PlanAction::InTurn => "in-turn",
            PlanAction::Pin => "pin",
            PlanAction::Retain => "retain",
            PlanAction::HugePages => "huge-pages",
            PlanAction::SmallPages => "small-pages",
        }
    }
}
