//! Keeps a table of the *modules*, the executable and its shared libraries, that have been logged.
//!
//! `dlopen` searches the `RUNPATH` of the module that calls it, so we cannot hook it. Instead a
//! library that is loaded later is looked for in the loader's list when its code first appears on a
//! stack, and is forgotten when the loader frees its entry in that list. All threads share the
//! table, and none locks it.

use super::elf::LoadedElf;
use super::interpreter;
pub use super::link_map::MAX_MODULES;
use super::link_map::{self, LinkEntry};
use crate::log::writer::ChunkWriter;
use crate::runtime::procfs;
use crate::runtime::sys::RawFile;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU64, AtomicUsize};
use libc::Elf64_Phdr;
use memprof_trace::Address;
use memprof_trace::log::event::RareEvent;
use memprof_unwind::UnwindTables;

const VACANT: u64 = 0;

static TABLE: [ModuleTableEntry; MAX_MODULES] = [const { ModuleTableEntry::vacant() }; MAX_MODULES];
/// No place in the table from this one on has ever been filled.
static PLACES_USED: AtomicUsize = AtomicUsize::new(0);
/// The dynamic loader itself. Every `free` asks about it, so it has a place of its own.
static LOADER: ModuleTableEntry = ModuleTableEntry::vacant();

unsafe extern "C" {
    /// This function shows which module is the loader. The loader's variables would not, since they
    /// may have been copied into the program.
    fn __tls_get_addr();
}

/// One place in the table.
pub struct ModuleTableEntry {
    /// The address of its entry in the loader's list, or [`VACANT`]. Setting it claims the place.
    link_address: AtomicU64,
    bias: AtomicU64,
    headers: AtomicPtr<Elf64_Phdr>,
    header_count: AtomicU16,
    has_copied_headers: AtomicBool,
    start: AtomicU64,
    /// It is written last and cleared first, so a half-filled place holds no address.
    length: AtomicU64,
}

impl ModuleTableEntry {
    const fn vacant() -> ModuleTableEntry {
        ModuleTableEntry {
            link_address: AtomicU64::new(VACANT),
            bias: AtomicU64::new(0),
            headers: AtomicPtr::new(core::ptr::null_mut()),
            header_count: AtomicU16::new(0),
            has_copied_headers: AtomicBool::new(false),
            start: AtomicU64::new(0),
            length: AtomicU64::new(0),
        }
    }

    /// Returns the addresses that the module occupies.
    pub fn extent(&self) -> Range<u64> {
        let length = self.length.load(Acquire);
        let start = self.start.load(Relaxed);
        start..start.wrapping_add(length)
    }

    /// Returns the module's program headers. The module must stay loaded while they are in use.
    pub fn elf(&self) -> Option<LoadedElf> {
        if self.length.load(Acquire) == 0 {
            return None;
        }
        let count = self.header_count.load(Relaxed).into();
        Some(LoadedElf {
            bias: self.bias.load(Relaxed),
            // SAFETY: the place was filled with these, which last as long as the module.
            headers: unsafe { core::slice::from_raw_parts(self.headers.load(Relaxed), count) },
            is_copy: self.has_copied_headers.load(Relaxed),
        })
    }

    /// Opens the module's file for reading, if it can. The module must not be unloaded meanwhile.
    pub fn open_file(&self) -> Option<RawFile> {
        let link_address = self.link_address.load(Acquire);
        if link_address == VACANT {
            return None;
        }
        if link_map::is_program(link_address) {
            return RawFile::open(procfs::executable(), libc::O_RDONLY).ok();
        }

        // SAFETY: the loader keeps a loaded module's entry.
        let entry = unsafe { LinkEntry::read(link_address) };
        RawFile::open(entry.path().c_str(), libc::O_RDONLY).ok()
    }

    /// Gives the place up, once the module has been unloaded.
    pub(super) fn vacate(&self) {
        let elf = self.elf();
        self.length.store(0, Release);
        if let Some(elf) = elf {
            // SAFETY: only a thread with the module's code on its stack would use the headers.
            unsafe { elf.release() };
        }
        self.link_address.store(VACANT, Release);
    }

    /// Returns whether the module holds `address`.
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        let length = self.length.load(Acquire);
        address.wrapping_sub(self.start.load(Relaxed)) < length
    }

    fn try_claim(&self, link_address: u64) -> bool {
        self.link_address
            .compare_exchange(VACANT, link_address, AcqRel, Relaxed)
            .is_ok()
    }

    fn fill(&self, elf: LoadedElf) {
        let extent = elf.extent();
        self.bias.store(elf.bias, Relaxed);
        self.headers.store(elf.headers.as_ptr().cast_mut(), Relaxed);
        self.header_count.store(elf.headers.len() as u16, Relaxed);
        self.has_copied_headers.store(elf.is_copy, Relaxed);
        self.start.store(extent.start, Relaxed);
        self.length
            .store(extent.end.saturating_sub(extent.start), Release);
    }
}

/// Returns every place that has been filled. Those that have been vacated hold no address.
pub fn known() -> impl Iterator<Item = &'static ModuleTableEntry> {
    TABLE.iter().take(PLACES_USED.load(Acquire))
}

/// Returns the known module that holds `address`.
pub fn containing(address: u64) -> Option<&'static ModuleTableEntry> {
    known().find(|module| module.contains(address))
}

/// Returns the modules whose entry in the loader's list is at `address`. There can be several,
/// because threads that meet a library at the same moment each add it.
pub fn with_link_at(address: u64) -> impl Iterator<Item = &'static ModuleTableEntry> {
    known().filter(move |module| module.link_address.load(Acquire) == address)
}

/// Returns whether one known module holds both addresses.
pub fn same_module(first: usize, second: usize) -> bool {
    known().any(|module| module.contains(first as u64) && module.contains(second as u64))
}

/// Returns whether `address` is in the dynamic loader.
#[inline(always)]
pub fn is_in_loader(address: u64) -> bool {
    LOADER.contains(address)
}

/// Logs and adds the modules that the program starts with.
pub fn add_initial(writer: &mut ChunkWriter) {
    let loader_function = __tls_get_addr as *const () as u64;

    for entry in link_map::entries() {
        let Some(elf) = entry.elf() else {
            continue;
        };
        if elf.extent().contains(&loader_function) {
            LOADER.fill(elf);
        }
        add(&entry, elf, writer);
    }
}

/// Returns the unwind tables for an instruction, after logging and adding its module if that is
/// new.
///
/// The instruction must be on this thread's stack, so that its module stays loaded.
pub fn unwind_tables_at(
    instruction: u64,
    writer: &mut ChunkWriter,
) -> Option<UnwindTables<'static>> {
    if let Some(module) = containing(instruction) {
        return module.elf()?.unwind_tables();
    }

    let (entry, elf) = link_map::holding(instruction)?;
    add(&entry, elf, writer);
    elf.unwind_tables()
}

// It is kept out of line so that its callers' frames hold no path.
#[inline(never)]
fn add(entry: &LinkEntry, elf: LoadedElf, writer: &mut ChunkWriter) {
    // It is logged before other threads can find it, so that no stack refers to it earlier.
    let path = entry.path();
    let extent = elf.extent();
    writer.log(&RareEvent::Module {
        path: path.bytes(),
        build_id: elf.build_id(),
        start: Address(extent.start),
        end: Address(extent.end),
        bias: elf.bias,
    });
    interpreter::notice(elf, writer);

    for (index, module) in TABLE.iter().enumerate() {
        if module.try_claim(entry.address) {
            module.fill(elf);
            PLACES_USED.fetch_max(index + 1, AcqRel);
            return;
        }
    }
}
