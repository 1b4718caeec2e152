//! Where things lie in the log's file, and its limits.
//!
//! A stream is a series of chunks that one thread at a time writes events to. The signal ring
//! carries the samples that a timer signal takes inside the program to the recorder.

/// The log is handed out to writers in chunks of this size.
pub const CHUNK_BYTES: usize = 128 << 10;
/// A chunk starts with two words: its [`chunk_label`], and then the bytes in use, with [`SEALED`]
/// set once it is full.
pub const CHUNK_HEADER_BYTES: usize = 16;
/// This bit of a chunk's second word says that its stream goes on in another chunk.
pub const SEALED: u64 = 1 << 32;
/// The header takes the place of chunk 0, and the signal ring that of this many more.
pub const SIGNAL_RING_CHUNKS: usize = 4;
/// The first chunk that holds events.
pub const FIRST_CHUNK: u64 = 1 + SIGNAL_RING_CHUNKS as u64;
/// The sparse file's size where no limit is lower.
pub const MAX_LOG_BYTES: u64 = 256 << 30;

/// How many call stacks a stream can refer to at once.
pub const STACK_SLOTS: usize = 4096;
/// The most frames that are kept of one call stack.
pub const MAX_STACK_DEPTH: usize = 256;
/// This stands as the outermost frame of a stack that was deeper than the limit.
pub const TRUNCATED_FRAME: u64 = 1;

/// Returns the word that marks a chunk as a stream's `sequence`th. Streams count from 1, so a label
/// of 0 is a chunk that nobody has claimed.
pub fn chunk_label(stream: u32, sequence: u32) -> u64 {
    u64::from(stream) << 32 | u64::from(sequence)
}
