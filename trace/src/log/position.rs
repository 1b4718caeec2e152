//! How far the log has been read, in a form that a snapshot can store.
//!
//! A stream is a series of the log's chunks that one thread at a time writes.

use crate::{Address, Ticks};
use minicbor::{Decode, Encode};
use std::collections::{BTreeMap, BTreeSet};

/// How far each stream of the log has been read. The default is the very start.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct LogPosition {
    /// The place of each stream that is in use, by the stream's number.
    #[n(0)]
    pub cursors: BTreeMap<u32, StreamCursor>,
    /// The streams whose process has gone, and whose last chunks are still in the file.
    #[n(1)]
    pub retired: BTreeSet<u32>,
}

/// The place of a stream's next event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct StreamCursor {
    /// Which of the stream's chunks it is in, counting from 0.
    #[n(0)]
    pub sequence: u32,
    /// How many bytes of events come before it in that chunk.
    #[n(1)]
    pub offset: usize,
    /// The time of the previous event, from which its own time counts.
    #[n(2)]
    pub ticks: Ticks,
    /// The address of the previous allocation or free, from which its own address counts.
    #[n(3)]
    pub address: Address,
}
