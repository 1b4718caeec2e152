//! Between a ledger and the sites that a snapshot stores.

use super::{Ledger, LedgerSite};
use memprof_trace::joined::SiteActivity;
use memprof_trace::snapshot::{HeapSnapshot, SiteSnapshot};
use memprof_trace::{OriginId, ThreadId};

impl Ledger {
    /// Returns the high points of the heap.
    pub fn heap_snapshot(&self) -> HeapSnapshot {
        HeapSnapshot {
            highest_lately: self.highest_lately,
            peak_bytes: self.peak_bytes,
            peak_time: self.peak_time,
        }
    }

    /// Returns the origin and the thread of each site that the process has inherited.
    pub fn inherited_sites(&self) -> Vec<(OriginId, ThreadId)> {
        self.inherited.to_vec()
    }

    /// Returns its own sites in the order of their positions. What is left of those that have been
    /// given up comes after them, as sites that hold nothing.
    pub fn site_snapshots(&self) -> Vec<SiteSnapshot> {
        let in_use = self.sites.iter().map(|site| SiteSnapshot {
            origin: site.activity.origin,
            thread: site.activity.thread,
            is_heap: site.is_heap,
            is_inherited: site.is_uncounted,
            live_bytes: site.live_bytes,
            bytes_at_peak: self.bytes_at_peak(site),
            unreported: site.is_active.then_some(site.activity),
            empty_blocks: site.empty_blocks,
            heir: site.heir,
        });
        let given_up = |origin, thread| SiteSnapshot {
            origin,
            thread,
            heir: Some(thread),
            ..SiteSnapshot::default()
        };
        let unreported = self
            .ended
            .unreported
            .values()
            .map(|&activity| SiteSnapshot {
                unreported: Some(activity),
                ..given_up(activity.origin, activity.thread)
            });
        let at_peak = self
            .ended
            .at_peak(self.peak_number)
            .iter()
            .map(|part| SiteSnapshot {
                is_heap: true,
                bytes_at_peak: part.bytes,
                ..given_up(part.origin, part.thread)
            });
        in_use.chain(unreported).chain(at_peak).collect()
    }

    /// Rebuilds a ledger from its sites and the high points of its heap.
    pub fn restore(
        inherited: Vec<(OriginId, ThreadId)>,
        sites: Vec<SiteSnapshot>,
        heap: HeapSnapshot,
    ) -> Ledger {
        let first_position = inherited.len() as u32;
        let mut ledger = Ledger {
            inherited: inherited.into(),
            highest_lately: heap.highest_lately,
            peak_bytes: heap.peak_bytes,
            peak_time: heap.peak_time,
            ..Ledger::default()
        };
        for (position, site) in (first_position..).zip(sites) {
            ledger.restore_site(position, site);
        }
        ledger
    }

    fn restore_site(&mut self, position: u32, saved: SiteSnapshot) {
        let site = LedgerSite {
            activity: saved
                .unreported
                .unwrap_or(SiteActivity::none(saved.origin, saved.thread)),
            is_active: saved.unreported.is_some(),
            is_heap: saved.is_heap,
            is_uncounted: saved.is_inherited,
            live_bytes: saved.live_bytes,
            empty_blocks: saved.empty_blocks,
            heir: saved.heir,
            peak_number: self.peak_number,
            bytes_at_peak: saved.bytes_at_peak,
        };
        if !site.is_uncounted && site.heir.is_none() {
            let of_thread = self.positions.entry(saved.thread).or_default();
            of_thread.insert(saved.origin, position);
        }
        if site.heir.is_some() && site.holds_nothing() {
            self.ended.note_emptied(position);
        }
        if site.is_active {
            self.active.push(position);
        }
        if site.is_heap {
            self.heap_bytes = self.heap_bytes.wrapping_add(site.live_bytes);
        }
        self.sites.push(site);
    }
}
