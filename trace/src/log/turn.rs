//! One stream's events, for as long as no other stream has an earlier one.

use super::codec::EventCodec;
use super::event::{HeapEvent, LogEvent};
use crate::Ticks;

#[derive(Clone, Copy)]
pub struct StreamTurn<'a> {
    /// The unread bytes, then the padding.
    pub(super) bytes: &'a [u8],
    pub(super) previous: EventCodec,
    pub(super) limit: Ticks,
}

impl<'a> StreamTurn<'a> {
    #[inline(always)]
    fn take<E>(
        &mut self,
        decode: impl FnOnce(&mut EventCodec, &'a [u8]) -> Option<(E, usize)>,
        limit: Ticks,
    ) -> Option<(Ticks, E)> {
        let mut previous = self.previous;
        let (event, length) = decode(&mut previous, self.bytes)?;
        self.bytes = self
            .bytes
            .get(length..)
            .filter(|rest| rest.len() >= super::codec::COMMON_ROOM && previous.ticks() <= limit)?;
        self.previous = previous;
        Some((previous.ticks(), event))
    }

    /// The next event, if it is an allocation or a free and no later than `limit`.
    #[inline(always)]
    pub fn next_common(&mut self, limit: Ticks) -> Option<(Ticks, HeapEvent)> {
        self.take(EventCodec::decode_common, limit.min(self.limit))
    }
}

impl<'a> Iterator for StreamTurn<'a> {
    type Item = (Ticks, LogEvent<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.take(EventCodec::decode, self.limit)
    }
}
