//! One range of a process's address space, as `/proc/PID/maps` lists it and perf reports it.

use std::ops::Range;

/// A range of addresses that a process has mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProcessMapping {
    /// The addresses that it covers.
    pub range: Range<u64>,
    /// The place in the file at which it starts.
    pub file_offset: u64,
    /// The file's inode, or 0 where there is no file or the kernel did not say.
    pub inode: u64,
    /// Whether it can be run.
    pub is_code: bool,
    /// Whether it can be neither read, written nor run.
    pub is_guard: bool,
    /// The file's path, or a name such as `[heap]`. It is empty for anonymous memory.
    pub name: String,
}
