//! Merges the log's streams by time, while they grow or afterwards.
//!
//! An event can be stamped before a point that the reader has passed and be written after it. That is harmless: an
//! allocation is written before the program gets the block and a free before the allocator does, so nothing that
//! depends on a late event can have been read before it.

use super::codec::{COMMON_ROOM, EventCodec};
use super::header::{HeaderCopy, HeaderField};
use super::{CHUNK_BYTES, CHUNK_HEADER_BYTES, FIRST_CHUNK, MAX_LOG_BYTES, SEALED, StreamTurn};
use crate::{RecordingError, Result, Ticks};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// How far each stream has been read. A checkpoint stores this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LogPosition {
    cursors: BTreeMap<u32, Cursor>,
    /// Finished streams whose last chunks are still in the file.
    retired: BTreeSet<u32>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Cursor {
    sequence: u32,
    offset: usize,
    previous: EventCodec,
}

#[derive(Default)]
struct Stream {
    id: u32,
    cursor: Cursor,
    /// Chunks by sequence number.
    chunks: BTreeMap<u32, u64>,
    /// Unread bytes from `next` to `end`, then padding.
    buffer: Vec<u8>,
    next: usize,
    end: usize,
    damaged: bool,
}

pub struct LogReader {
    log: LogFile,
    streams: BTreeMap<u32, Box<Stream>>,
    queue: BinaryHeap<Reverse<(Ticks, u32)>>,
    retired: BTreeSet<u32>,
    known_chunks: BTreeSet<u64>,
    header: HeaderCopy,
}

struct LogFile {
    file: File,
    path: PathBuf,
    spent_chunks: Vec<u64>,
    damaged: bool,
}

impl LogReader {
    pub fn open(path: &Path, position: LogPosition) -> Result<LogReader> {
        let file = File::open(path).map_err(RecordingError::io(path))?;
        let header = HeaderCopy::read(&file, path)?;
        let stream = |(id, cursor)| {
            (
                id,
                Box::new(Stream {
                    id,
                    cursor,
                    ..Stream::default()
                }),
            )
        };
        Ok(LogReader {
            log: LogFile {
                file,
                path: path.to_owned(),
                spent_chunks: Vec::new(),
                damaged: false,
            },
            streams: position.cursors.into_iter().map(stream).collect(),
            queue: BinaryHeap::new(),
            retired: position.retired,
            known_chunks: BTreeSet::new(),
            header,
        })
    }

    /// The header as of the last [`Self::refresh`].
    pub fn header(&self) -> &HeaderCopy {
        &self.header
    }

    /// Looks for what has been written since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        self.header = HeaderCopy::read(&self.log.file, &self.log.path)?;
        let header = self.header.view();
        let length = self
            .log
            .file
            .metadata()
            .map_err(RecordingError::io(&self.log.path))?
            .len()
            .min(MAX_LOG_BYTES);
        let (used, present) = (
            header.get(HeaderField::NextChunk),
            length.div_ceil(CHUNK_BYTES as u64),
        );
        self.log.damaged |= used > FIRST_CHUNK && used > length / CHUNK_BYTES as u64;
        let unknown =
            |chunk: &u64| !header.chunk_is_free(*chunk) && !self.known_chunks.contains(chunk);
        for chunk in (FIRST_CHUNK..used.min(present))
            .filter(unknown)
            .collect::<Vec<_>>()
        {
            let Some([label, _]) = self
                .log
                .chunk_header(chunk)
                .filter(|[label, _]| *label != 0)
            else {
                continue;
            };
            self.known_chunks.insert(chunk);
            let (id, sequence) = ((label >> 32) as u32, label as u32);
            if self.retired.contains(&id) {
                self.log.spent_chunks.push(chunk);
                continue;
            }
            let stream = self.streams.entry(id).or_insert_with(|| {
                Box::new(Stream {
                    id,
                    ..Stream::default()
                })
            });
            if sequence < stream.cursor.sequence {
                self.log.spent_chunks.push(chunk);
            } else {
                self.log.damaged |= stream.chunks.insert(sequence, chunk).is_some();
            }
        }
        let next =
            |stream: &mut Box<Stream>| Some(Reverse((stream.peek(&mut self.log)?, stream.id)));
        self.queue = self.streams.values_mut().filter_map(next).collect();
        Ok(())
    }

    /// Passes on the events up to `limit` in time order, one stream's turn at a time. `visit` must take them all.
    pub fn read_until(&mut self, limit: Ticks, mut visit: impl FnMut(u32, &mut StreamTurn)) {
        while let Some(&Reverse((_, id))) = self.queue.peek().filter(|next| next.0.0 <= limit) {
            self.queue.pop();
            let Some(stream) = self.streams.get_mut(&id) else {
                continue;
            };
            let (limit, bytes) = (
                self.queue.peek().map_or(limit, |next| next.0.0.min(limit)),
                &stream.buffer[stream.next..],
            );
            let mut turn = StreamTurn {
                bytes,
                previous: stream.cursor.previous,
                limit,
            };
            visit(id, &mut turn);
            let length = bytes.len() - turn.bytes.len();
            (stream.cursor.previous, stream.cursor.offset, stream.next) = (
                turn.previous,
                stream.cursor.offset + length,
                stream.next + length,
            );
            // Its first event was due, so it can only have been one that makes no sense.
            if length == 0 {
                stream.abandon(&mut self.log);
            }
            self.queue
                .extend(stream.peek(&mut self.log).map(|next| Reverse((next, id))));
        }
    }

    /// Forgets a stream whose process has gone.
    pub fn retire(&mut self, id: u32) {
        if let Some(stream) = self.streams.remove(&id) {
            self.log.spent_chunks.extend(stream.chunks.values());
            self.retired.insert(id);
        }
    }

    pub fn position(&self) -> LogPosition {
        let cursors = self
            .streams
            .iter()
            .map(|(&id, stream)| (id, stream.cursor))
            .collect();
        LogPosition {
            cursors,
            retired: self.retired.clone(),
        }
    }

    /// The size of the chunks that have been read to their end and are still in the file.
    pub fn spent_bytes(&self) -> u64 {
        (self.log.spent_chunks.len() * CHUNK_BYTES) as u64
    }

    /// Those chunks, which the caller must now clear.
    pub fn take_spent_chunks(&mut self) -> Vec<u64> {
        self.retired.clear();
        self.log
            .spent_chunks
            .iter()
            .for_each(|chunk| _ = self.known_chunks.remove(chunk));
        std::mem::take(&mut self.log.spent_chunks)
    }

    /// After reading everything: whether part of the log was cut off or made no sense.
    pub fn found_damage(&self) -> bool {
        let has_gap = |stream: &Stream| {
            !stream.chunks.is_empty() && !stream.chunks.contains_key(&stream.cursor.sequence)
        };
        self.log.damaged || self.streams.values().any(|stream| has_gap(stream))
    }
}

impl LogFile {
    fn chunk_header(&self, chunk: u64) -> Option<[u64; 2]> {
        // Both words lie in one cache line, which the kernel copies in one move.
        let mut words = [[0; 8]; 2];
        self.file
            .read_exact_at(words.as_flattened_mut(), chunk * CHUNK_BYTES as u64)
            .ok()?;
        Some(words.map(u64::from_le_bytes))
    }
}

impl Stream {
    #[inline]
    fn peek(&mut self, log: &mut LogFile) -> Option<Ticks> {
        if self.next == self.end {
            self.refill(log)?;
        }
        self.cursor.previous.peek(&self.buffer[self.next..])
    }

    #[cold]
    fn refill(&mut self, log: &mut LogFile) -> Option<()> {
        while !self.damaged {
            let Some((chunk, [_, state])) = self
                .chunks
                .get(&self.cursor.sequence)
                .and_then(|&chunk| Some((chunk, log.chunk_header(chunk)?)))
            else {
                break;
            };
            let (start, used) = (
                CHUNK_HEADER_BYTES.saturating_add(self.cursor.offset),
                state as u32 as usize,
            );
            if used > CHUNK_BYTES || start > used {
                self.abandon(log);
            } else if start < used {
                self.buffer.clear();
                self.buffer.resize(used - start + COMMON_ROOM, 0);
                let offset = chunk * CHUNK_BYTES as u64 + start as u64;
                match log
                    .file
                    .read_exact_at(&mut self.buffer[..used - start], offset)
                {
                    Ok(()) => (self.next, self.end) = (0, used - start),
                    Err(_) => self.abandon(log),
                }
                return (!self.damaged).then_some(());
            } else if state & SEALED != 0 {
                self.chunks.remove(&self.cursor.sequence);
                log.spent_chunks.push(chunk);
                self.cursor = Cursor {
                    sequence: self.cursor.sequence.wrapping_add(1),
                    offset: 0,
                    ..self.cursor
                };
            } else {
                break;
            }
        }
        // Thousands of streams may be idle at once.
        (self.buffer, self.next, self.end) = (Vec::new(), 0, 0);
        None
    }

    /// Each event is relative to the last, so nothing after damage can be trusted.
    #[cold]
    fn abandon(&mut self, log: &mut LogFile) {
        (self.damaged, log.damaged) = (true, true);
        self.next = self.end;
    }
}
