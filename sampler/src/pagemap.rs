//! Reads `/proc/PID/pagemap`, which says whether each page of a process exists.
//!
//! Reading it neither holds the process up nor brings a page in, and needs no privilege.

use crate::{ProcessMapping, sys};
use memprof_trace::{Address, Pid};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const ENTRY_BYTES: usize = size_of::<u64>();

/// What the kernel says of one page.
#[derive(Clone, Copy)]
pub(crate) struct PageEntry {
    pub address: Address,
    bits: u64,
}

impl PageEntry {
    pub fn is_present(self) -> bool {
        self.bits & 1 << 63 != 0
    }

    /// Shared memory counts as a file.
    pub fn is_of_a_file(self) -> bool {
        self.bits & 1 << 61 != 0
    }

    pub fn is_mapped_once(self) -> bool {
        self.bits & 1 << 56 != 0
    }
}

/// The open file of one process.
pub struct PageMap(File);

impl PageMap {
    /// Fails if the process has gone, or may not be looked into.
    pub fn open(pid: Pid) -> io::Result<PageMap> {
        File::open(format!("/proc/{pid}/pagemap")).map(PageMap)
    }

    /// Returns the entry of each page in a range of whole pages.
    pub(crate) fn entries(&self, range: Range<u64>) -> io::Result<Vec<PageEntry>> {
        let page_bytes = sys::page_size().bytes();
        let mut buffer = vec![0; ((range.end - range.start) / page_bytes) as usize * ENTRY_BYTES];
        self.0
            .read_exact_at(&mut buffer, range.start / page_bytes * ENTRY_BYTES as u64)?;

        let (words, _) = buffer.as_chunks::<ENTRY_BYTES>();
        let addresses = range.step_by(page_bytes as usize).map(Address);
        let entry = |(address, &word)| PageEntry {
            address,
            bits: u64::from_ne_bytes(word),
        };
        Ok(addresses.zip(words).map(entry).collect())
    }

    /// Returns the pages that exist in a part of a mapping, but for those of files that are in
    /// `seen`.
    pub fn unseen_pages(
        &self,
        mapping: &ProcessMapping,
        range: Range<u64>,
        seen: &mut FilePages,
    ) -> Vec<Address> {
        // This fails for a process that has gone, and for a mapping that the kernel has in every
        // one.
        let mut entries = self.entries(range).unwrap_or_default();
        entries.retain(|&entry| entry.is_present() && seen.insert(mapping, entry));
        entries.into_iter().map(|entry| entry.address).collect()
    }
}

/// Sixty-four consecutive pages of one file.
#[derive(PartialEq, Eq, Hash)]
struct FileStretch {
    device: u64,
    inode: u64,
    number: u64,
}

/// A set of pages of files and of shared memory, whichever process has them.
pub struct FilePages {
    page_bytes: u64,
    bits: FxHashMap<FileStretch, u64>,
}

impl Default for FilePages {
    fn default() -> FilePages {
        FilePages {
            page_bytes: sys::page_size().bytes(),
            bits: FxHashMap::default(),
        }
    }
}

impl FilePages {
    /// Adds a page, and tells whether it is new. One that is no file's always is.
    pub(crate) fn insert(&mut self, mapping: &ProcessMapping, entry: PageEntry) -> bool {
        if !entry.is_of_a_file() {
            return true;
        }
        let page =
            (mapping.file_offset + (entry.address.0 - mapping.range.start)) / self.page_bytes;
        let stretch = FileStretch {
            device: mapping.file_device(),
            inode: mapping.inode,
            number: page / u64::from(u64::BITS),
        };
        let bit = 1 << (page % u64::from(u64::BITS));
        let bits = self.bits.entry(stretch).or_default();
        let is_new = *bits & bit == 0;
        *bits |= bit;
        is_new
    }
}
