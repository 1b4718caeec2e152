//! The `symbols` file: the names that a recording needs, so that it opens without the binaries.

use crate::sample::Module;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One frame of the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModuleSymbols {
    pub module: Module,
    /// For each address, the function and those it is inlined into, innermost first.
    pub code: BTreeMap<u64, Vec<SourceFrame>>,
    /// Sorted by address.
    pub statics: Vec<Extent>,
    pub sections: Vec<Extent>,
    /// Why there are no names, if the file could not be used.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The source line itself, where the file was at hand and not newer than the binary.
    pub text: Option<String>,
    /// The size of the function's code; `None` if it is inlined or has no symbol.
    pub code_bytes: Option<u64>,
    /// The function's name in the binary's own symbol table, and its start; `None` if it is inlined or has none.
    pub symbol: Option<(String, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub start: u64,
    pub size: u64,
    pub name: String,
    /// A variable's name in the binary's own symbol table.
    pub symbol: Option<String>,
}

impl Extent {
    /// The index of the extent that holds `address`, in a list sorted by start.
    pub fn find(extents: &[Extent], address: u64) -> Option<usize> {
        let index = extents
            .partition_point(|extent| extent.start <= address)
            .checked_sub(1)?;
        (address.wrapping_sub(extents[index].start) < extents[index].size).then_some(index)
    }
}
