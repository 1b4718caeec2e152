//! Writes `--json`. Fields may be added, but are never removed or renamed. What was not measured is
//! `null`, never 0.
//!
//! The page and the CSV are built from the same pieces.

pub(crate) mod changes;
mod document;
pub(crate) mod findings;
pub(crate) mod kernel;
mod layout;
pub(crate) mod machine;
mod object;
mod ranks;
mod values;

pub use document::write;
pub(crate) use document::{cost_unit, phases};
pub use machine::node;
pub(crate) use object::object;
pub(crate) use values::frames;
