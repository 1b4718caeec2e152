//! The `symbols` file: the names that a recording needs, so that it opens without the binaries.

use crate::sample::Module;
use minicbor::{Decode, Encode};
use std::collections::BTreeMap;

/// Some of the names in one executable or library. The recorder appends more as it meets new
/// addresses. All addresses here are those of the file's own tables, before it was loaded.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ModuleSymbols {
    /// The file that the names are from.
    #[n(0)]
    pub module: Module,
    /// For each address of code, its function and those that it is inlined into, innermost first.
    #[n(1)]
    pub code: BTreeMap<u64, Vec<SourceFrame>>,
    /// Its static variables, sorted by address.
    #[n(2)]
    pub statics: Vec<Extent>,
    /// Its sections, sorted by address.
    #[n(3)]
    pub sections: Vec<Extent>,
    /// Why there are no names, if the file could not be used.
    #[n(4)]
    pub problem: Option<String>,
}

/// A place in the source code, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct SourceFrame {
    /// The function's readable name.
    #[n(0)]
    pub function: Option<String>,
    /// The path of the source file.
    #[n(1)]
    pub file: Option<String>,
    /// The line's number, counting from 1.
    #[n(2)]
    pub line: Option<u32>,
    /// The line itself, where the file was at hand and not newer than the binary.
    #[n(3)]
    pub text: Option<String>,
    /// The size of the function's code, unless it is inlined or has no symbol.
    #[n(4)]
    pub code_bytes: Option<u64>,
    /// The function's entry in the binary's own symbol table, unless it is inlined or has none.
    #[n(5)]
    pub symbol: Option<FunctionSymbol>,
}

/// A function as the linker knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct FunctionSymbol {
    /// Its name, still mangled.
    #[n(0)]
    pub name: String,
    /// The address of its first instruction.
    #[n(1)]
    pub start: u64,
}

/// A named range of addresses: a variable or a section.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Extent {
    /// Its first address.
    #[n(0)]
    pub start: u64,
    /// Its size in bytes.
    #[n(1)]
    pub size: u64,
    /// Its readable name.
    #[n(2)]
    pub name: String,
    /// A variable's name in the binary's own symbol table.
    #[n(3)]
    pub symbol: Option<String>,
}

impl Extent {
    /// Finds the extent that holds `address`, in a list that is sorted by start.
    pub fn find(extents: &[Extent], address: u64) -> Option<&Extent> {
        let after = extents.partition_point(|extent| extent.start <= address);
        let extent = extents[..after].last()?;
        (address.wrapping_sub(extent.start) < extent.size).then_some(extent)
    }
}
