//! The `symbols` file: the names that a recording needs, so that it opens without the binaries.

use crate::sample::Module;
use crate::types::{DataType, DeclaredVariable, FrameVariable, Holding, TypeId, TypedAccess};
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
    /// How much the file says of its code. Format 1 does not record that.
    #[cbor(n(5), decode_with = "crate::tagged::or_default", default)]
    pub detail: Option<NameDetail>,
    /// The types that the other fields refer to.
    #[cbor(n(6), default)]
    pub types: BTreeMap<TypeId, DataType>,
    /// What becomes of the blocks of some call stacks. The key is a hash of the innermost calls, as
    /// many as decide that, which may be in any modules.
    #[cbor(n(7), default)]
    pub holdings: BTreeMap<u64, Holding>,
    /// The types that sampled instructions access, by their addresses.
    #[cbor(n(8), default)]
    pub accesses: BTreeMap<u64, TypedAccess>,
    /// What the debug information says of static variables, by their first addresses. One symbol
    /// of `statics` may have several of these in it, as a Fortran COMMON block does.
    #[cbor(n(9), default)]
    pub variables: BTreeMap<u64, DeclaredVariable>,
    /// The large variables that are on the stack while the code is at each of some addresses.
    #[cbor(n(10), default)]
    pub frame_variables: BTreeMap<u64, Vec<FrameVariable>>,
    /// The allocator that is compiled into it, if it maps memory and has one.
    #[n(11)]
    pub own_allocator: Option<String>,
    /// The package that would add its debug information, if it is busy and lacks that.
    #[n(12)]
    pub debug_package: Option<String>,
}

/// How much is known of a module's code, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum NameDetail {
    /// It is stripped, and names only the functions that it exports.
    #[n(0)]
    Exports,
    /// It names all its functions.
    #[n(1)]
    Functions,
    /// It has debug information.
    #[n(2)]
    Source,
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
