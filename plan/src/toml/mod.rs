//! The TOML form of a plan, which is the one that users read and edit.

mod write;

pub use write::{CommentedPlan, CommentedRule};
