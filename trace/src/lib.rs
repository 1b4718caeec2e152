//! The recording: a folder of files that can be read while they grow. `docs/format.md` describes the bytes.
//!
//! Records are encoded by position, so a released type changes only with a new [`FORMAT_VERSION`].
#![forbid(unsafe_code)]

pub mod arch;
pub mod balancing;
mod error;
pub mod folder;
pub mod frames;
mod ids;
pub mod joined;
pub mod log;
pub mod machine;
pub mod sample;
pub mod symbols;
pub mod topology;

pub use error::{RecordingError, Result};
pub use ids::*;

/// The version that this build writes. It reads this one and every earlier one.
pub const FORMAT_VERSION: u32 = 1;
pub const PAGE_SIZE: u64 = 4096;
