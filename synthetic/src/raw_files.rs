//! Writes the log of a made-up program, chunk by chunk, as the library does.

use memprof_recorder::LiveRecording;
use memprof_trace::log::codec::{COMMON_ROOM, EventCodec, RARE_ROOM};
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::log::{CHUNK_BYTES, CHUNK_HEADER_BYTES, SEALED, chunk_label};
use memprof_trace::{Address, Ticks, Time};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The log's file. Its ticks must be nanoseconds.
pub struct LogFile {
    recording: LiveRecording,
    file: File,
}

impl LogFile {
    pub fn open(recording: &LiveRecording) -> io::Result<LogFile> {
        Ok(LogFile {
            recording: recording.clone(),
            file: File::options()
                .write(true)
                .open(recording.folder().log_path())?,
        })
    }
}

/// One stream of the log, which holds its events until it is flushed.
pub struct StreamBuffer {
    stream: u32,
    codec: EventCodec,
    unwritten: Vec<u8>,
    /// The offset in the file of the chunk that is being filled, and the bytes in use there.
    chunk: Option<(u64, usize)>,
    chunk_count: u32,
}

impl StreamBuffer {
    /// Streams count from 1.
    pub fn new(stream: u32) -> StreamBuffer {
        StreamBuffer {
            stream,
            codec: EventCodec::default(),
            unwritten: Vec::new(),
            chunk: None,
            chunk_count: 0,
        }
    }

    pub fn allocate(&mut self, time: Time, address: u64, size: u64, stack: StackSlot) {
        let mut room = [0; COMMON_ROOM];
        let length =
            self.codec
                .encode_allocate(&mut room, Ticks(time.0), Address(address), size, stack);
        self.unwritten.extend(&room[..length]);
    }

    pub fn free(&mut self, time: Time, address: u64) {
        let mut room = [0; COMMON_ROOM];
        let length = self
            .codec
            .encode_free(&mut room, Ticks(time.0), Address(address));
        self.unwritten.extend(&room[..length]);
    }

    pub fn log(&mut self, time: Time, event: &RareEvent) {
        let mut room = [0; RARE_ROOM];
        let length = self.codec.encode_rare(&mut room, Ticks(time.0), event);
        self.unwritten.extend(&room[..length.unwrap_or(0)]);
    }

    /// Writes the events since the last call, which must fit in one chunk.
    pub fn flush(&mut self, log: &LogFile) -> io::Result<()> {
        let length = self.unwritten.len();
        if length > CHUNK_BYTES - CHUNK_HEADER_BYTES {
            return Err(io::Error::other(
                "a thread logs too much at once; lower the rates",
            ));
        }
        let (start, used) = match self.chunk {
            Some((start, used)) if used + length <= CHUNK_BYTES => (start, used),
            _ => (self.start_chunk(log)?, CHUNK_HEADER_BYTES),
        };
        log.file
            .write_all_at(&self.unwritten, start + used as u64)?;
        write_state(log, start, (used + length) as u64)?;
        self.chunk = Some((start, used + length));
        self.unwritten.clear();
        Ok(())
    }

    fn start_chunk(&mut self, log: &LogFile) -> io::Result<u64> {
        let chunk = log.recording.header().take_chunk();
        let start = chunk.ok_or(io::ErrorKind::StorageFull)? * CHUNK_BYTES as u64;
        let label = chunk_label(self.stream, self.chunk_count);
        log.file.write_all_at(&label.to_le_bytes(), start)?;
        self.chunk_count += 1;
        if let Some((full_start, used)) = self.chunk {
            write_state(log, full_start, used as u64 | SEALED)?;
        }
        Ok(start)
    }
}

/// Writes the second word of the chunk that begins at `start`.
fn write_state(log: &LogFile, start: u64, state: u64) -> io::Result<()> {
    log.file
        .write_all_at(&state.to_le_bytes(), start + size_of::<u64>() as u64)
}
