//! Everything that asks the kernel: perf events, the nodes of pages, counters and topology.
//!
//! One sample passes through these modules in turn, driven by a [`Sampler`]:
//!
//! 1. `event_specs` describes the event to open, from what sysfs says of the hardware.
//! 2. `events` opens it, and `drain` reads the sample from the ring that the kernel writes, unless
//!    `rate` has it dropped.
//! 3. `decode` turns the sample's bytes into fields.
//! 4. `interpret` turns those into a record of the recording. A timer's sample has no data address,
//!    so `recover` works one out from the registers and the code.
//! 5. `locate` asks the kernel which node the address is on.
//!
//! "The library" means `libmemprof.so`, which is preloaded into a program that memprof starts.
#![deny(unsafe_code)]
#![warn(missing_docs)]

mod affinity;
mod barrier;
mod census;
pub mod code;
mod counters;
pub mod decode;
mod drain;
mod elf_file;
mod elf_files;
mod event_copies;
pub mod event_specs;
mod events;
pub mod import;
mod interpret;
mod job;
pub mod locate;
mod logging;
mod mapping;
mod page_watch;
pub mod pagemap;
pub mod probe;
mod proc_stat;
pub mod procfs;
pub mod rate;
mod ring_sizes;
mod rings;
mod sampler;
mod scope;
mod signals;
pub mod smaps;
pub mod sources;
pub mod stat;
#[allow(unsafe_code)]
pub mod sys;
mod sysfs;
mod timers;
pub mod topology;
mod user_time;
mod vmstat;
mod x86_64;

pub use census::{policies_of, surroundings_of};
pub use mapping::ProcessMapping;
pub use sampler::{ProgramFacts, Sampler};
pub use scope::Scope;
pub use sysfs::parse_list;
pub use x86_64::recover;
