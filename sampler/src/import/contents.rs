//! Collects what a `perf.data` file holds, and decodes each record by the layout of its own event.

use super::attribute::EventAttribute;
use super::container::{self, PerfDataItem};
use super::error::ImportError;
use super::features::PerfDataFeatures;
use crate::decode::{self, FieldReader, PerfRecord, RecordHeader};
use memprof_trace::Time;
use rustc_hash::FxHashMap;

/// All that could be read of a file.
#[derive(Default)]
pub struct PerfDataContents {
    /// The events that were recorded.
    pub events: Vec<EventAttribute>,
    /// What the file says of its machine and its events.
    pub features: PerfDataFeatures,
    /// The kernel's records, in the file's order.
    pub records: Vec<PerfDataRecord>,
    /// Whether the file has all of its sections, and ends at the end of a record.
    pub is_whole: bool,
    /// Whether some sample could not be decoded.
    pub has_damaged_samples: bool,
    /// The index in `events` of the event that has each id.
    event_of_id: FxHashMap<u64, usize>,
}

/// One of the kernel's records.
pub struct PerfDataRecord {
    /// When it was written, or 0 if it does not say.
    pub time: Time,
    /// The index of its event in [`PerfDataContents::events`].
    pub event: usize,
    /// What it says.
    pub record: PerfRecord<'static>,
}

impl PerfDataContents {
    /// Reads the bytes of a file.
    pub fn read(file: &[u8]) -> Result<PerfDataContents, ImportError> {
        let mut contents = PerfDataContents::default();
        contents.is_whole = container::read(file, &mut |item| contents.add(item))?;
        Ok(contents)
    }

    fn add(&mut self, item: PerfDataItem) {
        match item {
            PerfDataItem::Event(event) => {
                for &id in &event.ids {
                    self.event_of_id.insert(id, self.events.len());
                }
                self.events.push(event);
            }
            PerfDataItem::Feature { number, bytes } => self.features.add(number, bytes),
            PerfDataItem::Record(bytes) => match self.decode(bytes) {
                Some(record) => self.records.push(record),
                None if is_sample(bytes) => self.has_damaged_samples = true,
                // Most kinds of record are not needed.
                None => {}
            },
        }
    }

    fn decode(&self, bytes: &[u8]) -> Option<PerfDataRecord> {
        // A record that names no known event is taken to be the first event's.
        let id = self.event_id(bytes);
        let known_event = id.and_then(|id| self.event_of_id.get(&id));
        let index = known_event.copied().unwrap_or(0);
        let event = self.events.get(index)?;

        let decoded = decode::decode(bytes, &event.layout)?;
        let has_time = is_sample(bytes) || event.stamps_all_records;
        Some(PerfDataRecord {
            time: if has_time { decoded.time } else { Time(0) },
            event: index,
            record: decoded.record.into_owned(),
        })
    }

    /// Returns the id in a record. Every event has it in the same place, so the first says where.
    fn event_id(&self, record: &[u8]) -> Option<u64> {
        let first_event = self.events.first()?;
        let position = first_event.layout.id_position()?;

        if is_sample(record) {
            let offset = RecordHeader::BYTES + position * FieldReader::WORD_BYTES;
            FieldReader::at(record, offset)?.u64()
        } else if position == 0 && first_event.stamps_all_records {
            // An id that is first in a sample is last in any other record.
            record.last_chunk().copied().map(u64::from_le_bytes)
        } else {
            None
        }
    }
}

fn is_sample(record: &[u8]) -> bool {
    RecordHeader::read(&mut FieldReader::new(record)).is_some_and(RecordHeader::is_sample)
}
