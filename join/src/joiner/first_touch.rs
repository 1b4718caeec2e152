//! Remembers which page fault placed each page, and so decided its node.
//!
//! The kernel's balancer learns who uses a page by making it fault again. Such a *hinting fault*
//! looks like any other, and must never be taken for a first touch.

use super::attribution::Attribution;
use super::ranges::span;
use memprof_trace::Address;
use memprof_trace::joined::{JoinedInstance, PlacingFault};
use memprof_trace::sample::Fault;
use memprof_trace::snapshot::SharedView;
use std::ops::Range;

/// The balancer leaves a new process alone for this long, and from Linux 6.4 a new mapping too.
const SCAN_DELAY_NS: u64 = 1_000_000_000;
/// Clearing a huge page takes no longer than this, even on a busy virtual machine.
const RACE_NS: u64 = 100_000_000;

impl Attribution<'_> {
    /// Returns the fault on this page, or else the one that seems to have placed a whole huge page
    /// around it.
    pub(super) fn placing_fault(&self, address: Address) -> Option<PlacingFault> {
        let space = &self.process.space;
        let fault = match space.shared_view(address) {
            Some(view) => self
                .catalog
                .segments
                .fault_on_page(view, self.page_in_segment(view, address)),
            None => match space.fault_on_page(address) {
                None if self.settings.huge_pages => space.fault_on_huge_page(address),
                found => found,
            },
        };
        let fault = fault.filter(|fault| !fault.may_be_hinting)?;
        Some(PlacingFault {
            raced_until: None,
            ..fault
        })
    }

    /// Tells whether a fault that is taken now, at an address of `block`, could be a hinting one.
    pub(super) fn may_be_hinting(&self, address: Address, block: Option<JoinedInstance>) -> bool {
        let settings = self.settings;
        if !settings.numa_balancing {
            return false;
        }
        if settings.is_attached {
            return true;
        }
        if self.now.since(settings.start) < SCAN_DELAY_NS {
            return false;
        }
        if self.process.space.fault_on_page(address).is_some() {
            return true;
        }
        // A page with no fault so far may still be there, if a system call such as `read` filled
        // it.
        let is_new = block.is_some_and(|block| self.now.since(block.born) < SCAN_DELAY_NS);
        !is_new && !settings.records_kernel_faults
    }

    /// Remembers `placing` for the page that `fault` left, which may be a huge one. `block` is the
    /// one that the fault fell on.
    pub(super) fn note_placement(
        &mut self,
        fault: &Fault,
        mut placing: PlacingFault,
        block: Option<JoinedInstance>,
    ) {
        let page_size = self.process.space.page_size;
        let bytes = fault.detail.page_bytes().unwrap_or(page_size.bytes());
        let count = bytes.div_ceil(page_size.bytes());
        let mut pages = span(page_size.page_of(fault.address) / count * count, count);
        placing.is_huge = count > 1;
        if let Some(view) = self.process.space.shared_view(fault.address) {
            let first = self.page_in_segment(view, fault.address) / count * count;
            self.note_shared_placement(view, span(first, count), placing);
            return;
        }
        placing.raced_until = placing.is_huge.then(|| self.now.plus(RACE_NS));

        if let Some(earlier) = self.process.space.fault_on_page(fault.address) {
            // Threads that reach a new huge page together all fault, and the first to finish wins.
            let is_during_race = earlier.raced_until.is_some_and(|end| self.now < end);
            if is_during_race && placing.is_huge && earlier.thread != placing.thread {
                return;
            }
            // Only a fault on behalf of a new owner casts doubt on the earlier one.
            let has_new_owner = earlier.owner.is_some() && earlier.owner != placing.owner;
            if self.settings.numa_balancing && !has_new_owner {
                return;
            }
            self.process
                .unconfirmed
                .replace_pages(pages.clone(), self.now);
        }

        // A huge page can reach into the block's neighbours, which must not seem to have inherited
        // their pages from it. A module is given the size 0.
        let faults = &mut self.process.space.placing_faults;
        if let Some(block) = block
            && placing.is_huge
            && block.size > 0
        {
            let unowned = PlacingFault {
                owner: None,
                ..placing
            };
            faults.insert(pages.clone(), unowned);
            let own = page_size.pages_of(&span(block.start.0, block.size));
            pages = pages.start.max(own.start)..pages.end.min(own.end);
        }
        faults.insert(pages, placing);
    }

    /// If faults went unseen at any time since the segment was made, the page may have been there
    /// already, and this process has only come to it.
    fn note_shared_placement(
        &mut self,
        view: SharedView,
        pages: Range<u64>,
        placing: PlacingFault,
    ) {
        let segments = &mut self.catalog.segments;
        let was_watched = |segment: JoinedInstance| segment.born >= self.settings.resumed_at;
        if !self.settings.is_attached && segments.instance(view).is_some_and(was_watched) {
            segments.note_fault(view, pages, placing);
        }
    }

    fn page_in_segment(&self, view: SharedView, address: Address) -> u64 {
        let offset = address.0.wrapping_sub(view.base);
        self.process.space.page_size.page_of(Address(offset))
    }
}
