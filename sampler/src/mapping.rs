//! One range of a process's address space, as `/proc/PID/maps` lists it and perf reports it.

use memprof_trace::backing::{Backing, NamedAs, shared_memory_prefix};
use std::ops::Range;

/// A range of addresses that a process has mapped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProcessMapping {
    /// The addresses that it covers.
    pub range: Range<u64>,
    /// The place in the file at which it starts.
    pub file_offset: u64,
    /// The file's device, or 0 where there is no file or the kernel did not say.
    pub device: u64,
    /// The file's inode, or 0 where there is no file or the kernel did not say.
    pub inode: u64,
    /// Whether it can be run.
    pub is_code: bool,
    /// Whether it can be written.
    pub is_writable: bool,
    /// Whether what is written goes to the file, and to other processes.
    pub is_shared: bool,
    /// Whether it can be neither read, written nor run.
    pub is_guard: bool,
    /// The file's path, or a name such as `[heap]`. It is empty for anonymous memory.
    pub name: String,
}

impl ProcessMapping {
    /// Returns what is behind it, if other processes can have the same pages.
    pub fn backing(&self) -> Option<Backing> {
        let is_sharable = match NamedAs::of(&self.name) {
            NamedAs::SystemV => true,
            NamedAs::Anonymous => self.is_shared && self.name.starts_with('/'),
            // A device may give each process other memory at the same offset.
            NamedAs::File
                if self.name.starts_with("/dev/") && shared_memory_prefix(&self.name).is_none() =>
            {
                false
            }
            // Writing to a private mapping makes a copy.
            NamedAs::File => self.is_shared || !self.is_writable,
        };
        let backing = Backing {
            device: self.file_device(),
            inode: self.inode,
            offset: self.file_offset,
        };
        (is_sharable && self.device != 0 && !self.is_code).then_some(backing)
    }

    /// Returns a device on which no other file has its inode. A System V segment has its id for an
    /// inode, which other shared memory may have too.
    pub(crate) fn file_device(&self) -> u64 {
        match NamedAs::of(&self.name) {
            NamedAs::SystemV => Backing::SYSTEM_V,
            NamedAs::Anonymous | NamedAs::File => self.device,
        }
    }
}
