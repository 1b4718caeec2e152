//! The result of `memprof compare`, which times one program under several placements of its threads
//! and memory. Each placement's time is set beside that of the first, which is the default.

mod page;
mod render;
mod statistics;
mod trial;
mod verdicts;

#[cfg(test)]
pub(crate) use page::ComparisonData;
pub use render::Comparison;
pub use trial::{Shares, Trial};
