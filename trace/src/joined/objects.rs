//! How the join identifies code and objects, before either has a name.

use crate::{Address, ModuleId, OriginId, ProcessId, StackId, ThreadId, Time};
use minicbor::{Decode, Encode};

/// One frame of a call stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub enum CodeLocation {
    /// The frame is in this module, at this address of the file's own tables. The address lies
    /// inside an instruction: a return address has had one subtracted.
    #[n(0)]
    Module(#[n(0)] ModuleId, #[n(1)] u64),
    /// The frame is somewhere in code that is in no file. Format 1 says no more of such code.
    #[default]
    #[n(1)]
    Anonymous,
    /// This stands for the outer frames of a stack that was deeper than the limit.
    #[n(2)]
    Truncated,
    /// The frame is at this address of a process, in code that is in no file.
    #[n(3)]
    Generated(#[n(0)] ProcessId, #[n(1)] u64),
    /// The frame is an interpreter's, at the line that has this key.
    #[n(4)]
    Interpreted(#[n(0)] u64),
}

/// A source of objects: what all the blocks or mappings that count as one object have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Origin {
    /// The kind of memory that they are.
    #[cbor(n(0), decode_with = "crate::tagged::or_default")]
    pub kind: OriginKind,
    /// The call stack that created them, which is empty if none was seen.
    #[n(1)]
    pub stack: StackId,
    /// A file's path, or a name that the program or the kernel gave. It is often empty.
    #[n(2)]
    pub label: String,
}

/// The kind of memory that an origin's objects are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub enum OriginKind {
    /// They are blocks from malloc or one of its relatives.
    #[n(0)]
    Heap,
    /// They are mappings with no file behind them.
    #[default]
    #[n(1)]
    Anonymous,
    /// They are mappings of a file.
    #[n(2)]
    File,
    /// They are the variables and sections of this module, which its symbols tell apart.
    #[n(3)]
    Module(#[n(0)] ModuleId),
    /// They are the main thread's thread-local variables.
    #[n(4)]
    ThreadLocals,
    /// They are threads' stacks.
    #[n(5)]
    Stack,
    /// They are objects of the program's own pool, or small ranges that it named.
    #[n(6)]
    Pool,
    /// They are heap blocks below `--min-size`, which are not told apart.
    #[n(7)]
    SmallBlocks,
    /// They are the allocator's own memory, outside every live block.
    #[n(8)]
    Allocator,
    /// They are anonymous mappings that a forked child shares with its parent.
    #[n(9)]
    SharedAnonymous,
    /// They are System V segments.
    #[n(10)]
    SystemV,
    /// They are ranges that the program named, and that are large enough for a plan to place.
    #[n(11)]
    NamedRange,
}

/// Identifies an object without saying which of its blocks is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct ObjectKey {
    /// The object's origin.
    #[n(0)]
    pub origin: OriginId,
    /// If the origin is a module, the address in the file's own tables, which decides the variable.
    /// For any other origin it is 0.
    #[n(1)]
    pub module_offset: u64,
}

/// One block or mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JoinedInstance {
    /// What it has in common with the other blocks of its object.
    pub origin: OriginId,
    /// Its first address. For a module, this is where address 0 of the file's own tables lies.
    pub start: Address,
    /// Its size in bytes, or 0 for a module.
    pub size: u64,
    /// When it was allocated, or 0 if that was not seen.
    pub born: Time,
    /// The thread that allocated it, if that was seen.
    pub allocating_thread: Option<ThreadId>,
}
