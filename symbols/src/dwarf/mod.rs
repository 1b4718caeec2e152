//! Reads DWARF, the debug information that compilers write.
//!
//! DWARF is a tree of *entries*, each a function, a variable, a type or the like. They come in
//! *units*, one for each source file that was compiled. Only the units whose code is met are read.
//! Whatever is damaged counts as absent.

mod entry;
mod index;
mod load;
mod split;
mod types;
mod variables;

pub use entry::{Entry, EntryId};
pub use load::DebugInfo;
pub use types::{ANONYMOUS, Record, Type, TypeKind, TypeReader};
pub use variables::{Base, Binding, FunctionVariables, Location, Operand};
