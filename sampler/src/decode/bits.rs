//! Takes bits out of the 64-bit words in which the hardware and the kernel pack their fields.

use std::ops::RangeInclusive;

/// Returns whether a bit is set. Bit 0 is the lowest.
pub fn is_set(word: u64, bit: u32) -> bool {
    word & (1 << bit) != 0
}

/// Returns the number that a range of fewer than 64 bits holds.
pub fn bit_field(word: u64, bits: RangeInclusive<u32>) -> u64 {
    let width = bits.end() - bits.start() + 1;
    (word >> bits.start()) & ((1 << width) - 1)
}
