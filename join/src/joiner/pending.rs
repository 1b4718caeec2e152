//! Holds back the samples and faults that fell in the allocator's memory.
//!
//! If such a *pending access* was made inside `calloc` or `realloc`, it belongs to the block that
//! the call is about to return. So it waits for its thread's next allocation.

use super::catalog::Catalog;
use super::process::ProcessState;
use super::ranges::span;
use memprof_trace::joined::{
    FaultSite, JoinedInstance, JoinedSample, ObjectKey, PlacingFault, SampleSubject,
};
use memprof_trace::snapshot::{LiveBlock, PendingAccess};
use memprof_trace::{Address, ThreadId, Time};

/// This is longer than any calloc or realloc takes.
const BLOCK_WAIT_NS: u64 = 5_000_000_000;
/// No more than this many of one thread's accesses are held.
const MAX_PENDING: usize = 1 << 20;
/// The allocator keeps its own links in the first bytes of a free block. An access there was
/// probably the allocator's search for a block, and not a use of the block's contents.
const FREE_BLOCK_LINK_BYTES: u64 = 32;

fn is_overdue(access: &PendingAccess, now: Time) -> bool {
    now.since(access.time()) > BLOCK_WAIT_NS
}

impl ProcessState {
    /// Holds an access until its thread next allocates.
    pub fn hold_for_next_block(&mut self, access: PendingAccess, catalog: &mut Catalog) {
        let waiting = self.pending_accesses.entry(access.thread()).or_default();
        waiting.push_back(access);
        if waiting.len() > MAX_PENDING {
            self.settle_pending(access.thread(), None, access.time(), catalog);
        }
    }

    /// Settles a thread's pending accesses. It has now allocated `block`, or nothing for too long.
    #[inline(never)]
    pub fn settle_pending(
        &mut self,
        thread: ThreadId,
        block: Option<LiveBlock>,
        now: Time,
        catalog: &mut Catalog,
    ) {
        let Some(waiting) = self.pending_accesses.remove(&thread) else {
            return;
        };
        let block = block.and_then(|block| self.ledger.instance(block));
        for access in waiting {
            self.settle(access, block, now, catalog);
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
            self.settle_pending(thread, None, now, catalog);
        }
        self.unconfirmed.release(now, &mut catalog.output);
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
            self.settle(access, None, now, catalog);
        }
    }

    /// Gives an access to `block` if it lies there, and otherwise leaves it with the allocator.
    fn settle(
        &mut self,
        access: PendingAccess,
        block: Option<JoinedInstance>,
        now: Time,
        catalog: &mut Catalog,
    ) {
        match access {
            PendingAccess::Sample(mut sample) => {
                if let Some(block) = block {
                    give_sample_to_block(&mut sample, block);
                }
                self.unconfirmed.pass_on(sample, now, &mut catalog.output);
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
