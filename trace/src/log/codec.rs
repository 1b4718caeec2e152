//! The bytes of an event. Nearly all fit a short form, which is one word to write and one to read.
//!
//! ```text
//! bits   allocate  01  ticks:11  address:28  size:11  slot:12
//!        free      10  ticks:18  address:28
//! bytes  rare       3  ticks:8   length:2    postcard bytes
//!        allocate   7  ticks:8   address:8   size:8   slot:2
//!        free      11  ticks:8   address:8
//! ```
//!
//! Ticks count from the stream's previous event. A short form's address is the signed distance, in units of eight
//! bytes, from the previous allocation or free.

use super::STACK_SLOTS;
use super::event::{HeapEvent, LogEvent, RareEvent, StackSlot};
use crate::{Address, Ticks};
use serde::{Deserialize, Serialize};

const SHORT_ALLOCATE: u64 = 1;
const SHORT_FREE: u64 = 2;
const RARE: u8 = 3;
const ALLOCATE: u8 = 7;
const FREE: u8 = 11;

const ALLOCATE_TICK_BITS: u32 = 11;
const FREE_TICK_BITS: u32 = 18;
const STEP_BITS: u32 = 28;
const SIZE_BITS: u32 = 11;
const SIZE_AT: u32 = 2 + ALLOCATE_TICK_BITS + STEP_BITS;
const _: () = assert!(STACK_SLOTS == 1 << (64 - SIZE_AT - SIZE_BITS));
/// Makes a step's field unsigned.
const STEP_BIAS: u64 = 8 << (STEP_BITS - 1);
const RARE_HEADER_BYTES: usize = 11;

/// Room that an allocate or free event needs, though it keeps only a few of these bytes.
pub const COMMON_ROOM: usize = 32;
/// Room for any rare event: a path, a command line or a stack, and the fields around it.
pub const RARE_ROOM: usize = MAX_TEXT_BYTES + 256;
pub const MAX_TEXT_BYTES: usize = 4096;

/// What the next event is relative to. Writer and reader each keep one, starting from zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct EventCodec {
    ticks: u64,
    address: u64,
}

#[inline(always)]
fn field(word: u64, at: u32, bits: u32) -> u64 {
    word >> at & ((1 << bits) - 1)
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl EventCodec {
    /// Time never runs backwards in a stream, even if two CPUs' counters differ a little.
    fn advance(&mut self, now: Ticks) -> u64 {
        let elapsed = now.0.saturating_sub(self.ticks);
        self.ticks += elapsed;
        elapsed
    }

    /// The time and the address in their places, if both fit and `excess` is 0.
    #[inline(always)]
    fn short(&mut self, now: Ticks, address: Address, tick_bits: u32, excess: u64) -> Option<u64> {
        // Rotating moves the bits of a misaligned step to where they do not fit.
        let (elapsed, step) = (
            now.0.wrapping_sub(self.ticks),
            address
                .0
                .wrapping_sub(self.address)
                .wrapping_add(STEP_BIAS)
                .rotate_right(3),
        );
        (elapsed >> tick_bits | step >> STEP_BITS | excess == 0).then(|| {
            *self = EventCodec {
                ticks: now.0,
                address: address.0,
            };
            elapsed << 2 | step << (2 + tick_bits)
        })
    }

    #[cold]
    fn long(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
        block: Option<(u64, StackSlot)>,
    ) -> usize {
        let (size, stack) = block.unwrap_or_default();
        self.address = address.0;
        out[0] = if block.is_some() { ALLOCATE } else { FREE };
        out[1..25].copy_from_slice(
            [self.advance(now), address.0, size]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        out[25..27].copy_from_slice(&stack.to_le_bytes());
        if block.is_some() { 27 } else { 17 }
    }

    /// Returns the event's length, as the other encoders do. `stack` must be below [`STACK_SLOTS`].
    #[inline(always)]
    pub fn encode_allocate(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
        size: u64,
        stack: StackSlot,
    ) -> usize {
        let Some(word) = self.short(now, address, ALLOCATE_TICK_BITS, size >> SIZE_BITS) else {
            return self.long(out, now, address, Some((size, stack)));
        };
        out[..8].copy_from_slice(
            &(SHORT_ALLOCATE | word | size << SIZE_AT | u64::from(stack) << (SIZE_AT + SIZE_BITS))
                .to_le_bytes(),
        );
        8
    }

    #[inline(always)]
    pub fn encode_free(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
    ) -> usize {
        let Some(word) = self.short(now, address, FREE_TICK_BITS, 0) else {
            return self.long(out, now, address, None);
        };
        out[..8].copy_from_slice(&(SHORT_FREE | word).to_le_bytes());
        6
    }

    /// `None` if the event does not fit.
    pub fn encode_rare(
        &mut self,
        out: &mut [u8; RARE_ROOM],
        now: Ticks,
        event: &RareEvent,
    ) -> Option<usize> {
        let (header, body) = out.split_at_mut(RARE_HEADER_BYTES);
        let length = postcard::to_slice(event, body).ok()?.len();
        header[0] = RARE;
        header[1..9].copy_from_slice(&self.advance(now).to_le_bytes());
        header[9..].copy_from_slice(&(length as u16).to_le_bytes());
        Some(RARE_HEADER_BYTES + length)
    }

    /// The time of the event that starts `bytes`. Readers pad their input with [`COMMON_ROOM`] zeros.
    #[inline(always)]
    pub fn peek(&self, bytes: &[u8]) -> Option<Ticks> {
        let word = word_at(bytes, 0)?;
        let elapsed = match word & 3 {
            SHORT_ALLOCATE => field(word, 2, ALLOCATE_TICK_BITS),
            SHORT_FREE => field(word, 2, FREE_TICK_BITS),
            _ => word_at(bytes, 1)?,
        };
        Some(Ticks(self.ticks.saturating_add(elapsed)))
    }

    /// The time of the event that was decoded last.
    #[inline(always)]
    pub fn ticks(&self) -> Ticks {
        Ticks(self.ticks)
    }

    #[inline(always)]
    fn step(&mut self, word: u64, tick_bits: u32) -> Address {
        self.ticks = self.ticks.saturating_add(field(word, 2, tick_bits));
        self.address = self
            .address
            .wrapping_add(field(word, 2 + tick_bits, STEP_BITS) << 3)
            .wrapping_sub(STEP_BIAS);
        Address(self.address)
    }

    /// The allocation or free that starts `bytes`, and its length.
    #[inline(always)]
    pub fn decode_common(&mut self, bytes: &[u8]) -> Option<(HeapEvent, usize)> {
        let word = word_at(bytes, 0)?;
        if word & 3 == SHORT_ALLOCATE {
            let (size, stack) = (
                field(word, SIZE_AT, SIZE_BITS),
                (word >> (SIZE_AT + SIZE_BITS)) as StackSlot,
            );
            return Some((
                HeapEvent::Allocate {
                    address: self.step(word, ALLOCATE_TICK_BITS),
                    size,
                    stack,
                },
                8,
            ));
        }
        if word & 3 == SHORT_FREE {
            return Some((
                HeapEvent::Free {
                    address: self.step(word, FREE_TICK_BITS),
                },
                6,
            ));
        }
        let address = Address(word_at(bytes, 9)?);
        let decoded = match word as u8 {
            ALLOCATE => (
                HeapEvent::Allocate {
                    address,
                    size: word_at(bytes, 17)?,
                    stack: word_at(bytes, 25)? as StackSlot,
                },
                27,
            ),
            FREE => (HeapEvent::Free { address }, 17),
            _ => return None,
        };
        *self = EventCodec {
            ticks: self.peek(bytes)?.0,
            address: address.0,
        };
        Some(decoded)
    }

    /// The event that starts `bytes`, and its length.
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Option<(LogEvent<'a>, usize)> {
        if *bytes.first()? != RARE {
            return self
                .decode_common(bytes)
                .map(|(event, length)| (LogEvent::Common(event), length));
        }
        self.ticks = self.peek(bytes)?.0;
        let end = RARE_HEADER_BYTES + usize::from(word_at(bytes, 9)? as u16);
        Some((
            LogEvent::Rare(postcard::from_bytes(bytes.get(RARE_HEADER_BYTES..end)?).ok()?),
            end,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn any_width() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64u32, any::<bool>()).prop_map(|(value, shift, is_small)| {
            if is_small {
                value >> 54 << 3 >> (shift % 4 / 3)
            } else {
                value >> shift
            }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_read_back(events in prop::collection::vec((0..3, any_width(), any_width(), any_width()), 1..50)) {
            let (mut writer, mut reader, mut now) = (EventCodec::default(), EventCodec::default(), Ticks(0));
            for (kind, gap, address, size) in events {
                now.0 += gap >> 8;
                let (address, stack, mut bytes) = (Address(address), size as u16 % 4096, [0; RARE_ROOM]);
                let common = bytes.first_chunk_mut().unwrap();
                let rare = RareEvent::Unmap { start: address, length: size };
                let written = match kind {
                    0 => (LogEvent::Common(HeapEvent::Free { address }), writer.encode_free(common, now, address)),
                    1 => (LogEvent::Common(HeapEvent::Allocate { address, size, stack }), writer.encode_allocate(common, now, address, size, stack)),
                    _ => (LogEvent::Rare(rare), writer.encode_rare(&mut bytes, now, &rare).unwrap()),
                };
                prop_assert_eq!(reader.peek(&bytes), Some(now));
                prop_assert_eq!(reader.decode(&bytes), Some(written));
            }
        }
    }
}
