//! The `lifetimes` file: a shared mapping that every profiled process appends to without locks.
//!
//! ```text
//! | header | signal ring ... | chunk | chunk | chunk | ... sparse ...
//! ```
//!
//! A stream is a numbered series of chunks with one writer at a time. The recorder hands chunks back for reuse once
//! it has folded them.

pub mod codec;
pub mod event;
pub mod header;
mod reader;
pub mod signal_ring;
mod turn;

pub use reader::{LogPosition, LogReader};
pub use turn::StreamTurn;

pub const CHUNK_BYTES: usize = 128 << 10;
/// A chunk starts with two words: [`chunk_label`], then the bytes in use, with [`SEALED`] set once it is full.
pub const CHUNK_HEADER_BYTES: usize = 16;
pub const SEALED: u64 = 1 << 32;
/// The header and the signal ring take the place of the chunks before this one.
pub const FIRST_CHUNK: u64 = 1 + (signal_ring::BYTES / CHUNK_BYTES) as u64;
/// The sparse file's size where no limit is lower.
pub const MAX_LOG_BYTES: u64 = 256 << 30;

/// How many stacks a stream can refer to at once.
pub const STACK_SLOTS: usize = 4096;
pub const MAX_STACK_DEPTH: usize = 256;
/// Stands as the outermost frame of a stack that was deeper than the limit.
pub const TRUNCATED_FRAME: u64 = 1;

/// Streams count from 1, so a label of 0 is a chunk that nobody has claimed.
pub fn chunk_label(stream: u32, sequence: u32) -> u64 {
    u64::from(stream) << 32 | u64::from(sequence)
}
