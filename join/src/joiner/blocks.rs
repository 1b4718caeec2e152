//! A set of live blocks, kept by the stretch of addresses in which each starts. A forked child
//! shares each stretch with its parent until one of them changes it.

use super::block_stretch::{BlockStretch, HUGE, PackedBlock, STRETCH_BYTES};
use super::pieces::{CommonList, Pieces, SavedPieces};
use memprof_trace::snapshot::{BlockList, LiveBlock};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Empty stretches are not looked for until this many more have been filled.
const FEWEST_WORTH_SWEEPING: usize = 1 << 14;

/// Blocks that do not overlap.
#[derive(Default)]
pub struct Blocks {
    stretches: Pieces<BlockStretch>,
    /// The size of each block that is as long as a stretch, by its start.
    huge_sizes: BTreeMap<u64, u64>,
    /// How often an empty stretch has been given a block since the last sweep.
    fillings: usize,
    stretches_after_sweep: usize,
}

/// The blocks of one stretch that several processes have, as they come out of a snapshot.
pub struct CommonStretch {
    number: u64,
    stretch: Arc<BlockStretch>,
    huge_sizes: Vec<(u64, u64)>,
}

impl CommonStretch {
    /// Returns `None` if there are no blocks.
    pub fn new(blocks: BlockList) -> Option<CommonStretch> {
        let number = blocks.iter().next()?.start / STRETCH_BYTES;
        let mut stretch = BlockStretch::default();
        let mut huge_sizes = Vec::new();
        for block in blocks.iter() {
            stretch.insert(pack(block));
            if block.size >= HUGE.into() {
                huge_sizes.push((block.start, block.size));
            }
        }
        Some(CommonStretch {
            number,
            stretch: Arc::new(stretch),
            huge_sizes,
        })
    }
}

#[inline(always)]
fn pack(block: LiveBlock) -> PackedBlock {
    PackedBlock {
        born: block.born,
        site: block.site,
        offset: block.start as u16,
        size: block.size.min(HUGE.into()) as u16,
    }
}

impl Blocks {
    /// Adds a block. Returns one that already started there, whose free was never seen.
    #[inline(always)]
    pub fn insert(&mut self, block: LiveBlock) -> Option<LiveBlock> {
        let number = block.start / STRETCH_BYTES;
        let stretch = self.stretches.get_or_insert(number);
        self.fillings += usize::from(stretch.is_empty());
        let displaced = stretch.insert(pack(block));
        let displaced = displaced.map(|displaced| self.unpack_removed(number, displaced));
        if block.size >= HUGE.into() {
            self.huge_sizes.insert(block.start, block.size);
        }
        displaced
    }

    /// Removes the block that starts at `start`.
    #[inline(always)]
    pub fn remove(&mut self, start: u64) -> Option<LiveBlock> {
        let number = start / STRETCH_BYTES;
        let block = self.stretches.get_mut(number)?.remove(start as u16)?;
        Some(self.unpack_removed(number, block))
    }

    /// Returns the site of the block that starts at `start`.
    #[inline(always)]
    pub fn site_of(&self, start: u64) -> Option<u32> {
        let stretch = self.stretches.get(start / STRETCH_BYTES)?;
        Some(stretch.starting_at(start as u16)?.site)
    }

    /// Removes the blocks that start in `range`.
    pub fn remove_within(&mut self, range: &Range<u64>) -> Vec<LiveBlock> {
        let numbers = range.start / STRETCH_BYTES..range.end.div_ceil(STRETCH_BYTES);
        let mut removed = Vec::new();
        for number in self.stretches.numbers_in(numbers) {
            let Some(stretch) = self.stretches.get(number) else {
                continue;
            };
            let base = number * STRETCH_BYTES;
            let offset_of = |address: u64| address.saturating_sub(base).min(STRETCH_BYTES) as u32;
            let offsets = offset_of(range.start)..offset_of(range.end);
            for block in Vec::from_iter(stretch.starting_within(offsets)) {
                removed.extend(self.remove(base + u64::from(block.offset)));
            }
        }
        removed
    }

    /// Finds the block that holds `address`.
    pub fn find(&self, address: u64) -> Option<LiveBlock> {
        if let Some((&start, &size)) = self.huge_sizes.range(..=address).next_back()
            && address - start < size
        {
            let number = start / STRETCH_BYTES;
            let block = self.stretches.get(number)?.starting_at(start as u16)?;
            return Some(self.unpack(number, block));
        }

        // Any other block starts in the address's own stretch, or in the one before.
        let find_from = |number: u64| {
            let offset = (address - number * STRETCH_BYTES) as u32;
            Some(self.unpack(number, self.stretches.get(number)?.find(offset)?))
        };
        let number = address / STRETCH_BYTES;
        find_from(number).or_else(|| find_from(number.checked_sub(1)?))
    }

    /// Returns every block, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = LiveBlock> {
        self.iter_unless_common(|_| false)
    }

    /// Does the same, but may leave out blocks that another process has too, where `is_needless`
    /// says so of all the addresses that they can cover.
    pub fn iter_unless_common(
        &self,
        is_needless: impl Fn(Range<u64>) -> bool,
    ) -> impl Iterator<Item = LiveBlock> {
        let wanted = self.stretches.iter().filter(move |listed| {
            let start = listed.number * STRETCH_BYTES;
            !listed.is_common || !is_needless(start..self.end_of_reach(start))
        });
        wanted.flat_map(|listed| self.contents(listed.number, listed.piece))
    }

    /// Forgets the stretches that the program has left, if enough new ones have come since last.
    pub fn sweep_if_due(&mut self) {
        if self.fillings < FEWEST_WORTH_SWEEPING.max(self.stretches_after_sweep) {
            return;
        }
        let mut kept = 0;
        self.stretches.retain_own(|stretch| {
            stretch.shrink();
            kept += usize::from(!stretch.is_empty());
            !stretch.is_empty()
        });
        self.fillings = 0;
        self.stretches_after_sweep = kept;
    }

    /// Returns the same blocks, for a forked child.
    pub fn share(&mut self) -> Blocks {
        Blocks {
            stretches: self.stretches.share(),
            huge_sizes: self.huge_sizes.clone(),
            ..Blocks::default()
        }
    }

    /// Returns the blocks as a snapshot stores them.
    pub fn save(&self, common: &mut CommonList<BlockList>) -> SavedPieces<BlockList> {
        common.save(&self.stretches, |number, stretch| {
            self.contents(number, stretch)
        })
    }

    /// Rebuilds what [`Self::save`] gave.
    pub fn restore(saved: SavedPieces<BlockList>, common: &[Option<CommonStretch>]) -> Blocks {
        let mut blocks = Blocks::default();
        for position in saved.common {
            if let Some(Some(common)) = common.get(position as usize) {
                blocks.stretches.adopt(common.number, &common.stretch);
                blocks.huge_sizes.extend(common.huge_sizes.iter().copied());
            }
        }
        for block in saved.own.iter() {
            blocks.insert(block);
        }
        blocks
    }

    /// Returns an address beyond every block of the stretch that begins at `start`.
    fn end_of_reach(&self, start: u64) -> u64 {
        let huge = self.huge_sizes.range(start..=start + (STRETCH_BYTES - 1));
        let ends = huge.map(|(start, &size)| start.saturating_add(size));
        ends.fold(start.saturating_add(2 * STRETCH_BYTES), u64::max)
    }

    fn contents(&self, number: u64, stretch: &BlockStretch) -> impl Iterator<Item = LiveBlock> {
        stretch.iter().map(move |block| self.unpack(number, block))
    }

    #[inline(always)]
    fn unpack(&self, number: u64, block: PackedBlock) -> LiveBlock {
        let start = number * STRETCH_BYTES + u64::from(block.offset);
        let size = match block.size {
            HUGE => self.huge_sizes.get(&start).copied().unwrap_or(HUGE.into()),
            size => size.into(),
        };
        LiveBlock {
            start,
            size,
            born: block.born,
            site: block.site,
        }
    }

    #[inline(always)]
    fn unpack_removed(&mut self, number: u64, packed: PackedBlock) -> LiveBlock {
        let block = self.unpack(number, packed);
        if packed.size == HUGE {
            self.huge_sizes.remove(&block.start);
        }
        block
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use memprof_trace::Time;

    /// A set of blocks, beside a plain map that says what it should hold.
    #[derive(Default)]
    struct Checked {
        blocks: Blocks,
        expected: BTreeMap<u64, LiveBlock>,
    }

    impl Checked {
        fn step(&mut self, random: &mut fastrand::Rng, alignment: u64) {
            let start = random.u64(..40 * STRETCH_BYTES) / alignment * alignment;
            let size = random.u64(1..1 << 18) >> random.u32(..18) | 1;
            let holder = self.expected.range(..=start).next_back();
            let holder = holder
                .map(|(_, &block)| block)
                .filter(|block| start - block.start < block.size);
            assert_eq!(self.blocks.find(start), holder);

            let range = start..start + size;
            if let Some(holder) = holder {
                assert_eq!(
                    self.blocks.remove(holder.start),
                    self.expected.remove(&holder.start)
                );
                return;
            }
            let mut removed = self.blocks.remove_within(&range);
            removed.sort_by_key(|block| block.start);
            assert!(
                removed
                    .iter()
                    .eq(self.expected.range(range).map(|(_, block)| block))
            );
            for block in removed {
                self.expected.remove(&block.start);
            }
            let block = LiveBlock {
                start,
                size,
                born: Time(random.u64(..)),
                site: random.u32(..),
            };
            assert_eq!(
                self.blocks.insert(block),
                self.expected.insert(start, block)
            );
        }
    }

    #[test]
    fn parents_and_children_each_keep_their_own_blocks_through_forks_and_snapshots() {
        for alignment in [16, 1] {
            let mut random = fastrand::Rng::with_seed(alignment);
            let mut family = vec![Checked::default()];
            for _ in 0..40 {
                let chosen = random.usize(..family.len());
                let parent = &mut family[chosen];
                for _ in 0..random.u32(..1 << 10) >> random.u32(..10) {
                    parent.step(&mut random, alignment);
                }
                let child = Checked {
                    blocks: parent.blocks.share(),
                    expected: parent.expected.clone(),
                };
                family.push(child);
            }

            let mut common = CommonList::default();
            let saved = Vec::from_iter(family.iter().map(|member| member.blocks.save(&mut common)));
            let common = Vec::from_iter(common.groups.into_iter().map(CommonStretch::new));
            for (member, saved) in family.iter().zip(saved) {
                let restored = Blocks::restore(saved, &common);
                let held = BTreeMap::from_iter(restored.iter().map(|block| (block.start, block)));
                assert_eq!(held, member.expected);
            }
        }
    }
}
