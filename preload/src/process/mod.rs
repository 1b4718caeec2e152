//! This layer keeps the state of the process and of each of its threads.
//!
//! `threads` is the way in: it gives the calling thread a `stream` of the log to write to, from the
//! `pool` that the process's `image` has. The first time, it also logs the thread's start and sets
//! up the `signal` source, which the three `signal_` files make up. `lifecycle` logs forks, execs
//! and the exit, which `late_crashes` guards and at which `last_words` tells of any loss.
//! `allocator` and `size_limits` say which heap blocks concern us.

pub mod allocator;
pub mod image;
pub mod last_words;
mod late_crashes;
pub mod lifecycle;
pub mod pool;
pub mod signal_handler;
mod signal_stack;
mod signal_timer;
pub mod size_limits;
pub mod stream;
pub mod thread_state;
pub mod threads;
