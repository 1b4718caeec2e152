//! Lifetimes and accesses in, a profile out.
//!
//! `replay` feeds the raw files to the `joiner` in time order. The recorder does that as the run goes and stores the
//! result (`fold`); `profile` reads what was stored, replays whatever is left, and names it with `symbols`.
#![forbid(unsafe_code)]

mod clock;
mod fold;
mod joiner;
mod merge;
pub mod profile;
mod replay;
mod symbols;

pub use fold::Folding;
pub use merge::{merge_into, write_imported};
pub use symbols::find_variables;
