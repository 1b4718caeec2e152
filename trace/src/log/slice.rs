//! A *slice* of the log: the events of all its streams in one stretch of time, in order.
//!
//! A slice owns what it holds, so one thread can read the log while another joins it.

use super::codec::RareDecoder;
use super::event::{HeapEvent, LogEvent, RareEvent, StackSlot};
use crate::{Address, Ticks};

/// Some consecutive events of the log.
pub struct LogSlice {
    pub(super) events: Vec<SliceEvent>,
    /// The undecoded bodies of the rare events, one after another.
    rare_bodies: Vec<u8>,
    pub(super) decode_rare: RareDecoder,
}

/// One event of a slice. Millions pass each second, so it is packed into four words.
#[derive(Clone, Copy)]
pub struct SliceEvent {
    /// When it happened.
    pub ticks: Ticks,
    /// The stream that it is from.
    pub stream: u32,
    kind: EventKind,
    stack: StackSlot,
    /// A block's address, or the offset of a rare event's body.
    start: u64,
    /// A new block's size, or the length of that body.
    length: u64,
}

#[derive(Clone, Copy)]
enum EventKind {
    Allocate,
    Free,
    Rare,
}

impl SliceEvent {
    /// Returns the event if it is an allocation or a free.
    #[inline(always)]
    pub fn common(&self) -> Option<HeapEvent> {
        let address = Address(self.start);
        match self.kind {
            EventKind::Allocate => Some(HeapEvent::Allocate {
                address,
                size: self.length,
                stack: self.stack,
            }),
            EventKind::Free => Some(HeapEvent::Free { address }),
            EventKind::Rare => None,
        }
    }
}

impl Default for LogSlice {
    fn default() -> LogSlice {
        LogSlice {
            events: Vec::new(),
            rare_bodies: Vec::new(),
            decode_rare: super::codec::decode_rare,
        }
    }
}

impl LogSlice {
    /// Returns the events in the order of their times.
    pub fn events(&self) -> &[SliceEvent] {
        &self.events
    }

    /// Returns what one of this slice's events says.
    pub fn decode(&self, event: &SliceEvent) -> LogEvent<'_> {
        if let Some(common) = event.common() {
            return LogEvent::Common(common);
        }
        let body = &self.rare_bodies[event.start as usize..][..event.length as usize];
        // The stream's reader has decoded it once already.
        LogEvent::Rare((self.decode_rare)(body).unwrap_or(RareEvent::Unknown))
    }

    /// Empties it, and keeps its memory.
    pub(super) fn clear(&mut self) {
        self.events.clear();
        self.rare_bodies.clear();
    }

    #[inline(always)]
    pub(super) fn push_common(&mut self, stream: u32, ticks: Ticks, event: HeapEvent) {
        let (kind, address, length, stack) = match event {
            HeapEvent::Allocate {
                address,
                size,
                stack,
            } => (EventKind::Allocate, address, size, stack),
            HeapEvent::Free { address } => (EventKind::Free, address, 0, 0),
        };
        self.events.push(SliceEvent {
            ticks,
            stream,
            kind,
            stack,
            start: address.0,
            length,
        });
    }

    pub(super) fn push_rare(&mut self, stream: u32, ticks: Ticks, body: &[u8]) {
        self.events.push(SliceEvent {
            ticks,
            stream,
            kind: EventKind::Rare,
            stack: 0,
            start: self.rare_bodies.len() as u64,
            length: body.len() as u64,
        });
        self.rare_bodies.extend_from_slice(body);
    }
}
