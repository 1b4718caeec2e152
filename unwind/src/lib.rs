//! Stack unwinding from `.eh_frame`, shared by the library's hooks and the recorder.
//!
//! Nothing here allocates, locks or guesses from frame pointers, and the caller supplies every memory read.
#![no_std]
#![forbid(unsafe_code)]

mod x86_64;

pub use x86_64::{FrameRegisters, UnwindRule, UnwindScratch, UnwindStep, UnwindTables};
