//! The kernel's side of a run. Each part gives its JSON and its section for people.

pub mod balancing;
pub mod faults;
pub mod moves;
