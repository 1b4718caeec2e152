//! The hash function for stacks, which is one multiplication because it runs in every malloc.

// Both are arbitrary: the fractional parts of pi and of the golden ratio.
const FIRST_SEED: u64 = 0x243f_6a88_85a3_08d3;
const SECOND_SEED: u64 = 0x9e37_79b9_7f4a_7c15;

/// Returns a hash of two words, in which every bit depends on both.
#[inline(always)]
pub fn mix(first: u64, second: u64) -> u64 {
    let product = u128::from(first ^ FIRST_SEED) * u128::from(second ^ SECOND_SEED);
    let low = product as u64;
    let high = (product >> u64::BITS) as u64;
    low ^ high
}

/// Turns a hash into a key for a table in which 0 marks a vacant place.
#[inline(always)]
pub fn nonzero(hash: u64) -> u64 {
    hash | 1
}
