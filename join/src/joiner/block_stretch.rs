//! The blocks that start in one *stretch* of 64 KiB. Adding and removing one is the join's inner
//! loop, so they are hashed by their start. Finding one by an address inside it happens only for a
//! sample, and may be slower.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use memprof_trace::Time;
use std::ops::Range;

pub const STRETCH_BYTES: u64 = 1 << u16::BITS;
/// This stands for the size of a block that has this many bytes or more.
pub const HUGE: u16 = u16::MAX;

const ALIGNMENT: u16 = 8;
/// A block is first looked for at each aligned start, this far back from the address in question.
const PROBED_BYTES: u16 = 512;

/// A block within its stretch. There may be hundreds of millions of these.
#[derive(Clone, Copy)]
pub struct PackedBlock {
    pub born: Time,
    pub site: u32,
    pub offset: u16,
    pub size: u16,
}

impl PackedBlock {
    fn offsets(self) -> Range<u32> {
        u32::from(self.offset)..u32::from(self.offset) + u32::from(self.size)
    }
}

#[derive(Clone, Default)]
pub struct BlockStretch {
    blocks: HashTable<PackedBlock>,
    /// No block that it has ever had went on past this offset.
    reach: u32,
    /// This has every bit that the offset of any of them had.
    offset_bits: u16,
}

/// Keeps neighbouring blocks in neighbouring buckets. Programs allocate and free in address order,
/// so the table is then read in order too.
#[inline(always)]
fn hash(offset: u16) -> u64 {
    /// Multiplying by this, the golden ratio in 64 bits, scatters nearby numbers.
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    /// The table takes its bucket from a hash's low bits, and a tag from these top seven.
    const TAG_BITS: u64 = !(u64::MAX >> 7);

    let offset = u64::from(offset);
    let first_bucket_of_run = (offset >> 8).wrapping_mul(SCATTER) >> 48;
    let place_in_run = (offset >> 4) & 0xf;
    (first_bucket_of_run + place_in_run) | offset.wrapping_mul(SCATTER) & TAG_BITS
}

impl BlockStretch {
    /// Adds a block. Returns one that already started there.
    #[inline(always)]
    pub fn insert(&mut self, block: PackedBlock) -> Option<PackedBlock> {
        self.reach = self.reach.max(block.offsets().end);
        self.offset_bits |= block.offset;
        let entry = self.blocks.entry(
            hash(block.offset),
            |other| other.offset == block.offset,
            |other| hash(other.offset),
        );
        match entry {
            Entry::Occupied(mut known) => Some(std::mem::replace(known.get_mut(), block)),
            Entry::Vacant(place) => {
                place.insert(block);
                None
            }
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, offset: u16) -> Option<PackedBlock> {
        let entry = self
            .blocks
            .find_entry(hash(offset), |block| block.offset == offset);
        Some(entry.ok()?.remove().0)
    }

    pub fn starting_at(&self, offset: u16) -> Option<PackedBlock> {
        let found = self
            .blocks
            .find(hash(offset), |block| block.offset == offset);
        found.copied()
    }

    /// Finds the block that holds an offset, which may be one of the next stretch's.
    pub fn find(&self, offset: u32) -> Option<PackedBlock> {
        if offset >= self.reach {
            return None;
        }
        let holds_it = |block: &PackedBlock| block.offsets().contains(&offset);
        let last = offset.min(u16::MAX.into()) as u16 / ALIGNMENT * ALIGNMENT;
        let starts = (last.saturating_sub(PROBED_BYTES)..=last).rev();
        let nearest = starts
            .step_by(ALIGNMENT.into())
            .find_map(|start| self.starting_at(start));
        // An address just past a small block is in the allocator's own words.
        if nearest.is_some() && self.is_all_aligned() {
            return nearest.filter(holds_it);
        }
        self.iter()
            .filter(holds_it)
            .max_by_key(|block| block.offset)
    }

    /// Returns those of some offsets at which a block starts.
    pub fn starts_within(&self, offsets: Range<u32>) -> Vec<u16> {
        let alignment = u32::from(ALIGNMENT);
        let aligned =
            (offsets.start.next_multiple_of(alignment)..offsets.end).step_by(ALIGNMENT.into());
        if self.is_all_aligned() && aligned.len() < self.blocks.len() {
            let starts = aligned.map(|offset| offset as u16);
            return starts
                .filter(|&start| self.starting_at(start).is_some())
                .collect();
        }
        let starts = self.iter().map(|block| block.offset);
        starts
            .filter(|&start| offsets.contains(&start.into()))
            .collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = PackedBlock> {
        self.blocks.iter().copied()
    }

    pub fn count(&self) -> usize {
        self.blocks.len()
    }

    /// Gives back the memory of a table that most of its blocks have left.
    pub fn shrink(&mut self) {
        if self.blocks.len() < self.blocks.capacity() / 4 {
            self.blocks.shrink_to_fit(|block| hash(block.offset));
        }
    }

    fn is_all_aligned(&self) -> bool {
        self.offset_bits.is_multiple_of(ALIGNMENT)
    }
}
