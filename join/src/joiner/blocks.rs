//! A set of live blocks. Adding and removing one is the join's inner loop, so they are hashed by
//! their start. Finding one by an address inside it happens only for a sample, and may be slower.

use memprof_trace::Time;
use memprof_trace::snapshot::LiveBlock;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

/// A block up to this size is found by trying each aligned address below the one in question.
const PROBED_BYTES: u64 = 4096 + 512;
const ALIGNMENT: u64 = 8;
const SHARDS: usize = 16;

/// A [`LiveBlock`] without its start, which is its key. There may be tens of millions of these.
#[derive(Clone, Copy)]
struct BlockFacts {
    size: u64,
    born: Time,
    site: u32,
}

impl BlockFacts {
    #[inline(always)]
    fn starting_at(self, start: u64) -> LiveBlock {
        LiveBlock {
            start,
            size: self.size,
            born: self.born,
            site: self.site,
        }
    }
}

/// Blocks that do not overlap.
#[derive(Clone, Default)]
pub struct Blocks {
    /// A table that grows is briefly there twice, so there are several, which grow one at a time.
    by_start: [HashMap<u64, BlockFacts, BuildHasherDefault<NeighbourHasher>>; SHARDS],
    /// The starts of the blocks that probing would miss: the large and the misaligned.
    ordered: BTreeSet<u64>,
}

#[inline(always)]
fn shard(start: u64) -> usize {
    (start >> 16) as usize % SHARDS
}

#[inline(always)]
fn needs_order(block: LiveBlock) -> bool {
    block.size > PROBED_BYTES || !block.start.is_multiple_of(ALIGNMENT)
}

impl Blocks {
    /// Adds a block. Returns one that already started there, whose free was never seen.
    #[inline(always)]
    pub fn insert(&mut self, block: LiveBlock) -> Option<LiveBlock> {
        let facts = BlockFacts {
            size: block.size,
            born: block.born,
            site: block.site,
        };
        let displaced = self.by_start[shard(block.start)].insert(block.start, facts);
        if needs_order(block) {
            self.ordered.insert(block.start);
        } else if displaced.is_some() {
            self.ordered.remove(&block.start);
        }
        Some(displaced?.starting_at(block.start))
    }

    /// Removes the block that starts at `start`.
    #[inline(always)]
    pub fn remove(&mut self, start: u64) -> Option<LiveBlock> {
        let facts = self.by_start[shard(start)].remove(&start)?;
        let block = facts.starting_at(start);
        if needs_order(block) {
            self.ordered.remove(&start);
        }
        Some(block)
    }

    /// Finds the block that holds `address`.
    pub fn find(&self, address: u64) -> Option<LiveBlock> {
        let holds_it = |block: &LiveBlock| address - block.start < block.size;
        if let Some(block) = self.nearest_ordered(address).filter(holds_it) {
            return Some(block);
        }
        self.nearest_by_probing(address).filter(holds_it)
    }

    /// Returns every block, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = LiveBlock> {
        let entries = self.by_start.iter().flatten();
        entries.map(|(&start, facts)| facts.starting_at(start))
    }

    /// Returns how many blocks there are.
    pub fn count(&self) -> usize {
        self.by_start.iter().map(HashMap::len).sum()
    }

    fn starting_at(&self, start: u64) -> Option<LiveBlock> {
        let facts = self.by_start[shard(start)].get(&start)?;
        Some(facts.starting_at(start))
    }

    fn nearest_ordered(&self, address: u64) -> Option<LiveBlock> {
        let start = self.ordered.range(..=address).next_back()?;
        self.starting_at(*start)
    }

    fn nearest_by_probing(&self, address: u64) -> Option<LiveBlock> {
        if self.by_start.iter().all(HashMap::is_empty) {
            return None;
        }
        let mut start = address - address % ALIGNMENT;
        for _ in 0..PROBED_BYTES / ALIGNMENT {
            if let Some(block) = self.starting_at(start) {
                return Some(block);
            }
            start = start.checked_sub(ALIGNMENT)?;
        }
        None
    }
}

impl FromIterator<LiveBlock> for Blocks {
    fn from_iter<I: IntoIterator<Item = LiveBlock>>(list: I) -> Blocks {
        let mut blocks = Blocks::default();
        for block in list {
            blocks.insert(block);
        }
        blocks
    }
}

/// Keeps the blocks of one 4 KiB stretch in neighbouring buckets. Programs allocate and free in
/// address order, so the table is then read in order too.
#[derive(Clone, Copy, Default)]
struct NeighbourHasher(u64);

impl Hasher for NeighbourHasher {
    /// Every key is a `u64`, so this is here only because the trait requires it.
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(self.0 << 8 | u64::from(byte));
        }
    }

    #[inline]
    fn write_u64(&mut self, address: u64) {
        /// Multiplying by this, the golden ratio in 64 bits, scatters nearby numbers.
        const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
        /// The table takes its bucket from a hash's low bits, and a tag from these top seven.
        const TAG_BITS: u64 = !(u64::MAX >> 7);

        let first_bucket_of_stretch = (address >> 12).wrapping_mul(SCATTER) >> 24;
        let place_in_stretch = (address >> 4) & 0xff;
        let tag = address.wrapping_mul(SCATTER) & TAG_BITS;
        self.0 = (first_bucket_of_stretch + place_in_stretch) | tag;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
