//! One process while it runs one program, and the births and deaths of its objects.
//!
//! Two threads' events can be logged with their times slightly the wrong way round. So a free that
//! finds no block, or an allocation that lands on a live one, is remembered for a moment as
//! unmatched, in case its counterpart follows in another stream (another thread's part of the log).

use super::catalog::Catalog;
use super::ledger::Ledger;
use super::races::UnmatchedEvents;
use super::ranges::span;
use super::settings::JoinSettings;
use super::space::AddressSpace;
use super::threads::Threads;
use super::unconfirmed::UnconfirmedSamples;
use memprof_trace::joined::{FaultCount, FaultSite, Interval, Usage};
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{Barrier, LoadedModule};
use memprof_trace::snapshot::{LiveBlock, PendingAccess, RangeEntry};
use memprof_trace::{ModuleId, ProcessId, ThreadId, Tid, Time};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;

/// glibc gives a block a mapping of its own from this size up.
const OWN_MAPPING_BYTES: u64 = 128 << 10;
/// Such a block starts after a header of two words.
const OWN_MAPPING_OFFSET: u64 = 16;

/// The program that a process runs.
#[derive(Clone, Default)]
pub struct ProgramIdentity {
    pub command: Vec<String>,
    pub executable: Option<ModuleId>,
    /// Its malloc is not the library's, so its blocks cannot be seen.
    pub has_own_allocator: bool,
    /// It has stopped logging blocks below this size, or this is 0.
    pub raised_min_size: u64,
}

/// What a forked child starts with.
pub struct Inheritance {
    pub program: ProgramIdentity,
    pub space: AddressSpace,
    pub ledger: Ledger,
}

/// All that the join knows of one running process.
#[derive(Default)]
pub struct ProcessState {
    pub id: ProcessId,
    /// When it was first seen, or 0 if that was before a snapshot.
    pub start: Time,
    /// The library's number for it, unless the library is not in it.
    pub image: Option<u32>,
    pub program: ProgramIdentity,
    /// This is set once the process has begun to exit in the ordinary way.
    pub usage: Option<Usage>,
    /// The recorder saw the exec that started its program.
    pub began_with_exec: bool,
    /// It has called exec, which may have failed.
    pub tried_exec: bool,
    /// Why the library could not be in it, as far as the recorder could tell.
    pub barrier: Option<Barrier>,
    pub space: AddressSpace,
    pub ledger: Ledger,
    pub threads: Threads,
    /// Frees of blocks whose allocation has not been read.
    pub unmatched_frees: UnmatchedEvents,
    /// Allocations on top of blocks whose free has not been read.
    pub unmatched_allocations: UnmatchedEvents,
    /// Each thread's accesses that wait for its next allocation, oldest first. See `pending.rs`.
    pub pending_accesses: FxHashMap<ThreadId, VecDeque<PendingAccess>>,
    /// Samples whose page's node was looked up later than the join's time.
    pub unconfirmed: UnconfirmedSamples,
    /// The program's faults since the last report.
    pub faults: FxHashMap<FaultSite, u64>,
    /// The library's own faults since the last report.
    pub profiler_faults: u64,
}

impl ProcessState {
    /// Returns a process of which nothing is known yet.
    pub fn new(id: ProcessId, start: Time, page_size: PageSize) -> ProcessState {
        ProcessState {
            id,
            start,
            space: AddressSpace {
                page_size,
                ..AddressSpace::default()
            },
            unconfirmed: UnconfirmedSamples::new(Vec::new(), page_size),
            ..ProcessState::default()
        }
    }

    /// Tells whether the library is in it, and its malloc is the library's.
    pub fn has_its_blocks_seen(&self) -> bool {
        self.image.is_some() && !self.program.has_own_allocator
    }

    /// Tells whether it leaves some blocks out of its log for being small.
    pub fn skips_small_blocks(&self, settings: JoinSettings) -> bool {
        settings.skips_small_blocks || self.program.raised_min_size > 0
    }

    /// Returns what a child that is forked now would start with.
    pub fn inheritance(&mut self) -> Inheritance {
        Inheritance {
            program: self.program.clone(),
            space: self.space.share(),
            ledger: self.ledger.for_child(),
        }
    }

    /// Takes on a parent's memory.
    pub fn inherit(&mut self, inheritance: Inheritance) {
        self.program = inheritance.program;
        self.space = inheritance.space;
        self.ledger = inheritance.ledger;
    }

    /// Returns the id of the thread that has this tid now, which is new if there is none.
    pub fn thread(&mut self, tid: Tid, now: Time, catalog: &mut Catalog) -> ThreadId {
        self.threads.id(self.id, tid, now, catalog)
    }

    /// Gives a thread a name.
    pub fn name_thread(&mut self, tid: Tid, name: String, now: Time, catalog: &mut Catalog) {
        self.thread(tid, now, catalog);
        self.threads.name(tid, name, catalog);
    }

    /// Notes that a thread has ended, or is about to.
    pub fn end_thread(&mut self, tid: Tid, now: Time, catalog: &mut Catalog) {
        if let Some(ended) = self.threads.end(self.id, tid, now, catalog) {
            self.ledger.end_thread(ended.thread, ended.heir);
        }
    }

    /// Gives up what is no longer needed. It is called once a second.
    pub fn tidy(&mut self, now: Time, catalog: &mut Catalog) {
        self.release_held(now, catalog);
        while let Some(tid) = self.threads.take_long_gone(now) {
            // It may have allocated in its last moments.
            self.end_thread(tid, now, catalog);
            self.threads.forget(tid);
        }
        self.space.heap.sweep_if_due();
        self.space.pool_objects.sweep_if_due();
    }

    /// Ends the blocks below `min_size`, whose frees will not be logged from now on.
    pub fn raise_min_size(&mut self, min_size: u64, now: Time) {
        if min_size <= self.program.raised_min_size {
            return;
        }
        self.program.raised_min_size = min_size;
        for block in std::mem::take(&mut self.space.heap).iter() {
            if block.size < min_size {
                self.ledger.free(block, now);
            } else {
                self.space.heap.insert(block);
            }
        }
    }

    /// Adds an executable or a library. The first that a process loads is its executable.
    pub fn load_module(&mut self, loaded: LoadedModule, catalog: &mut Catalog) {
        let id = self.space.load_module(loaded, catalog);
        self.program.executable.get_or_insert(id);
    }

    /// Adds a heap block that `thread` logged in the log's stream `stream`.
    #[inline(always)]
    pub fn allocate(
        &mut self,
        block: LiveBlock,
        stream: u32,
        thread: ThreadId,
        catalog: &mut Catalog,
    ) {
        let now = block.born;
        if let Some(displaced) = self.space.heap.insert(block) {
            self.ledger.free(displaced, now);
            self.unmatched_allocations.add(block.start, stream, now);
        }
        self.ledger.allocate(block);
        if !self.pending_accesses.is_empty() {
            self.settle_pending(thread, Some(block), now, catalog);
        }
        // Another thread's free of this very block carried an earlier time.
        if self.unmatched_frees.take(block.start, stream, now) {
            self.free(block.start, stream, now);
        }
    }

    /// Removes the heap block that starts at `start`, and returns it.
    #[inline(always)]
    pub fn free(&mut self, start: u64, stream: u32, now: Time) -> Option<LiveBlock> {
        // The block that is meant has already been displaced by another thread's allocation.
        if self.unmatched_allocations.take(start, stream, now) {
            return None;
        }
        let Some(block) = self.space.heap.remove(start) else {
            self.unmatched_frees.add(start, stream, now);
            return None;
        };
        self.ledger.free(block, now);
        if block.size >= self.space.page_size.bytes() || self.space.has_small_parts {
            self.free_contents(block, now);
        }
        Some(block)
    }

    /// A block may hold other objects, and a large one may go back to the kernel.
    #[inline(never)]
    fn free_contents(&mut self, block: LiveBlock, now: Time) {
        let range = span(block.start, block.size);
        self.remove_inner_objects(range.clone(), now);
        let offset_in_page = block.start % self.space.page_size.bytes();
        // Freeing a block that has a mapping of its own unmaps it, which glibc does unseen.
        if block.size >= OWN_MAPPING_BYTES && offset_in_page == OWN_MAPPING_OFFSET {
            self.lose_pages(&range, now);
        }
    }

    /// Ends all the objects that lie inside some memory that is going.
    pub fn remove_inner_objects(&mut self, range: Range<u64>, now: Time) {
        for object in self.space.pool_objects.remove_within(&range) {
            self.ledger.free(object, now);
        }
        self.remove_overlays(range);
    }

    /// Ends the named ranges, thread stacks and thread-local variables in a range.
    pub fn remove_overlays(&mut self, range: Range<u64>) {
        for part in self.space.overlays.remove(range) {
            self.ledger
                .shrink(part.value, part.range.end - part.range.start);
        }
    }

    /// Unmaps a range, and returns the parts of the program's mappings that were there.
    pub fn unmap(&mut self, range: Range<u64>, now: Time) -> Vec<RangeEntry<LiveBlock>> {
        self.remove_inner_objects(range.clone(), now);
        self.lose_pages(&range, now);
        self.space.kernel_mappings.remove(range.clone());
        self.space.shared_views.remove(range.clone());

        let removed = self.space.mappings.remove(range);
        for part in &removed {
            let bytes = part.range.end - part.range.start;
            if bytes == part.value.size {
                self.ledger.free(part.value, now);
            } else {
                self.ledger.shrink(part.value, bytes);
            }
        }
        removed
    }

    /// Forgets what was known of the pages in a range, which the kernel has taken back.
    fn lose_pages(&mut self, range: &Range<u64>, now: Time) {
        let pages = self.space.page_size.pages_of(range);
        self.space.placing_faults.remove(pages.clone());
        self.unconfirmed.replace_pages(pages, now);
    }

    /// Counts one page fault, and any others that it stands for.
    pub fn count_fault(&mut self, mut site: FaultSite) {
        let faults = site.detail.stands_for.take().unwrap_or(1);
        let count = self.faults.entry(site).or_default();
        *count = count.saturating_add(faults.into());
    }

    /// Moves the totals since the last call into `interval`.
    pub fn report(&mut self, interval: &mut Interval) {
        self.ledger.report(self.id, interval);
        for (site, count) in self.faults.drain() {
            interval.faults.push(FaultCount { site, count });
        }
        let profiler_faults = std::mem::take(&mut self.profiler_faults);
        interval.profiler_faults = interval.profiler_faults.saturating_add(profiler_faults);
    }
}
