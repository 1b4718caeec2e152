//! Sums one recording's joined records into the draft of a profile, as they stream past.
//!
//! `gatherer.rs` has the state. Each other file deals with one kind of record, or keeps one table.

mod censuses;
mod dispatch;
mod gatherer;
mod intervals;
mod live_bytes;
mod locality;
mod notes;
mod planning;
mod positions;
mod recent_faults;
mod recent_heaps;
mod resolution;
mod samples;
mod survey;
mod tasks;
mod translation;
mod watches;

pub use gatherer::{Gatherer, ProfileShare, RunContext};
pub use survey::TaskSurvey;
