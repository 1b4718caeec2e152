//! Unwinds stacks by the tables in `.eh_frame`, for both the library's hooks and the recorder.
//!
//! [`UnwindTables::rule`] finds the [`UnwindRule`] for an instruction, which is small enough to
//! cache. [`UnwindRule::step`] then goes from that instruction's frame to its caller's.
//!
//! Nothing here allocates, locks or guesses from frame pointers, and the caller supplies every
//! memory read.
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod x86_64;

pub use x86_64::{FrameRegisters, UnwindRule, UnwindScratch, UnwindStep, UnwindTables};
