//! Joins lifetimes and accesses: it finds the object that each sample and page fault fell on.
//!
//! [`Replay`] feeds a recording's two raw files to the [`Joiner`] in time order. The recorder does
//! that as the run goes, and stores the result. [`read_recording`] gives a reader that result,
//! joining whatever the recorder did not get to.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod clock;
mod feed;
mod joiner;
mod pipeline;
mod recording;
mod replay;

pub use joiner::{Joiner, ProgramState};
pub use recording::{ReadOutcome, read_recording, read_setup, read_up_to_now, resume_join};
pub use replay::{RecordSink, Replay};
