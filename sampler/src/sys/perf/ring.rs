//! Reads the ring of memory into which the kernel writes an event's records.
//!
//! The mapping is one page of control fields, and then the data. The kernel advances the *head* as
//! it writes, and the reader advances the *tail* to give the room back. Both only ever grow, so
//! they are taken modulo the size of the data.

use super::event::PerfEvent;
use crate::sys::machine::page_size;
use crate::sys::shared_mapping::{SharedMapping, WORD_BYTES};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::io;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const HEAD_WORD: usize = offset_of!(perf_event_mmap_page, data_head) / WORD_BYTES;
const TAIL_WORD: usize = offset_of!(perf_event_mmap_page, data_tail) / WORD_BYTES;
/// A record's length in bytes is in the top 16 bits of its first word.
const LENGTH_SHIFT: u32 = 48;

/// A mapped ring.
pub struct PerfRing {
    mapping: SharedMapping,
    /// The index of the first word of data.
    data_start: usize,
}

impl PerfRing {
    /// Maps a ring for an event. `bytes` must be a power of two, and at least a page.
    pub fn map(owner: &PerfEvent, bytes: usize) -> io::Result<PerfRing> {
        let control_bytes = page_size().bytes() as usize;
        Ok(PerfRing {
            mapping: SharedMapping::new(owner.file(), control_bytes + bytes)?,
            data_start: control_bytes / WORD_BYTES,
        })
    }

    /// Passes on each record that the kernel has written since the last call, header included.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        let words = self.mapping.words();
        let data = &words[self.data_start..];
        let word_at = |index: usize| data[index & (data.len() - 1)].load(Relaxed);

        let head = words[HEAD_WORD].load(Acquire);
        let mut tail = words[TAIL_WORD].load(Relaxed);
        // A record may wrap around the end of the ring, so each is copied out.
        let mut record = Vec::new();
        while tail < head {
            let first = tail as usize / WORD_BYTES;
            let stated_bytes = (word_at(first) >> LENGTH_SHIFT) as usize;
            // A length of 0 must not stall the loop.
            let bytes = stated_bytes.max(WORD_BYTES);
            let indexes = first..first + bytes / WORD_BYTES;

            record.clear();
            record.extend(indexes.map(|index| word_at(index).to_ne_bytes()));
            visit(record.as_flattened());

            tail += bytes as u64;
            words[TAIL_WORD].store(tail, Release);
        }
    }
}
