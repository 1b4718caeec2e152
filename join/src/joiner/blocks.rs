//! Live blocks. Adding and removing one is the join's inner loop; finding one by an address inside it is rare.

use memprof_trace::Time;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

/// A block up to this size is found by trying each address below the one in question.
const PROBED_BYTES: u64 = 4096 + 512;
const ALIGNMENT: u64 = 8;
const SHARDS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub size: u64,
    pub born: Time,
    /// An index into the process's ledger.
    pub site: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Blocks {
    /// A table that grows is briefly there twice, so there are several, which grow one at a time.
    by_start: [HashMap<u64, Block, BuildHasherDefault<NeighbourHasher>>; SHARDS],
    /// The starts of the blocks that probing would miss.
    ordered: BTreeSet<u64>,
}

/// Keeps the blocks of one page in neighbouring buckets, because programs allocate and free in address order.
#[derive(Clone, Copy, Default)]
struct NeighbourHasher(u64);

impl Hasher for NeighbourHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes
            .iter()
            .for_each(|&byte| self.write_u64(self.0 << 8 | u64::from(byte)));
    }

    #[inline]
    fn write_u64(&mut self, address: u64) {
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        // The table takes its bucket from the low bits and its tag from the top seven.
        let bucket = ((address >> 12).wrapping_mul(SPREAD) >> 24) + (address >> 4 & 0xff);
        self.0 = bucket | address.wrapping_mul(SPREAD) & !(u64::MAX >> 7);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[inline(always)]
fn shard(start: u64) -> usize {
    (start >> 16) as usize % SHARDS
}

fn needs_order(start: u64, block: Block) -> bool {
    block.size > PROBED_BYTES || !start.is_multiple_of(ALIGNMENT)
}

impl Blocks {
    /// Returns a block that was already there, whose free was never seen.
    #[inline(always)]
    pub fn insert(&mut self, start: u64, block: Block) -> Option<Block> {
        let displaced = self.by_start[shard(start)].insert(start, block);
        if needs_order(start, block) {
            self.ordered.insert(start);
        } else if displaced.is_some() {
            self.ordered.remove(&start);
        }
        displaced
    }

    #[inline(always)]
    pub fn remove(&mut self, start: u64) -> Option<Block> {
        self.by_start[shard(start)]
            .remove(&start)
            .inspect(|&block| _ = needs_order(start, block) && self.ordered.remove(&start))
    }

    /// The start and the block that holds `address`.
    pub fn find(&self, address: u64) -> Option<(u64, Block)> {
        let at = |start: u64| Some((start, *self.by_start[shard(start)].get(&start)?));
        let holds = |(start, block): &(u64, Block)| address - start < block.size;
        let probe = || {
            let starts = (0..PROBED_BYTES / ALIGNMENT)
                .map_while(|step| (address / ALIGNMENT).checked_sub(step));
            starts
                .map(|unit| unit * ALIGNMENT)
                .find_map(at)
                .filter(holds)
        };
        let ordered = self
            .ordered
            .range(..=address)
            .next_back()
            .and_then(|&start| at(start))
            .filter(holds);
        ordered.or_else(|| {
            self.by_start
                .iter()
                .any(|shard| !shard.is_empty())
                .then(probe)?
        })
    }
}
