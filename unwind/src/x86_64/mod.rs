mod rule;
mod tables;

pub use rule::{FrameRegisters, UnwindRule, UnwindStep};
pub use tables::{UnwindScratch, UnwindTables};
