//! Describes a new mapping as far as a plan cares, and readies the pages that it has already.
//!
//! A policy does not decide where a file's pages are cached, and the kernel moves only pages that
//! the process has touched. So those that are in memory are mapped first.

use super::rules::ActiveRule;
use crate::runtime::arch::{HUGE_PAGE_BYTES, PAGE_BYTES};
use crate::runtime::sys;
use core::ffi::c_int;
use core::ops::Range;
use memprof_plan::compiled::CompiledSubject;
use memprof_plan::file_pattern;

/// A mapping of a file on disk is read in whole if the machine has this many times its size.
const SMALL_FILE_RATIO: usize = 4;

/// These are the sizes of the huge pages that can be reserved.
const RESERVED_PAGE_SIZES: [usize; 2] = [HUGE_PAGE_BYTES, 1 << 30];

const PAGES_ASKED_AT_A_TIME: usize = 512;

/// What the program has mapped.
#[derive(Clone, Copy)]
pub enum MappedMemory<'a> {
    /// It is new memory, and these are the flags of its `mmap`.
    Anonymous(c_int),
    /// It is a System V segment.
    SystemV,
    /// It is a regular file.
    File {
        path: &'a [u8],
        descriptor: c_int,
        /// It is private and writable, so a page that is written becomes the process's own.
        copies_on_write: bool,
    },
}

impl MappedMemory<'_> {
    /// Tells whether a rule is for memory of this sort, whatever its size and its site.
    pub fn suits(self, rule: &ActiveRule) -> bool {
        match (rule.spec.subject, self) {
            (CompiledSubject::Blocks, MappedMemory::Anonymous(_) | MappedMemory::SystemV)
            | (CompiledSubject::SystemV, MappedMemory::SystemV) => true,
            (CompiledSubject::SharedAnonymous, MappedMemory::Anonymous(_)) => !self.is_private(),
            (CompiledSubject::Files(pattern), MappedMemory::File { path, .. }) => {
                file_pattern::matches(pattern, path)
            }
            _ => false,
        }
    }

    /// Tells whether what is written to it stays in this process.
    pub fn is_private(self) -> bool {
        match self {
            MappedMemory::Anonymous(flags) => flags & libc::MAP_SHARED == 0,
            MappedMemory::SystemV => false,
            MappedMemory::File {
                copies_on_write, ..
            } => copies_on_write,
        }
    }

    /// Returns the size of the pages of this mapping, which has just been made at `start`.
    pub fn page_bytes(self, start: usize) -> usize {
        if matches!(self, MappedMemory::Anonymous(flags) if flags & libc::MAP_HUGETLB == 0) {
            return PAGE_BYTES;
        }
        let mut sizes = [PAGE_BYTES].into_iter().chain(RESERVED_PAGE_SIZES);
        let fits = |&bytes: &usize| start.is_multiple_of(bytes) && can_be_cut(start, bytes);
        sizes.find(fits).unwrap_or(PAGE_BYTES)
    }

    /// Maps those of its pages that exist, so that they can be moved.
    pub fn map_existing(self, pages: &Range<usize>) {
        match self {
            MappedMemory::Anonymous(_) => {}
            // What is read in later would not be placed.
            MappedMemory::File { descriptor, .. }
                if !sys::is_file_in_memory(descriptor)
                    && pages.len() <= sys::machine_memory_bytes() / SMALL_FILE_RATIO =>
            {
                map_for_reading(pages.start, pages.len());
            }
            MappedMemory::File { descriptor, .. } if !sys::tells_cached_pages(descriptor) => {}
            MappedMemory::File { .. } | MappedMemory::SystemV => map_resident(pages),
        }
    }

    /// Placing may have copied the first page of this new mapping, at `start`. The copy is dropped,
    /// so that the program still sees what others write to the file.
    pub fn drop_copy_of_first_page(self, start: usize) {
        if self.is_private() && matches!(self, MappedMemory::File { .. }) {
            // The kernel refuses for locked memory. The copy then stays, which POSIX allows.
            // SAFETY: the program has yet to write there, so the page is read from the file again.
            _ = unsafe { sys::advise(start, PAGE_BYTES, libc::MADV_DONTNEED) };
        }
    }
}

/// Advice on a part of a mapping cuts it there, which the kernel refuses inside a reserved huge
/// page.
fn can_be_cut(start: usize, bytes: usize) -> bool {
    // SAFETY: this advice changes no contents, and a new mapping has had no other.
    unsafe {
        sys::advise(start, bytes, libc::MADV_RANDOM).is_ok()
            && sys::advise(start, bytes, libc::MADV_NORMAL).is_ok()
    }
}

#[inline(never)]
fn map_resident(pages: &Range<usize>) {
    let mut buffer = [0; PAGES_ASKED_AT_A_TIME];
    for start in pages.clone().step_by(PAGES_ASKED_AT_A_TIME * PAGE_BYTES) {
        let count = ((pages.end - start) / PAGE_BYTES).min(PAGES_ASKED_AT_A_TIME);
        let flags = buffer.get_mut(..count).unwrap_or_default();
        if sys::find_resident(start, flags).is_err() {
            return;
        }

        let mut address = start;
        for run in flags.chunk_by(|left, right| left == right) {
            if run.first() == Some(&1) {
                map_for_reading(address, run.len() * PAGE_BYTES);
            }
            address += run.len() * PAGE_BYTES;
        }
    }
}

fn map_for_reading(start: usize, length: usize) {
    // SAFETY: it changes no contents.
    let mapped = unsafe { sys::advise(start, length, libc::MADV_POPULATE_READ) };
    // Before Linux 5.14, the kernel has to be made to read each page. One that cannot be read
    // merely stays where it is.
    if mapped == Err(sys::Errno(libc::EINVAL)) {
        for page in (start..start + length).step_by(PAGE_BYTES) {
            if !sys::is_readable(page as u64) {
                break;
            }
        }
    }
}
