//! Reads the fields of a binary record in order, without trusting any length that it states.

/// Takes little-endian fields off the front of a record. A *word* is 64 bits.
///
/// Each method returns `None`, and takes nothing, where the record is too short.
#[derive(Clone, Copy)]
pub struct FieldReader<'a> {
    rest: &'a [u8],
}

impl<'a> FieldReader<'a> {
    /// The size of a word.
    pub const WORD_BYTES: usize = size_of::<u64>();

    /// Starts at the first of `bytes`.
    pub fn new(bytes: &'a [u8]) -> FieldReader<'a> {
        FieldReader { rest: bytes }
    }

    /// Starts `offset` bytes into `bytes`.
    pub fn at(bytes: &'a [u8], offset: usize) -> Option<FieldReader<'a>> {
        bytes.get(offset..).map(FieldReader::new)
    }

    /// Returns the bytes that have not been taken.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Takes `length` bytes.
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(length).ok()?)
    }

    /// Takes a 32-bit length, and then that many bytes, which it returns.
    pub fn take_with_length(&mut self) -> Option<&'a [u8]> {
        let mut ahead = *self;
        let length = ahead.u32()?;
        let bytes = ahead.take(length.into())?;
        *self = ahead;
        Some(bytes)
    }

    /// Takes the bytes of `count` words.
    pub fn take_words(&mut self, count: u64) -> Option<&'a [u8]> {
        self.take(count.checked_mul(Self::WORD_BYTES as u64)?)
    }

    /// Takes a 16-bit number.
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    /// Takes a 32-bit number.
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// Takes a 64-bit number.
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Takes `count` 64-bit numbers.
    pub fn words(&mut self, count: u64) -> Option<Vec<u64>> {
        let (words, _) = self.take_words(count)?.as_chunks();
        Some(words.iter().copied().map(u64::from_le_bytes).collect())
    }

    /// Returns the rest as text, up to its first NUL.
    pub fn text(self) -> String {
        let first_nul = self.rest.iter().position(|&byte| byte == 0);
        let end = first_nul.unwrap_or(self.rest.len());
        String::from_utf8_lossy(&self.rest[..end]).into_owned()
    }

    fn array<const LENGTH: usize>(&mut self) -> Option<[u8; LENGTH]> {
        let (array, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*array)
    }
}
