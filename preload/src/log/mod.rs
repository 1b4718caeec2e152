//! Writing the `lifetimes` file.

mod file;
mod folder;
mod stream;

pub use file::{header, signal_ring};
pub use folder::{create_recording, folder, join_recording, trim_if_unattended};
pub use stream::{Stream, Writer};
