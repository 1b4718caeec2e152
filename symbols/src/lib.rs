//! Turns addresses into functions, lines and variables.
//!
//! The [`Symbolizer`] watches a recording's *joined records*, its samples once they are matched to
//! the memory that they fell on, and looks their addresses up in the program's binaries. The
//! recorder saves what it finds, and a reader collects that in [`RecordingNames`].
//!
//! A [`StackTable`] holds call stacks once they have names, and a [`SiteChooser`] picks the frame
//! that an allocation is named for.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod demangle;
mod files;
mod frame;
mod hash;
mod interner;
mod names;
mod sites;
mod source_text;
mod stacks;
mod symbol_list;
mod symbolizer;
mod tables;

pub use frame::{Frame, is_system_library, short_function};
pub use hash::stable_hash;
pub use names::RecordingNames;
pub use sites::{AllocatingStack, SiteChooser};
pub use stacks::{FrameId, StackTable};
pub use symbolizer::Symbolizer;
pub use tables::find_variables;
