//! Gives up the sites of threads that have ended, once their last blocks have gone too.
//!
//! Such a site's last totals go to its *heir*, which is its own thread or one that stands in for
//! many. Its position is then *vacant*, and a new site may take it.

use super::{Ledger, LedgerSite, SiteName};
use memprof_trace::ThreadId;
use memprof_trace::joined::{Interval, SiteActivity, SitePeak};
use rustc_hash::FxHashMap;

/// Sites are given up in lots of at least this many.
const FEWEST_WORTH_GIVING_UP: usize = 4096;

/// What is left of the sites of ended threads.
#[derive(Default)]
pub(super) struct EndedSites {
    /// The positions of those that have been seen to hold nothing. One may be listed twice.
    emptied: Vec<u32>,
    vacant: Vec<u32>,
    /// The last totals of those that have been given up since the last report.
    pub unreported: FxHashMap<SiteName, SiteActivity>,
    /// What they held when the heap reached the peak that has the number `peak_number`.
    at_peak: Vec<SitePeak>,
    peak_number: u64,
}

impl EndedSites {
    #[cold]
    pub fn note_emptied(&mut self, position: u32) {
        self.emptied.push(position);
    }

    pub fn take_vacancy(&mut self) -> Option<u32> {
        self.vacant.pop()
    }

    pub fn report(&mut self, interval: &mut Interval) {
        interval
            .sites
            .extend(std::mem::take(&mut self.unreported).into_values());
    }

    pub fn at_peak(&self, peak_number: u64) -> &[SitePeak] {
        if self.peak_number == peak_number {
            &self.at_peak
        } else {
            &[]
        }
    }

    fn add_to_peak(&mut self, peak_number: u64, site: SitePeak) {
        if self.peak_number != peak_number {
            self.peak_number = peak_number;
            self.at_peak.clear();
        }
        self.at_peak.push(site);
    }

    fn add_unreported(&mut self, mut activity: SiteActivity, heir: ThreadId) {
        // Blocks that were reported under the thread itself must be freed under it too.
        let frees = activity.lifetimes.into_iter().fold(0, u64::wrapping_add);
        let is_whole_story =
            activity.bytes == activity.freed_bytes && frees <= activity.allocations;
        if is_whole_story {
            activity.thread = heir;
        }

        let entry = self.unreported.entry((activity.origin, activity.thread));
        let total = entry.or_insert(SiteActivity::none(activity.origin, activity.thread));
        total.allocations = total.allocations.wrapping_add(activity.allocations);
        total.bytes = total.bytes.wrapping_add(activity.bytes);
        total.freed_bytes = total.freed_bytes.wrapping_add(activity.freed_bytes);
        total.rise_bytes = total.rise_bytes.max(activity.rise_bytes);
        for (sum, count) in total.lifetimes.iter_mut().zip(activity.lifetimes) {
            *sum = sum.wrapping_add(count);
        }
    }
}

impl Ledger {
    /// Notes that a thread has ended. If it allocates after all, it gets new sites.
    pub fn end_thread(&mut self, thread: ThreadId, heir: ThreadId) {
        for position in self
            .positions
            .remove(&thread)
            .unwrap_or_default()
            .into_values()
        {
            if let Some(site) = self.own_site_mut(position) {
                site.heir = Some(heir);
                if site.holds_nothing() {
                    self.ended.note_emptied(position);
                }
            }
        }
    }

    /// Tells whether [`Self::give_up_sites`] would find any.
    pub fn has_sites_to_give_up(&self) -> bool {
        !self.ended.emptied.is_empty()
    }

    /// Tells whether it would find so many that the call is worth its cost.
    pub fn has_many_sites_to_give_up(&self) -> bool {
        self.ended.emptied.len() >= FEWEST_WORTH_GIVING_UP.max(self.active.len() / 4)
    }

    /// Returns how many totals of ended threads are waiting for the next report.
    pub fn unreported_count(&self) -> usize {
        self.ended.unreported.len()
    }

    /// Gives up the empty sites of ended threads, but for those whose last free `may_be_undone`.
    pub fn give_up_sites(&mut self, may_be_undone: impl Fn(u32) -> bool) {
        for position in std::mem::take(&mut self.ended.emptied) {
            if may_be_undone(position) {
                self.ended.note_emptied(position);
            } else {
                self.give_up(position);
            }
        }
        let first_position = self.inherited.len();
        self.active
            .retain(|&position| self.sites[position as usize - first_position].is_active);
    }

    fn give_up(&mut self, position: u32) {
        let index = self.index_of(position);
        let site = self.sites[index];
        let Some(heir) = site
            .heir
            .filter(|_| site.holds_nothing() && !site.is_uncounted)
        else {
            return;
        };

        let bytes = self.bytes_at_peak(&site);
        if site.is_heap && bytes > 0 {
            let (origin, thread) = site.name();
            let part = SitePeak {
                origin,
                thread,
                bytes,
            };
            self.ended.add_to_peak(self.peak_number, part);
        }
        if site.is_active {
            self.ended.add_unreported(site.activity, heir);
        }
        self.sites[index] = LedgerSite {
            is_uncounted: true,
            heir: Some(heir),
            ..LedgerSite::default()
        };
        self.ended.vacant.push(position);
    }
}
