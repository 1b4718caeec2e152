//! One process's totals for each site and thread, and its heap's peak.

use super::blocks::Block;
use memprof_trace::joined::{HeapLevel, Interval, JoinedInstance, SiteActivity};
use memprof_trace::{Address, OriginId, ProcessId, ThreadId, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Site {
    /// Since the last report.
    activity: SiteActivity,
    is_active: bool,
    is_heap: bool,
    /// It is the parent process's, and its blocks were counted there.
    is_inherited: bool,
    live_bytes: u64,
    /// A site notes its size at a peak only when it next changes, so a new peak costs nothing for the others.
    peak_number: u64,
    bytes_at_peak: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    sites: Vec<Site>,
    index: FxHashMap<(OriginId, ThreadId), u32>,
    active: Vec<u32>,
    heap_bytes: u64,
    highest_lately: u64,
    peak_bytes: u64,
    peak_number: u64,
    pub peak_time: Time,
}

impl Ledger {
    pub fn for_child(&self) -> Ledger {
        let inherit = |site: &Site| {
            let activity = SiteActivity {
                origin: site.activity.origin,
                thread: site.activity.thread,
                ..SiteActivity::default()
            };
            Site {
                activity,
                is_inherited: true,
                ..Site::default()
            }
        };
        Ledger {
            sites: self.sites.iter().map(inherit).collect(),
            ..Ledger::default()
        }
    }

    pub fn site(&mut self, origin: OriginId, thread: ThreadId, is_heap: bool) -> u32 {
        *self.index.entry((origin, thread)).or_insert_with(|| {
            self.sites.push(Site {
                activity: SiteActivity {
                    origin,
                    thread,
                    ..SiteActivity::default()
                },
                is_heap,
                ..Site::default()
            });
            self.sites.len() as u32 - 1
        })
    }

    pub fn instance(&self, start: u64, block: Block) -> Option<JoinedInstance> {
        let SiteActivity { origin, thread, .. } = self.sites.get(block.site as usize)?.activity;
        Some(JoinedInstance {
            origin,
            start: Address(start),
            size: block.size,
            born: block.born,
            allocator: Some(thread),
        })
    }

    #[inline(always)]
    fn change(&mut self, index: u32, bytes: u64, update: impl FnOnce(&mut SiteActivity)) {
        let Some(site) = self
            .sites
            .get_mut(index as usize)
            .filter(|site| !site.is_inherited)
        else {
            return;
        };
        if !std::mem::replace(&mut site.is_active, true) {
            self.active.push(index);
        }
        if site.peak_number != self.peak_number {
            (site.peak_number, site.bytes_at_peak) = (self.peak_number, site.live_bytes);
        }
        update(&mut site.activity);
        site.live_bytes = site.live_bytes.wrapping_add(bytes);
        if site.is_heap {
            self.heap_bytes = self.heap_bytes.wrapping_add(bytes);
        }
    }

    #[inline(always)]
    pub fn allocate(&mut self, block: Block) {
        self.change(block.site, block.size, |activity| {
            activity.allocations += 1;
            activity.bytes = activity.bytes.wrapping_add(block.size);
        });
        self.highest_lately = self.highest_lately.max(self.heap_bytes);
        if self.heap_bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_time) = (self.heap_bytes, block.born);
            self.peak_number += 1;
        }
    }

    #[inline(always)]
    pub fn free(&mut self, block: Block, now: Time) {
        self.change(block.site, block.size.wrapping_neg(), |activity| {
            activity.freed_bytes = activity.freed_bytes.wrapping_add(block.size);
            let bucket = &mut activity.lifetimes[lifetime_bucket(block, now)];
            *bucket = bucket.wrapping_add(1);
        });
    }

    /// Part of a mapping has gone, and the rest lives on.
    pub fn shrink(&mut self, block: Block, bytes: u64) {
        self.change(block.site, bytes.wrapping_neg(), |activity| {
            activity.freed_bytes = activity.freed_bytes.wrapping_add(bytes)
        });
    }

    /// Takes back a free or a shrink. Totals wrap, because what is taken back may be in an earlier interval.
    pub fn restore(&mut self, block: Block, bytes: u64, freed_at: Option<Time>) {
        self.change(block.site, bytes, |activity| {
            activity.freed_bytes = activity.freed_bytes.wrapping_sub(bytes);
            if let Some(bucket) =
                freed_at.map(|time| &mut activity.lifetimes[lifetime_bucket(block, time)])
            {
                *bucket = bucket.wrapping_sub(1);
            }
        });
    }

    pub fn report(&mut self, process: ProcessId, interval: &mut Interval) {
        if !self.active.is_empty() {
            interval.heaps.push(HeapLevel {
                process,
                highest_bytes: self.highest_lately,
                final_bytes: self.heap_bytes,
            });
            self.highest_lately = self.heap_bytes;
        }
        for index in self.active.drain(..) {
            let Some(site) = self.sites.get_mut(index as usize) else {
                continue;
            };
            let fresh = SiteActivity {
                origin: site.activity.origin,
                thread: site.activity.thread,
                ..SiteActivity::default()
            };
            interval
                .sites
                .push(std::mem::replace(&mut site.activity, fresh));
            site.is_active = false;
        }
    }

    pub fn peak(&self) -> Vec<(OriginId, ThreadId, u64)> {
        let bytes = |site: &Site| {
            if site.peak_number == self.peak_number {
                site.bytes_at_peak
            } else {
                site.live_bytes
            }
        };
        let held = self
            .sites
            .iter()
            .filter(|site| site.is_heap && bytes(site) > 0);
        held.map(|site| (site.activity.origin, site.activity.thread, bytes(site)))
            .collect()
    }
}

#[inline(always)]
fn lifetime_bucket(block: Block, now: Time) -> usize {
    (now.since(block.born) / 100)
        .checked_ilog10()
        .unwrap_or(0)
        .min(7) as usize
}
