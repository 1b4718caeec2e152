//! Tells a block's *set-up*, in which it is filled, from its *steady* use afterwards. Placement
//! should suit the steady use.
//!
//! A block is one allocation, which a sample calls its `instance`. A sample's `weight` is how many
//! of the run's samples it stands for.

use super::access::{LocatedAccess, by_block, weight_of, write_share};

/// Memory with no more than this share of writes counts as only read.
pub const HARDLY_WRITTEN: f64 = 0.02;
/// What follows set-up must be at least this share of the samples, or it is only an epilogue.
const STEADY_SHARE: f64 = 0.25;
/// A stretch with a greater share of writes than this is filling the block.
const FILLING_WRITE_SHARE: f64 = 0.15;

/// Takes one object's accesses in time order. Returns those that come after their block's set-up,
/// grouped by block, and in time order within each block.
pub fn without_set_up<'a>(accesses: &[LocatedAccess<'a>]) -> Vec<LocatedAccess<'a>> {
    let mut sorted = accesses.to_vec();
    sorted.sort_by_key(|access| access.sample.instance);

    let mut steady = Vec::with_capacity(sorted.len());
    for block in by_block(&sorted) {
        steady.extend_from_slice(&block[set_up_length(block)..]);
    }
    steady
}

/// Returns how many of a block's first accesses are its set-up.
fn set_up_length(block: &[LocatedAccess]) -> usize {
    let mut length = 0;
    for candidate in [filling_before_reading(block), writing_alone(block)] {
        if let Some(candidate) = candidate
            && leaves_enough(block, candidate)
        {
            length = length.max(candidate);
        }
    }
    length
}

fn leaves_enough(block: &[LocatedAccess], set_up_length: usize) -> bool {
    let rest = &block[set_up_length..];
    weight_of(rest) as f64 >= STEADY_SHARE * weight_of(block) as f64
}

/// Returns the length of a first stretch of writes, if the block is only read after it.
fn filling_before_reading(block: &[LocatedAccess]) -> Option<usize> {
    // The surplus is how far the writes so far exceed `FILLING_WRITE_SHARE` of the accesses so far.
    // It grows while the block is filled and shrinks while it is read, so its peak is the end.
    let mut surplus = 0.0;
    let mut greatest_surplus = 0.0;
    let mut length = None;
    for (position, access) in block.iter().enumerate() {
        let written = if access.sample.write { 1.0 } else { 0.0 };
        surplus += (written - FILLING_WRITE_SHARE) * access.sample.weight as f64;
        if surplus > 0.0 && surplus >= greatest_surplus {
            greatest_surplus = surplus;
            length = Some(position + 1);
        }
    }
    length.filter(|&length| write_share(&block[length..]) <= HARDLY_WRITTEN)
}

/// Returns how many accesses the first thread made before a second one came, if it wrote. One
/// thread's reading is use, and not set-up.
fn writing_alone(block: &[LocatedAccess]) -> Option<usize> {
    let first_thread = block.first()?.sample.thread;
    let length = block
        .iter()
        .position(|access| access.sample.thread != first_thread)?;
    let wrote = block[..length].iter().any(|access| access.sample.write);
    wrote.then_some(length)
}
