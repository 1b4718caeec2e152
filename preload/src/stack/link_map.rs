//! Reads the loader's own list of *modules*: the executable and its shared libraries.
//!
//! This is the list that debuggers read. `dl_iterate_phdr` would give the same, but it takes a lock
//! that a fork can strand.

use super::elf::LoadedElf;
use crate::runtime::procfs;
use crate::runtime::sys::{self, RawFile};
use crate::runtime::text::{PATH_BYTES, PathText};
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

    /// Returns the module's program headers, which must be released unless they are kept for good.
    pub fn elf(&self) -> Option<LoadedElf> {
        let bias = self.fields.bias;
        if is_program(self.address) {
            return Some(LoadedElf::of_program(bias));
        }
        let is_this_module =
            |elf: &LoadedElf| elf.dynamic_section() == Some(self.fields.dynamic_section);
        if let Some(elf) = LoadedElf::of_library(bias).filter(is_this_module) {
            return Some(elf);
        }

        // It is linked at another address than 0, or a tool has moved its headers.
        let elf = self.elf_from_file()?;
        if !is_this_module(&elf) {
            // SAFETY: nothing else has seen it.
            unsafe { elf.release() };
            return None;
        }
        Some(elf)
    }

    fn elf_from_file(&self) -> Option<LoadedElf> {
        // Another thread may be unloading the module, and the kernel reads the name without risk.
        let file = RawFile::open_unchecked(self.fields.name).ok()?;
        LoadedElf::from_file(self.fields.bias, &file)
    }

    /// Returns the path of the module's file. The module must stay loaded meanwhile.
    pub fn path(&self) -> PathText {
        if is_program(self.address) {
            let mut buffer = [0; PATH_BYTES];
            return PathText::concat(&[procfs::executable_path(&mut buffer)]);
        }

        // SAFETY: the loader keeps a loaded module's name.
        let name = unsafe { CStr::from_ptr(self.fields.name) }.to_bytes();
        let descriptor = name
            .strip_prefix(b"/proc/self/fd/")
            .or(name.strip_prefix(b"/dev/fd/"));
        if let Some(descriptor) = descriptor {
            // To the recorder, such a path would lead to a file of its own.
            let mut path = PathText::format(format_args!("/proc/{}/fd/", sys::pid()));
            path.push(descriptor);
            path
        } else if name.contains(&b'/') {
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

/// Returns each entry. Another thread may be changing the list, so each is probed before it is
/// read.
pub fn entries() -> impl Iterator<Item = LinkEntry> {
    let first = LinkEntry::probe(first_link());
    core::iter::successors(first, |entry| LinkEntry::probe(entry.fields.next)).take(MAX_MODULES)
}

/// Returns the module that holds `address`, with its headers. See [`LinkEntry::elf`].
pub fn holding(address: u64) -> Option<(LinkEntry, LoadedElf)> {
    // An entry has one address that is surely in its module, and modules do not overlap.
    let section = |entry: &LinkEntry| entry.fields.dynamic_section;
    let above = entries()
        .filter(|entry| section(entry) >= address)
        .min_by_key(section);
    let below = || {
        entries()
            .filter(|entry| section(entry) < address)
            .max_by_key(section)
    };

    let if_holding = |entry: LinkEntry| {
        let elf = entry.elf()?;
        if elf.extent().contains(&address) {
            return Some((entry, elf));
        }
        // SAFETY: nothing else has seen it.
        unsafe { elf.release() };
        None
    };
    above.and_then(if_holding).or_else(|| if_holding(below()?))
}

fn first_link() -> u64 {
    // SAFETY: the loader sets it before any other code runs.
    unsafe { _r_debug.first_link }
}
