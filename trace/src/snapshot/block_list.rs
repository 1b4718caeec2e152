//! A list of blocks that takes about eight bytes for each, in memory as in a snapshot. A plain one
//! would double the recorder's memory whenever it wrote a snapshot.
//!
//! It is one CBOR byte string. Each block is four numbers in postcard's form: the differences of its
//! start and its birth from those of the block before, and then its size and its site.

use super::LiveBlock;
use crate::Time;
use minicbor::{Decode, Encode};

type PackedBlock = (i64, i64, u64, u32);

/// Some blocks, in the order in which they were added.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct BlockList(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>);

impl FromIterator<LiveBlock> for BlockList {
    fn from_iter<I: IntoIterator<Item = LiveBlock>>(blocks: I) -> BlockList {
        let mut bytes = Vec::new();
        let mut start = 0;
        let mut born = 0;
        for block in blocks {
            let packed: PackedBlock = (
                block.start.wrapping_sub(start) as i64,
                block.born.0.wrapping_sub(born) as i64,
                block.size,
                block.site,
            );
            bytes = postcard::to_extend(&packed, bytes).expect("a list takes any numbers");
            start = block.start;
            born = block.born.0;
        }
        BlockList(bytes)
    }
}

impl BlockList {
    /// Returns the blocks, up to any damage.
    pub fn iter(&self) -> impl Iterator<Item = LiveBlock> {
        let mut rest = &self.0[..];
        let mut start: u64 = 0;
        let mut born: u64 = 0;
        std::iter::from_fn(move || {
            let (packed, after): (PackedBlock, _) = postcard::take_from_bytes(rest).ok()?;
            let (start_step, born_step, size, site) = packed;
            rest = after;
            start = start.wrapping_add_signed(start_step);
            born = born.wrapping_add_signed(born_step);
            Some(LiveBlock {
                start,
                size,
                born: Time(born),
                site,
            })
        })
    }
}
