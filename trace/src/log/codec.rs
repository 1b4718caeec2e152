//! The bytes of an event. Nearly all fit a short form, which is one word to write and one to read.
//!
//! ```text
//! short forms, in bits from the lowest
//!     allocate  01  ticks:11  address:28  size:11  slot:12
//!     free      10  ticks:18  address:28
//! long forms, in bytes
//!     rare       3  ticks:8   length:2    CBOR
//!     allocate   7  ticks:8   address:8   size:8   slot:2
//!     free      11  ticks:8   address:8
//! ```
//!
//! A stream is a series of events that one thread at a time writes, and ticks count from its
//! previous event. A short form's address is the signed distance, in units of eight bytes, from the
//! previous allocation or free. A slot is the number under which the stream defined a call stack.

use super::event::{HeapEvent, RareEvent, StackSlot};
use super::layout::STACK_SLOTS;
use crate::{Address, Ticks, tagged};

const FORM_BITS: u32 = 2;
const SHORT_ALLOCATE: u64 = 1;
const SHORT_FREE: u64 = 2;
// Each long form's first byte has both low bits set, which tells it from the short forms.
const RARE: u8 = 3;
const LONG_ALLOCATE: u8 = 7;
const LONG_FREE: u8 = 11;

const ALLOCATE_TICK_BITS: u32 = 11;
const FREE_TICK_BITS: u32 = 18;
const STEP_BITS: u32 = 28;
const SIZE_BITS: u32 = 11;
const SIZE_SHIFT: u32 = FORM_BITS + ALLOCATE_TICK_BITS + STEP_BITS;
const SLOT_SHIFT: u32 = SIZE_SHIFT + SIZE_BITS;
const _: () = assert!(STACK_SLOTS == 1 << (u64::BITS - SLOT_SHIFT));
/// A step counts in units of two to this power.
const STEP_UNIT_BITS: u32 = 3;
/// Adding this to a distance makes it unsigned.
const STEP_BIAS: u64 = 1 << (STEP_BITS - 1 + STEP_UNIT_BITS);

// These are the offsets of the long forms' fields.
const TICKS_AT: usize = 1;
const ADDRESS_AT: usize = 9;
const SIZE_AT: usize = 17;
const SLOT_AT: usize = 25;
const RARE_LENGTH_AT: usize = 9;
const RARE_BODY_AT: usize = 11;

const SHORT_ALLOCATE_BYTES: usize = 8;
const SHORT_FREE_BYTES: usize = 6;
const LONG_ALLOCATE_BYTES: usize = 27;
const LONG_FREE_BYTES: usize = 17;

/// The room that an allocation or a free needs. Fields are written and read as whole words, which
/// may reach past the event's end, so readers pad their input with this many zeros.
pub const COMMON_ROOM: usize = 32;
/// The room for any rare event: a path, a command line or a stack, and the fields around it.
pub const RARE_ROOM: usize = MAX_TEXT_BYTES + 256;
/// The longest text that a rare event can carry.
pub const MAX_TEXT_BYTES: usize = 4096;

/// Decodes the body of a rare event. Which function does so depends on the log's version.
pub type RareDecoder = fn(&[u8]) -> Option<RareEvent<'_>>;

/// The [`RareDecoder`] for the version that this build writes.
pub fn decode_rare(body: &[u8]) -> Option<RareEvent<'_>> {
    tagged::or_default(&mut minicbor::Decoder::new(body), &mut ()).ok()
}

/// Encodes or decodes the events of one stream, each relative to the one before it.
///
/// The default is the state at a stream's start.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventCodec {
    /// The time of the previous event.
    pub(super) ticks: Ticks,
    /// The address of the previous allocation or free.
    pub(super) address: Address,
}

#[inline(always)]
fn bit_field(word: u64, shift: u32, bits: u32) -> u64 {
    (word >> shift) & ((1 << bits) - 1)
}

#[inline(always)]
fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[inline(always)]
fn put_word(out: &mut [u8], offset: usize, word: u64) {
    out[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
}

/// The part of a buffer that has not been written. minicbor's own writer for a slice is not
/// inlined, which doubles the cost of logging an `mmap`.
struct UnusedRoom<'a>(&'a mut [u8]);

impl minicbor::encode::Write for UnusedRoom<'_> {
    type Error = ();

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), ()> {
        let place = self.0.split_off_mut(..bytes.len()).ok_or(())?;
        place.copy_from_slice(bytes);
        Ok(())
    }
}

impl EventCodec {
    /// Writes an allocation and returns its length. `stack` must be below [`STACK_SLOTS`].
    #[inline(always)]
    pub fn encode_allocate(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
        size: u64,
        stack: StackSlot,
    ) -> usize {
        let size_overflow = size >> SIZE_BITS;
        let Some(start) = self.short_fields(now, address, ALLOCATE_TICK_BITS, size_overflow) else {
            return self.encode_long_allocate(out, now, address, size, stack);
        };
        let word = SHORT_ALLOCATE | start | size << SIZE_SHIFT | u64::from(stack) << SLOT_SHIFT;
        put_word(out, 0, word);
        SHORT_ALLOCATE_BYTES
    }

    /// Writes a free and returns its length.
    #[inline(always)]
    pub fn encode_free(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
    ) -> usize {
        let Some(fields) = self.short_fields(now, address, FREE_TICK_BITS, 0) else {
            return self.encode_long_free(out, now, address);
        };
        put_word(out, 0, SHORT_FREE | fields);
        SHORT_FREE_BYTES
    }

    /// Writes a rare event and returns its length, or `None` if it does not fit.
    pub fn encode_rare(
        &mut self,
        out: &mut [u8; RARE_ROOM],
        now: Ticks,
        event: &RareEvent,
    ) -> Option<usize> {
        let mut body = UnusedRoom(&mut out[RARE_BODY_AT..]);
        minicbor::encode(event, &mut body).ok()?;
        let length = RARE_ROOM - RARE_BODY_AT - body.0.len();

        out[0] = RARE;
        put_word(out, TICKS_AT, self.advance_to(now));
        out[RARE_LENGTH_AT..RARE_BODY_AT].copy_from_slice(&(length as u16).to_le_bytes());
        Some(RARE_BODY_AT + length)
    }

    /// Returns a short form's time and address in their places, and moves on to them.
    ///
    /// Returns `None` if either does not fit, or if `other_overflow` is not 0. One test covers all
    /// three, since this runs in every malloc and free.
    #[inline(always)]
    fn short_fields(
        &mut self,
        now: Ticks,
        address: Address,
        tick_bits: u32,
        other_overflow: u64,
    ) -> Option<u64> {
        let elapsed = now.0.wrapping_sub(self.ticks.0);
        let distance = address.0.wrapping_sub(self.address.0);
        // Rotating moves the low bits of a misaligned distance to where they do not fit.
        let step = distance
            .wrapping_add(STEP_BIAS)
            .rotate_right(STEP_UNIT_BITS);
        if (elapsed >> tick_bits) | (step >> STEP_BITS) | other_overflow != 0 {
            return None;
        }
        self.ticks = now;
        self.address = address;
        Some(elapsed << FORM_BITS | step << (FORM_BITS + tick_bits))
    }

    #[cold]
    fn encode_long_allocate(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
        size: u64,
        stack: StackSlot,
    ) -> usize {
        self.start_long_form(out, LONG_ALLOCATE, now, address);
        put_word(out, SIZE_AT, size);
        out[SLOT_AT..LONG_ALLOCATE_BYTES].copy_from_slice(&stack.to_le_bytes());
        LONG_ALLOCATE_BYTES
    }

    #[cold]
    fn encode_long_free(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        now: Ticks,
        address: Address,
    ) -> usize {
        self.start_long_form(out, LONG_FREE, now, address);
        LONG_FREE_BYTES
    }

    #[inline(always)]
    fn start_long_form(
        &mut self,
        out: &mut [u8; COMMON_ROOM],
        form: u8,
        now: Ticks,
        address: Address,
    ) {
        out[0] = form;
        put_word(out, TICKS_AT, self.advance_to(now));
        put_word(out, ADDRESS_AT, address.0);
        self.address = address;
    }

    /// Returns the ticks since the previous event. Time never runs backwards in a stream, even if
    /// two CPUs' counters differ a little.
    fn advance_to(&mut self, now: Ticks) -> u64 {
        let elapsed = now.0.saturating_sub(self.ticks.0);
        self.ticks.0 += elapsed;
        elapsed
    }
}

impl EventCodec {
    /// Returns the time of the event that starts `bytes`, without moving on.
    #[inline(always)]
    pub fn peek(&self, bytes: &[u8]) -> Option<Ticks> {
        let word = word_at(bytes, 0)?;
        let elapsed = match bit_field(word, 0, FORM_BITS) {
            SHORT_ALLOCATE => bit_field(word, FORM_BITS, ALLOCATE_TICK_BITS),
            SHORT_FREE => bit_field(word, FORM_BITS, FREE_TICK_BITS),
            _ => word_at(bytes, TICKS_AT)?,
        };
        Some(Ticks(self.ticks.0.saturating_add(elapsed)))
    }

    /// Returns the body of the rare event that starts `bytes`, and the event's length.
    pub fn take_rare<'a>(&mut self, bytes: &'a [u8]) -> Option<(&'a [u8], usize)> {
        if *bytes.first()? != RARE {
            return None;
        }
        self.ticks = self.peek(bytes)?;
        let body_length = word_at(bytes, RARE_LENGTH_AT)? as u16;
        let end = RARE_BODY_AT + usize::from(body_length);
        Some((bytes.get(RARE_BODY_AT..end)?, end))
    }

    /// Returns the allocation or free that starts `bytes`, and its length.
    #[inline(always)]
    pub fn decode_common(&mut self, bytes: &[u8]) -> Option<(HeapEvent, usize)> {
        let word = word_at(bytes, 0)?;
        let form = bit_field(word, 0, FORM_BITS);
        if form == SHORT_ALLOCATE {
            let event = HeapEvent::Allocate {
                address: self.take_short_fields(word, ALLOCATE_TICK_BITS),
                size: bit_field(word, SIZE_SHIFT, SIZE_BITS),
                stack: (word >> SLOT_SHIFT) as StackSlot,
            };
            return Some((event, SHORT_ALLOCATE_BYTES));
        }
        if form == SHORT_FREE {
            let address = self.take_short_fields(word, FREE_TICK_BITS);
            return Some((HeapEvent::Free { address }, SHORT_FREE_BYTES));
        }

        let address = Address(word_at(bytes, ADDRESS_AT)?);
        let decoded = match word as u8 {
            LONG_ALLOCATE => {
                let event = HeapEvent::Allocate {
                    address,
                    size: word_at(bytes, SIZE_AT)?,
                    stack: word_at(bytes, SLOT_AT)? as StackSlot,
                };
                (event, LONG_ALLOCATE_BYTES)
            }
            LONG_FREE => (HeapEvent::Free { address }, LONG_FREE_BYTES),
            _ => return None,
        };
        self.ticks = self.peek(bytes)?;
        self.address = address;
        Some(decoded)
    }

    /// Moves on to a short form's time and address, and returns the address.
    #[inline(always)]
    fn take_short_fields(&mut self, word: u64, tick_bits: u32) -> Address {
        let elapsed = bit_field(word, FORM_BITS, tick_bits);
        let step = bit_field(word, FORM_BITS + tick_bits, STEP_BITS);
        let distance = (step << STEP_UNIT_BITS).wrapping_sub(STEP_BIAS);
        self.ticks.0 = self.ticks.0.saturating_add(elapsed);
        self.address.0 = self.address.0.wrapping_add(distance);
        self.address
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::event::LogEvent;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Gives numbers that fit the short forms, aligned or not, and numbers of every other width.
    fn any_width() -> impl Strategy<Value = u64> {
        let of_any_width = (any::<u64>(), 0..64u32).prop_map(|(value, shift)| value >> shift);
        prop_oneof![
            3 => (0..1024u64).prop_map(|units| units * 8),
            1 => 0..4096u64,
            4 => of_any_width,
        ]
    }

    fn any_event() -> impl Strategy<Value = LogEvent<'static>> {
        let address = || any_width().prop_map(Address);
        let allocate = |(address, size, stack)| HeapEvent::Allocate {
            address,
            size,
            stack,
        };
        prop_oneof![
            address().prop_map(|address| LogEvent::Common(HeapEvent::Free { address })),
            (address(), any_width(), 0..STACK_SLOTS as StackSlot)
                .prop_map(allocate)
                .prop_map(LogEvent::Common),
            (address(), any_width())
                .prop_map(|(start, length)| LogEvent::Rare(RareEvent::Unmap { start, length })),
        ]
    }

    fn encode(
        codec: &mut EventCodec,
        out: &mut [u8; RARE_ROOM],
        now: Ticks,
        event: LogEvent,
    ) -> usize {
        let start = out.first_chunk_mut().unwrap();
        match event {
            LogEvent::Common(HeapEvent::Free { address }) => codec.encode_free(start, now, address),
            LogEvent::Common(HeapEvent::Allocate {
                address,
                size,
                stack,
            }) => codec.encode_allocate(start, now, address, size, stack),
            LogEvent::Rare(event) => codec.encode_rare(out, now, &event).unwrap(),
        }
    }

    fn decode<'a>(codec: &mut EventCodec, bytes: &'a [u8]) -> Option<(LogEvent<'a>, usize)> {
        if let Some((event, length)) = codec.decode_common(bytes) {
            return Some((LogEvent::Common(event), length));
        }
        let (body, length) = codec.take_rare(bytes)?;
        Some((LogEvent::Rare(decode_rare(body)?), length))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_read_back(events in prop::collection::vec((any_width(), any_event()), 1..50)) {
            let mut writer = EventCodec::default();
            let mut reader = EventCodec::default();
            let mut now = Ticks(0);
            for (gap, event) in events {
                now.0 += gap >> 8;
                let mut bytes = [0; RARE_ROOM];
                let length = encode(&mut writer, &mut bytes, now, event);
                prop_assert_eq!(reader.peek(&bytes), Some(now));
                prop_assert_eq!(decode(&mut reader, &bytes), Some((event, length)));
            }
        }
    }

    #[test]
    fn the_longest_text_fits() {
        let event = RareEvent::Module {
            path: &[b'a'; MAX_TEXT_BYTES],
            build_id: &[0xff; 128],
            start: Address(u64::MAX),
            end: Address(u64::MAX),
            bias: u64::MAX,
        };
        let length = EventCodec::default().encode_rare(&mut [0; RARE_ROOM], Ticks(0), &event);
        assert!(length.is_some());
    }

    #[test]
    fn an_event_or_a_field_of_a_later_release_is_skipped() {
        let unknown_event = minicbor::to_vec((99, ("python", 12))).unwrap();
        assert_eq!(decode_rare(&unknown_event), Some(RareEvent::Unknown));

        let pool_free_and_more = minicbor::to_vec((17, (4096, "more"))).unwrap();
        let address = Address(4096);
        let decoded = decode_rare(&pool_free_and_more);
        assert_eq!(decoded, Some(RareEvent::PoolFree { address }));
    }
}
