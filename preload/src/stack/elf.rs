//! Reads a loaded ELF file's program headers where they lie in memory.

use crate::sys;
use core::ops::Range;
use libc::{Elf64_Ehdr, Elf64_Phdr};
use memprof_unwind::UnwindTables;

#[derive(Clone, Copy)]
pub struct Image {
    pub bias: u64,
    headers: &'static [Elf64_Phdr],
}

impl Image {
    pub fn of_program(bias: u64) -> Image {
        // SAFETY: the kernel or the loader has put the program's headers there for good.
        let headers = unsafe {
            core::slice::from_raw_parts(
                libc::getauxval(libc::AT_PHDR) as *const _,
                libc::getauxval(libc::AT_PHNUM) as usize,
            )
        };
        Image { bias, headers }
    }

    /// A library is linked at address 0, so its ELF header lies at its bias.
    pub fn of_library(bias: u64) -> Option<Image> {
        if !bias.is_multiple_of(sys::PAGE as u64) || !sys::is_readable(bias) {
            return None;
        }
        // SAFETY: the page is readable.
        let header = unsafe { &*(bias as *const Elf64_Ehdr) };
        let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
        let fits = offset.is_multiple_of(8)
            && offset.saturating_add(count * size_of::<Elf64_Phdr>()) <= sys::PAGE;
        (header.e_ident.starts_with(b"\x7fELF") && fits).then(|| {
            // SAFETY: the headers are inside that same page.
            let headers =
                unsafe { core::slice::from_raw_parts((bias as usize + offset) as *const _, count) };
            Image { bias, headers }
        })
    }

    fn segments(self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(move |header| {
                let start = self.bias.wrapping_add(header.p_vaddr);
                start..start.wrapping_add(header.p_memsz)
            })
    }

    pub fn extent(self) -> Range<u64> {
        let whole = self
            .segments(libc::PT_LOAD)
            .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        whole.unwrap_or(0..0)
    }

    pub fn is_read_only(self, address: u64) -> bool {
        let mut loaded = self
            .headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags == libc::PF_R);
        loaded.any(|header| {
            address.wrapping_sub(self.bias).wrapping_sub(header.p_vaddr) < header.p_memsz
        })
    }

    pub fn thread_local_bytes(self) -> u64 {
        self.segments(libc::PT_TLS)
            .map(|segment| (segment.end - segment.start).next_multiple_of(64))
            .sum()
    }

    /// The start and the bytes of the loaded segment that holds `address`.
    fn segment_around(self, address: u64) -> Option<(u64, &'static [u8])> {
        let segment = self
            .segments(libc::PT_LOAD)
            .find(|segment| segment.contains(&address))?;
        // SAFETY: a segment with tables or notes in it is readable, and stays mapped while its code is on our stack.
        let bytes = unsafe {
            core::slice::from_raw_parts(
                segment.start as *const u8,
                (segment.end - segment.start) as usize,
            )
        };
        Some((segment.start, bytes))
    }

    pub fn tables(self) -> Option<UnwindTables<'static>> {
        let header_address = self.segments(libc::PT_GNU_EH_FRAME).next()?.start;
        let (segment_address, segment) = self.segment_around(header_address)?;
        Some(UnwindTables {
            segment,
            segment_address,
            header_address,
        })
    }

    pub fn build_id(self) -> &'static [u8] {
        let in_segment = |notes: Range<u64>| {
            let (start, bytes) = self.segment_around(notes.start)?;
            find_build_id(
                bytes
                    .get((notes.start - start) as usize..notes.end.wrapping_sub(start) as usize)?,
            )
        };
        self.segments(libc::PT_NOTE)
            .find_map(in_segment)
            .unwrap_or_default()
    }
}

fn find_build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_bytes, value_bytes, kind) = (word(0)?, word(4)?, word(8)?);
        let value = 12 + name_bytes.next_multiple_of(4);
        if kind == NT_GNU_BUILD_ID && notes.get(12..value)? == b"GNU\0" {
            return notes.get(value..value + value_bytes.min(64));
        }
        notes = notes.get(value + value_bytes.next_multiple_of(4)..)?;
    }
}
