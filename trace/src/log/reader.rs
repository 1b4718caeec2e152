//! Merges the log's streams by time, while they grow or afterwards.
//!
//! An event can be stamped before a point that the reader has passed and be written after it. That
//! is harmless: an allocation is written before the program gets the block, and a free before the
//! allocator does, so nothing that depends on a late event can have been read before it.
//!
//! A stream is a series of chunks that one thread at a time writes. A chunk's label names its
//! stream and its place in that stream, and is 0 while the chunk is unclaimed. A chunk is spent
//! once its events are no longer needed, and the recorder may then hand it out again.

use super::codec::{RareDecoder, decode_rare};
use super::header::{HeaderCopy, HeaderField, REUSABLE_CHUNKS};
use super::layout::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use super::position::LogPosition;
use super::slice::LogSlice;
use super::stream::{ChunkFile, StreamReader};
use crate::version_1::log_event;
use crate::{RecordingError, Result, Ticks};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::fs::File;
use std::path::{Path, PathBuf};

/// A slice is ended once it has this many events, so that it stays in a core's cache.
const EVENTS_IN_A_SLICE: usize = 8 << 10;

/// A stream that has an unread event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DueStream {
    next_event: Ticks,
    id: u32,
}

/// Reads the events of a log of any released version in time order.
pub struct LogReader {
    path: PathBuf,
    log: ChunkFile,
    header: HeaderCopy,
    decode_rare: RareDecoder,
    streams: FxHashMap<u32, Box<StreamReader>>,
    /// The stream with the earliest event is on top.
    queue: BinaryHeap<Reverse<DueStream>>,
    /// The streams whose process has gone.
    retired: BTreeSet<u32>,
    /// The first chunk that has never been looked at.
    first_unseen_chunk: u64,
    /// The chunks before it that no stream is known to have.
    unclaimed_chunks: Vec<u64>,
}

impl LogReader {
    /// Opens the log at `path`, to go on from `position`. Call [`Self::refresh`] before reading.
    pub fn open(path: &Path, position: LogPosition) -> Result<LogReader> {
        let file = File::open(path).map_err(RecordingError::io(path))?;
        let header = HeaderCopy::read(&file, path)?;
        let decode_rare: RareDecoder = match header.view().get(HeaderField::Version) {
            1 => log_event::decode,
            _ => decode_rare,
        };
        let mut streams = FxHashMap::default();
        for (id, cursor) in position.cursors {
            streams.insert(id, Box::new(StreamReader::resume(cursor)));
        }
        Ok(LogReader {
            path: path.to_owned(),
            log: ChunkFile {
                file,
                spent_chunks: Vec::new(),
                is_damaged: false,
            },
            header,
            decode_rare,
            streams,
            queue: BinaryHeap::new(),
            retired: position.retired,
            first_unseen_chunk: FIRST_CHUNK,
            unclaimed_chunks: Vec::new(),
        })
    }

    /// Returns the header as it was at the last [`Self::refresh`].
    pub fn header(&self) -> &HeaderCopy {
        &self.header
    }

    /// Looks for what has been written since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        self.header = HeaderCopy::read(&self.log.file, &self.path)?;
        let metadata = self.log.file.metadata();
        let length = metadata.map_err(RecordingError::io(&self.path))?.len();
        let length = length.min(MAX_LOG_BYTES);

        let used_chunks = self.header.view().get(HeaderField::NextChunk);
        if used_chunks > FIRST_CHUNK && used_chunks > length / CHUNK_BYTES as u64 {
            self.log.is_damaged = true;
        }
        let end_chunk = used_chunks.min(length.div_ceil(CHUNK_BYTES as u64));
        let mut unclaimed = std::mem::take(&mut self.unclaimed_chunks);
        unclaimed.extend(self.first_unseen_chunk..end_chunk);
        self.first_unseen_chunk = self.first_unseen_chunk.max(end_chunk);
        unclaimed.retain(|&chunk| {
            self.header.view().chunk_is_free(chunk) || !self.give_to_its_stream(chunk)
        });
        self.unclaimed_chunks = unclaimed;

        self.queue.clear();
        for (&id, stream) in &mut self.streams {
            if let Some(next_event) = stream.peek(&mut self.log) {
                self.queue.push(Reverse(DueStream { next_event, id }));
            }
        }
        Ok(())
    }

    /// Returns false if the chunk has no stream yet.
    fn give_to_its_stream(&mut self, chunk: u64) -> bool {
        let Some(header) = self.log.chunk_header(chunk) else {
            return false;
        };
        // A writer has taken the chunk and has yet to label it.
        if header.stream == 0 && header.sequence == 0 {
            return false;
        }
        if self.retired.contains(&header.stream) {
            self.log.spent_chunks.push(chunk);
            return true;
        }

        let stream = self.streams.entry(header.stream).or_default();
        // A reader that goes on from a saved position can meet chunks from before that position.
        if header.sequence < stream.sequence {
            self.log.spent_chunks.push(chunk);
        } else if stream.chunks.insert(header.sequence, chunk).is_some() {
            self.log.is_damaged = true;
        }
        true
    }

    /// Fills `slice` with the next events, up to `limit` at most. Returns the time of the first
    /// event within that limit for which it had no room.
    pub fn read_slice(&mut self, limit: Ticks, slice: &mut LogSlice) -> Option<Ticks> {
        slice.clear();
        slice.decode_rare = self.decode_rare;
        loop {
            let Reverse(first) = self.queue.peek()?;
            let start = first.next_event;
            if start > limit {
                return None;
            }
            if slice.events.len() >= EVENTS_IN_A_SLICE {
                return Some(start);
            }
            self.read_span(start, limit, slice);
        }
    }

    /// Adds the events of some 0.2 ms from `start` on. Taking those stream by stream and sorting
    /// them costs far less than asking for the earliest of 256 streams at each event.
    fn read_span(&mut self, start: Ticks, limit: Ticks, slice: &mut LogSlice) {
        let end = limit.min(Ticks(start.0.saturating_add(u16::MAX.into())));
        let earlier_events = slice.events.len();
        let mut streams_read = 0;
        while let Some(&Reverse(DueStream { next_event, id })) = self.queue.peek()
            && next_event <= end
        {
            self.queue.pop();
            if let Some(stream) = self.streams.get_mut(&id)
                && let Some(next_event) = stream.read_until(&mut self.log, id, end, slice)
            {
                self.queue.push(Reverse(DueStream { next_event, id }));
            }
            streams_read += 1;
        }

        if streams_read > 1 {
            let span = &mut slice.events[earlier_events..];
            radsort::sort_by_key(span, |event| event.ticks.0.wrapping_sub(start.0) as u16);
        }
    }

    /// Returns how many streams are in use. Each costs [`Self::refresh`] a system call.
    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    /// Returns the size of the full chunks that have yet to be read.
    pub fn backlog_bytes(&self) -> u64 {
        let streams = self.streams.values();
        let full_chunks = streams.map(|stream| stream.chunks.len().saturating_sub(1));
        (full_chunks.sum::<usize>() * CHUNK_BYTES) as u64
    }

    /// Forgets a stream whose process has gone.
    pub fn retire(&mut self, id: u32) {
        if let Some(stream) = self.streams.remove(&id) {
            self.log.spent_chunks.extend(stream.chunks.values());
            self.retired.insert(id);
        }
    }

    /// Returns how far each stream has been read.
    pub fn position(&self) -> LogPosition {
        let streams = self.streams.iter();
        LogPosition {
            cursors: streams.map(|(&id, stream)| (id, stream.cursor())).collect(),
            retired: self.retired.clone(),
        }
    }

    /// Returns the size of the chunks that have been read to their end and are still in the file.
    pub fn spent_bytes(&self) -> u64 {
        (self.log.spent_chunks.len() * CHUNK_BYTES) as u64
    }

    /// Returns the chunks that have been read to their end. The caller must now clear their labels.
    pub fn take_spent_chunks(&mut self) -> Vec<u64> {
        // A retired stream is remembered only to recognise its chunks, whose labels are now to go.
        self.retired.clear();
        let spent = self.log.spent_chunks.iter();
        self.unclaimed_chunks
            .extend(spent.filter(|&&chunk| chunk < REUSABLE_CHUNKS));
        std::mem::take(&mut self.log.spent_chunks)
    }

    /// Tells, once everything has been read, whether part of the log was cut off or made no sense.
    pub fn found_damage(&self) -> bool {
        self.log.is_damaged || self.streams.values().any(|stream| stream.has_gap())
    }
}
