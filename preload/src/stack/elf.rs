//! Reads the program headers of a *module*, an executable or a shared library, where the loader has
//! mapped them.

use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::sys::{self, MappedFile, RawFile};
use core::ops::Range;
use libc::Elf64_Phdr;
use memprof_unwind::UnwindTables;
use object::NativeEndian;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;

/// An ELF file that is loaded into this process. It must stay loaded while this is in use.
#[derive(Clone, Copy)]
pub struct LoadedElf {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    pub(super) headers: &'static [Elf64_Phdr],
    /// The headers are a copy, in a mapping of ours that [`Self::release`] gives back.
    pub(super) is_copy: bool,
}

/// Returns the program headers of the file whose first bytes these are, if they are among them.
fn program_headers(file: &[u8]) -> Option<&[Elf64_Phdr]> {
    let header = FileHeader64::<NativeEndian>::parse(file).ok()?;
    let headers = header.program_headers(NativeEndian, file).ok()?;
    let first = headers.as_ptr().cast::<Elf64_Phdr>();
    // SAFETY: both types are the same plain struct of the ELF format, and this is aligned for it.
    first
        .is_aligned()
        .then(|| unsafe { core::slice::from_raw_parts(first, headers.len()) })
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
        LoadedElf {
            bias,
            headers,
            is_copy: false,
        }
    }

    /// Returns the library with this bias, if its headers are in the page there, as is usual.
    pub fn of_library(bias: u64) -> Option<LoadedElf> {
        if !arch::is_page_aligned(bias as usize) || !sys::is_readable(bias) {
            return None;
        }
        // SAFETY: the page is readable.
        let page = unsafe { core::slice::from_raw_parts(bias as *const u8, PAGE_BYTES) };
        Some(LoadedElf {
            bias,
            headers: program_headers(page)?,
            is_copy: false,
        })
    }

    /// Returns the library with this bias, going by its file. The result must be released.
    pub fn from_file(bias: u64, file: &RawFile) -> Option<LoadedElf> {
        let mapped = MappedFile::new(file)?;
        let in_file = program_headers(mapped.bytes())?;
        let copy = sys::map_private(size_of_val(in_file))?.cast::<Elf64_Phdr>();
        // SAFETY: the mapping is new, and has room for just these.
        let headers = unsafe {
            copy.as_ptr()
                .copy_from_nonoverlapping(in_file.as_ptr(), in_file.len());
            core::slice::from_raw_parts(copy.as_ptr(), in_file.len())
        };
        Some(LoadedElf {
            bias,
            headers,
            is_copy: true,
        })
    }

    /// Gives back any memory of ours that it has.
    ///
    /// # Safety
    /// Neither it nor any copy of it may be used again.
    pub unsafe fn release(self) {
        if self.is_copy {
            // SAFETY: the mapping is its own, and the caller vouches for the rest.
            unsafe { sys::unmap(self.headers.as_ptr() as usize, size_of_val(self.headers)) };
        }
    }

    /// Returns the address of its dynamic section, in which the loader finds its tables.
    pub fn dynamic_section(self) -> Option<u64> {
        Some(self.segments(libc::PT_DYNAMIC).next()?.start)
    }

    /// Returns what the loader has left the page at `address` open to, as flags of `mprotect`.
    pub fn protection_at(self, address: u64) -> Option<i32> {
        let mut loaded = self
            .headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD);
        let flags = loaded
            .find(|header| self.addresses_of(header).contains(&address))?
            .p_flags;

        // The loader closes the whole pages of this part to writing, once it has filled them in.
        let page_of = |address: u64| arch::round_down_to_page(address as usize);
        let is_closed = |part: Range<u64>| {
            (page_of(part.start)..page_of(part.end)).contains(&(address as usize))
        };
        let is_writable =
            flags & libc::PF_W != 0 && !self.segments(libc::PT_GNU_RELRO).any(is_closed);

        let mut protection = libc::PROT_READ;
        if is_writable {
            protection |= libc::PROT_WRITE;
        }
        if flags & libc::PF_X != 0 {
            protection |= libc::PROT_EXEC;
        }
        Some(protection)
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
    pub(super) fn loaded_segment_at(self, address: u64) -> Option<&'static [u8]> {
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
