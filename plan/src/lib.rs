//! A placement plan: which objects go on which nodes, and where threads run. `docs/plans.md` describes its TOML form.

pub mod compiled;
pub mod site;
#[cfg(feature = "toml")]
pub mod toml;

use memprof_trace::NodeId;
use serde::{Deserialize, Serialize};

/// The version that this build writes. It reads this one and every earlier one.
pub const PLAN_VERSION: u32 = 1;
/// The most nodes, counting repeats, that one rule may list.
pub const MAX_PARTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlanAction {
    Bind,
    Prefer,
    /// The node of the allocating thread.
    Local,
    Interleave,
    WeightedInterleave,
    /// Consecutive parts of each block.
    Split,
    /// Consecutive blocks.
    InTurn,
    /// The rule is for threads.
    Pin,
}

impl PlanAction {
    pub const FOR_OBJECTS: [PlanAction; 7] = {
        use PlanAction::*;
        [
            Bind,
            Prefer,
            Local,
            Interleave,
            WeightedInterleave,
            Split,
            InTurn,
        ]
    };

    pub fn name(self) -> &'static str {
        [
            "bind",
            "prefer",
            "local",
            "interleave",
            "weighted-interleave",
            "split",
            "in-turn",
            "pin",
        ][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RuleSubject {
    /// Heap blocks and anonymous mappings from any of these [`site`]s.
    Sites { sites: Vec<String>, min_size: u64 },
    /// A static, by its symbol.
    Variable(String),
    /// In order of creation within their process; 0 is the main thread.
    Threads(Vec<u32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlanRule {
    /// The file name of the executable that it is for; `None` is every process.
    pub program: Option<String>,
    pub subject: RuleSubject,
    pub action: PlanAction,
    pub nodes: Vec<NodeId>,
    /// One for each node, or none.
    pub weights: Vec<u8>,
}
