//! What the library's events do to the memory of the process that logged them.
//!
//! A stream is a part of the log that one thread at a time writes. It defines call stacks in
//! numbered slots, by which its later events name them. An origin is a kind of memory with a call
//! stack and a label. A site is one origin with one thread, and the process's ledger keeps the
//! totals of each site.

use super::catalog::Catalog;
use super::logged_mappings::LoggedMapping;
use super::process::ProcessState;
use super::ranges::span;
use super::stream::{DefinedStack, KnownSite, StreamState};
use memprof_trace::joined::{JoinedRecord, OriginKind};
use memprof_trace::log::event::{HeapEvent, RareEvent, StackSlot};
use memprof_trace::log::{MAX_STACK_DEPTH, STACK_SLOTS};
use memprof_trace::sample::{LoadedModule, Module};
use memprof_trace::snapshot::{FreedBlock, LiveBlock};
use memprof_trace::symbols::SourceFrame;
use memprof_trace::{Address, OriginId, StackId, ThreadId, Time};
use std::ops::Range;

/// One stream of the log, with the process and the thread that wrote the event at hand.
pub struct StreamWriter<'a> {
    pub stream_id: u32,
    pub stream: &'a mut StreamState,
    pub process: &'a mut ProcessState,
    pub thread: ThreadId,
    pub catalog: &'a mut Catalog,
    /// The event's time.
    pub now: Time,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl StreamWriter<'_> {
    /// Takes in an allocation or a free.
    #[inline(always)]
    pub fn heap_event(&mut self, event: HeapEvent) {
        match event {
            HeapEvent::Allocate {
                address,
                size,
                stack,
            } => self.allocate(address, size, stack),
            HeapEvent::Free { address } => {
                let time = self.now;
                let freed = self.process.free(address.0, self.stream_id, time);
                self.stream.last_freed = freed.map(|block| FreedBlock { block, time });
                self.stream.last_unmapped.clear();
            }
        }
    }

    #[inline(always)]
    fn allocate(&mut self, address: Address, size: u64, slot: StackSlot) {
        let Some(slot) = self.stream.slots.get_mut(usize::from(slot)) else {
            return;
        };
        // Another thread may have been logging such a block just as the process stopped.
        if size < self.process.program.raised_min_size {
            return;
        }
        let ledger = &self.process.ledger;
        let site = match slot.latest_site {
            Some(known) if ledger.is_site_of(known.position, known.origin, self.thread) => {
                known.position
            }
            _ => look_up_site(slot, self.thread, self.process, self.catalog),
        };
        let block = LiveBlock {
            start: address.0,
            size,
            born: self.now,
            site,
        };
        self.process
            .allocate(block, self.stream_id, self.thread, self.catalog);
    }

    /// Takes in any event but an allocation, a free, or one that creates or identifies a process.
    pub fn rare_event(&mut self, event: RareEvent) {
        match event {
            RareEvent::Stack { slot, kept, frames } => self.define_stack(slot, kept, frames),
            RareEvent::InterpretedLine {
                key,
                function,
                file,
                line,
            } => self.catalog.interpreted_line(key, || SourceFrame {
                function: Some(text(function)),
                file: Some(text(file)),
                line: (line > 0).then_some(line),
                ..SourceFrame::default()
            }),
            RareEvent::OwnAllocator => self.process.program.has_own_allocator = true,
            RareEvent::Exec => self.process.tried_exec = true,
            RareEvent::Exit(usage) => self.process.usage = Some(usage),
            RareEvent::Module {
                path,
                build_id,
                start,
                end,
                bias,
            } => {
                let module = Module {
                    path: text(path),
                    build_id: build_id.to_vec(),
                };
                let loaded = LoadedModule {
                    module,
                    start,
                    end,
                    bias,
                };
                self.process.load_module(loaded, self.catalog);
            }
            RareEvent::ModuleUnloaded { start } => self.unload_module(start),
            RareEvent::ThreadStart {
                stack_low,
                stack_high,
                created_at,
                ..
            } => self.start_thread(stack_low.0..stack_high.0, created_at),
            RareEvent::ThreadName { tid, name } => {
                self.process
                    .name_thread(tid, text(name), self.now, self.catalog);
            }
            RareEvent::ThreadEnd => self.end_thread(),
            RareEvent::MinSizeRaised(min_size) => self.process.raise_min_size(min_size, self.now),
            RareEvent::Undo => self.undo(),
            RareEvent::Map {
                start,
                length,
                kind,
                label,
                stack,
                backing,
            } => self.map(LoggedMapping {
                range: span(start.0, length),
                kind,
                label: &text(label),
                slot: stack,
                backing,
            }),
            RareEvent::Unmap { start, length } => self.unmap(start, length),
            RareEvent::PoolAllocate {
                address,
                size,
                pool,
                stack,
            } => {
                self.free_pool_object(address);
                let site = self.site(OriginKind::Pool, Some(stack), &text(pool));
                let block = self.count_new_block(address.0, size, site);
                self.process.space.pool_objects.insert(block);
                self.process.space.has_small_parts = true;
            }
            RareEvent::PoolFree { address } => self.free_pool_object(address),
            RareEvent::Phase { name } => {
                let record = JoinedRecord::Phase(self.now, text(name));
                self.catalog.output.push(record);
            }
            RareEvent::Warning {
                text: words,
                loses_data,
            } => {
                if loses_data {
                    self.catalog.report_loss(self.now, text(words));
                } else {
                    self.catalog.warn(self.now, text(words));
                }
            }
            RareEvent::Writer { .. }
            | RareEvent::Start { .. }
            | RareEvent::Forking { .. }
            | RareEvent::Forked { .. }
            | RareEvent::Unknown => {}
        }
    }

    /// Fills a slot with the outermost `kept` frames of the stack that was defined last, and then
    /// `frames`, which are return addresses of eight bytes each, innermost first.
    fn define_stack(&mut self, slot: StackSlot, kept: u16, frames: &[u8]) {
        let depths = &mut self.stream.latest_stack;
        depths.truncate(kept.into());
        let mut stack = depths.last().copied().unwrap_or_default();
        let room = MAX_STACK_DEPTH.saturating_sub(depths.len());
        let (frames, _) = frames.as_chunks();
        for &frame in frames.iter().rev().take(room) {
            stack = self
                .process
                .add_call(stack, u64::from_le_bytes(frame), self.catalog);
            depths.push(stack);
        }

        let slot = usize::from(slot) % STACK_SLOTS;
        if self.stream.slots.len() <= slot {
            self.stream.slots.resize(slot + 1, DefinedStack::default());
        }
        self.stream.slots[slot] = DefinedStack {
            stack,
            latest_site: None,
        };
    }

    /// Returns the position in the ledger at which this thread's objects of one origin are counted.
    pub(super) fn site(&mut self, kind: OriginKind, slot: Option<StackSlot>, label: &str) -> u32 {
        let origin = self.origin(kind, slot, label);
        self.process.ledger.site(origin, self.thread)
    }

    pub(super) fn origin(
        &mut self,
        kind: OriginKind,
        slot: Option<StackSlot>,
        label: &str,
    ) -> OriginId {
        let defined = slot.and_then(|slot| self.stream.slots.get(usize::from(slot)));
        let stack = defined.map_or(StackId::default(), |defined| defined.stack);
        self.catalog.origin(kind, stack, label)
    }

    pub(super) fn count_new_block(&mut self, start: u64, size: u64, site: u32) -> LiveBlock {
        let block = LiveBlock {
            start,
            size,
            born: self.now,
            site,
        };
        self.process.ledger.allocate(block);
        block
    }

    /// Adds an object that lies inside other memory: a named range, a stack or thread-locals.
    pub(super) fn add_overlay(
        &mut self,
        range: Range<u64>,
        kind: OriginKind,
        slot: Option<StackSlot>,
        label: &str,
    ) {
        if range.is_empty() {
            return;
        }
        self.process.remove_overlays(range.clone());
        let site = self.site(kind, slot, label);
        let block = self.count_new_block(range.start, range.end - range.start, site);
        self.process.space.overlays.insert(range, block);
    }

    fn unload_module(&mut self, start: Address) {
        if let Some(range) = self.process.space.modules.range_at(start.0) {
            self.process.space.modules.remove(range.clone());
            self.process.unmap(range, self.now);
        }
    }

    fn start_thread(&mut self, stack: Range<u64>, created_at: Option<StackSlot>) {
        self.stream.thread_stack = stack.clone();
        // A forked child's thread is on a stack that it has inherited.
        let is_inherited =
            created_at.is_none() && self.process.space.overlays.get(stack.start).is_some();
        if !is_inherited {
            self.add_overlay(stack, OriginKind::Stack, created_at, "");
        }
    }

    /// The thread runs on for a moment after it logs its end. So its stack stops being a live
    /// block, but accesses to it still count, under one object for the stacks of all ended threads.
    fn end_thread(&mut self) {
        let stack = std::mem::take(&mut self.stream.thread_stack);
        self.process.remove_inner_objects(stack.clone(), self.now);
        self.process
            .end_thread(self.stream.tid, self.now, self.catalog);
        let origin = self
            .catalog
            .origin_without_stack(OriginKind::Stack, "ended");
        let may_be_arena = false;
        self.process
            .space
            .add_kernel_mapping(stack, origin, may_be_arena);
    }

    fn free_pool_object(&mut self, address: Address) {
        if let Some(block) = self.process.space.pool_objects.remove(address.0) {
            self.process.ledger.free(block, self.now);
        }
    }

    /// Brings back what the stream last freed or unmapped. Those are logged before the call is
    /// made, and this call has failed.
    fn undo(&mut self) {
        let ProcessState { space, ledger, .. } = self.process;
        if let Some(freed) = self.stream.last_freed.take() {
            space.heap.insert(freed.block);
            ledger.undo_free(freed.block, freed.time);
            return;
        }
        if let Some(last) = self.stream.last_view.take() {
            space.shared_views.insert(last.range, last.value);
        }
        for part in self.stream.last_unmapped.drain(..) {
            let bytes = part.range.end.saturating_sub(part.range.start);
            space.mappings.insert(part.range, part.value);
            if bytes == part.value.size {
                ledger.undo_free(part.value, self.stream.unmapped_at);
            } else {
                ledger.undo_shrink(part.value, bytes);
            }
        }
    }
}

/// Finds where this thread's blocks from a slot's stack are counted, and notes it in the slot.
#[cold]
fn look_up_site(
    slot: &mut DefinedStack,
    thread: ThreadId,
    process: &mut ProcessState,
    catalog: &mut Catalog,
) -> u32 {
    let origin = match slot.latest_site {
        Some(known) => known.origin,
        None => catalog.origin(OriginKind::Heap, slot.stack, ""),
    };
    let position = process.ledger.heap_site(origin, thread);
    slot.latest_site = Some(KnownSite { origin, position });
    position
}
