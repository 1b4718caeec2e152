//! Holds back the samples and faults whose meaning depends on what their process does next.
//!
//! There are two kinds:
//!
//! - A **pending access** fell in the allocator's memory. If it was made inside `calloc` or
//!   `realloc`, it belongs to the block that the call is about to return. So it waits for its
//!   thread's next allocation.
//! - An **unconfirmed sample** has a page node that the recorder looked up a little after the
//!   access. If the page was given back in between, the answer was about another page. So it waits
//!   until the join's time has passed that of the answer.

use super::catalog::Catalog;
use super::process::ProcessState;
use super::ranges::span;
use memprof_trace::joined::{
    FaultSite, JoinedInstance, JoinedRecord, JoinedSample, ObjectKey, PlacingFault, SampleSubject,
};
use memprof_trace::snapshot::{LiveBlock, PendingAccess};
use memprof_trace::{Address, ThreadId, Time};
use std::ops::Range;

/// This is longer than any calloc or realloc takes.
const BLOCK_WAIT_NS: u64 = 5_000_000_000;
/// No more than this many of one thread's accesses are held.
const MAX_PENDING: usize = 1 << 20;
/// The allocator keeps its own links in the first bytes of a free block. An access there was
/// probably the allocator's search for a block, and not a use of the block's contents.
const FREE_BLOCK_LINK_BYTES: u64 = 32;

/// Tells whether the node of the sample's page was looked up later than `time`.
fn was_answered_after(sample: &JoinedSample, time: Time) -> bool {
    match sample.subject {
        SampleSubject::Data { data, .. } => {
            data.page_node.is_some_and(|page| page.answered_at > time)
        }
        _ => false,
    }
}

fn is_overdue(access: &PendingAccess, now: Time) -> bool {
    now.since(access.time()) > BLOCK_WAIT_NS
}

impl ProcessState {
    /// Makes a record of a sample whose object is settled, once its page's node is too.
    pub fn pass_on(&mut self, sample: JoinedSample, catalog: &mut Catalog) {
        if was_answered_after(&sample, sample.time) {
            self.unconfirmed_samples.push(sample);
        } else {
            catalog.output.push(JoinedRecord::Sample(sample));
        }
    }

    /// Drops every answer about these pages that was given after `now`, when they were replaced.
    pub fn discard_stale_page_nodes(&mut self, pages: Range<u64>, now: Time) {
        for sample in &mut self.unconfirmed_samples {
            if was_answered_after(sample, now)
                && let SampleSubject::Data { data, .. } = &mut sample.subject
                && pages.contains(&self.space.page_size.page_of(data.address))
            {
                data.page_node = None;
            }
        }
    }

    /// Makes records of the samples whose page's node was looked up by `now`.
    pub fn release_confirmed_samples(&mut self, now: Time, catalog: &mut Catalog) {
        let confirmed = self
            .unconfirmed_samples
            .extract_if(.., |sample| !was_answered_after(sample, now));
        catalog.output.extend(confirmed.map(JoinedRecord::Sample));
    }

    /// Holds an access until its thread next allocates.
    pub fn hold_for_next_block(&mut self, access: PendingAccess, catalog: &mut Catalog) {
        let waiting = self.pending_accesses.entry(access.thread()).or_default();
        waiting.push_back(access);
        if waiting.len() > MAX_PENDING {
            self.settle_pending(access.thread(), None, catalog);
        }
    }

    /// Settles a thread's pending accesses. It has now allocated `block`, or nothing for too long.
    #[inline(never)]
    pub fn settle_pending(
        &mut self,
        thread: ThreadId,
        block: Option<LiveBlock>,
        catalog: &mut Catalog,
    ) {
        let Some(waiting) = self.pending_accesses.remove(&thread) else {
            return;
        };
        let block = block.and_then(|block| self.ledger.instance(block));
        for access in waiting {
            self.settle(access, block, catalog);
        }
    }

    /// Passes on all that nothing after `now` can change. A thread that has waited too long for its
    /// next allocation is evidently not inside the allocator, so all its accesses go.
    pub fn release_held(&mut self, now: Time, catalog: &mut Catalog) {
        let mut overdue_threads = Vec::new();
        for (&thread, waiting) in &self.pending_accesses {
            if waiting.front().is_none_or(|oldest| is_overdue(oldest, now)) {
                overdue_threads.push(thread);
            }
        }
        for thread in overdue_threads {
            self.settle_pending(thread, None, catalog);
        }
        self.release_confirmed_samples(now, catalog);
    }

    /// Settles only those accesses that have themselves waited too long. A live view then gets them
    /// as a steady trickle, and not in a burst every few seconds.
    pub fn release_each_overdue_access(&mut self, now: Time, catalog: &mut Catalog) {
        let mut overdue = Vec::new();
        for waiting in self.pending_accesses.values_mut() {
            let count = waiting.partition_point(|access| is_overdue(access, now));
            overdue.extend(waiting.drain(..count));
        }
        for access in overdue {
            self.settle(access, None, catalog);
        }
    }

    /// Gives an access to `block` if it lies there, and otherwise leaves it with the allocator.
    fn settle(
        &mut self,
        access: PendingAccess,
        block: Option<JoinedInstance>,
        catalog: &mut Catalog,
    ) {
        match access {
            PendingAccess::Sample(mut sample) => {
                if let Some(block) = block {
                    give_sample_to_block(&mut sample, block);
                }
                self.pass_on(sample, catalog);
            }
            PendingAccess::Fault {
                address, mut site, ..
            } => {
                if let Some(block) = block {
                    self.give_fault_to_block(&mut site, address, block);
                }
                self.count_fault(site);
            }
        }
    }

    /// Does nothing unless the fault was on one of the block's pages.
    fn give_fault_to_block(
        &mut self,
        site: &mut FaultSite,
        address: Address,
        block: JoinedInstance,
    ) {
        let page_size = self.space.page_size;
        let page = page_size.page_of(address);
        let block_pages = page_size.pages_of(&span(block.start.0, block.size));
        if !block_pages.contains(&page) {
            return;
        }
        site.object = Some(ObjectKey {
            origin: block.origin,
            module_offset: 0,
        });
        if let Some(fault) = self.space.fault_on_page(address)
            && fault.owner.is_none()
        {
            let owned = PlacingFault {
                owner: Some(block.into()),
                ..fault
            };
            self.space.placing_faults.insert(span(page, 1), owned);
        }
    }
}

/// Does nothing unless the sample fell in the block, beyond the bytes that the allocator uses.
fn give_sample_to_block(sample: &mut JoinedSample, block: JoinedInstance) {
    let whole = span(block.start.0, block.size);
    let contents = whole.start.saturating_add(FREE_BLOCK_LINK_BYTES)..whole.end;
    if let SampleSubject::Data { data, instance, .. } = &mut sample.subject
        && contents.contains(&data.address.0)
    {
        *instance = Some(block);
    }
}
