//! The TOML form of a plan, which is the one that users read and edit.
//!
//! [`read`] turns a file into rules that this machine can follow, or into an error that names the
//! line at fault. [`CommentedPlan`] goes the other way.

mod document;
mod error;
mod file;
mod pasted;
mod values;
mod write;

pub use document::TargetMachine;
pub use error::{PlanError, PlanProblem};
pub use file::read;
pub use write::{CommentedPlan, CommentedRule, without_comments};

#[cfg(test)]
mod tests;
