//! What the library's events do to the join.

use super::Joiner;
use super::blocks::Block;
use super::catalog::Catalog;
use super::process::{Ending, Process};
use super::space::{KernelMapping, Region, span};
use crate::clock::Segment;
use memprof_trace::joined::{JoinedRecord, OriginKind};
use memprof_trace::log::event::{FOREIGN_PID, HeapEvent, LogEvent, MapKind, RareEvent, StackSlot};
use memprof_trace::log::{MAX_STACK_DEPTH, STACK_SLOTS, StreamTurn};
use memprof_trace::sample::{LoadedModule, Module};
use memprof_trace::{Address, Pid, ProcessId, StackId, ThreadId, Tid, Time};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Default, Serialize, Deserialize)]
pub struct Stream {
    pub image: u32,
    tid: Tid,
    writer: Option<(ProcessId, ThreadId)>,
    /// The stack that was defined last, at each of its depths.
    path: Vec<StackId>,
    /// Grows to the highest slot in use.
    slots: Vec<Slot>,
    last_freed: Option<(u64, Block, Time)>,
    last_unmapped: Vec<(Range<u64>, Region)>,
    unmapped_at: Time,
    thread_stack: Range<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Slot {
    stack: StackId,
    heap_site: Option<(ThreadId, u32)>,
}

impl Slot {
    #[cold]
    fn find_site(&mut self, thread: ThreadId, process: &mut Process, catalog: &mut Catalog) -> u32 {
        self.heap_site
            .insert((
                thread,
                process.ledger.site(
                    catalog.origin(OriginKind::Heap, self.stack, ""),
                    thread,
                    true,
                ),
            ))
            .1
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// One event's stream, with the process and thread that wrote it.
struct Writer<'a> {
    stream: &'a mut Stream,
    process: &'a mut Process,
    thread: ThreadId,
    catalog: &'a mut Catalog,
    now: Time,
}

impl Joiner {
    pub fn turn(&mut self, stream: u32, turn: &mut StreamTurn, clock: Segment) {
        /// Streams that take turns after every event or two would gain nothing from the tight loop.
        const SHORT_TURN: usize = 2;
        let mut taken = 0;
        while let Some((ticks, event)) = turn.next() {
            self.event(stream, clock.time(ticks), event);
            taken += 1;
            if taken > SHORT_TURN {
                self.common_events(stream, turn, clock);
            }
        }
    }

    /// The join's inner loop: allocations and frees up to the interval's end, with their writer found only once.
    fn common_events(&mut self, stream: u32, turn: &mut StreamTurn, clock: Segment) {
        let limit = clock.ticks(Time(self.interval.end.0.saturating_sub(1)));
        let (Some(mut writer), mut rest) = (self.writer(stream), *turn) else {
            return;
        };
        while let Some((ticks, event)) = rest.next_common(limit) {
            writer.now = writer.now.max(clock.time(ticks));
            writer.common(stream, event);
        }
        (self.now, *turn) = (writer.now, rest);
    }

    pub fn event(&mut self, stream: u32, time: Time, event: LogEvent) {
        self.advance(time);
        match event {
            LogEvent::Common(event) => {
                _ = self
                    .writer(stream)
                    .map(|mut writer| writer.common(stream, event))
            }
            LogEvent::Rare(event) => self.rare(stream, event),
        }
    }

    #[inline(always)]
    fn writer(&mut self, stream: u32) -> Option<Writer<'_>> {
        let stream = self.streams.get_mut(&stream)?;
        if stream.writer.is_none() {
            let id = *self.by_image.get(&stream.image)?;
            stream.writer = Some((
                id,
                self.processes.get_mut(id.index())?.as_mut()?.thread(
                    stream.tid,
                    self.now,
                    &mut self.catalog,
                ),
            ));
        }
        let (id, thread) = stream.writer?;
        Some(Writer {
            stream,
            process: self.processes.get_mut(id.index())?.as_mut()?,
            thread,
            catalog: &mut self.catalog,
            now: self.now,
        })
    }

    #[inline(never)]
    fn rare(&mut self, id: u32, event: RareEvent) {
        match event {
            RareEvent::Writer { image, tid } => {
                let stream = self.streams.entry(id).or_default();
                (stream.image, stream.tid, stream.writer) = (image, tid, None);
            }
            RareEvent::Start { pid, command } => self.begin_image(id, pid, |process| {
                process.command = command
                    .strip_suffix(b"\0")
                    .unwrap_or(command)
                    .split(|&byte| byte == 0)
                    .map(text)
                    .collect();
                process.executable = None;
            }),
            RareEvent::Forking { child } => {
                let inheritance = self
                    .writer(id)
                    .map(|writer| (writer.now, writer.process.bequeath()));
                self.unborn
                    .extend(inheritance.map(|inheritance| (child, inheritance)));
            }
            RareEvent::Forked { pid, parent } => {
                let announced = self
                    .streams
                    .get(&id)
                    .and_then(|stream| self.unborn.remove(&stream.image))
                    .map(|(_, inheritance)| inheritance);
                let inheritance = announced.or_else(|| {
                    self.process_of(self.by_image.get(&parent))
                        .map(Process::bequeath)
                });
                self.begin_image(id, pid, |process| {
                    inheritance
                        .into_iter()
                        .for_each(|inheritance| process.inherit(inheritance))
                });
            }
            event => {
                if let (RareEvent::ThreadStart { thread_pointer, .. }, Some(stream)) =
                    (event, self.streams.get(&id))
                {
                    self.thread_pointers.push((stream.tid, thread_pointer));
                }
                if let Some(writer) = self.writer(id) {
                    writer.rare(event);
                }
            }
        }
    }

    fn begin_image(&mut self, stream: u32, pid: Pid, set_up: impl FnOnce(&mut Process)) {
        let Some(image) = self.streams.get(&stream).map(|stream| stream.image) else {
            return;
        };
        if self
            .process_of(self.by_pid.get(&pid))
            .is_some_and(|process| process.image.is_some())
        {
            self.end_process(pid, Ending::Replaced);
        }
        if pid.0 & FOREIGN_PID != 0 {
            let text = "a process is in a pid namespace of its own, so its accesses are not joined to its allocations; record from inside it";
            self.catalog.warn(self.now, text.into(), true);
        }
        let id = self.process_id(pid);
        self.by_image.insert(image, id);
        self.with_process(pid, |process, _| {
            process.image = Some(image);
            set_up(process);
        });
    }
}

impl Writer<'_> {
    #[inline(always)]
    fn common(&mut self, stream: u32, event: HeapEvent) {
        match event {
            HeapEvent::Allocate {
                address,
                size,
                stack,
            } => {
                let Some(slot) = self.stream.slots.get_mut(usize::from(stack)) else {
                    return;
                };
                let site = match slot.heap_site {
                    Some((owner, site)) if owner == self.thread => site,
                    _ => slot.find_site(self.thread, self.process, self.catalog),
                };
                self.process.allocate(
                    address.0,
                    Block {
                        size,
                        born: self.now,
                        site,
                    },
                    stream,
                    self.thread,
                    self.catalog,
                );
            }
            HeapEvent::Free { address } => {
                self.stream.last_unmapped.clear();
                self.stream.last_freed = self
                    .process
                    .free(address.0, stream, self.now)
                    .map(|block| (address.0, block, self.now));
            }
        }
    }

    fn new_block(
        &mut self,
        kind: OriginKind,
        slot: Option<StackSlot>,
        label: &str,
        size: u64,
    ) -> Block {
        let stack = slot
            .and_then(|slot| self.stream.slots.get(usize::from(slot)))
            .map_or(StackId::default(), |slot| slot.stack);
        let site =
            self.process
                .ledger
                .site(self.catalog.origin(kind, stack, label), self.thread, false);
        let block = Block {
            size,
            born: self.now,
            site,
        };
        self.process.ledger.allocate(block);
        block
    }

    fn add_overlay(
        &mut self,
        range: Range<u64>,
        kind: OriginKind,
        slot: Option<StackSlot>,
        label: &str,
    ) {
        if !range.is_empty() {
            self.process.remove_overlays(range.clone());
            let block = self.new_block(kind, slot, label, range.end - range.start);
            self.process.space.overlays.insert(
                range.clone(),
                Region {
                    start: range.start,
                    block,
                },
            );
        }
    }

    fn rare(mut self, event: RareEvent) {
        let now = self.now;
        match event {
            RareEvent::Stack { slot, kept, frames } => self.define_stack(slot, kept, frames),
            RareEvent::OwnAllocator => self.process.has_own_allocator = true,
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
                let id = self.process.space.load(
                    LoadedModule {
                        module,
                        start,
                        end,
                        bias,
                    },
                    self.catalog,
                );
                self.process.executable.get_or_insert(id);
            }
            RareEvent::ModuleUnloaded { start } => {
                if let Some(range) = self.process.space.modules.range_at(start.0) {
                    self.process.space.modules.remove(range.clone());
                    self.process.unmap(range, now);
                }
            }
            RareEvent::ThreadStart {
                stack_low,
                stack_high,
                created_at,
                ..
            } => {
                self.stream.thread_stack = stack_low.0..stack_high.0;
                // A forked child's thread is on a stack that it has inherited.
                if created_at.is_some() || self.process.space.overlays.get(stack_low.0).is_none() {
                    self.add_overlay(stack_low.0..stack_high.0, OriginKind::Stack, created_at, "");
                }
            }
            RareEvent::ThreadName { tid, name } => {
                let thread = self.process.thread(tid, now, self.catalog);
                self.catalog
                    .output
                    .push(JoinedRecord::ThreadName(thread, text(name)));
            }
            RareEvent::ThreadEnd => self.end_thread(),
            RareEvent::Undo => self.undo(),
            RareEvent::Map {
                start,
                length,
                kind,
                label,
                stack,
            } => self.map(span(start.0, length), kind, &text(label), stack),
            RareEvent::Unmap { start, length } => {
                let whole = || {
                    self.process
                        .space
                        .mappings
                        .range_at(start.0)
                        .unwrap_or_default()
                };
                let range = if length == 0 {
                    whole()
                } else {
                    span(start.0, length)
                };
                (
                    self.stream.last_unmapped,
                    self.stream.unmapped_at,
                    self.stream.last_freed,
                ) = (self.process.unmap(range, now), now, None);
            }
            RareEvent::PoolAllocate {
                address,
                size,
                pool,
                stack,
            } => {
                self.free_pool_object(address);
                let block = self.new_block(OriginKind::Pool, Some(stack), &text(pool), size);
                self.process.space.pool_objects.insert(address.0, block);
            }
            RareEvent::PoolFree { address } => self.free_pool_object(address),
            RareEvent::Phase { name } => self
                .catalog
                .output
                .push(JoinedRecord::Phase(now, text(name))),
            RareEvent::Warning {
                text: message,
                loses_data,
            } => self.catalog.warn(now, text(message), loses_data),
            RareEvent::Writer { .. }
            | RareEvent::Start { .. }
            | RareEvent::Forking { .. }
            | RareEvent::Forked { .. } => {}
        }
    }

    fn define_stack(&mut self, slot: StackSlot, kept: u16, frames: &[u8]) {
        let Stream { path, slots, .. } = self.stream;
        path.truncate(kept.into());
        for frame in frames
            .as_chunks()
            .0
            .iter()
            .rev()
            .take(MAX_STACK_DEPTH.saturating_sub(path.len()))
        {
            let caller = path.last().copied().unwrap_or_default();
            path.push(self.process.space.deepen(
                caller,
                u64::from_le_bytes(*frame),
                true,
                self.catalog,
            ));
        }
        let slot = usize::from(slot) % STACK_SLOTS;
        slots.resize(slots.len().max(slot + 1), Slot::default());
        slots[slot] = Slot {
            stack: path.last().copied().unwrap_or_default(),
            heap_site: None,
        };
    }

    /// The thread runs on for a moment, so its stack stays a stack, though no longer its own.
    fn end_thread(&mut self) {
        let range = std::mem::take(&mut self.stream.thread_stack);
        self.process.remove_overlays(range.clone());
        let origin = self
            .catalog
            .origin(OriginKind::Stack, StackId::default(), "ended");
        self.process.space.kernel_mappings.insert(
            range.clone(),
            KernelMapping {
                origin,
                start: range.start,
                end: range.end,
                may_be_arena: false,
            },
        );
    }

    fn free_pool_object(&mut self, address: Address) {
        if let Some(block) = self.process.space.pool_objects.remove(address.0) {
            self.process.ledger.free(block, self.now);
        }
    }

    fn undo(&mut self) {
        let Process { space, ledger, .. } = self.process;
        if let Some((start, block, freed_at)) = self.stream.last_freed.take() {
            space.heap.insert(start, block);
            return ledger.restore(block, block.size, Some(freed_at));
        }
        for (part, region) in self.stream.last_unmapped.drain(..) {
            let bytes = part.end.saturating_sub(part.start);
            space.mappings.insert(part, region);
            ledger.restore(
                region.block,
                bytes,
                (bytes == region.block.size).then_some(self.stream.unmapped_at),
            );
        }
    }

    fn map(&mut self, range: Range<u64>, kind: MapKind, label: &str, stack: Option<StackSlot>) {
        let (start, size) = (range.start, range.end - range.start);
        match kind {
            MapKind::ThreadLocals => {
                return self.add_overlay(range, OriginKind::ThreadLocals, None, "");
            }
            MapKind::Named => return self.add_overlay(range, OriginKind::Pool, stack, label),
            _ => {}
        }
        self.process.unmap(range.clone(), self.now);
        self.process.space.modules.remove(range.clone());
        let moved = self
            .stream
            .last_unmapped
            .first()
            .map(|(_, region)| region.block)
            .filter(|_| kind == MapKind::Remapped);
        let block = match (kind, moved) {
            (MapKind::Arena, _) => {
                let origin = self
                    .catalog
                    .origin(OriginKind::Anonymous, StackId::default(), "");
                return self.process.space.kernel_mappings.insert(
                    range.clone(),
                    KernelMapping {
                        origin,
                        start,
                        end: range.end,
                        may_be_arena: true,
                    },
                );
            }
            // It is still the object that it was, and counts as allocated there once more.
            (_, Some(moved)) => {
                let block = Block {
                    size,
                    born: self.now,
                    site: moved.site,
                };
                self.process.ledger.allocate(block);
                block
            }
            (MapKind::File, _) if !label.starts_with("/dev/zero") => {
                self.new_block(OriginKind::File, stack, label, size)
            }
            _ => self.new_block(OriginKind::Anonymous, stack, label, size),
        };
        self.process
            .space
            .mappings
            .insert(range, Region { start, block });
    }
}
