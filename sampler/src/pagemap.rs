//! Reads `/proc/PID/pagemap`, which says whether each page of a process exists.
//!
//! Reading it neither holds the process up nor brings a page in, and needs no privilege.

use crate::{ProcessMapping, sys, sysfs};
use memprof_trace::{Address, Pid};
use rangemap::RangeSet;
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

/// Tells whether `MADV_GUARD_INSTALL` has made a page of a process inaccessible.
pub(crate) fn is_guard_page(pid: Pid, page: Address) -> bool {
    const IS_GUARD: u64 = 1 << 58;
    const IS_SWAPPED: u64 = 1 << 62;

    let range = page.0..page.0.saturating_add(sys::page_size().bytes());
    let entries = PageMap::open(pid).and_then(|map| map.entries(range));
    let Ok([entry]) = entries.as_deref() else {
        return false;
    };
    // Before Linux 6.15, such a page only looks swapped out.
    let has_none_swapped = || {
        let status = sysfs::text(format!("/proc/{pid}/status")).unwrap_or_default();
        sysfs::number_after(&status, "\nVmSwap:") == Some(0)
    };
    entry.bits & IS_GUARD != 0 || (entry.bits & IS_SWAPPED != 0 && has_none_swapped())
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
    /// `seen`, and adds them to that.
    pub fn unseen_pages(
        &self,
        mapping: &ProcessMapping,
        range: Range<u64>,
        seen: &mut SeenPages,
    ) -> Vec<Address> {
        // Hundreds of processes may have the same segment.
        if mapping.is_shared && seen.has_all_of_file(mapping, &range) {
            return Vec::new();
        }
        // This fails for a process that has gone, and for a mapping that the kernel has in every
        // one.
        let mut entries = self.entries(range).unwrap_or_default();
        let page_bytes = sys::page_size().bytes();
        entries.retain(|&entry| {
            let page = entry.address.0..entry.address.0 + page_bytes;
            entry.is_present() && (!entry.is_of_a_file() || seen.insert(mapping, entry, page))
        });
        entries.into_iter().map(|entry| entry.address).collect()
    }
}

/// A set of the pages that several processes can have, whichever process has shown them.
#[derive(Default)]
pub struct SeenPages {
    /// The offsets in each file or shared segment, by its device and inode.
    of_files: FxHashMap<(u64, u64), RangeSet<u64>>,
    /// The addresses of private pages that a fork has shared, which are the same in the child.
    inherited: RangeSet<u64>,
}

impl SeenPages {
    /// Adds the addresses that a page's entry stands for, and tells whether they are new.
    pub(crate) fn insert(
        &mut self,
        mapping: &ProcessMapping,
        entry: PageEntry,
        addresses: Range<u64>,
    ) -> bool {
        let (seen, range) = if entry.is_of_a_file() {
            let of_file = self.of_files.entry(file_of(mapping)).or_default();
            (of_file, offsets_in_file(mapping, &addresses))
        } else if entry.is_mapped_once() {
            return true;
        } else {
            (&mut self.inherited, addresses)
        };

        let is_new = !range.is_empty() && !seen.contains(&range.start);
        if is_new {
            seen.insert(range);
        }
        is_new
    }

    fn has_all_of_file(&self, mapping: &ProcessMapping, addresses: &Range<u64>) -> bool {
        let offsets = offsets_in_file(mapping, addresses);
        let of_file = self.of_files.get(&file_of(mapping));
        of_file.is_some_and(|seen| seen.gaps(&offsets).next().is_none())
    }
}

fn file_of(mapping: &ProcessMapping) -> (u64, u64) {
    (mapping.file_device(), mapping.inode)
}

fn offsets_in_file(mapping: &ProcessMapping, addresses: &Range<u64>) -> Range<u64> {
    let offset_of = |address: u64| {
        let in_mapping = address - mapping.range.start;
        mapping.file_offset.saturating_add(in_mapping)
    };
    offset_of(addresses.start)..offset_of(addresses.end)
}
