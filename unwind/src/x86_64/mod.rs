//! Unwinding on x86-64: `tables` turns DWARF's description of a frame into a `rule`.

mod rule;
mod tables;

pub use rule::{FrameRegisters, UnwindRule, UnwindStep};
pub use tables::{UnwindScratch, UnwindTables};
