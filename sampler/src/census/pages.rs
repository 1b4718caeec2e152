//! Finds which of a process's pages exist, and asks for their nodes.
//!
//! A very large mapping is cut into *cells*, and only a *window* of consecutive pages is looked at
//! in each.

use crate::pagemap::{PageEntry, PageMap, SeenPages};
use crate::{ProcessMapping, sys};
use memprof_trace::sample::{MappingCensus, Probe};
use memprof_trace::{Address, NodeId, Pid};
use std::io;

const PAGES_IN_A_WINDOW: u64 = 16;

/// A mapping of up to this many pages is counted exactly, unless the process has very many.
const MOST_PROBES_OF_A_MAPPING: u64 = 1 << 16;
const FEWEST_PROBES_OF_A_MAPPING: u64 = 1 << 8;
const MOST_PROBES_OF_A_PROCESS: u64 = 1 << 22;

/// The kernel is asked for the nodes of this many pages at a time.
const PAGES_IN_A_QUESTION: usize = 4096;

/// Counts the pages of one census, each once.
pub struct PageCounter {
    only_node: Option<NodeId>,
    page_bytes: u64,
    counted: SeenPages,
}

impl PageCounter {
    /// `only_node` is that of every page, if the machine has only one.
    pub fn new(only_node: Option<NodeId>) -> PageCounter {
        PageCounter {
            only_node,
            page_bytes: sys::page_size().bytes(),
            counted: SeenPages::default(),
        }
    }

    /// Describes each of some mappings. One that has no pages gets no probes.
    pub fn count(
        &mut self,
        pid: Pid,
        mappings: &[&ProcessMapping],
    ) -> io::Result<Vec<MappingCensus>> {
        let pagemap = PageMap::open(pid)?;
        let most_probes = self.most_probes_of_each(mappings);

        let mut counted = Vec::new();
        for mapping in mappings {
            let pages_in_a_probe = self.pages_of(mapping).div_ceil(most_probes).max(1);
            // A mapping that the kernel has in every process lies beyond the end of the file.
            let Ok(entries) = self.read_entries(&pagemap, mapping, pages_in_a_probe) else {
                continue;
            };
            let probe_bytes = pages_in_a_probe * self.page_bytes;
            counted.push(MappingCensus {
                range: mapping.range.clone(),
                probe_bytes,
                probes: self.probes(pid, mapping, &entries, probe_bytes),
                is_read_only: !mapping.is_writable,
                used_bytes: None,
                policy: None,
            });
        }
        Ok(counted)
    }

    fn pages_of(&self, mapping: &ProcessMapping) -> u64 {
        (mapping.range.end - mapping.range.start) / self.page_bytes
    }

    fn most_probes_of_each(&self, mappings: &[&ProcessMapping]) -> u64 {
        let total_with = |most: u64| -> u64 {
            let pages = mappings.iter().map(|mapping| self.pages_of(mapping));
            pages.map(|pages| pages.min(most)).sum()
        };
        let mut most = MOST_PROBES_OF_A_MAPPING;
        while most > FEWEST_PROBES_OF_A_MAPPING && total_with(most) > MOST_PROBES_OF_A_PROCESS {
            most /= 2;
        }
        most
    }

    /// Returns the entry of each probe's page.
    fn read_entries(
        &self,
        pagemap: &PageMap,
        mapping: &ProcessMapping,
        pages_in_a_probe: u64,
    ) -> io::Result<Vec<PageEntry>> {
        let pages = self.pages_of(mapping);

        let cell_pages = match pages_in_a_probe {
            1 => pages.max(1),
            _ => pages_in_a_probe * PAGES_IN_A_WINDOW,
        };

        // Every process chooses the same windows in a file that they have mapped alike.
        let mut random = fastrand::Rng::with_seed(0);
        let mut entries = Vec::new();

        for cell_start in (0..pages).step_by(cell_pages as usize) {
            let length = cell_pages.min(pages - cell_start);
            let window_pages = length.div_ceil(pages_in_a_probe);
            let window_start = cell_start + random.u64(..length / window_pages) * window_pages;

            let start = mapping.range.start + window_start * self.page_bytes;
            entries.extend(pagemap.entries(start..start + window_pages * self.page_bytes)?);
        }
        Ok(entries)
    }

    fn probes(
        &mut self,
        pid: Pid,
        mapping: &ProcessMapping,
        entries: &[PageEntry],
        probe_bytes: u64,
    ) -> Vec<u8> {
        let mut probes = vec![Probe::ABSENT.0; entries.len()];
        let mut to_ask = Vec::new();
        for (index, &entry) in entries.iter().enumerate() {
            let start = mapping.range.start + index as u64 * probe_bytes;
            let stretch = start..mapping.range.end.min(start + probe_bytes);
            if !entry.is_present() || !self.counted.insert(mapping, entry, stretch) {
                continue;
            }
            // Memory that has only been read is the kernel's one page of zeros, which looks the
            // same here as a page that a fork has shared.
            let may_be_zeros = !entry.is_of_a_file() && !entry.is_mapped_once();
            probes[index] = self.only_node.map_or(Probe::SOMEWHERE, Probe::on).0;
            if self.only_node.is_none() || may_be_zeros {
                to_ask.push(index);
            }
        }

        for indexes in to_ask.chunks(PAGES_IN_A_QUESTION) {
            let addresses: Vec<Address> = indexes
                .iter()
                .map(|&index| entries[index].address)
                .collect();
            // Where the call is forbidden, the recording has a warning of that already.
            let Ok(nodes) = sys::memory::page_nodes(pid.0, &addresses) else {
                break;
            };
            for (&index, node) in indexes.iter().zip(nodes) {
                let is_the_processs_own = entries[index].is_mapped_once();
                match node {
                    Some(node) => probes[index] = Probe::on(node).0,
                    // Older kernels do not answer for a page that the balancer is watching.
                    None if is_the_processs_own => {}
                    None => probes[index] = Probe::ABSENT.0,
                }
            }
        }

        if probes.iter().all(|&probe| probe == Probe::ABSENT.0) {
            probes.clear();
        }
        probes
    }
}
