//! Says where the fields of an event's records lie, which depends on how the event was opened.

use super::bytes::FieldReader;
use super::field::{ADDR, CPU, ID, IDENTIFIER, IP, STREAM_ID, TID, TIME};
use memprof_trace::Time;

/// The attributes of an event that decide where the fields of its samples lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleLayout {
    /// Which fields a sample has, as bits from [`field`](super::field).
    pub fields: u64,
    /// The event's `read_format`, which shapes the values of counters.
    pub read_format: u64,
    /// The event's `branch_sample_type`, which shapes the list of branches.
    pub branch_format: u64,
    /// Which registers a sample has, with one bit for each.
    pub user_registers: u64,
}

impl SampleLayout {
    /// Returns whether a sample has any of these fields.
    pub(crate) fn has(&self, fields: u64) -> bool {
        self.fields & fields != 0
    }

    /// Returns how many of these fields a sample has.
    pub(super) fn count(&self, fields: u64) -> usize {
        (self.fields & fields).count_ones() as usize
    }

    /// Returns which word of a sample's body holds its event's id, if any does.
    pub(crate) fn id_position(&self) -> Option<usize> {
        if self.has(IDENTIFIER) {
            Some(0)
        } else if self.has(ID) {
            Some(self.count(IP | TID | TIME | ADDR))
        } else {
            None
        }
    }

    /// Returns the time of a record that is not a sample. It is among the few fields of a sample
    /// that the kernel appends to such a record.
    pub(super) fn trailing_time(&self, record: &[u8]) -> Option<Time> {
        if !self.has(TIME) {
            return None;
        }
        let words_from_end = self.count(TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let bytes_from_end = words_from_end * FieldReader::WORD_BYTES;
        let offset = record.len().checked_sub(bytes_from_end)?;
        FieldReader::at(record, offset)?.u64().map(Time)
    }
}
