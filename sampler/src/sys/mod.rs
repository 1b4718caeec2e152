//! The system-call layer, which wraps this crate's `unsafe` calls in safe functions.

mod bit_mask;
mod clock;
mod errno;
mod log_storage;
mod machine;
pub mod memory;
pub(crate) mod perf;
pub mod policy;
mod poll;
pub mod process;
mod shared_log;
mod shared_mapping;

pub(crate) use clock::LibraryClock;
pub use clock::now;
pub use log_storage::create_private;
pub use machine::{boot_id, page_size};
pub(crate) use poll::wait_for_input;
pub use shared_log::SharedLog;
