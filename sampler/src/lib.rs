//! Everything that asks the kernel: perf events, page nodes, counters and topology.
//!
//! A sample is planned from sysfs (`plan`, pure), read from a ring (`events`), decoded (`decode`, pure), given an
//! address if it came from a timer (`recover`, pure), turned into a record (`interpret`), and located (`locate`).
#![deny(unsafe_code)]

mod affinity;
pub mod code;
mod counters;
pub mod decode;
mod elf_file;
pub mod event_specs;
mod events;
pub mod import;
mod interpret;
pub mod locate;
mod page_watch;
pub mod procfs;
pub mod recover;
mod sampler;
mod scope;
mod signals;
pub mod sources;
pub mod stat;
#[allow(unsafe_code)]
pub mod sys;
mod sysfs;
pub mod topology;
mod vmstat;

pub use sampler::{ProgramFacts, Sampler};
pub use scope::Scope;
pub use sysfs::parse_list;
