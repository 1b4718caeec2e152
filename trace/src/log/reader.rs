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
use super::header::{HeaderCopy, HeaderField};
use super::layout::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use super::position::LogPosition;
use super::stream::{ChunkFile, StreamReader};
use super::turn::StreamTurn;
use crate::version_1::log_event;
use crate::{RecordingError, Result, Ticks};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::fs::File;
use std::path::{Path, PathBuf};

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
    streams: BTreeMap<u32, Box<StreamReader>>,
    /// The stream with the earliest event is on top.
    queue: BinaryHeap<Reverse<DueStream>>,
    /// The streams whose process has gone.
    retired: BTreeSet<u32>,
    /// The chunks whose owner has been read, which need not be looked at again until reused.
    known_chunks: BTreeSet<u64>,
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
        let mut streams = BTreeMap::new();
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
            known_chunks: BTreeSet::new(),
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
        for chunk in FIRST_CHUNK..used_chunks.min(length.div_ceil(CHUNK_BYTES as u64)) {
            if !self.header.view().chunk_is_free(chunk) && !self.known_chunks.contains(&chunk) {
                self.give_to_its_stream(chunk);
            }
        }

        self.queue.clear();
        for (&id, stream) in &mut self.streams {
            if let Some(next_event) = stream.peek(&mut self.log) {
                self.queue.push(Reverse(DueStream { next_event, id }));
            }
        }
        Ok(())
    }

    fn give_to_its_stream(&mut self, chunk: u64) {
        let Some(header) = self.log.chunk_header(chunk) else {
            return;
        };
        // A writer has taken the chunk and has yet to label it.
        if header.stream == 0 && header.sequence == 0 {
            return;
        }
        self.known_chunks.insert(chunk);
        if self.retired.contains(&header.stream) {
            self.log.spent_chunks.push(chunk);
            return;
        }
        let stream = self.streams.entry(header.stream).or_default();
        // A reader that goes on from a saved position can meet chunks from before that position.
        if header.sequence < stream.sequence {
            self.log.spent_chunks.push(chunk);
        } else if stream.chunks.insert(header.sequence, chunk).is_some() {
            self.log.is_damaged = true;
        }
    }

    /// Passes on the events up to `limit` in time order, one stream's turn at a time.
    ///
    /// `visit` gets the stream's number, and must take every event of the turn.
    pub fn read_until(&mut self, limit: Ticks, mut visit: impl FnMut(u32, &mut StreamTurn)) {
        while let Some(&Reverse(DueStream { next_event, id })) = self.queue.peek()
            && next_event <= limit
        {
            self.queue.pop();
            let Some(stream) = self.streams.get_mut(&id) else {
                continue;
            };
            let turn_end = match self.queue.peek() {
                Some(Reverse(other)) => other.next_event.min(limit),
                None => limit,
            };
            stream.take_turn(&mut self.log, turn_end, self.decode_rare, |turn| {
                visit(id, turn)
            });
            if let Some(next_event) = stream.peek(&mut self.log) {
                self.queue.push(Reverse(DueStream { next_event, id }));
            }
        }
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
        for chunk in &self.log.spent_chunks {
            self.known_chunks.remove(chunk);
        }
        std::mem::take(&mut self.log.spent_chunks)
    }

    /// Tells, once everything has been read, whether part of the log was cut off or made no sense.
    pub fn found_damage(&self) -> bool {
        self.log.is_damaged || self.streams.values().any(|stream| stream.has_gap())
    }
}
