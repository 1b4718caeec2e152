//! Names each object's pattern of use, and turns the patterns into findings with advice.
//!
//! | Step | Modules |
//! |---|---|
//! | Choose the accesses that each object is judged by | `usage` |
//! | Pool the objects, and name their patterns by asking what-if | `grouping`, `pattern` |
//! | Choose the fixes, all for one set of seats | `remedy`, `gathering` |
//! | Say why, when and how much it matters | `origin`, `constraints`, `first_touch`, `promise`, `gain`, `sizes` |
//! | Advise those who cannot change the source | `operators`, `whole_process` |
//! | Make findings | `placement`, `overload`, `sharing`, `sparse_use`, `reallocation`, `cold` |
//! | Describe contended lines, and suggest a layout | `cache_lines`, `padding` |
//! | Gather the results | `verdict`, `forecast` |

mod advice;
mod cache_lines;
mod cold;
mod constraints;
mod finding;
mod first_touch;
mod forecast;
mod gain;
mod gathering;
mod grouping;
mod operators;
mod origin;
mod overload;
mod padding;
mod pattern;
mod placement;
mod promise;
mod reallocation;
mod remedy;
mod segments;
mod sharing;
mod sizes;
mod sparse_use;
#[cfg(test)]
mod tests;
mod usage;
mod verdict;
mod whole_process;

pub use crate::traffic::{
    Assumption, HugePageSetting, ImaginedMachine, LINE_BYTES, PhaseKind, PhaseName, RouteShare,
    SeatingRule, Traffic,
};
pub use advice::{Advice, Hindrance, Runtime};
pub use cache_lines::{ContendedLine, LinePart, SharedBytes, UseCounts};
pub(crate) use cold::busy_twins;
pub use constraints::{Constraint, fill_if_full};
pub use finding::{
    ContendedLines, Finding, FindingDetail, Misplacement, SparseUse, Topic, accessing_lines,
};
pub use first_touch::first_touch_lines;
pub use forecast::{Forecast, PlacementJudgement};
pub use gain::{Gain, GainBasis};
pub(crate) use gain::{MOVE_NS_FOR_EACH_BYTE, RunTime};
pub use grouping::Shortage;
pub use origin::{Cause, FirstTouchers, PlacementOrigin};
pub use padding::{LayoutChange, Padding};
pub use pattern::Pattern;
pub use promise::{PhaseEffect, Promise};
pub(crate) use reallocation::can_be_retained;
pub use remedy::CopyObstacle;
pub(crate) use remedy::{ProposedFix, is_no_worse, is_spread_already, is_worth_it, main_users};
pub(crate) use segments::segment_needs_spreading;
pub(crate) use sizes::{bytes_at_once, faulted_bytes, resident_bytes};
pub(crate) use usage::ObjectUsage;
pub use verdict::{Diagnosis, Verdict, WhyNoFindings};
pub use whole_process::WholeProcess;
