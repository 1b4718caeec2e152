//! The rules that a placement plan is made of. Each chooses some blocks of memory, or some threads,
//! and says on which NUMA nodes they belong, what size of page they get, or that they are reused.

use memprof_trace::machine::BootId;
use memprof_trace::{NodeId, Pid, Tid};
use serde::{Deserialize, Serialize};
use std::num::NonZero;
use std::ops::Range;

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
    /// The part of each block that is placed. `None` means all of it.
    pub part: Option<Percentages>,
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
    /// The static variable that has this name, as [`crate::variable`] spells it.
    Variable(String),
    /// These threads, numbered in order of creation within their process. The main thread is 0.
    Threads(Vec<u32>),
    /// The mappings of some files, or of one sort of shared memory.
    Mappings {
        /// What they are mappings of.
        kind: MappedKind,
        /// The chains of calls that make them. If there are none, any call will do.
        sites: Vec<String>,
        /// The size in bytes of the smallest mapping that the rule takes.
        min_size: u64,
    },
    /// The ranges to which the program gives this name.
    NamedRange(String),
    /// Something of one process that is running already, which only `memprof apply` can place.
    Running(RunningProcess, RunningPart),
}

/// What some mappings are mappings of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MappedKind {
    /// They are of the files that match this [`crate::file_pattern`].
    Files(String),
    /// They are of anonymous memory that a fork shares.
    SharedAnonymous,
    /// They are of System V segments.
    SystemV,
}

/// One process that is running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningProcess {
    /// The kernel's number for it.
    pub pid: Pid,
    /// This tells it from every other process that has had the pid. See [`Self::start_mark`].
    pub started: Option<String>,
}

impl RunningProcess {
    /// Returns the mark of a process that started so many ticks after this boot.
    pub fn start_mark(boot_id: Option<BootId>, start_ticks: u64) -> String {
        let boot = boot_id.map_or(0, |id| id.0 as u32);
        format!("{boot:08x}-{start_ticks}")
    }
}

/// What a rule places of a running process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunningPart {
    /// All of the memory that it has to itself.
    AllMemory,
    /// Each of these ranges of addresses.
    Addresses(Vec<Range<u64>>),
    /// The threads that have these ids.
    Threads(Vec<Tid>),
}

/// A part of a block, from one percentage of its size up to a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentages {
    /// Where the part starts.
    pub from: u8,
    /// Where it ends, which is at most 100.
    pub to: u8,
}

impl Percentages {
    /// Returns the part of a range of whole pages, as whole pages.
    #[inline]
    pub fn of(self, pages: Range<u64>, page_bytes: NonZero<u64>) -> Range<u64> {
        let count = pages.end.saturating_sub(pages.start) / page_bytes;
        let boundary =
            |percent: u8| pages.start + count * u64::from(percent) / 100 * page_bytes.get();
        boundary(self.from)..boundary(self.to)
    }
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
