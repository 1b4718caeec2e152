//! The bytes of an event. A tag gives the width of each field, so neither side branches on a value.
//!
//! ```text
//! allocate  10ssaatt  ticks  address  size  slot:2
//! free      0100aatt  ticks  address
//! rare      00000001  ticks:8  length:2  postcard bytes
//! ```
//!
//! Ticks and addresses are differences from the stream's previous event; the address difference is zigzag-coded.

use super::event::{Event, Rare, StackSlot};
use crate::{Address, Ticks};
use serde::{Deserialize, Serialize};

const ALLOCATE: u8 = 0x80;
const FREE: u8 = 0x40;
const RARE: u8 = 1;
const RARE_HEADER_BYTES: usize = 11;
const NUMBER_WIDTHS: [u8; 4] = [1, 2, 4, 8];
const ADDRESS_WIDTHS: [u8; 4] = [2, 3, 4, 8];

/// Room that an allocate or free event needs, though it keeps only a few of these bytes.
pub const COMMON_ROOM: usize = 32;
/// Room for any rare event: a path, a command line or a stack, and the fields around it.
pub const RARE_ROOM: usize = MAX_TEXT_BYTES + 256;
pub const MAX_TEXT_BYTES: usize = 4096;

/// What the next event is relative to. Writer and reader each keep one, starting from zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Previous {
    ticks: u64,
    address: u64,
}

#[inline(always)]
fn put(out: &mut [u8; COMMON_ROOM], at: &mut usize, value: u64, widths: [u8; 4]) -> u8 {
    let exceeds = |width: u8| u8::from(value >> (8 * width) != 0);
    let code = exceeds(widths[0]) + exceeds(widths[1]) + exceeds(widths[2]);
    if let Some(field) = out.get_mut(*at..*at + 8) {
        field.copy_from_slice(&value.to_le_bytes());
    }
    *at += width(code, widths);
    code
}

#[inline(always)]
fn width(code: u8, widths: [u8; 4]) -> usize {
    (u32::from_le_bytes(widths) >> (8 * (code & 3)) & 0xf) as usize
}

#[inline(always)]
fn take(bytes: &[u8], at: &mut usize, width: usize) -> Option<u64> {
    let word = u64::from_le_bytes(*bytes.get(*at..)?.first_chunk()?);
    *at += width;
    Some(word & u64::MAX >> (64 - 8 * width))
}

impl Previous {
    /// Time never runs backwards in a stream, even if two CPUs' counters differ a little.
    #[inline(always)]
    fn advance(&mut self, now: Ticks) -> u64 {
        let elapsed = now.0.saturating_sub(self.ticks);
        self.ticks = self.ticks.wrapping_add(elapsed);
        elapsed
    }

    #[inline(always)]
    fn put_time_and_address(&mut self, out: &mut [u8; COMMON_ROOM], at: &mut usize, now: Ticks, to: Address) -> u8 {
        let step = to.0.wrapping_sub(std::mem::replace(&mut self.address, to.0)) as i64;
        let ticks = put(out, at, self.advance(now), NUMBER_WIDTHS);
        ticks | put(out, at, (step << 1 ^ step >> 63) as u64, ADDRESS_WIDTHS) << 2
    }

    /// Returns the event's length, as the other encoders do.
    #[inline(always)]
    pub fn encode_allocate(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
        size: u64,
        stack: StackSlot,
    ) -> usize {
        let mut at = 1;
        let widths = self.put_time_and_address(out, &mut at, now, address);
        out[0] = ALLOCATE | widths | put(out, &mut at, size, NUMBER_WIDTHS) << 4;
        if let Some(field) = out.get_mut(at..at + 2) {
            field.copy_from_slice(&stack.to_le_bytes());
        }
        at + 2
    }

    #[inline(always)]
    pub fn encode_free(&mut self, out: &mut [u8; COMMON_ROOM], now: Ticks, address: Address) -> usize {
        let mut at = 1;
        out[0] = FREE | self.put_time_and_address(out, &mut at, now, address);
        at
    }

    /// `None` if the event does not fit.
    pub fn encode_rare(&mut self, out: &mut [u8; RARE_ROOM], now: Ticks, event: &Rare) -> Option<usize> {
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
        let tag = *bytes.first()?;
        let width = if tag == RARE { 8 } else { width(tag, NUMBER_WIDTHS) };
        Some(Ticks(self.ticks.saturating_add(take(bytes, &mut 1, width)?)))
    }

    /// The event that starts `bytes`, and its length.
    #[inline(always)]
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Option<(Event<'a>, usize)> {
        self.ticks = self.peek(bytes)?.0;
        let tag = *bytes.first()?;
        if tag < FREE {
            return decode_rare(bytes).filter(|_| tag == RARE);
        }
        let mut at = 1 + width(tag, NUMBER_WIDTHS);
        let zigzag = take(bytes, &mut at, width(tag >> 2, ADDRESS_WIDTHS))?;
        self.address = self.address.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
        let address = Address(self.address);
        if tag < ALLOCATE {
            return Some((Event::Free { address }, at));
        }
        let size = take(bytes, &mut at, width(tag >> 4, NUMBER_WIDTHS))?;
        let stack = take(bytes, &mut at, 2)? as StackSlot;
        Some((Event::Allocate { address, size, stack }, at))
    }
}

#[cold]
fn decode_rare(bytes: &[u8]) -> Option<(Event<'_>, usize)> {
    let end = RARE_HEADER_BYTES + take(bytes, &mut 9, 2)? as usize;
    Some((Event::Rare(postcard::from_bytes(bytes.get(RARE_HEADER_BYTES..end)?).ok()?), end))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn any_width() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64u32).prop_map(|(value, shift)| value >> shift)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_read_back(events in prop::collection::vec((0..3, any_width(), any_width(), any_width()), 1..50)) {
            let (mut writer, mut reader, mut now) = (Previous::default(), Previous::default(), Ticks(0));
            for (kind, gap, address, size) in events {
                now.0 += gap >> 8;
                let (address, stack, mut bytes) = (Address(address), size as u16, [0; RARE_ROOM]);
                let common = bytes.first_chunk_mut().unwrap();
                let rare = Rare::Unmap { start: address, length: size };
                let written = match kind {
                    0 => (Event::Free { address }, writer.encode_free(common, now, address)),
                    1 => (Event::Allocate { address, size, stack }, writer.encode_allocate(common, now, address, size, stack)),
                    _ => (Event::Rare(rare), writer.encode_rare(&mut bytes, now, &rare).unwrap()),
                };
                prop_assert_eq!(reader.peek(&bytes), Some(now));
                prop_assert_eq!(reader.decode(&bytes), Some(written));
            }
        }
    }
}
