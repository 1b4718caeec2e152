//! What a recording stores, and reading every released version of it.
//!
//! A recording is a [`folder`] of files that can be read while they grow:
//!
//! | File | Written by | Module |
//! |---|---|---|
//! | `lifetimes` | The library inside the program | [`log`] |
//! | `samples` | The recorder, from what the kernel tells it | [`sample`] |
//! | `joined` | The recorder, from those two | [`joined`] |
//! | `checkpoint.N` | The recorder, so that old parts of the log can be reused | [`snapshot`] |
//! | `symbols` | The recorder, from the program's binaries | [`symbols`] |
//!
//! Every record and field has a number, `#[n(..)]`, and readers skip the numbers that they do not
//! know. `tagged.rs` has the rules for adding one, and `docs/format.md` describes the bytes.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod arch;
pub mod backing;
pub mod balancing;
mod error;
pub mod folder;
pub mod frames;
mod ids;
pub mod joined;
pub mod locks;
pub mod log;
pub mod machine;
pub mod policy;
pub mod sample;
pub mod snapshot;
pub mod storage;
pub mod symbols;
mod tagged;
pub mod topology;
pub mod types;
mod version;
mod version_1;

pub use error::{RecordingError, Result};
pub use ids::*;
pub use version::FORMAT_VERSION;
