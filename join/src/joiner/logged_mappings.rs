//! What the library's events about mappings and named ranges do to the join.

use super::ranges::span;
use super::segments::NewView;
use super::stream_writer::StreamWriter;
use memprof_trace::Address;
use memprof_trace::backing::{Backing, NamedAs};
use memprof_trace::joined::OriginKind;
use memprof_trace::log::event::{MapKind, StackSlot};
use memprof_trace::snapshot::{RangeEntry, SharedView};
use std::ops::Range;

/// A named range of fewer pages is too small for a plan to place, and is like a pool's object.
const PAGES_OF_A_PLACEABLE_RANGE: u64 = 4;

/// A range that the library has logged as mapped or named.
pub struct LoggedMapping<'a> {
    pub range: Range<u64>,
    pub kind: MapKind,
    pub label: &'a str,
    /// The slot of the call stack that did so.
    pub slot: Option<StackSlot>,
    pub backing: Option<Backing>,
}

impl LoggedMapping<'_> {
    fn origin_kind(&self) -> OriginKind {
        let is_file = self.kind == MapKind::File && NamedAs::of(self.label) != NamedAs::Anonymous;
        match self.backing.map(|backing| backing.device) {
            Some(Backing::SYSTEM_V) => OriginKind::SystemV,
            Some(Backing::NAMELESS) => OriginKind::SharedAnonymous,
            // A file whose path could not be read has no label.
            _ if is_file || (self.kind == MapKind::File && self.label.is_empty()) => {
                OriginKind::File
            }
            _ => OriginKind::Anonymous,
        }
    }
}

impl StreamWriter<'_> {
    pub(super) fn map(&mut self, new: LoggedMapping) {
        let range = new.range.clone();
        let length = range.end - range.start;
        match new.kind {
            MapKind::ThreadLocals => self.add_overlay(range, OriginKind::ThreadLocals, None, ""),
            MapKind::Named => {
                let pages = length / self.process.space.page_size.bytes();
                let kind = if pages >= PAGES_OF_A_PLACEABLE_RANGE {
                    OriginKind::NamedRange
                } else {
                    OriginKind::Pool
                };
                self.process.space.has_small_parts |= pages == 0;
                self.add_overlay(range, kind, new.slot, new.label);
            }
            // The allocator mapped this to hand it out as blocks, so it counts as no allocation.
            MapKind::Arena => {
                self.clear(range.clone());
                let origin = self.catalog.origin_without_stack(OriginKind::Anonymous, "");
                let may_be_arena = true;
                self.process
                    .space
                    .add_kernel_mapping(range, origin, may_be_arena);
            }
            MapKind::Anonymous | MapKind::File | MapKind::Remapped => {
                self.clear(range.clone());
                let site = self.site_of_mapping(&new);
                let block = self.count_new_block(range.start, length, site);
                self.process.space.mappings.insert(range, block);
            }
        }
    }

    /// A new mapping replaces whatever was in its range.
    fn clear(&mut self, range: Range<u64>) {
        self.process.unmap(range.clone(), self.now);
        self.process.space.modules.remove(range);
    }

    /// Returns the position in the ledger at which a new mapping counts, and notes any view that it
    /// is.
    fn site_of_mapping(&mut self, new: &LoggedMapping) -> u32 {
        // A mapping that moves is still the object that it was, and counts as allocated once more.
        if new.kind == MapKind::Remapped
            && let Some(moved) = self.stream.last_unmapped.first()
        {
            let site = moved.value.site;
            self.move_last_view(&new.range);
            return site;
        }
        let Some(backing) = new.backing else {
            return self.site(new.origin_kind(), new.slot, new.label);
        };

        let own_origin = self.origin(new.origin_kind(), new.slot, new.label);
        let added = self.catalog.segments.add_view(NewView {
            range: new.range.clone(),
            backing,
            path: new.label,
            process: self.process.id,
            origin: own_origin,
            made_by: Some((self.thread, self.now)),
        });
        self.process
            .space
            .shared_views
            .insert(new.range.clone(), added.view);
        if added.is_counted_elsewhere {
            self.process
                .ledger
                .uncounted_site(added.origin, self.thread)
        } else {
            self.process.ledger.site(added.origin, self.thread)
        }
    }

    fn move_last_view(&mut self, range: &Range<u64>) {
        let Some(last) = self.stream.last_view.take() else {
            return;
        };
        let offset = last.range.start.wrapping_sub(last.value.base);
        let view = SharedView {
            base: range.start.wrapping_sub(offset),
            ..last.value
        };
        self.catalog.segments.resize_view(view, range);
        self.process.space.shared_views.insert(range.clone(), view);
    }

    /// A length of 0 means the whole mapping that starts there.
    pub(super) fn unmap(&mut self, start: Address, length: u64) {
        let space = &self.process.space;
        let range = if length == 0 {
            space.mappings.range_at(start.0).unwrap_or_default()
        } else {
            span(start.0, length)
        };
        let last_view = space
            .shared_views
            .range_at(start.0)
            .zip(space.shared_views.get(start.0));
        self.stream.last_view = last_view.map(|(whole, value)| RangeEntry {
            range: start.0..whole.end.min(range.end),
            value,
        });

        self.stream.last_unmapped = self.process.unmap(range, self.now);
        self.stream.unmapped_at = self.now;
        self.stream.last_freed = None;
    }
}
