//! The arrays of bits in which the kernel takes and gives a set of CPUs or of nodes.

const WORD_BITS: usize = u64::BITS as usize;

/// Adds a number to a set. A number that is too large for the mask wraps around.
pub fn insert(mask: &mut [u64], number: usize) {
    let word = number / WORD_BITS % mask.len();
    mask[word] |= 1 << (number % WORD_BITS);
}

/// Returns whether a set holds a number, which must fit the mask.
pub fn contains(mask: &[u64], number: usize) -> bool {
    mask[number / WORD_BITS] & (1 << (number % WORD_BITS)) != 0
}
