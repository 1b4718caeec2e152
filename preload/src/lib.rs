//! `libmemprof.so` logs the lifetime of every object from inside the program, and applies plans.
//! An *object* is a piece of memory, such as a heap block or a mapping. A *plan* is a list of rules
//! that say on which NUMA nodes objects and threads belong, and how objects get their pages.
//!
//! All of this runs in other people's `malloc` calls and signal handlers. So nothing may call the
//! allocator, wait for a lock, panic, change `errno` or keep a descriptor open, and stack space is
//! scarce: the thread may be a coroutine with a few kilobytes left.
//!
//! # Layers
//!
//! Each folder is a layer, which imports only from those before it in this table. No two modules
//! import each other, directly or through others. The end-to-end test `layers` checks both.
//!
//! | Layer | Its job |
//! |---|---|
//! | [`runtime`] | It stands in for the standard library, and knows the instruction set. |
//! | [`log`] | It creates or joins the `lifetimes` file, and appends events to it. |
//! | [`stack`] | It unwinds stacks, and knows which modules are loaded. |
//! | [`process`] | It keeps the state of the process and of each thread, and samples by signal. |
//! | [`placement`] | It applies a plan: it places, advises and retains objects, and pins threads. |
//! | [`startup`] | It decides whether to record or only to place, and sets the others going. |
//! | [`hooks`] | It has every function that the program or the loader calls. |
//!
//! # One allocation
//!
//! `malloc` in `hooks/heap.rs` calls the real one, which `runtime/next.rs` has found. Then
//! `hooks/heap_events.rs` takes the thread's *stream*, its own way into the log
//! (`process/stream.rs`). The stream recognises the stack (`stack/memo.rs`), and appends eight
//! bytes to the log (`log/writer.rs`).
#![warn(missing_docs)]
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod hooks;
mod log;
mod placement;
mod process;
mod runtime;
mod stack;
mod startup;
