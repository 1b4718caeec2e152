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
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const HEAD_WORD: usize = offset_of!(perf_event_mmap_page, data_head) / WORD_BYTES;
const TAIL_WORD: usize = offset_of!(perf_event_mmap_page, data_tail) / WORD_BYTES;
/// A record's length in bytes is in the top 16 bits of its first word.
const LENGTH_SHIFT: u32 = 48;
/// This is a timer's sample, with its copy of the stack.
const LONGEST_SAMPLE_BYTES: u64 = 8192 + 256;

/// A mapped ring.
pub struct PerfRing {
    mapping: SharedMapping,
    /// The index of the first word of data.
    data_start: usize,
    wrapped_record: Vec<u8>,
    /// Where the head was when the ring was last found with no room for another sample.
    full_at_head: Option<u64>,
}

impl PerfRing {
    /// Maps a ring for an event. `bytes` must be a power of two, and at least a page.
    pub fn map(owner: &PerfEvent, bytes: usize) -> io::Result<PerfRing> {
        let control_bytes = page_size().bytes() as usize;
        Ok(PerfRing {
            mapping: SharedMapping::new(owner.file(), control_bytes + bytes)?,
            data_start: control_bytes / WORD_BYTES,
            wrapped_record: Vec::new(),
            full_at_head: None,
        })
    }

    /// Returns how many bytes the kernel has written that have not been given back.
    pub fn unread_bytes(&self) -> u64 {
        let words = self.mapping.words();
        words[HEAD_WORD]
            .load(Acquire)
            .saturating_sub(words[TAIL_WORD].load(Relaxed))
    }

    /// Returns the records that the kernel has written and that have not been given back, each with
    /// its header. They are read where they lie, but for one that wraps around the ring's end.
    pub fn unread_records(&mut self) -> impl Iterator<Item = &[u8]> {
        let words = self.mapping.words();
        let data = &words[self.data_start..];
        let unread_words = (self.unread_bytes() as usize / WORD_BYTES).min(data.len());
        let first = words[TAIL_WORD].load(Relaxed) as usize / WORD_BYTES % data.len();
        let (after_end, before_end) = data.split_at(first);
        let before_end = &before_end[..unread_words.min(before_end.len())];
        let after_end = &after_end[..unread_words - before_end.len()];
        // SAFETY: the kernel writes nothing between the tail and the head. The tail moves only in
        // `give_back`, which cannot be called while these are borrowed.
        let (before_end, mut after_end) = unsafe { (as_bytes(before_end), as_bytes(after_end)) };

        let mut whole_bytes = before_end.len();
        self.wrapped_record.clear();
        if !after_end.is_empty() {
            whole_bytes = records_in(before_end).map(<[u8]>::len).sum();
            let start = &before_end[whole_bytes..];
            let missing = stated_length(start).map_or(0, |length| length - start.len());
            self.wrapped_record.extend(start);
            self.wrapped_record
                .extend(after_end.split_off(..missing).unwrap_or_default());
        }
        let parts = [&before_end[..whole_bytes], &self.wrapped_record, after_end];
        parts.into_iter().flat_map(records_in)
    }

    /// Lets the kernel write over the first `bytes` of those records.
    pub fn give_back(&mut self, bytes: usize) {
        let words = self.mapping.words();
        let ring_bytes = size_of_val(&words[self.data_start..]) as u64;
        if self.unread_bytes() + LONGEST_SAMPLE_BYTES > ring_bytes {
            self.full_at_head = Some(words[HEAD_WORD].load(Acquire));
        }
        words[TAIL_WORD].fetch_add(bytes as u64, Release);
    }

    /// Tells whether the kernel may have dropped records and not said so. It says so only in front
    /// of the next record that it writes.
    pub fn may_have_untold_losses(&self) -> bool {
        self.full_at_head == Some(self.mapping.words()[HEAD_WORD].load(Acquire))
    }
}

/// # Safety
/// Nothing may write to the words while the result is in use.
unsafe fn as_bytes(words: &[AtomicU64]) -> &[u8] {
    // SAFETY: it is the same memory, and the caller vouches that it does not change.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

/// Returns the length of the record that starts `bytes`.
fn stated_length(bytes: &[u8]) -> Option<usize> {
    let length = u64::from_ne_bytes(*bytes.first_chunk()?) >> LENGTH_SHIFT;
    // A length of 0 must not stall the reader.
    Some((length as usize).max(WORD_BYTES))
}

/// Returns the whole records with which `bytes` begins.
fn records_in(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..stated_length(bytes)?))
}
