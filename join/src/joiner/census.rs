//! Gives the pages that a census has found to the objects that lie on them.
//!
//! Objects *claim* bytes from the innermost layer of the address space to the outermost, so each
//! byte counts once. Pools' objects and named ranges are the exception: like their samples, their
//! bytes also count for the block that holds them.

use super::catalog::Catalog;
use super::claimed_mapping::{BorrowedUse, ClaimedMapping, Taking, has_any_page};
use super::process::ProcessState;
use super::ranges::span;
use super::state::Joiner;
use memprof_trace::joined::{
    JoinedCensus, JoinedRecord, ModulePages, OriginKind, OriginPages, ProcessPages, UsedBytes,
};
use memprof_trace::sample::{Census, MappingCensus};
use memprof_trace::snapshot::LiveBlock;
use memprof_trace::{NodeId, OriginId, Time};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// A census visits every live block. Leaving this long between two, for each block, keeps them
/// under about one per cent of the join's time.
const REST_NS_FOR_EACH_BLOCK: u64 = 5000;

/// An origin lists the addresses of at most this many mappings.
const MAX_ADDRESSES: usize = 256;

/// A census lists at most this many origins of one process.
const MAX_ORIGINS: usize = 1 << 14;

impl Joiner {
    /// Passes on a census, unless the last one was too recent for a heap of this size.
    pub(super) fn add_census(&mut self, census: &Census) {
        if self.now < self.next_census && census.watched_ns.is_none() {
            return;
        }

        let mut joined = JoinedCensus {
            time: self.now,
            watched_ns: census.watched_ns,
            ..JoinedCensus::default()
        };
        let borrowed = BorrowedUse::of(census);
        let mut blocks = 0;
        for (pid, mappings) in &census.processes {
            // A process that has called exec since then has other memory by now.
            if let Some(id) = self.by_pid.get(pid)
                && let Some(process) = &self.processes[id.index()]
                && process.start <= census.began
                && !mappings.is_empty()
            {
                let skips_small_blocks = process.skips_small_blocks(self.settings);
                let mut claims = Claims::new(process, mappings, census.began, &borrowed);
                claims.claim_all(&mut self.catalog, skips_small_blocks);
                blocks += claims.blocks_visited;
                claims.add_to(&mut joined);
            }
        }

        if joined.processes.is_empty() {
            return;
        }
        self.next_census = self.now.plus(blocks * REST_NS_FOR_EACH_BLOCK);
        let record = JoinedRecord::Census(Box::new(joined));
        self.catalog.output.push(record);
    }
}

/// One process while its pages are being claimed.
struct Claims<'a> {
    process: &'a ProcessState,
    began: Time,
    /// These are in order of address.
    mappings: Vec<ClaimedMapping<'a>>,
    origins: BTreeMap<OriginId, OriginPages>,
    modules: Vec<ModulePages>,
    blocks_visited: u64,
}

impl<'a> Claims<'a> {
    fn new(
        process: &'a ProcessState,
        mappings: &'a [MappingCensus],
        began: Time,
        borrowed: &BorrowedUse,
    ) -> Claims<'a> {
        let mappings = mappings
            .iter()
            .map(|census| ClaimedMapping::new(census, borrowed));
        Claims {
            process,
            began,
            mappings: mappings.collect(),
            origins: BTreeMap::new(),
            modules: Vec::new(),
            blocks_visited: 0,
        }
    }

    fn claim_all(&mut self, catalog: &mut Catalog, skips_small_blocks: bool) {
        let space = &self.process.space;
        // The pages that processes have in common are counted in only one of them.
        let censuses = Vec::from_iter(self.mappings.iter().map(|mapping| mapping.census));
        let has_no_pages = |range| !has_any_page(&censuses, range);
        for object in space.pool_objects.iter_unless_common(has_no_pages) {
            self.claim_block(span(object.start, object.size), object, Taking::Shared);
        }
        for (range, &overlay) in space.overlays.iter() {
            self.claim_overlay(range, overlay, catalog);
        }
        for block in space.heap.iter_unless_common(has_no_pages) {
            self.claim_block(span(block.start, block.size), block, Taking::Whole);
        }
        self.claim_modules();

        for (range, &view) in space.shared_views.iter() {
            if let Some(segment) = catalog.segments.instance(view) {
                // It is listed even if all its pages were counted in other processes.
                self.pages_of(segment.origin);
                self.claim(range, segment.origin, Taking::Whole);
            }
        }
        for (range, &mapping) in space.mappings.iter() {
            self.claim_block(range.clone(), mapping, Taking::Whole);
        }

        let allocators_kind = if skips_small_blocks {
            OriginKind::SmallBlocks
        } else {
            OriginKind::Allocator
        };
        for (range, mapping) in space.kernel_mappings.iter() {
            if mapping.may_be_arena && self.process.has_its_blocks_seen() {
                let origin = catalog.origin_without_stack(allocators_kind, "");
                self.claim(range, origin, Taking::Whole);
            } else if catalog.own_memory() == Some(mapping.origin) {
                self.claim_for_profiler(range);
            } else if self.claim(range, mapping.origin, Taking::Whole) > 0 {
                let addresses = &mut self.pages_of(mapping.origin).addresses;
                if addresses.len() < MAX_ADDRESSES {
                    addresses.push(range.clone());
                }
            }
        }
    }

    fn claim_overlay(&mut self, range: &Range<u64>, overlay: LiveBlock, catalog: &Catalog) {
        let ProcessState { space, ledger, .. } = self.process;
        let Some(instance) = ledger.instance(overlay) else {
            return;
        };
        if !catalog.is_pool(instance.origin) {
            self.claim_block(range.clone(), overlay, Taking::Whole);
            return;
        }

        let bytes = self.claim_block(range.clone(), overlay, Taking::Shared);
        if catalog.is_named_range(instance.origin)
            && let Some(holder) = space.outer_holder(range.start, ledger, &catalog.segments)
        {
            self.pages_of(holder.instance().origin).named_bytes += bytes;
        }
    }

    /// Returns the bytes that the block has got.
    fn claim_block(&mut self, range: Range<u64>, block: LiveBlock, taking: Taking) -> u64 {
        self.blocks_visited += 1;
        match self.process.ledger.instance(block) {
            Some(instance) if block.born <= self.began => {
                // One that has no pages is known to have none.
                self.pages_of(instance.origin);
                self.claim(&range, instance.origin, taking)
            }
            // The pages that were seen there may have been another block's.
            _ => 0,
        }
    }

    /// Returns the bytes that the origin has got.
    fn claim(&mut self, range: &Range<u64>, origin: OriginId, taking: Taking) -> u64 {
        let mut total = 0;
        for mapping in overlapping(&mut self.mappings, range) {
            let mut claimed = std::mem::take(mapping.by_origin.entry(origin).or_default());
            mapping.claim(range, taking, |part, node| {
                claimed.add(node, part.end - part.start);
                total += part.end - part.start;
            });
            mapping.by_origin.insert(origin, claimed);
        }
        total
    }

    fn claim_for_profiler(&mut self, range: &Range<u64>) {
        for mapping in overlapping(&mut self.mappings, range) {
            mapping.claim(range, Taking::Whole, |_, _| {});
        }
    }

    fn claim_modules(&mut self) {
        for (range, module) in self.process.space.modules.iter() {
            for mapping in overlapping(&mut self.mappings, range) {
                let mut runs: Vec<(Range<u64>, Option<NodeId>)> = Vec::new();
                let mut bytes = 0;
                mapping.claim(range, Taking::Whole, |part, node| {
                    let part = span(part.start.wrapping_sub(module.bias), part.end - part.start);
                    bytes += part.end - part.start;
                    match runs.last_mut() {
                        Some((run, of_run)) if run.end == part.start && *of_run == node => {
                            run.end = part.end;
                        }
                        _ => runs.push((part, node)),
                    }
                });

                if !module.is_profiler && bytes > 0 {
                    self.modules.push(ModulePages {
                        origin: module.origin,
                        process: self.process.id,
                        runs,
                        is_read_only: mapping.census.is_read_only,
                        used: mapping.used_part(bytes),
                        policy: mapping.census.policy.clone(),
                    });
                }
            }
        }
    }

    fn pages_of(&mut self, origin: OriginId) -> &mut OriginPages {
        self.origins.entry(origin).or_insert_with(|| OriginPages {
            origin,
            process: self.process.id,
            ..OriginPages::default()
        })
    }

    fn add_mapping(&mut self, mapping: &ClaimedMapping, whole: &mut ProcessPages) {
        let census = mapping.census;
        let views = &self.process.space.shared_views;
        let is_one_segment =
            views.get(census.range.start).is_some() && mapping.by_origin.len() == 1;
        // Most of a segment's pages may have been counted in another process.
        let used = if is_one_segment {
            UsedBytes::exactly(census.used_bytes.unwrap_or(0))
        } else {
            mapping.used
        };
        whole.used_bytes = whole.used_bytes.saturating_add(used.at_most);
        whole.unknown_bytes = whole
            .unknown_bytes
            .saturating_add(mapping.unclaimed_bytes());

        for (&origin, bytes) in &mapping.by_origin {
            let pages = self.pages_of(origin);
            pages.bytes.merge(bytes);
            if bytes.total() > 0 && census.policy.is_some() {
                pages.policy.clone_from(&census.policy);
            }
            if is_one_segment {
                pages.used.add(used);
            } else {
                pages.used.add(mapping.used_part(bytes.total()));
            }
        }
    }

    fn add_to(mut self, joined: &mut JoinedCensus) {
        let mut whole = ProcessPages {
            process: self.process.id,
            ..ProcessPages::default()
        };
        for mapping in std::mem::take(&mut self.mappings) {
            self.add_mapping(&mapping, &mut whole);
        }

        let mut origins: Vec<OriginPages> = self.origins.into_values().collect();
        if origins.len() > MAX_ORIGINS {
            origins.sort_by_key(|pages| Reverse(pages.bytes.total()));
            for pages in origins.drain(MAX_ORIGINS..) {
                whole.of_small_origins.merge(&pages.bytes);
            }
        }
        joined.processes.push(whole);
        joined.origins.append(&mut origins);
        joined.modules.append(&mut self.modules);
    }
}

fn overlapping<'m, 'a>(
    mappings: &'m mut [ClaimedMapping<'a>],
    range: &Range<u64>,
) -> impl Iterator<Item = &'m mut ClaimedMapping<'a>> {
    let first = mappings.partition_point(|mapping| mapping.census.range.end <= range.start);
    let from_first = mappings[first..].iter_mut();
    from_first.take_while(|mapping| mapping.census.range.start < range.end)
}
