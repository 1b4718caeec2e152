//! Opens the kernel's perf events, and reads the rings of memory into which they write.

mod attributes;
mod event;
mod ring;
mod target;

pub use event::{CounterValue, PerfEvent};
pub use ring::PerfRing;
pub use target::{EventStart, EventSubject, EventTarget};
