//! The recorder: the process beside the program that samples it, joins as the run goes, and closes the recording.
#![forbid(unsafe_code)]

mod folding;
mod import;

pub use folding::Folding;
pub use import::{merge_into, write_imported};
