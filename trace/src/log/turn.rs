//! One stream's turn at being read: its events, for as long as no other stream has an earlier one.
//!
//! A stream is a part of the log that one thread at a time writes. Its codec holds the previous
//! event's time and address, from which the next event's count. So each event is decoded with a
//! copy of the codec, which is kept only if the event is accepted.

use super::codec::{COMMON_ROOM, EventCodec, RareDecoder};
use super::event::{HeapEvent, LogEvent};
use crate::Ticks;

/// An iterator over the events of one turn, each with its time.
#[derive(Clone, Copy)]
pub struct StreamTurn<'a> {
    /// The unread events, followed by [`COMMON_ROOM`] bytes of padding.
    pub(super) bytes: &'a [u8],
    pub(super) codec: EventCodec,
    pub(super) decode_rare: RareDecoder,
    /// The turn ends before the first event that is later than this.
    pub(super) limit: Ticks,
}

impl StreamTurn<'_> {
    /// Returns the next event, if it is an allocation or a free and no later than `limit`.
    #[inline(always)]
    pub fn next_common(&mut self, limit: Ticks) -> Option<(Ticks, HeapEvent)> {
        let mut codec = self.codec;
        let (event, length) = codec.decode_common(self.bytes)?;
        let time = self.accept(codec, length, limit.min(self.limit))?;
        Some((time, event))
    }

    /// Moves past the event of `length` bytes that `codec` has just decoded, and returns its time.
    /// Stays put if the event is later than `limit` or reaches into the padding.
    #[inline(always)]
    fn accept(&mut self, codec: EventCodec, length: usize, limit: Ticks) -> Option<Ticks> {
        let rest = self.bytes.get(length..)?;
        if rest.len() < COMMON_ROOM || codec.ticks > limit {
            return None;
        }
        self.bytes = rest;
        self.codec = codec;
        Some(codec.ticks)
    }
}

impl<'a> Iterator for StreamTurn<'a> {
    type Item = (Ticks, LogEvent<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let mut codec = self.codec;
        let (event, length) = codec.decode(self.bytes, self.decode_rare)?;
        let time = self.accept(codec, length, self.limit)?;
        Some((time, event))
    }
}
