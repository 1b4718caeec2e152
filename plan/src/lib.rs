//! Placement plans, which say which objects go on which NUMA nodes, and where threads run.
//! They can also choose the size of an object's pages, and keep freed blocks for reuse.
//!
//! A plan is a list of [`PlanRule`]s, and passes through these forms:
//!
//! 1. Users read and edit it as TOML, which `docs/plans.md` describes. The `toml` module, behind
//!    the feature of that name, writes that form and reads it into a [`CheckedPlan`].
//! 2. The checked plan is [`compiled`] into a file, which `libmemprof.so` maps into each of the
//!    program's processes. They count in that file what they did with each rule.
//! 3. An [`AppliedPlan`] reads those counts back as a [`RuleOutcome`] for each rule.
//!
//! The functions that the library calls are `#[inline]`, so that it links none of this crate's
//! object files. A build of the whole workspace turns the `toml` feature on for every crate, and
//! those files would then bring in the parser's exception tables, which the linker never drops.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod applied;
pub mod compiled;
pub mod file_pattern;
mod outcome;
mod rule;
pub mod site;
#[cfg(feature = "toml")]
pub mod toml;
pub mod variable;

pub use applied::AppliedPlan;
pub use outcome::{RuleOutcome, Shortfall};
pub use rule::{
    ActionKind, CheckedPlan, LocatedRule, MappedKind, Percentages, PlanAction, PlanRule,
    RuleSubject, RunningPart, RunningProcess,
};

/// The version of the TOML form that this build writes. It reads this one and every earlier one.
pub const PLAN_VERSION: u32 = 1;
/// The most nodes, counting repeats, that one rule may list.
pub const MAX_PARTS: usize = 256;
/// The highest number by which a rule may name a thread.
pub const HIGHEST_THREAD: u32 = 1 << 16;
