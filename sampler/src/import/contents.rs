//! Collects what a `perf.data` file holds, and finds each record's time and event.

use super::attribute::EventAttribute;
use super::container::PerfDataItem;
use super::features::PerfDataFeatures;
use super::sorter::RecordSorter;
use crate::decode::{self, FieldReader, PerfRecord, RecordHeader};
use memprof_trace::Time;
use rustc_hash::FxHashMap;
use std::io;
use std::ops::RangeInclusive;
use std::path::Path;

/// All that has been read of a file.
pub struct PerfDataContents {
    /// The events that were recorded.
    pub events: Vec<RecordedEvent>,
    /// What the file says of its machine and its events.
    pub features: PerfDataFeatures,
    /// The kernel's records.
    pub records: RecordSorter,
    /// The times of the first and the last of them, of those that have one.
    pub span: Option<RangeInclusive<Time>>,
    /// Whether some sample could not be decoded.
    pub has_damaged_samples: bool,
    /// The index in `events` of the event that has each id.
    event_of_id: FxHashMap<u64, usize>,
}

/// An event, and what its samples have come to.
pub struct RecordedEvent {
    /// How it was opened.
    pub attribute: EventAttribute,
    /// How many samples it has.
    pub samples: u64,
    /// Whether any has a data address.
    pub has_addresses: bool,
    /// Whether any stands for more than one event.
    pub skips_some: bool,
}

impl PerfDataContents {
    /// Starts with nothing. Temporary files go in `scratch`.
    pub fn new(scratch: &Path) -> PerfDataContents {
        PerfDataContents {
            events: Vec::new(),
            features: PerfDataFeatures::default(),
            records: RecordSorter::new(scratch),
            span: None,
            has_damaged_samples: false,
            event_of_id: FxHashMap::default(),
        }
    }

    /// Takes in the next thing that the file holds.
    pub fn add(&mut self, item: PerfDataItem) -> io::Result<()> {
        match item {
            PerfDataItem::Event(attribute) => {
                for &id in &attribute.ids {
                    self.event_of_id.insert(id, self.events.len());
                }
                self.events.push(RecordedEvent {
                    attribute,
                    samples: 0,
                    has_addresses: false,
                    skips_some: false,
                });
            }
            PerfDataItem::Feature { number, bytes } => self.features.add(number, bytes),
            PerfDataItem::Record(bytes) => match self.count(bytes) {
                Some((time, event)) => self.records.add(time, event, bytes)?,
                None if is_sample(bytes) => self.has_damaged_samples = true,
                // Most kinds of record are not needed.
                None => {}
            },
        }
        Ok(())
    }

    /// Counts a record, and returns its time and the index of its event.
    fn count(&mut self, bytes: &[u8]) -> Option<(Time, usize)> {
        // A record that names no known event is taken to be the first event's.
        let id = self.event_id(bytes);
        let known_event = id.and_then(|id| self.event_of_id.get(&id));
        let index = known_event.copied().unwrap_or(0);
        let event = self.events.get_mut(index)?;

        let decoded = decode::decode(bytes, &event.attribute.layout)?;
        if let PerfRecord::Sample(sample) = &decoded.record {
            event.samples += 1;
            event.has_addresses |= sample.address != 0;
            event.skips_some |= sample.period.unwrap_or(event.attribute.period) > 1;
        }

        // The records that perf made up for what was already running have no time.
        let has_time = is_sample(bytes) || event.attribute.stamps_all_records;
        let time = if has_time { decoded.time } else { Time(0) };
        if time != Time(0) {
            let span = self.span.take().unwrap_or(time..=time);
            self.span = Some(time.min(*span.start())..=time.max(*span.end()));
        }
        Some((time, index))
    }

    /// Returns the id in a record. Every event has it in the same place, so the first says where.
    fn event_id(&self, record: &[u8]) -> Option<u64> {
        let first_event = &self.events.first()?.attribute;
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
