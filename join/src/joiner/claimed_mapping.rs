//! Hands out the pages that a census has found in one mapping, and says how many can have been used.

use super::ranges::span;
use memprof_trace::joined::{BytesByNode, UsedBytes};
use memprof_trace::sample::{Census, MappingCensus, Probe};
use memprof_trace::{NodeId, OriginId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The bytes that processes have used of pages that are counted in another, by their mapping's
/// start. A forked child has its parent's pages at the same addresses.
#[derive(Default)]
pub struct BorrowedUse(FxHashMap<u64, u64>);

impl BorrowedUse {
    pub fn of(census: &Census) -> BorrowedUse {
        let mut borrowed = BorrowedUse::default();
        for mapping in census.processes.iter().flat_map(|(_, mappings)| mappings) {
            if let Some(used_bytes) = mapping.used_bytes {
                let beyond_its_own = used_bytes.saturating_sub(bytes_of_probes(mapping).sum());
                let total = borrowed.0.entry(mapping.range.start).or_default();
                *total = total.saturating_add(beyond_its_own);
            }
        }
        borrowed
    }

    fn at(&self, start: u64) -> u64 {
        self.0.get(&start).copied().unwrap_or(0)
    }
}

/// Whether the bytes that an object claims are left for the layers around it to claim too.
#[derive(Clone, Copy, PartialEq)]
pub enum Taking {
    Whole,
    Shared,
}

/// One mapping while its pages are being claimed.
pub struct ClaimedMapping<'a> {
    pub census: &'a MappingCensus,
    /// The bytes of each probe's stretch that no object has taken.
    unclaimed: Vec<u64>,
    resident_bytes: u64,
    /// How many of those were used, by this process or by others.
    pub used: UsedBytes,
    pub by_origin: FxHashMap<OriginId, BytesByNode>,
}

impl<'a> ClaimedMapping<'a> {
    pub fn new(census: &'a MappingCensus, borrowed: &BorrowedUse) -> ClaimedMapping<'a> {
        let unclaimed: Vec<u64> = bytes_of_probes(census).collect();
        let resident_bytes = unclaimed.iter().sum();
        let own_use = census.used_bytes.unwrap_or(0);
        let all_use = own_use.saturating_add(borrowed.at(census.range.start));
        ClaimedMapping {
            census,
            unclaimed,
            resident_bytes,
            used: UsedBytes {
                at_least: own_use.min(resident_bytes),
                at_most: all_use.min(resident_bytes),
            },
            by_origin: FxHashMap::default(),
        }
    }

    /// Returns the bytes that no object has taken.
    pub fn unclaimed_bytes(&self) -> u64 {
        self.unclaimed.iter().sum()
    }

    /// Shows `visit` each unclaimed part of `range` that has a page, with the page's node.
    pub fn claim(
        &mut self,
        range: &Range<u64>,
        taking: Taking,
        mut visit: impl FnMut(Range<u64>, Option<NodeId>),
    ) {
        let offset = range.start.saturating_sub(self.census.range.start);
        let first = offset / self.census.probe_bytes.max(1);
        for position in first as usize..self.unclaimed.len() {
            let stretch = stretch_of(self.census, position);
            if stretch.start >= range.end {
                break;
            }
            let start = stretch.start.max(range.start);
            let overlap = stretch.end.min(range.end).saturating_sub(start);
            let bytes = overlap.min(self.unclaimed[position]);
            if bytes == 0 {
                continue;
            }
            if taking == Taking::Whole {
                self.unclaimed[position] -= bytes;
            }
            visit(
                span(start, bytes),
                Probe(self.census.probes[position]).node(),
            );
        }
    }

    /// Returns how many of `bytes` of its pages can have been used.
    pub fn used_part(&self, bytes: u64) -> UsedBytes {
        self.used.of_part(bytes, self.resident_bytes)
    }
}

/// Returns the resident bytes that each probe stands for.
fn bytes_of_probes(census: &MappingCensus) -> impl Iterator<Item = u64> {
    let probes = census.probes.iter().enumerate();
    probes.map(|(position, &probe)| {
        let stretch = stretch_of(census, position);
        match Probe(probe) {
            Probe::ABSENT => 0,
            _ => stretch.end - stretch.start,
        }
    })
}

/// Returns the addresses that a probe stands for.
fn stretch_of(census: &MappingCensus, position: usize) -> Range<u64> {
    let boundary = |position: u64| {
        let offset = position.saturating_mul(census.probe_bytes);
        let address = census.range.start.saturating_add(offset);
        address.min(census.range.end)
    };
    boundary(position as u64)..boundary(position as u64 + 1)
}

/// Tells whether a census has found any page in `range`. The mappings are in order of address.
pub fn has_any_page(mappings: &[&MappingCensus], range: Range<u64>) -> bool {
    let first = mappings.partition_point(|mapping| mapping.range.end <= range.start);
    let from_first = mappings[first..].iter();
    from_first
        .take_while(|mapping| mapping.range.start < range.end)
        .any(|mapping| {
            let probe_at = |address: u64| {
                let offset = address.saturating_sub(mapping.range.start);
                (offset / mapping.probe_bytes.max(1)) as usize
            };
            let up_to_end = mapping
                .probes
                .iter()
                .take(probe_at(range.end - 1).saturating_add(1));
            let mut probes = up_to_end.skip(probe_at(range.start));
            probes.any(|&probe| Probe(probe) != Probe::ABSENT)
        })
}
