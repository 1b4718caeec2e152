//! Merges call stacks into the tree that a flame graph draws, and writes `memreport --folded`.
//!
//! | Module | Step |
//! |---|---|
//! | `metric` | Says what a graph counts |
//! | `weights` | Lists the stacks that have any of that, each with its amount |
//! | `sums` | Adds each stack's amount to all of its callers |
//! | `tree` | Merges stacks that have the same functions, one node at a time |
//! | `pruned` | Takes the widest nodes, for drawing |
//! | `folded` | Takes every node, as a line of text |

mod folded;
mod metric;
mod pruned;
mod sums;
#[cfg(test)]
mod tests;
mod tree;
mod weights;

pub use folded::write_folded;
pub use metric::Metric;
pub(crate) use pruned::PrunedTree;
pub(crate) use tree::{FlameSubject, Tree};

/// A flame graph on the page has at most this many boxes.
pub(crate) const BOXES_ON_A_PAGE: usize = 5000;
