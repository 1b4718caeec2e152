//! One process's address space and allocation totals in a format 1 checkpoint, frozen.
//!
//! Maps are read as the lists of pairs that postcard stores them as. A field whose name starts with
//! an underscore is an index or a sum, which the join rebuilds.

use super::convert::stored_struct;
use super::joined::{PlacingFaultV1, SiteActivityV1};
use crate::joined::SiteActivity;
use crate::snapshot::{
    HeapSnapshot, KernelMapping, LiveBlock, MemorySnapshot, PlacedModule, RangeEntry, SiteSnapshot,
};
use crate::{ModuleId, OriginId, ThreadId, Time};
use serde::Deserialize;
use std::ops::Range;

#[derive(Deserialize)]
pub struct InheritanceV1 {
    pub space: SpaceV1,
    pub ledger: LedgerV1,
    pub command: Vec<String>,
    pub executable: Option<ModuleId>,
    pub has_own_allocator: bool,
}

impl From<InheritanceV1> for MemorySnapshot {
    fn from(memory: InheritanceV1) -> MemorySnapshot {
        let space = memory.space;
        MemorySnapshot {
            command: memory.command,
            executable: memory.executable,
            has_own_allocator: memory.has_own_allocator,
            sites: memory.ledger.into_sites(),
            heap_blocks: space.heap.into_list().into_iter().collect(),
            pool_objects: space.pool_objects.into_list().into_iter().collect(),
            overlays: regions(space.overlays),
            mappings: regions(space.mappings),
            modules: range_entries(space.modules),
            kernel_mappings: range_entries(space.kernel_mappings),
            placing_faults: range_entries(space.placing_faults),
            ..MemorySnapshot::default()
        }
    }
}

#[derive(Deserialize)]
pub struct SpaceV1 {
    pool_objects: BlocksV1,
    overlays: RegionsV1,
    heap: BlocksV1,
    modules: Vec<(Range<u64>, PlacedModuleV1)>,
    mappings: RegionsV1,
    kernel_mappings: Vec<(Range<u64>, KernelMappingV1)>,
    placing_faults: Vec<(Range<u64>, PlacingFaultV1)>,
}

fn range_entries<Stored: Into<Today>, Today>(
    entries: Vec<(Range<u64>, Stored)>,
) -> Vec<RangeEntry<Today>> {
    let convert = |(range, value): (_, Stored)| RangeEntry {
        range,
        value: value.into(),
    };
    entries.into_iter().map(convert).collect()
}

/// Each is what is left of a mapping, the address at which the whole began, and the whole.
pub type RegionsV1 = Vec<(Range<u64>, u64, BlockV1)>;

pub fn regions(regions: RegionsV1) -> Vec<RangeEntry<LiveBlock>> {
    let convert = |(range, start, block): (_, _, BlockV1)| RangeEntry {
        range,
        value: block.starting_at(start),
    };
    regions.into_iter().map(convert).collect()
}

#[derive(Deserialize)]
struct BlocksV1 {
    shards: [Vec<(u64, BlockV1)>; 16],
    _ordered_starts: Vec<u64>,
}

impl BlocksV1 {
    fn into_list(self) -> Vec<LiveBlock> {
        let blocks = self.shards.into_iter().flatten();
        blocks
            .map(|(start, block)| block.starting_at(start))
            .collect()
    }
}

#[derive(Deserialize)]
pub struct BlockV1 {
    size: u64,
    born: Time,
    site: u32,
}

impl BlockV1 {
    pub fn starting_at(self, start: u64) -> LiveBlock {
        LiveBlock {
            start,
            size: self.size,
            born: self.born,
            site: self.site,
        }
    }
}

stored_struct!(PlacedModuleV1 => PlacedModule {
    id: ModuleId,
    origin: OriginId,
    bias: u64,
    is_profiler: bool,
});

stored_struct!(KernelMappingV1 => KernelMapping {
    origin: OriginId,
    start: u64,
    end: u64,
    may_be_arena: bool,
});

#[derive(Deserialize)]
pub struct LedgerV1 {
    sites: Vec<SiteV1>,
    _index: Vec<(OriginId, ThreadId, u32)>,
    _active_sites: Vec<u32>,
    _heap_bytes: u64,
    highest_lately: u64,
    peak_bytes: u64,
    /// How many times the heap had reached a new peak.
    peak_number: u64,
    peak_time: Time,
}

#[derive(Deserialize)]
struct SiteV1 {
    activity: SiteActivityV1,
    is_active: bool,
    is_heap: bool,
    is_inherited: bool,
    live_bytes: u64,
    /// The peak for which `bytes_at_peak` holds. If there was a later one, the site has not changed
    /// since that.
    peak_number: u64,
    bytes_at_peak: u64,
}

impl LedgerV1 {
    pub fn heap_snapshot(&self) -> HeapSnapshot {
        HeapSnapshot {
            highest_lately: self.highest_lately,
            peak_bytes: self.peak_bytes,
            peak_time: self.peak_time,
        }
    }

    fn into_sites(self) -> Vec<SiteSnapshot> {
        let mut sites = Vec::new();
        for site in self.sites {
            let activity = SiteActivity::from(site.activity);
            let bytes_at_peak = if site.peak_number == self.peak_number {
                site.bytes_at_peak
            } else {
                site.live_bytes
            };
            sites.push(SiteSnapshot {
                origin: activity.origin,
                thread: activity.thread,
                is_heap: site.is_heap,
                is_inherited: site.is_inherited,
                live_bytes: site.live_bytes,
                bytes_at_peak,
                unreported: site.is_active.then_some(activity),
                ..SiteSnapshot::default()
            });
        }
        sites
    }
}
