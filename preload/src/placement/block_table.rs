//! A hash table of live heap blocks by their addresses, which all threads share and none locks.

use super::table::{EntryClaim, HasExtent, TableEntry, TakenEntry};
use crate::runtime::permanent_list::PermanentList;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

const BUCKETS: usize = 4096;
const ENTRIES_PER_BUCKET: usize = 8;

/// How full each bucket is, in all the tables together. Every free looks here, so it is small
/// enough to stay in the cache.
static BUCKET_COUNTS: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];

type Bucket<T> = [TableEntry<T>; ENTRIES_PER_BUCKET];

/// What is known of some live blocks. It has no room until [`Self::create`] is called.
pub struct BlockTable<T: 'static> {
    /// It is set only during start-up, which one thread runs, so nothing ever waits on it.
    buckets: OnceLock<&'static [Bucket<T>]>,
}

/// The right to add one block to a table.
pub struct BlockClaim<T: 'static>(EntryClaim<T>);

#[inline(always)]
fn bucket_of(start: usize) -> usize {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    start.wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - BUCKETS.ilog2())
}

/// Returns false if the block at `start` is certainly in no table.
#[inline(always)]
pub fn may_be_tracked(start: usize) -> bool {
    BUCKET_COUNTS[bucket_of(start)].load(Relaxed) != 0
}

impl<T: HasExtent + Clone> BlockTable<T> {
    /// Returns a table that takes no memory.
    pub const fn new() -> Self {
        BlockTable {
            buckets: OnceLock::new(),
        }
    }

    /// Makes room in the table. If there is no memory, it is always full.
    pub fn create(&self) {
        // SAFETY: an entry that is all zeros is vacant.
        if let Some(buckets) = unsafe { PermanentList::zeroed(BUCKETS) } {
            self.buckets.get_or_init(|| buckets);
        }
    }

    /// Reserves an entry for the block at `start`, unless its bucket is full.
    pub fn claim(&self, start: usize) -> Option<BlockClaim<T>> {
        let mut entries = self.bucket(start)?.iter();
        entries
            .find_map(TableEntry::claim_if_vacant)
            .map(BlockClaim)
    }

    /// Returns what is known of the block at `start`.
    pub fn get(&self, start: usize) -> Option<T> {
        let TakenEntry { claim, object } = self.take(start)?;
        claim.fill(object.clone());
        Some(object)
    }

    /// Shows `visit` each block.
    pub fn for_each(&self, visit: impl Fn(&T)) {
        let buckets = self.buckets.get().copied().unwrap_or_default();
        // Looking into the empty buckets would bring all of the table's pages in.
        let used = buckets
            .iter()
            .zip(&BUCKET_COUNTS)
            .filter(|(_, count)| count.load(Relaxed) != 0);
        for entry in used.flat_map(|(bucket, _)| bucket) {
            if let Some(TakenEntry { claim, object }) = entry.take_if(|_| true) {
                visit(&object);
                claim.fill(object);
            }
        }
    }

    /// Forgets the block at `start`, and returns what was known of it.
    pub fn remove(&self, start: usize) -> Option<T> {
        let taken = self.take(start)?;
        BUCKET_COUNTS[bucket_of(start)].fetch_sub(1, Relaxed);
        Some(taken.object)
    }

    fn take(&self, start: usize) -> Option<TakenEntry<T>> {
        if !may_be_tracked(start) {
            return None;
        }
        let mut entries = self.bucket(start)?.iter();
        entries.find_map(|entry| entry.take_if(|extent| extent.start == start))
    }

    fn bucket(&self, start: usize) -> Option<&'static Bucket<T>> {
        self.buckets.get()?.get(bucket_of(start))
    }
}

impl<T: HasExtent> BlockClaim<T> {
    /// Adds the block, which must start where the claim was made for.
    pub fn fill(self, block: T) {
        BUCKET_COUNTS[bucket_of(block.extent().start)].fetch_add(1, Relaxed);
        self.0.fill(block);
    }
}
