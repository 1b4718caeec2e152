//! One process's allocation totals, and the peak of its heap.
//!
//! Totals are kept by site: one origin (such as one allocating call stack) together with one
//! allocating thread. All sums wrap, since a free that failed may be taken back in a later
//! interval.

mod ended;
mod snapshot;

use ended::EndedSites;
use memprof_trace::joined::{HeapLevel, Interval, JoinedInstance, SiteActivity, SitePeak};
use memprof_trace::snapshot::LiveBlock;
use memprof_trace::{Address, OriginId, ProcessId, ThreadId, Time};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Clone, Copy, Default)]
struct LedgerSite {
    /// What has happened since the last report.
    activity: SiteActivity,
    /// It is in the ledger's list of active sites.
    is_active: bool,
    is_heap: bool,
    /// Its blocks were counted in another process, or it is vacant.
    is_uncounted: bool,
    live_bytes: u64,
    /// How many blocks of no bytes are alive.
    empty_blocks: u32,
    /// Once its thread has ended, this is the thread that takes its last totals.
    heir: Option<ThreadId>,
    /// The peak for which `bytes_at_peak` holds. A site notes its size at a peak only when it next
    /// changes, so that a new peak costs nothing for all the other sites.
    peak_number: u64,
    bytes_at_peak: u64,
}

impl LedgerSite {
    fn new(origin: OriginId, thread: ThreadId) -> LedgerSite {
        LedgerSite {
            activity: SiteActivity::none(origin, thread),
            ..LedgerSite::default()
        }
    }

    fn name(&self) -> SiteName {
        (self.activity.origin, self.activity.thread)
    }

    #[inline(always)]
    fn holds_nothing(&self) -> bool {
        self.live_bytes == 0 && self.empty_blocks == 0
    }
}

/// A site's origin and thread.
type SiteName = (OriginId, ThreadId);

/// The totals of one process. A block names its site by the site's position here.
#[derive(Default)]
pub struct Ledger {
    /// The sites of the parent process, in which their blocks were counted. They take the first
    /// positions, and the children of one parent share them.
    inherited: Arc<[SiteName]>,
    sites: Vec<LedgerSite>,
    /// What the latest child has inherited, unless a site has been added since.
    for_children: Option<Arc<[SiteName]>>,
    /// The position of each site of each thread that has not ended.
    positions: FxHashMap<ThreadId, FxHashMap<OriginId, u32>>,
    ended: EndedSites,
    /// The position of each site that [`Self::uncounted_site`] has made.
    uncounted_positions: FxHashMap<OriginId, u32>,
    /// The sites that have changed since the last report.
    active: Vec<u32>,
    heap_bytes: u64,
    /// The most that `heap_bytes` has been since the last report.
    highest_lately: u64,
    peak_bytes: u64,
    /// How many times the heap has reached a new peak.
    peak_number: u64,
    peak_time: Time,
}

impl Ledger {
    /// Returns the ledger that a forked child starts with. It knows where the inherited blocks came
    /// from, and counts none of them.
    pub fn for_child(&mut self) -> Ledger {
        let names = self.for_children.get_or_insert_with(|| {
            let own = self.sites.iter().map(LedgerSite::name);
            self.inherited.iter().copied().chain(own).collect()
        });
        Ledger {
            inherited: Arc::clone(names),
            ..Ledger::default()
        }
    }

    /// Returns the position of a site of heap blocks.
    pub fn heap_site(&mut self, origin: OriginId, thread: ThreadId) -> u32 {
        let position = self.site(origin, thread);
        if let Some(site) = self.own_site_mut(position) {
            site.is_heap = true;
        }
        position
    }

    /// Returns the position of a site whose objects do not count towards the heap's size.
    pub fn site(&mut self, origin: OriginId, thread: ThreadId) -> u32 {
        let known = self.positions.get(&thread).and_then(|own| own.get(&origin));
        if let Some(&position) = known {
            return position;
        }
        let position = self.add_site(LedgerSite::new(origin, thread));
        self.positions
            .entry(thread)
            .or_default()
            .insert(origin, position);
        position
    }

    /// Returns the position of a site for shared memory that another process has counted.
    pub fn uncounted_site(&mut self, origin: OriginId, thread: ThreadId) -> u32 {
        if let Some(&position) = self.uncounted_positions.get(&origin) {
            return position;
        }
        let position = self.add_site(LedgerSite {
            is_uncounted: true,
            ..LedgerSite::new(origin, thread)
        });
        self.uncounted_positions.insert(origin, position);
        position
    }

    fn add_site(&mut self, site: LedgerSite) -> u32 {
        self.for_children = None;
        if let Some(position) = self.ended.take_vacancy()
            && let Some(vacant) = self.own_site_mut(position)
        {
            *vacant = site;
            return position;
        }
        self.sites.push(site);
        (self.inherited.len() + self.sites.len() - 1) as u32
    }

    /// Tells whether this is the position of the site that a thread is using for an origin.
    #[inline(always)]
    pub fn is_site_of(&self, position: u32, origin: OriginId, thread: ThreadId) -> bool {
        let site = self.sites.get(self.index_of(position));
        site.is_some_and(|site| site.name() == (origin, thread) && site.heir.is_none())
    }

    /// An inherited site gets an index that is out of range.
    #[inline(always)]
    fn index_of(&self, position: u32) -> usize {
        (position as usize).wrapping_sub(self.inherited.len())
    }

    fn own_site_mut(&mut self, position: u32) -> Option<&mut LedgerSite> {
        let index = self.index_of(position);
        self.sites.get_mut(index)
    }

    /// Describes a block as a sample will carry it.
    pub fn instance(&self, block: LiveBlock) -> Option<JoinedInstance> {
        let (origin, thread) = match self.inherited.get(block.site as usize) {
            Some(&name) => name,
            None => self.sites.get(self.index_of(block.site))?.name(),
        };
        Some(JoinedInstance {
            origin,
            start: Address(block.start),
            size: block.size,
            born: block.born,
            allocating_thread: Some(thread),
        })
    }

    /// Counts a new block.
    #[inline(always)]
    pub fn allocate(&mut self, block: LiveBlock) {
        if let Some(activity) = self.change_size(block.site, block.size, 1) {
            activity.allocations = activity.allocations.wrapping_add(1);
            activity.bytes = activity.bytes.wrapping_add(block.size);
            let rise = activity.bytes.saturating_sub(activity.freed_bytes);
            activity.rise_bytes = activity.rise_bytes.max(rise);
        }
        self.highest_lately = self.highest_lately.max(self.heap_bytes);
        if self.heap_bytes > self.peak_bytes {
            self.peak_bytes = self.heap_bytes;
            self.peak_time = block.born;
            self.peak_number += 1;
        }
    }

    /// Counts the end of a whole block.
    #[inline(always)]
    pub fn free(&mut self, block: LiveBlock, now: Time) {
        if let Some(activity) = self.change_size(block.site, block.size.wrapping_neg(), -1) {
            activity.freed_bytes = activity.freed_bytes.wrapping_add(block.size);
            let bucket = &mut activity.lifetimes[lifetime_bucket(block, now)];
            *bucket = bucket.wrapping_add(1);
        }
    }

    /// Counts the end of this many bytes of a mapping, whose rest lives on.
    pub fn shrink(&mut self, block: LiveBlock, bytes: u64) {
        if let Some(activity) = self.change_size(block.site, bytes.wrapping_neg(), 0) {
            activity.freed_bytes = activity.freed_bytes.wrapping_add(bytes);
        }
    }

    /// Takes back a call of [`Self::free`] that was made at `freed_at`.
    pub fn undo_free(&mut self, block: LiveBlock, freed_at: Time) {
        if let Some(activity) = self.change_size(block.site, block.size, 1) {
            activity.freed_bytes = activity.freed_bytes.wrapping_sub(block.size);
            let bucket = &mut activity.lifetimes[lifetime_bucket(block, freed_at)];
            *bucket = bucket.wrapping_sub(1);
        }
    }

    /// Takes back a call of [`Self::shrink`].
    pub fn undo_shrink(&mut self, block: LiveBlock, bytes: u64) {
        if let Some(activity) = self.change_size(block.site, bytes, 0) {
            activity.freed_bytes = activity.freed_bytes.wrapping_sub(bytes);
        }
    }

    /// Adds `growth`, which wraps round for a loss, to a site's live bytes, as `blocks` come or go.
    /// Returns the site's activity for the caller to update, unless it is not counted here.
    #[inline(always)]
    fn change_size(
        &mut self,
        position: u32,
        growth: u64,
        blocks: i32,
    ) -> Option<&mut SiteActivity> {
        let index = self.index_of(position);
        let site = self.sites.get_mut(index)?;
        if site.is_uncounted {
            return None;
        }
        if !site.is_active {
            site.is_active = true;
            self.active.push(position);
        }
        if site.peak_number != self.peak_number {
            site.peak_number = self.peak_number;
            site.bytes_at_peak = site.live_bytes;
        }
        site.live_bytes = site.live_bytes.wrapping_add(growth);
        if site.is_heap {
            self.heap_bytes = self.heap_bytes.wrapping_add(growth);
        }
        if growth == 0 {
            site.empty_blocks = site.empty_blocks.wrapping_add_signed(blocks);
        }
        if site.heir.is_some() && site.holds_nothing() {
            self.ended.note_emptied(position);
        }
        Some(&mut site.activity)
    }

    /// Moves what has happened since the last call into `interval`.
    pub fn report(&mut self, process: ProcessId, interval: &mut Interval) {
        let earlier_sites = interval.sites.len();
        self.ended.report(interval);
        if self.active.is_empty() && interval.sites.len() == earlier_sites {
            return;
        }
        interval.heaps.push(HeapLevel {
            process,
            highest_bytes: self.highest_lately,
            final_bytes: self.heap_bytes,
        });
        self.highest_lately = self.heap_bytes;

        for position in self.active.drain(..) {
            let site = &mut self.sites[position as usize - self.inherited.len()];
            interval.sites.push(site.activity);
            site.activity = SiteActivity::none(site.activity.origin, site.activity.thread);
            site.is_active = false;
        }
    }

    /// Returns what the heap held when it was largest.
    pub fn peak(&self) -> Vec<SitePeak> {
        let mut peak = self.ended.at_peak(self.peak_number).to_vec();
        for site in &self.sites {
            let bytes = self.bytes_at_peak(site);
            if site.is_heap && bytes > 0 {
                peak.push(SitePeak {
                    origin: site.activity.origin,
                    thread: site.activity.thread,
                    bytes,
                });
            }
        }
        peak
    }

    fn bytes_at_peak(&self, site: &LedgerSite) -> u64 {
        if site.peak_number == self.peak_number {
            site.bytes_at_peak
        } else {
            // It has not changed since the latest peak.
            site.live_bytes
        }
    }
}

/// Returns 0 for a block that is under 1 µs old, 1 for one under 10 µs, and so on up to 7.
#[inline(always)]
fn lifetime_bucket(block: LiveBlock, now: Time) -> usize {
    let tenths_of_a_microsecond = now.since(block.born) / 100;
    tenths_of_a_microsecond.checked_ilog10().unwrap_or(0).min(7) as usize
}
