//! Names each object's pattern of use, and turns the patterns into findings with advice.
//!
//! | Step | Modules |
//! |---|---|
//! | Put threads and pages on measured or imagined nodes | `view`, `seating`, `inference` |
//! | Study each object | `usage`, `set_up`, `pattern`, `turns`, `cache` |
//! | Look for findings | `placement`, `overload`, `sharing`, `capacity` |
//! | Gather the results | `verdict` |

mod access;
mod advice;
mod cache;
mod capacity;
mod exclusivity;
mod finding;
mod first_touch;
mod inference;
mod overload;
mod pattern;
mod placement;
mod seating;
mod set_up;
mod sharing;
#[cfg(test)]
mod tests;
mod turns;
mod usage;
mod verdict;
mod view;

pub(crate) use access::{LocatedAccess, by_block, frequencies_of, weight_of};
pub use advice::Advice;
pub use finding::{
    ContendedLines, Finding, FindingDetail, FirstTouchers, LineUse, Misplacement, PlacementOrigin,
    Topic, accessing_lines,
};
pub use first_touch::first_touch_lines;
pub use pattern::Pattern;
pub(crate) use seating::is_worth_predicting;
pub use seating::{Assumption, SeatingRule};
pub(crate) use set_up::without_set_up;
pub use verdict::{Diagnosis, Verdict, WhyNoFindings};
pub(crate) use view::NodeView;
