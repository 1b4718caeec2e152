//! One process image, and the births and deaths of its objects.

use super::attribution::Early;
use super::blocks::Block;
use super::catalog::Catalog;
use super::ledger::Ledger;
use super::races::Unmatched;
use super::space::{Region, Space, pages, span};
use memprof_trace::joined::*;
use memprof_trace::{ModuleId, PAGE_SIZE, ProcessId, ThreadId, Tid, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// glibc maps a block by itself from this size up, and puts a header of two words before it.
const OWN_MAPPING_BYTES: u64 = 128 << 10;
const OWN_MAPPING_OFFSET: u64 = 16;

/// What a forked child starts with.
#[derive(Serialize, Deserialize)]
pub struct Inheritance {
    space: Space,
    ledger: Ledger,
    command: Vec<String>,
    executable: Option<ModuleId>,
    has_own_allocator: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Another program took its place.
    Replaced,
    Gone,
    Unknown,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    /// The library's number for it; `None` if the library is not in it.
    pub image: Option<u32>,
    pub has_own_allocator: bool,
    pub command: Vec<String>,
    pub executable: Option<ModuleId>,
    pub usage: Option<Usage>,
    pub began_with_exec: bool,
    pub tried_exec: bool,
    pub space: Space,
    pub ledger: Ledger,
    pub threads: FxHashMap<Tid, ThreadId>,
    early_frees: Unmatched,
    early_allocations: Unmatched,
    pub early: FxHashMap<ThreadId, Vec<Early>>,
    /// Samples whose node was asked for later than now. If the page goes first, the answer is about another.
    pub unanswered: Vec<JoinedSample>,
    pub faults: FxHashMap<FaultSite, u64>,
    pub profiler_faults: u64,
}

impl Process {
    pub fn new(id: ProcessId) -> Process {
        Process {
            id,
            ..Process::default()
        }
    }

    pub fn bequeath(&self) -> Inheritance {
        let Process {
            executable,
            has_own_allocator,
            ..
        } = *self;
        Inheritance {
            space: self.space.clone(),
            ledger: self.ledger.for_child(),
            command: self.command.clone(),
            executable,
            has_own_allocator,
        }
    }

    pub fn inherit(&mut self, inheritance: Inheritance) {
        let Inheritance {
            space,
            ledger,
            command,
            executable,
            has_own_allocator,
        } = inheritance;
        (
            self.space,
            self.ledger,
            self.command,
            self.executable,
            self.has_own_allocator,
        ) = (space, ledger, command, executable, has_own_allocator);
    }

    pub fn thread(&mut self, tid: Tid, now: Time, catalog: &mut Catalog) -> ThreadId {
        *self
            .threads
            .entry(tid)
            .or_insert_with(|| catalog.thread(self.id, tid, now))
    }

    #[inline(always)]
    pub fn allocate(
        &mut self,
        start: u64,
        block: Block,
        stream: u32,
        thread: ThreadId,
        catalog: &mut Catalog,
    ) {
        if let Some(displaced) = self.space.heap.insert(start, block) {
            self.ledger.free(displaced, block.born);
            self.early_allocations.add(start, stream, block.born);
        }
        self.ledger.allocate(block);
        if !self.early.is_empty() {
            self.settle_early(thread, Some((start, block)), catalog);
        }
        if self.early_frees.take(start, stream, block.born) {
            self.free(start, stream, block.born);
        }
    }

    #[inline(always)]
    pub fn free(&mut self, start: u64, stream: u32, now: Time) -> Option<Block> {
        if self.early_allocations.take(start, stream, now) {
            return None;
        }
        let Some(block) = self.space.heap.remove(start) else {
            self.early_frees.add(start, stream, now);
            return None;
        };
        self.ledger.free(block, now);
        if block.size >= PAGE_SIZE {
            self.free_large(span(start, block.size), now);
        }
        Some(block)
    }

    #[inline(never)]
    fn free_large(&mut self, range: Range<u64>, now: Time) {
        self.remove_overlays(range.clone());
        if range.end - range.start >= OWN_MAPPING_BYTES
            && range.start % PAGE_SIZE == OWN_MAPPING_OFFSET
        {
            self.lose_pages(&range, now);
        }
    }

    pub fn remove_overlays(&mut self, range: Range<u64>) {
        for (part, region) in self.space.overlays.remove(range) {
            self.ledger.shrink(region.block, part.end - part.start);
        }
    }

    /// Returns the parts of mappings that were there.
    pub fn unmap(&mut self, range: Range<u64>, now: Time) -> Vec<(Range<u64>, Region)> {
        self.remove_overlays(range.clone());
        self.lose_pages(&range, now);
        self.space.kernel_mappings.remove(range.clone());
        let removed = self.space.mappings.remove(range);
        for (part, Region { block, .. }) in &removed {
            match part.end - part.start {
                bytes if bytes == block.size => self.ledger.free(*block, now),
                bytes => self.ledger.shrink(*block, bytes),
            }
        }
        removed
    }

    fn lose_pages(&mut self, range: &Range<u64>, now: Time) {
        self.space.first_touches.remove(pages(range));
        self.doubt_answers(pages(range), now);
    }

    pub fn report(&mut self, interval: &mut Interval) {
        self.ledger.report(self.id, interval);
        interval.faults.extend(self.faults.drain());
        interval.profiler_faults = interval
            .profiler_faults
            .saturating_add(std::mem::take(&mut self.profiler_faults));
    }

    pub fn end(self, now: Time, how: Ending, catalog: &mut Catalog) {
        let name = self
            .command
            .first()
            .map_or("a process", |path| path.rsplit('/').next().unwrap_or(path));
        let by_mapping = "so its objects are only mappings, stacks and statics";
        let (tracked, vanished) = (
            self.image.is_some(),
            self.image.is_some() && self.usage.is_none() && how == Ending::Gone,
        );
        if self.has_own_allocator {
            let text = format!(
                "{name} has its own malloc, in the executable or preloaded before libmemprof.so, {by_mapping}"
            );
            catalog.warn(now, text, false);
        } else if !tracked && self.began_with_exec {
            let text = format!(
                "{name} ran without the library (it is static, setuid, or was started without LD_PRELOAD), {by_mapping}"
            );
            catalog.warn(now, text, false);
        }
        if vanished && self.tried_exec {
            let text = format!(
                "{name} became a program that is static, setuid, or lacks LD_PRELOAD, and nothing after that was recorded"
            );
            catalog.warn(now, text, true);
        } else if vanished {
            catalog.warn(
                now,
                format!("{name} was killed, crashed, or exited behind the C library's back; every call that had returned was recorded"),
                false,
            );
        }
        let Process {
            id: process,
            command,
            executable,
            usage,
            ledger,
            ..
        } = self;
        let (tracked, peak_time, peak) = (
            tracked && !self.has_own_allocator,
            ledger.peak_time,
            ledger.peak(),
        );
        catalog.output.push(JoinedRecord::ProcessEnd(ProcessEnd {
            process,
            end: now,
            command,
            executable,
            tracked,
            usage,
            peak_time,
            peak,
        }));
    }
}
