//! Joins lifetimes and accesses.
#![forbid(unsafe_code)]

mod clock;
mod joiner;
mod replay;

pub use joiner::Joiner;
pub use replay::{Checkpoint, Replay, latest_checkpoint};
