//! The blocks that start in one *stretch* of 64 KiB. Adding and removing one is the join's inner
//! loop, so there is no search.
//!
//! The stretch is cut into equal *cells*, and an index gives the block that starts in each. When two
//! blocks would start in one cell, the cells are made smaller. So a stretch of a few large blocks
//! has a small index, and one of glibc's smallest has an index of 4 KiB.

use memprof_trace::Time;
use std::ops::Range;

pub const STRETCH_BYTES: u64 = 1 << u16::BITS;
/// This stands for the size of a block that has this many bytes or more.
pub const HUGE: u16 = u16::MAX;

/// This stands in the index for a cell with no block. No place has this number.
const NO_PLACE: u16 = u16::MAX;

/// A block within its stretch. There may be hundreds of millions of these.
#[derive(Clone, Copy)]
pub struct PackedBlock {
    pub born: Time,
    pub site: u32,
    pub offset: u16,
    pub size: u16,
}

#[derive(Clone)]
pub struct BlockStretch {
    /// The place in `blocks` of the block that starts in each cell.
    index: Vec<u16>,
    /// A cell has two to this power of bytes.
    cell_bits: u32,
    /// The places that the index does not name are vacant. Each of those has the next in `offset`.
    blocks: Vec<PackedBlock>,
    first_vacant: u16,
    count: u32,
    /// No block that it has ever had was larger.
    largest: u16,
}

impl Default for BlockStretch {
    fn default() -> BlockStretch {
        BlockStretch {
            index: vec![NO_PLACE],
            cell_bits: u16::BITS,
            blocks: Vec::new(),
            first_vacant: NO_PLACE,
            count: 0,
            largest: 0,
        }
    }
}

impl BlockStretch {
    /// Adds a block. Returns one that already started there.
    #[inline(always)]
    pub fn insert(&mut self, block: PackedBlock) -> Option<PackedBlock> {
        self.largest = self.largest.max(block.size);
        let place = self.index[self.cell_of(block.offset)];
        if let Some(other) = self.blocks.get_mut(usize::from(place)) {
            if other.offset == block.offset {
                return Some(std::mem::replace(other, block));
            }
            // The highest bit in which the two differ must choose the cell.
            let cell_bits = (other.offset ^ block.offset).ilog2();
            self.divide(cell_bits);
        }

        let next_place = self.blocks.len() as u16;
        let place = match self.blocks.get_mut(usize::from(self.first_vacant)) {
            Some(vacant) => {
                let next_vacant = std::mem::replace(vacant, block).offset;
                std::mem::replace(&mut self.first_vacant, next_vacant)
            }
            // Only a stretch that is all blocks of one byte has no place for the last of them.
            None if next_place == NO_PLACE => return None,
            None => {
                self.blocks.push(block);
                next_place
            }
        };
        let cell = self.cell_of(block.offset);
        self.index[cell] = place;
        self.count += 1;
        None
    }

    #[inline(always)]
    pub fn remove(&mut self, offset: u16) -> Option<PackedBlock> {
        let cell = self.cell_of(offset);
        let place = self.index[cell];
        let stored = self
            .blocks
            .get_mut(usize::from(place))
            .filter(|block| block.offset == offset)?;
        let block = *stored;
        stored.offset = std::mem::replace(&mut self.first_vacant, place);
        self.index[cell] = NO_PLACE;
        self.count -= 1;
        Some(block)
    }

    #[inline(always)]
    pub fn starting_at(&self, offset: u16) -> Option<PackedBlock> {
        let block = self.at(self.index[self.cell_of(offset)])?;
        (block.offset == offset).then_some(block)
    }

    /// Finds the innermost block that holds an offset, which may be one of the next stretch's.
    pub fn find(&self, offset: u32) -> Option<PackedBlock> {
        let earliest = (offset + 1).saturating_sub(self.largest.into());
        let mut candidates = self.starting_within(earliest..offset + 1);
        candidates.rfind(|block| offset - u32::from(block.offset) < block.size.into())
    }

    /// Returns the blocks that start at some offsets, in order.
    pub fn starting_within(
        &self,
        offsets: Range<u32>,
    ) -> impl DoubleEndedIterator<Item = PackedBlock> {
        let end_cell = (offsets.end.div_ceil(1 << self.cell_bits) as usize).min(self.index.len());
        let cells = self
            .index
            .get((offsets.start >> self.cell_bits) as usize..end_cell);
        let blocks = cells
            .unwrap_or_default()
            .iter()
            .filter_map(|&place| self.at(place));
        blocks.filter(move |block| offsets.contains(&block.offset.into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = PackedBlock> {
        self.index.iter().filter_map(|&place| self.at(place))
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Gives back the memory of a stretch that most of its blocks have left.
    pub fn shrink(&mut self) {
        if (self.count as usize) < self.blocks.len() / 4 {
            for block in std::mem::take(self).iter() {
                self.insert(block);
            }
        }
    }

    #[inline(always)]
    fn cell_of(&self, offset: u16) -> usize {
        usize::from(offset) >> self.cell_bits
    }

    #[inline(always)]
    fn at(&self, place: u16) -> Option<PackedBlock> {
        self.blocks.get(usize::from(place)).copied()
    }

    #[cold]
    fn divide(&mut self, cell_bits: u32) {
        let mut index = vec![NO_PLACE; STRETCH_BYTES as usize >> cell_bits];
        for &place in &self.index {
            if let Some(block) = self.at(place) {
                index[usize::from(block.offset) >> cell_bits] = place;
            }
        }
        self.index = index;
        self.cell_bits = cell_bits;
    }
}
