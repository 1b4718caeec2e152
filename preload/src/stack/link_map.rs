//! Reads the loader's own list of *modules*: the executable and its shared libraries.
//!
//! This is the list that debuggers read. `dl_iterate_phdr` would give the same, but it takes a lock
//! that a fork can strand.

use super::elf::LoadedElf;
use crate::runtime::text::{PATH_BYTES, PathText};
use crate::runtime::{procfs, sys};
use core::ffi::{CStr, c_char, c_int};

/// No more modules than this are looked at, which also ends a walk of a list that is changing.
pub const MAX_MODULES: usize = 4096;

/// The public start of glibc's `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawLink {
    bias: u64,
    name: *const c_char,
    dynamic_section: u64,
    next: u64,
}

/// The start of glibc's `struct r_debug`.
#[repr(C)]
struct DebuggerInterface {
    version: c_int,
    first_link: u64,
}

unsafe extern "C" {
    static _r_debug: DebuggerInterface;
}

/// A copy of one entry of the list.
#[derive(Clone, Copy)]
pub struct LinkEntry {
    /// Where the entry is. The loader gets it from malloc, and frees it after unloading the module.
    pub address: u64,
    fields: RawLink,
}

impl LinkEntry {
    /// Copies the entry at `address`.
    ///
    /// # Safety
    /// There must be an entry there, or at least that much readable and aligned memory.
    pub unsafe fn read(address: u64) -> LinkEntry {
        // SAFETY: the caller vouches for the address.
        let fields = unsafe { (address as *const RawLink).read_volatile() };
        LinkEntry { address, fields }
    }

    /// Copies what may be an entry, or returns `None` if that would fault.
    fn probe(address: u64) -> Option<LinkEntry> {
        const LAST_FIELD: u64 = core::mem::offset_of!(RawLink, next) as u64;

        let is_readable = address.is_multiple_of(align_of::<RawLink>() as u64)
            && sys::is_readable(address)
            && sys::is_readable(address + LAST_FIELD);
        if !is_readable {
            return None;
        }
        // SAFETY: both ends of the entry are readable.
        Some(unsafe { LinkEntry::read(address) })
    }

    /// Returns the module's program headers.
    pub fn elf(&self) -> Option<LoadedElf> {
        elf_of(self.address, self.fields.bias)
    }

    /// Returns the path of the module's file. The module must stay loaded meanwhile.
    pub fn path(&self) -> PathText {
        if is_program(self.address) {
            let mut buffer = [0; PATH_BYTES];
            return PathText::concat(&[sys::read_link(procfs::EXECUTABLE_LINK, &mut buffer)]);
        }

        // SAFETY: the loader keeps a loaded module's name.
        let name = unsafe { CStr::from_ptr(self.fields.name) }.to_bytes();
        if name.contains(&b'/') {
            PathText::absolute(name)
        } else {
            // The kernel's own library, the vDSO, has a name but no file.
            PathText::concat(&[name])
        }
    }
}

/// Returns whether the entry at `link_address` is that of the executable, which comes first.
pub fn is_program(link_address: u64) -> bool {
    link_address == first_link()
}

/// Returns the program headers of a module, given the address of its entry and its bias.
pub fn elf_of(link_address: u64, bias: u64) -> Option<LoadedElf> {
    if is_program(link_address) {
        Some(LoadedElf::of_program(bias))
    } else {
        LoadedElf::of_library(bias)
    }
}

/// Returns each entry. Another thread may be changing the list, so each is probed before it is
/// read.
pub fn entries() -> impl Iterator<Item = LinkEntry> {
    let first = LinkEntry::probe(first_link());
    core::iter::successors(first, |entry| LinkEntry::probe(entry.fields.next)).take(MAX_MODULES)
}

/// Returns the module that starts nearest below `address`, which is the only one that can hold it.
pub fn nearest_below(address: u64) -> Option<LinkEntry> {
    entries()
        .filter(|entry| entry.fields.bias <= address)
        .max_by_key(|entry| entry.fields.bias)
}

fn first_link() -> u64 {
    // SAFETY: the loader sets it before any other code runs.
    unsafe { _r_debug.first_link }
}
