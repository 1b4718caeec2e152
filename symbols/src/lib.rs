//! Turns addresses into functions, lines, variables and types.
//!
//! The [`Symbolizer`] watches a recording's *joined records*, its samples once they are matched to
//! the memory that they fell on, and looks their addresses up in the program's binaries. The
//! recorder saves what it finds, and a reader collects that in [`RecordingNames`].
//!
//! A [`StackTable`] holds call stacks once they have names, and a [`SiteChooser`] picks the frame
//! that an allocation is named for.
//!
//! | Module | Job |
//! |---|---|
//! | `files`, `debuginfod`, `later`, `packages` | Find binaries and their debug information |
//! | `tables`, `dwarf` | Read symbols, lines, variables and types |
//! | `flow`, `typing` | Follow pointers through machine code, to name blocks and type accesses |
//! | `generated` | Names the code of JIT compilers |
#![deny(unsafe_code)]
#![warn(missing_docs)]

mod allocators;
mod bytes;
mod debuginfod;
mod demangle;
mod dwarf;
mod files;
mod flow;
mod frame;
mod generated;
mod hash;
mod interner;
mod later;
mod libraries;
mod machine_code;
mod names;
mod packages;
mod recorded_stacks;
mod sites;
mod source_text;
mod stacks;
mod symbol_list;
mod symbolizer;
mod tables;
mod typing;
mod watched;

pub use demangle::as_in_fortran;
pub use frame::{Frame, short_function};
pub use hash::stable_hash;
pub use later::BetterNames;
pub use libraries::{
    is_in_python_package, is_openmp_runtime, is_parallel_runtime, is_system_library,
};
pub use names::RecordingNames;
pub use recorded_stacks::{LocationId, RecordedStacks};
pub use sites::{AllocatingStack, SiteChooser};
pub use source_text::read_unchanged_source;
pub use stacks::{FrameId, StackTable};
pub use symbolizer::Symbolizer;
pub use tables::find_variables;
