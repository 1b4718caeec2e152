//! A set of small numbers, in the form in which the kernel takes sets of CPUs and of nodes.

const WORD_BITS: usize = u64::BITS as usize;

/// One bit for each number, in `WORDS` words.
#[repr(transparent)]
pub struct BitMask<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> BitMask<WORDS> {
    /// How many numbers it has room for.
    pub const BITS: usize = WORDS * WORD_BITS;
    /// The set with nothing in it.
    pub const EMPTY: Self = BitMask([0; WORDS]);

    /// Adds `numbers` to the set. One that is too large wraps round, because a hook must not panic.
    pub fn extend(&mut self, numbers: impl IntoIterator<Item = u32>) {
        for number in numbers {
            let bit = number as usize % Self::BITS;
            self.0[bit / WORD_BITS] |= 1 << (bit % WORD_BITS);
        }
    }

    /// Returns whether the set has this number.
    pub fn contains(&self, number: u32) -> bool {
        let word = self.0.get(number as usize / WORD_BITS);
        word.is_some_and(|word| word & 1 << (number as usize % WORD_BITS) != 0)
    }

    /// Removes the numbers that are not also in `other`.
    pub fn intersect(&mut self, other: &Self) {
        for (word, other_word) in self.0.iter_mut().zip(&other.0) {
            *word &= other_word;
        }
    }

    /// Returns whether the set has nothing in it.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }
}
