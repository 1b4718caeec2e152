//! One process's allocation totals, and the peak of its heap.
//!
//! Totals are kept by site: one origin (such as one allocating call stack) together with one
//! allocating thread. All sums wrap, since a free that failed may be taken back in a later
//! interval.

use memprof_trace::joined::{HeapLevel, Interval, JoinedInstance, SiteActivity, SitePeak};
use memprof_trace::snapshot::{HeapSnapshot, LiveBlock, SiteSnapshot};
use memprof_trace::{Address, OriginId, ProcessId, ThreadId, Time};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
struct LedgerSite {
    /// What has happened since the last report.
    activity: SiteActivity,
    /// It is in the ledger's list of active sites.
    is_active: bool,
    is_heap: bool,
    /// It is the parent process's, and its blocks were counted there.
    is_inherited: bool,
    live_bytes: u64,
    /// The peak for which `bytes_at_peak` holds. A site notes its size at a peak only when it next
    /// changes, so that a new peak costs nothing for all the other sites.
    peak_number: u64,
    bytes_at_peak: u64,
}

impl LedgerSite {
    fn new(origin: OriginId, thread: ThreadId) -> LedgerSite {
        LedgerSite {
            activity: no_activity(origin, thread),
            ..LedgerSite::default()
        }
    }
}

fn no_activity(origin: OriginId, thread: ThreadId) -> SiteActivity {
    SiteActivity {
        origin,
        thread,
        ..SiteActivity::default()
    }
}

/// The totals of one process. A block names its site by the site's position here.
#[derive(Default)]
pub struct Ledger {
    sites: Vec<LedgerSite>,
    /// The position of each of the process's own sites.
    positions: FxHashMap<(OriginId, ThreadId), u32>,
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
    pub fn for_child(&self) -> Ledger {
        let inherit = |site: &LedgerSite| LedgerSite {
            is_inherited: true,
            ..LedgerSite::new(site.activity.origin, site.activity.thread)
        };
        Ledger {
            sites: self.sites.iter().map(inherit).collect(),
            ..Ledger::default()
        }
    }

    /// Returns the position of a site of heap blocks.
    pub fn heap_site(&mut self, origin: OriginId, thread: ThreadId) -> u32 {
        let position = self.site(origin, thread);
        self.sites[position as usize].is_heap = true;
        position
    }

    /// Returns the position of a site whose objects do not count towards the heap's size.
    pub fn site(&mut self, origin: OriginId, thread: ThreadId) -> u32 {
        *self.positions.entry((origin, thread)).or_insert_with(|| {
            self.sites.push(LedgerSite::new(origin, thread));
            self.sites.len() as u32 - 1
        })
    }

    /// Returns the position of a site for shared memory that another process has counted.
    pub fn uncounted_site(&mut self, origin: OriginId, thread: ThreadId) -> u32 {
        *self.uncounted_positions.entry(origin).or_insert_with(|| {
            self.sites.push(LedgerSite {
                is_inherited: true,
                ..LedgerSite::new(origin, thread)
            });
            self.sites.len() as u32 - 1
        })
    }

    /// Describes a block as a sample will carry it.
    pub fn instance(&self, block: LiveBlock) -> Option<JoinedInstance> {
        let site = self.sites.get(block.site as usize)?;
        Some(JoinedInstance {
            origin: site.activity.origin,
            start: Address(block.start),
            size: block.size,
            born: block.born,
            allocating_thread: Some(site.activity.thread),
        })
    }

    /// Counts a new block.
    #[inline(always)]
    pub fn allocate(&mut self, block: LiveBlock) {
        if let Some(activity) = self.change_size(block.site, block.size) {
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
        if let Some(activity) = self.change_size(block.site, block.size.wrapping_neg()) {
            activity.freed_bytes = activity.freed_bytes.wrapping_add(block.size);
            let bucket = &mut activity.lifetimes[lifetime_bucket(block, now)];
            *bucket = bucket.wrapping_add(1);
        }
    }

    /// Counts the end of this many bytes of a mapping, whose rest lives on.
    pub fn shrink(&mut self, block: LiveBlock, bytes: u64) {
        if let Some(activity) = self.change_size(block.site, bytes.wrapping_neg()) {
            activity.freed_bytes = activity.freed_bytes.wrapping_add(bytes);
        }
    }

    /// Takes back a call of [`Self::free`] that was made at `freed_at`.
    pub fn undo_free(&mut self, block: LiveBlock, freed_at: Time) {
        if let Some(activity) = self.change_size(block.site, block.size) {
            activity.freed_bytes = activity.freed_bytes.wrapping_sub(block.size);
            let bucket = &mut activity.lifetimes[lifetime_bucket(block, freed_at)];
            *bucket = bucket.wrapping_sub(1);
        }
    }

    /// Takes back a call of [`Self::shrink`].
    pub fn undo_shrink(&mut self, block: LiveBlock, bytes: u64) {
        if let Some(activity) = self.change_size(block.site, bytes) {
            activity.freed_bytes = activity.freed_bytes.wrapping_sub(bytes);
        }
    }

    /// Adds `growth`, which wraps round for a loss, to a site's live bytes. Returns the site's
    /// activity for the caller to update, unless the site is inherited and so not counted here.
    #[inline(always)]
    fn change_size(&mut self, position: u32, growth: u64) -> Option<&mut SiteActivity> {
        let site = self.sites.get_mut(position as usize)?;
        if site.is_inherited {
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
        Some(&mut site.activity)
    }

    /// Moves what has happened since the last call into `interval`.
    pub fn report(&mut self, process: ProcessId, interval: &mut Interval) {
        if self.active.is_empty() {
            return;
        }
        interval.heaps.push(HeapLevel {
            process,
            highest_bytes: self.highest_lately,
            final_bytes: self.heap_bytes,
        });
        self.highest_lately = self.heap_bytes;

        for position in self.active.drain(..) {
            let site = &mut self.sites[position as usize];
            interval.sites.push(site.activity);
            site.activity = no_activity(site.activity.origin, site.activity.thread);
            site.is_active = false;
        }
    }

    /// Returns what the heap held when it was largest.
    pub fn peak(&self) -> Vec<SitePeak> {
        let mut peak = Vec::new();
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

    /// Returns the high points of the heap.
    pub fn heap_snapshot(&self) -> HeapSnapshot {
        HeapSnapshot {
            highest_lately: self.highest_lately,
            peak_bytes: self.peak_bytes,
            peak_time: self.peak_time,
        }
    }

    /// Returns every site, in the order of their positions.
    pub fn site_snapshots(&self) -> Vec<SiteSnapshot> {
        let snapshot = |site: &LedgerSite| SiteSnapshot {
            origin: site.activity.origin,
            thread: site.activity.thread,
            is_heap: site.is_heap,
            is_inherited: site.is_inherited,
            live_bytes: site.live_bytes,
            bytes_at_peak: self.bytes_at_peak(site),
            unreported: site.is_active.then_some(site.activity),
        };
        self.sites.iter().map(snapshot).collect()
    }

    /// Rebuilds a ledger from its sites and the high points of its heap.
    pub fn restore(sites: Vec<SiteSnapshot>, heap: HeapSnapshot) -> Ledger {
        let mut ledger = Ledger {
            highest_lately: heap.highest_lately,
            peak_bytes: heap.peak_bytes,
            peak_time: heap.peak_time,
            ..Ledger::default()
        };
        for (position, site) in (0..).zip(sites) {
            if !site.is_inherited {
                ledger
                    .positions
                    .insert((site.origin, site.thread), position);
            }
            if site.unreported.is_some() {
                ledger.active.push(position);
            }
            if site.is_heap {
                ledger.heap_bytes = ledger.heap_bytes.wrapping_add(site.live_bytes);
            }
            ledger.sites.push(LedgerSite {
                activity: site
                    .unreported
                    .unwrap_or(no_activity(site.origin, site.thread)),
                is_active: site.unreported.is_some(),
                is_heap: site.is_heap,
                is_inherited: site.is_inherited,
                live_bytes: site.live_bytes,
                peak_number: ledger.peak_number,
                bytes_at_peak: site.bytes_at_peak,
            });
        }
        ledger
    }
}

/// Returns 0 for a block that is under 1 µs old, 1 for one under 10 µs, and so on up to 7.
#[inline(always)]
fn lifetime_bucket(block: LiveBlock, now: Time) -> usize {
    let tenths_of_a_microsecond = now.since(block.born) / 100;
    tenths_of_a_microsecond.checked_ilog10().unwrap_or(0).min(7) as usize
}
