//! Reads the program headers of a *module*, an executable or a shared library, where the loader has
//! mapped them.

use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::sys;
use core::ops::Range;
use libc::{Elf64_Ehdr, Elf64_Phdr};
use memprof_unwind::UnwindTables;

/// An ELF file that is loaded into this process. It must stay loaded while this is in use.
#[derive(Clone, Copy)]
pub struct LoadedElf {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    headers: &'static [Elf64_Phdr],
}

impl LoadedElf {
    /// Returns the program's executable.
    pub fn of_program(bias: u64) -> LoadedElf {
        // SAFETY: the auxiliary vector says where the program's headers are, and they stay there.
        let headers = unsafe {
            let first = libc::getauxval(libc::AT_PHDR) as *const Elf64_Phdr;
            let count = libc::getauxval(libc::AT_PHNUM) as usize;
            core::slice::from_raw_parts(first, count)
        };
        LoadedElf { bias, headers }
    }

    /// Returns the library with this bias, or `None` if there is no ELF header there.
    ///
    /// A library is linked at address 0, so its header lies at its bias.
    pub fn of_library(bias: u64) -> Option<LoadedElf> {
        if !arch::is_page_aligned(bias as usize) || !sys::is_readable(bias) {
            return None;
        }
        // SAFETY: the page is readable.
        let header = unsafe { &*(bias as *const Elf64_Ehdr) };
        if !header.e_ident.starts_with(b"\x7fELF") {
            return None;
        }

        let offset = header.e_phoff as usize;
        let count = usize::from(header.e_phnum);
        let end = offset.saturating_add(count * size_of::<Elf64_Phdr>());
        if !offset.is_multiple_of(align_of::<Elf64_Phdr>()) || end > PAGE_BYTES {
            return None;
        }

        let first = (bias as usize + offset) as *const Elf64_Phdr;
        // SAFETY: the program headers are aligned, and inside that same page.
        let headers = unsafe { core::slice::from_raw_parts(first, count) };
        Some(LoadedElf { bias, headers })
    }

    /// Returns the addresses from the start of its lowest segment to the end of its highest.
    pub fn extent(self) -> Range<u64> {
        let mut segments = self.segments(libc::PT_LOAD);
        let Some(mut extent) = segments.next() else {
            return 0..0;
        };
        for segment in segments {
            extent.start = extent.start.min(segment.start);
            extent.end = extent.end.max(segment.end);
        }
        extent
    }

    /// Returns whether `address` is in a segment that can be neither written nor executed.
    pub fn is_read_only(self, address: u64) -> bool {
        self.headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags == libc::PF_R)
            .any(|header| self.addresses_of(header).contains(&address))
    }

    /// Returns about how much its thread-local variables take in each thread.
    pub fn thread_local_bytes(self) -> u64 {
        /// The loader pads each module's variables to their alignment, which is seldom more.
        const USUAL_ALIGNMENT: u64 = 64;

        self.segments(libc::PT_TLS)
            .map(|segment| (segment.end - segment.start).next_multiple_of(USUAL_ALIGNMENT))
            .sum()
    }

    /// Returns its unwind tables, if it has any.
    pub fn unwind_tables(self) -> Option<UnwindTables<'static>> {
        let header_address = self.segments(libc::PT_GNU_EH_FRAME).next()?.start;
        let segment = self.loaded_segment_at(header_address)?;
        Some(UnwindTables {
            segment,
            segment_address: segment.as_ptr() as u64,
            header_address,
        })
    }

    /// Returns the hash by which the linker identified this build. It is empty if there is none.
    pub fn build_id(self) -> &'static [u8] {
        self.segments(libc::PT_NOTE)
            .filter_map(|notes| self.loaded_bytes(notes))
            .find_map(find_build_id)
            .unwrap_or_default()
    }

    /// Returns the addresses of each segment of one of the `PT_` kinds.
    fn segments(self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(move |header| self.addresses_of(header))
    }

    fn addresses_of(self, header: &Elf64_Phdr) -> Range<u64> {
        let start = self.bias.wrapping_add(header.p_vaddr);
        start..start.wrapping_add(header.p_memsz)
    }

    /// Returns the whole of the loaded segment in which some tables or notes lie.
    fn loaded_segment_at(self, address: u64) -> Option<&'static [u8]> {
        let segment = self
            .segments(libc::PT_LOAD)
            .find(|segment| segment.contains(&address))?;
        let length = (segment.end - segment.start) as usize;
        // SAFETY: a segment with tables or notes in it is readable, and it stays mapped while the
        // module's code is on our stack.
        Some(unsafe { core::slice::from_raw_parts(segment.start as *const u8, length) })
    }

    /// Returns the bytes at `addresses`, if they all lie in one loaded segment.
    fn loaded_bytes(self, addresses: Range<u64>) -> Option<&'static [u8]> {
        let segment = self.loaded_segment_at(addresses.start)?;
        let segment_address = segment.as_ptr() as u64;
        let start = addresses.start - segment_address;
        let end = addresses.end.wrapping_sub(segment_address);
        segment.get(start as usize..end as usize)
    }
}

/// Searches a series of ELF notes. Each is three 32-bit words, then a name and a value that are
/// padded to whole words.
fn find_build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    const MAX_BUILD_ID_BYTES: usize = 64;
    const NAME_START: usize = 3 * NOTE_WORD_BYTES;

    loop {
        let name_bytes = note_word(notes, 0)?;
        let value_bytes = note_word(notes, 1)?;
        let kind = note_word(notes, 2)?;

        let value_start = NAME_START + name_bytes.next_multiple_of(NOTE_WORD_BYTES);
        if kind == NT_GNU_BUILD_ID && notes.get(NAME_START..value_start)? == b"GNU\0" {
            return notes.get(value_start..value_start + value_bytes.min(MAX_BUILD_ID_BYTES));
        }
        notes = notes.get(value_start + value_bytes.next_multiple_of(NOTE_WORD_BYTES)..)?;
    }
}

const NOTE_WORD_BYTES: usize = size_of::<u32>();

fn note_word(note: &[u8], index: usize) -> Option<usize> {
    let bytes = note.get(index * NOTE_WORD_BYTES..)?.first_chunk()?;
    Some(u32::from_ne_bytes(*bytes) as usize)
}
