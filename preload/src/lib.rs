//! `libmemprof.so`: logs the lifetime of every object from inside the program.
//!
//! All of this runs in other people's `malloc` calls and signal handlers. So nothing may call the allocator, wait
//! for a lock, panic, change `errno`, or keep a descriptor open.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

#[macro_use]
mod x86_64;

mod clock;
mod environment;
mod hooks;
mod log;
mod next;
mod placement;
mod process;
mod recorder;
mod signal_source;
mod stack;
mod startup;
mod sys;
mod text;
mod thread;

use x86_64 as arch;
