//! The fault that placed each of a process's pages. A forked child shares them with its parent, one
//! stretch of pages at a time.

use super::pieces::{CommonList, Pieces, SavedPieces};
use super::ranges::{Ranges, span};
use memprof_trace::joined::PlacingFault;
use memprof_trace::snapshot::RangeEntry;
use std::ops::Range;
use std::sync::Arc;

const PAGES_IN_A_STRETCH: u64 = 512;
/// This is 1 TiB of small pages. Only a damaged file has a longer run of them with one fault.
const MOST_STRETCHES_OF_A_FAULT: usize = 1 << 19;

type Stretch = Ranges<PlacingFault>;
pub type FaultList = Vec<RangeEntry<PlacingFault>>;

/// The faults by page number.
#[derive(Default)]
pub struct PlacedPages(Pieces<Stretch>);

/// The faults of one stretch that several processes have, as they come out of a snapshot.
pub struct CommonPages {
    number: u64,
    stretch: Arc<Stretch>,
}

impl CommonPages {
    /// Returns `None` if there are no faults.
    pub fn new(entries: FaultList) -> Option<CommonPages> {
        Some(CommonPages {
            number: entries.first()?.range.start / PAGES_IN_A_STRETCH,
            stretch: Arc::new(Ranges::from_entries(entries)),
        })
    }
}

fn stretches_of(pages: &Range<u64>) -> Range<u64> {
    pages.start / PAGES_IN_A_STRETCH..pages.end.div_ceil(PAGES_IN_A_STRETCH)
}

fn part_in(number: u64, pages: &Range<u64>) -> Range<u64> {
    let stretch = span(number * PAGES_IN_A_STRETCH, PAGES_IN_A_STRETCH);
    pages.start.max(stretch.start)..pages.end.min(stretch.end)
}

impl PlacedPages {
    pub fn get(&self, page: u64) -> Option<PlacingFault> {
        self.0.get(page / PAGES_IN_A_STRETCH)?.get(page)
    }

    pub fn insert(&mut self, pages: Range<u64>, fault: PlacingFault) {
        for number in stretches_of(&pages).take(MOST_STRETCHES_OF_A_FAULT) {
            let stretch = self.0.get_or_insert(number);
            stretch.insert(part_in(number, &pages), fault);
        }
    }

    pub fn remove(&mut self, pages: Range<u64>) {
        for number in self.0.numbers_in(stretches_of(&pages)) {
            let part = part_in(number, &pages);
            if part.end - part.start < PAGES_IN_A_STRETCH
                && let Some(stretch) = self.0.get_mut(number)
            {
                stretch.clear(part);
                if !stretch.is_empty() {
                    continue;
                }
            }
            self.0.remove(number);
        }
    }

    /// Returns the runs of pages that overlap `pages`, in order, each with its fault.
    pub fn overlapping(
        &self,
        pages: Range<u64>,
    ) -> impl Iterator<Item = (&Range<u64>, &PlacingFault)> {
        let stretches = stretches_of(&pages).filter_map(|number| self.0.get(number));
        stretches.flat_map(move |stretch| stretch.overlapping(pages.clone()))
    }

    /// Returns the same faults, for a forked child.
    pub fn share(&mut self) -> PlacedPages {
        PlacedPages(self.0.share())
    }

    /// Returns the faults as a snapshot stores them.
    pub fn save(&self, common: &mut CommonList<FaultList>) -> SavedPieces<FaultList> {
        common.save(&self.0, |_, stretch| stretch.entries())
    }

    /// Rebuilds what [`Self::save`] gave.
    pub fn restore(saved: SavedPieces<FaultList>, common: &[Option<CommonPages>]) -> PlacedPages {
        let mut pages = PlacedPages::default();
        for position in saved.common {
            if let Some(Some(common)) = common.get(position as usize) {
                pages.0.adopt(common.number, &common.stretch);
            }
        }
        // Only format 1 has runs that go on into further stretches. They share one limit, so that
        // many damaged ones take no more memory than one.
        let mut spare_stretches = MOST_STRETCHES_OF_A_FAULT;
        for entry in saved.own {
            let stretches = stretches_of(&entry.range);
            let further = stretches.end.saturating_sub(stretches.start + 1);
            if let Some(rest) = spare_stretches.checked_sub(further as usize) {
                spare_stretches = rest;
                pages.insert(entry.range, entry.value);
            }
        }
        pages
    }
}
