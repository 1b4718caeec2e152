//! Reads one stream of the log: a series of chunks, in which one writer at a time appends events.

use super::codec::{COMMON_ROOM, EventCodec};
use super::layout::{CHUNK_BYTES, CHUNK_HEADER_BYTES, SEALED};
use super::position::StreamCursor;
use super::slice::LogSlice;
use crate::Ticks;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The log's file, with what its streams have found out about it.
pub struct ChunkFile {
    pub file: File,
    /// The chunks that have been read to their end, and are still in the file.
    pub spent_chunks: Vec<u64>,
    /// Part of the file was cut off or made no sense.
    pub is_damaged: bool,
}

/// The first two words of a chunk.
pub struct ChunkHeader {
    /// The stream that has claimed the chunk, or 0 if none has.
    pub stream: u32,
    /// The chunk's place among that stream's.
    pub sequence: u32,
    /// The bytes in use, these two words included.
    used_bytes: usize,
    /// The stream goes on in another chunk.
    is_sealed: bool,
}

impl ChunkFile {
    /// Reads a chunk's header. Returns `None` if the file ends before it, which the reader notices
    /// by the file's length.
    pub fn chunk_header(&self, chunk: u64) -> Option<ChunkHeader> {
        // Both words lie in one cache line, which the kernel copies in one move.
        let mut words = [[0; 8]; 2];
        self.file
            .read_exact_at(words.as_flattened_mut(), chunk * CHUNK_BYTES as u64)
            .ok()?;
        let [label, state] = words.map(u64::from_le_bytes);
        Some(ChunkHeader {
            stream: (label >> 32) as u32,
            sequence: label as u32,
            used_bytes: state as u32 as usize,
            is_sealed: state & SEALED != 0,
        })
    }
}

/// Reads one stream's events in order.
#[derive(Default)]
pub struct StreamReader {
    /// The sequence number of the chunk that is being read.
    pub sequence: u32,
    /// The stream's chunks that have not been read to their end, by sequence number.
    pub chunks: BTreeMap<u32, u64>,
    /// How many bytes of events have been read from the current chunk.
    offset: usize,
    codec: EventCodec,
    /// This holds unread events from `next` to `end`, and then padding.
    buffer: Vec<u8>,
    next: usize,
    end: usize,
    is_abandoned: bool,
}

impl StreamReader {
    /// Goes on from a place that [`Self::cursor`] gave.
    pub fn resume(cursor: StreamCursor) -> StreamReader {
        StreamReader {
            sequence: cursor.sequence,
            offset: cursor.offset,
            codec: EventCodec {
                ticks: cursor.ticks,
                address: cursor.address,
            },
            ..StreamReader::default()
        }
    }

    /// Returns the place of the next event.
    pub fn cursor(&self) -> StreamCursor {
        StreamCursor {
            sequence: self.sequence,
            offset: self.offset,
            ticks: self.codec.ticks,
            address: self.codec.address,
        }
    }

    /// Tells whether the stream has later chunks but lacks the one that comes next.
    pub fn has_gap(&self) -> bool {
        !self.chunks.is_empty() && !self.chunks.contains_key(&self.sequence)
    }

    /// Returns the time of the next event, if one has been written.
    #[inline]
    pub fn peek(&mut self, log: &mut ChunkFile) -> Option<Ticks> {
        if self.next == self.end && !self.refill(log) {
            return None;
        }
        self.codec.peek(&self.buffer[self.next..])
    }

    /// Adds the events up to `limit` to `slice`, as those of stream `id`. Returns the time of the
    /// next event, if one has been written.
    pub fn read_until(
        &mut self,
        log: &mut ChunkFile,
        id: u32,
        limit: Ticks,
        slice: &mut LogSlice,
    ) -> Option<Ticks> {
        loop {
            let next_event = self.peek(log)?;
            if next_event > limit {
                return Some(next_event);
            }
            // An event is due. If it is not taken, it cannot be decoded.
            if !self.take_common(id, limit, slice) && self.take_rare(id, slice).is_none() {
                self.abandon(log);
            }
        }
    }

    /// Takes allocations and frees for as long as they are due. Returns whether there were any.
    fn take_common(&mut self, id: u32, limit: Ticks, slice: &mut LogSlice) -> bool {
        let unread = &self.buffer[self.next..];
        let mut rest = unread;
        let mut accepted = self.codec;
        // Each event counts from the one before, so it is tried on a copy of the codec.
        let mut codec = accepted;
        while let Some((event, length)) = codec.decode_common(rest)
            && codec.ticks <= limit
            && length + COMMON_ROOM <= rest.len()
        {
            slice.push_common(id, codec.ticks, event);
            rest = &rest[length..];
            accepted = codec;
        }

        let taken_bytes = unread.len() - rest.len();
        self.codec = accepted;
        self.skip(taken_bytes);
        taken_bytes > 0
    }

    fn take_rare(&mut self, id: u32, slice: &mut LogSlice) -> Option<()> {
        let (body, length) = self.codec.take_rare(&self.buffer[self.next..])?;
        if self.next + length > self.end {
            return None;
        }
        (slice.decode_rare)(body)?;
        slice.push_rare(id, self.codec.ticks, body);
        self.skip(length);
        Some(())
    }

    fn skip(&mut self, bytes: usize) {
        self.offset += bytes;
        self.next += bytes;
    }

    /// Fills the buffer with events that have been written since, and returns whether there are
    /// any.
    #[cold]
    fn refill(&mut self, log: &mut ChunkFile) -> bool {
        while !self.is_abandoned {
            let Some(&chunk) = self.chunks.get(&self.sequence) else {
                break;
            };
            let Some(header) = log.chunk_header(chunk) else {
                break;
            };
            let start = CHUNK_HEADER_BYTES.saturating_add(self.offset);
            if header.used_bytes > CHUNK_BYTES || start > header.used_bytes {
                self.abandon(log);
            } else if start < header.used_bytes {
                let file_offset = chunk * CHUNK_BYTES as u64 + start as u64;
                match self.load(&log.file, file_offset, header.used_bytes - start) {
                    Ok(()) => return true,
                    Err(_) => self.abandon(log),
                }
            } else if header.is_sealed {
                self.chunks.remove(&self.sequence);
                log.spent_chunks.push(chunk);
                self.sequence = self.sequence.wrapping_add(1);
                self.offset = 0;
            } else {
                break;
            }
        }

        // Thousands of streams may be idle at once, so an idle one keeps no buffer.
        self.buffer = Vec::new();
        self.next = 0;
        self.end = 0;
        false
    }

    fn load(&mut self, file: &File, offset: u64, length: usize) -> std::io::Result<()> {
        self.buffer.resize(length + COMMON_ROOM, 0);
        self.buffer[length..].fill(0);
        file.read_exact_at(&mut self.buffer[..length], offset)?;
        self.next = 0;
        self.end = length;
        Ok(())
    }

    /// Gives up on the stream. Each event is relative to the last, so none after damage is usable.
    #[cold]
    fn abandon(&mut self, log: &mut ChunkFile) {
        self.is_abandoned = true;
        self.next = self.end;
        log.is_damaged = true;
    }
}
