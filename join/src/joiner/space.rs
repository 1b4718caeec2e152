//! One process's memory, as layers from the innermost kind of object to the outermost.

use super::blocks::{Block, Blocks};
use super::catalog::Catalog;
use super::ledger::Ledger;
use memprof_trace::joined::{CodeLocation, JoinedInstance, OriginKind, PlacingFault};
use memprof_trace::log::TRUNCATED_FRAME;
use memprof_trace::sample::LoadedModule;
use memprof_trace::{Address, ModuleId, OriginId, PAGE_SIZE, StackId, Time};
use rangemap::RangeMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const PAGES_IN_A_HUGE_PAGE: u64 = 512;

/// A mapping, or what is left of it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    pub block: Block,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacedModule {
    pub id: ModuleId,
    origin: OriginId,
    bias: u64,
    is_profiler: bool,
}

/// Memory of which only the kernel has spoken.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelMapping {
    pub origin: OriginId,
    pub start: u64,
    pub end: u64,
    /// It is anonymous, so if we saw no call to map it, the allocator made one.
    pub may_be_arena: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Space {
    pub pool_objects: Blocks,
    /// Named ranges, thread stacks and thread-local variables, any of which may lie inside a heap block.
    pub overlays: Ranges<Region>,
    pub heap: Blocks,
    pub modules: Ranges<PlacedModule>,
    pub mappings: Ranges<Region>,
    pub kernel_mappings: Ranges<KernelMapping>,
    /// By page number.
    pub first_touches: Ranges<PlacingFault>,
}

/// A `RangeMap` that takes empty ranges in its stride, even from a damaged checkpoint.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(Range<u64>, V)>", into = "Vec<(Range<u64>, V)>")]
pub struct Ranges<V: Clone + Eq>(RangeMap<u64, V>);

impl<V: Clone + Eq> Default for Ranges<V> {
    fn default() -> Self {
        Ranges(RangeMap::new())
    }
}

impl<V: Clone + Eq> From<Vec<(Range<u64>, V)>> for Ranges<V> {
    fn from(entries: Vec<(Range<u64>, V)>) -> Self {
        Ranges(
            entries
                .into_iter()
                .filter(|(range, _)| !range.is_empty())
                .collect(),
        )
    }
}

impl<V: Clone + Eq> From<Ranges<V>> for Vec<(Range<u64>, V)> {
    fn from(ranges: Ranges<V>) -> Self {
        ranges.0.into_iter().collect()
    }
}

impl<V: Copy + Eq> Ranges<V> {
    pub fn insert(&mut self, range: Range<u64>, value: V) {
        if !range.is_empty() {
            self.0.insert(range, value);
        }
    }

    /// Returns the parts that it removed.
    pub fn remove(&mut self, range: Range<u64>) -> Vec<(Range<u64>, V)> {
        let clip = |(held, value): (&Range<u64>, &V)| {
            (held.start.max(range.start)..held.end.min(range.end), *value)
        };
        let removed: Vec<_> = if range.is_empty() {
            Vec::new()
        } else {
            self.0.overlapping(&range).map(clip).collect()
        };
        if !removed.is_empty() {
            self.0.remove(range);
        }
        removed
    }

    pub fn get(&self, address: u64) -> Option<V> {
        self.0.get(&address).copied()
    }

    pub fn range_at(&self, address: u64) -> Option<Range<u64>> {
        self.0
            .get_key_value(&address)
            .map(|(range, _)| range.clone())
    }

    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (&Range<u64>, &V)> {
        self.0.overlapping(range)
    }
}

pub fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

pub fn pages(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE)
}

pub enum Holder {
    Object(JoinedInstance),
    /// Anonymous memory that is in no object that the library reported.
    Untracked(JoinedInstance),
}

impl Space {
    pub fn load(&mut self, loaded: LoadedModule, catalog: &mut Catalog) -> ModuleId {
        let is_profiler = loaded
            .module
            .path
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with("libmemprof"));
        let id = catalog.module(loaded.module);
        let origin = catalog.origin(OriginKind::Module(id), StackId::default(), "");
        self.modules.insert(
            loaded.start.0..loaded.end.0,
            PlacedModule {
                id,
                origin,
                bias: loaded.bias,
                is_profiler,
            },
        );
        id
    }

    pub fn is_profiler(&self, address: u64) -> bool {
        self.modules
            .get(address)
            .is_some_and(|module| module.is_profiler)
    }

    /// Adds a frame below `caller`, unless it is the profiler's own.
    pub fn deepen(
        &self,
        caller: StackId,
        address: u64,
        is_return_address: bool,
        catalog: &mut Catalog,
    ) -> StackId {
        let instruction = address.wrapping_sub(is_return_address.into());
        let location = match self.modules.get(instruction) {
            Some(module) if module.is_profiler => return caller,
            Some(module) => CodeLocation::Module(module.id, instruction.wrapping_sub(module.bias)),
            None if address == TRUNCATED_FRAME => CodeLocation::Truncated,
            None => CodeLocation::Anonymous,
        };
        catalog.stack(caller, location)
    }

    /// `frames` is an instruction and then return addresses.
    pub fn stack(&self, frames: &[u64], catalog: &mut Catalog) -> StackId {
        frames
            .iter()
            .enumerate()
            .rev()
            .fold(StackId::default(), |caller, (depth, &address)| {
                self.deepen(caller, address, depth > 0, catalog)
            })
    }

    pub fn module_offset(&self, instance: JoinedInstance, address: u64) -> Option<u64> {
        self.modules
            .get(address)
            .filter(|module| module.origin == instance.origin)
            .map(|module| address.wrapping_sub(module.bias))
    }

    pub fn holder(&self, address: u64, ledger: &Ledger) -> Option<Holder> {
        let region = |ranges: &Ranges<Region>| {
            ranges
                .get(address)
                .map(|region| (region.start, region.block))
        };
        let block = self
            .pool_objects
            .find(address)
            .or_else(|| region(&self.overlays))
            .or_else(|| self.heap.find(address));
        let unowned = |origin, start, size| JoinedInstance {
            origin,
            start: Address(start),
            size,
            born: Time(0),
            allocator: None,
        };
        if let Some((start, block)) = block {
            return ledger.instance(start, block).map(Holder::Object);
        }
        if let Some(module) = self.modules.get(address) {
            return Some(Holder::Object(unowned(module.origin, module.bias, 0)));
        }
        if let Some((start, block)) = region(&self.mappings) {
            return ledger.instance(start, block).map(Holder::Object);
        }
        let mapping = self.kernel_mappings.get(address)?;
        let instance = unowned(
            mapping.origin,
            mapping.start,
            mapping.end.saturating_sub(mapping.start),
        );
        Some(if mapping.may_be_arena {
            Holder::Untracked(instance)
        } else {
            Holder::Object(instance)
        })
    }

    pub fn first_touch(&self, address: Address, huge_pages: bool) -> Option<PlacingFault> {
        // One fault in two megabytes, and yet other pages are in use: it placed a huge page.
        let only_fault_nearby = || {
            let first = address.page() / PAGES_IN_A_HUGE_PAGE * PAGES_IN_A_HUGE_PAGE;
            let huge_page = first..first + PAGES_IN_A_HUGE_PAGE;
            let mut touches = self.first_touches.within(huge_page.clone());
            let is_one_page =
                |range: &Range<u64>| range.end.min(huge_page.end) - range.start.max(first) == 1;
            touches
                .next()
                .filter(|(range, _)| is_one_page(range) && touches.next().is_none())
                .map(|(_, touch)| *touch)
        };
        self.first_touches
            .get(address.page())
            .or_else(|| huge_pages.then(only_fault_nearby)?)
    }
}
