//! Sums one recording's joined records into the draft of a profile, as they stream past.
//!
//! `gatherer.rs` has the state. Each other file deals with one kind of record, or keeps one table.

mod censuses;
mod dispatch;
mod gatherer;
mod intervals;
mod live_bytes;
mod locality;
mod module_parts;
mod notes;
mod origins;
mod planning;
mod positions;
mod recent_faults;
mod recent_heaps;
mod resolution;
mod sampled_time;
mod samples;
mod stack_arrays;
mod survey;
mod tasks;
mod translation;
mod unseen_heaps;
mod watches;

pub use gatherer::{Gatherer, ProfileShare, RunContext};
pub use survey::TaskSurvey;
