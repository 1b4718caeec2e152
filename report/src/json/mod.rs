//! Writes `--json`. Fields may be added, but are never removed or renamed. What was not measured is
//! `null`, never 0.
//!
//! The CSV is built from the same pieces.

mod changes;
mod document;
mod findings;
mod kernel;
mod layout;
mod machine;
mod object;
mod ranks;
mod values;

pub use document::write;
pub use machine::node;
pub(crate) use object::object;
pub(crate) use values::frames;
