//! Takes a `perf.data` file apart into its events, its *features* and the kernel's records. A
//! feature is a numbered description of the machine or of the run.
//!
//! In *file mode*, a header points at a section for each of the three. In *pipe mode* there are
//! only records, and events and features come as records of perf's own kinds. In both, the kernel's
//! records may be wrapped in compressed ones.

use super::attribute::EventAttribute;
use super::error::ImportError;
use super::series;
use crate::decode::{FieldReader, is_set};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
/// In pipe mode the header is only the magic number and this size.
const PIPE_HEADER_BYTES: u64 = 16;
/// An offset and a length, which say where a section lies, take this much room.
const SECTION_PLACE_BYTES: usize = 16;
const HEADER_CUT_SHORT: ImportError = ImportError::Damaged("its header is cut short");

/// This much holds the header of either mode.
const LONGEST_HEADER_BYTES: u64 = 104;

/// The number of the feature that lists the build ids of files.
pub const BUILD_IDS_FEATURE: u64 = 2;

/// One of the things that a file holds.
pub enum PerfDataItem<'a> {
    /// It is one of the events that were recorded.
    Event(EventAttribute),
    /// It is a description of the machine or of the run.
    Feature {
        /// Which feature it is.
        number: u64,
        /// Its contents.
        bytes: &'a [u8],
    },
    /// It is one of the kernel's records, with its header.
    Record(&'a [u8]),
}

/// A function that is given each thing that a file holds.
pub type Visitor<'a> = &'a mut dyn FnMut(PerfDataItem) -> io::Result<()>;

/// Where a section lies in the file.
#[derive(Clone, Copy)]
struct SectionPlace {
    offset: u64,
    length: u64,
}

impl SectionPlace {
    fn read(fields: &mut FieldReader) -> Option<SectionPlace> {
        Some(SectionPlace {
            offset: fields.u64()?,
            length: fields.u64()?,
        })
    }

    /// Returns the offset after its end, or `None` if the file does not hold all of it.
    fn end(self, file: &mut impl Seek) -> io::Result<Option<u64>> {
        let file_bytes = file.seek(SeekFrom::End(0))?;
        let end = self.offset.checked_add(self.length);
        Ok(end.filter(|&end| end <= file_bytes))
    }

    /// Returns the section, or `None` if the file does not hold all of it.
    fn bytes(self, file: &mut (impl Read + Seek)) -> io::Result<Option<Vec<u8>>> {
        if self.end(file)?.is_none() {
            return Ok(None);
        }
        read_up_to(file, self.offset, self.length).map(Some)
    }
}

fn read_up_to(file: &mut (impl Read + Seek), offset: u64, length: u64) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What the header says in file mode.
struct PerfFileHeader {
    /// The size of each entry in the list of events.
    event_entry_bytes: u64,
    events: SectionPlace,
    records: SectionPlace,
    /// This has a bit for each of the first 64 features, which is set if the file has it.
    features: u64,
}

impl PerfFileHeader {
    fn read(mut fields: FieldReader) -> Option<PerfFileHeader> {
        let event_entry_bytes = fields.u64()?;
        let events = SectionPlace::read(&mut fields)?;
        let records = SectionPlace::read(&mut fields)?;
        let _event_types = SectionPlace::read(&mut fields)?;
        Some(PerfFileHeader {
            event_entry_bytes,
            events,
            records,
            features: fields.u64().unwrap_or(0),
        })
    }
}

/// Visits everything in the file that can be read, and returns whether the file was whole.
/// Temporary files go in `scratch`.
pub fn read(
    file: &mut (impl Read + Seek),
    scratch: &Path,
    visit: Visitor,
) -> Result<bool, ImportError> {
    let start = read_up_to(file, 0, LONGEST_HEADER_BYTES)?;
    let mut fields = FieldReader::new(&start);
    match fields.take(MAGIC.len() as u64) {
        Some(MAGIC) => {}
        Some(BIG_ENDIAN_MAGIC) => return Err(ImportError::BigEndian),
        _ => return Err(ImportError::NotPerfData),
    }
    let header_bytes = fields.u64().ok_or(HEADER_CUT_SHORT)?;
    if header_bytes == PIPE_HEADER_BYTES {
        file.seek(SeekFrom::Start(PIPE_HEADER_BYTES))?;
        return Ok(series::read(file, scratch, visit)?);
    }

    let header = PerfFileHeader::read(fields).ok_or(HEADER_CUT_SHORT)?;
    read_events(file, &header, visit)?;

    // Perf fills in the length when it ends, so one that was killed leaves 0.
    let records = header.records;
    let end = records.end(file)?.filter(|_| records.length > 0);
    let has_all_features = match end {
        Some(table_start) => read_features(file, header.features, table_start, visit)?,
        None => false,
    };

    let file_bytes = file.seek(SeekFrom::End(0))?;
    file.seek(SeekFrom::Start(records.offset.min(file_bytes)))?;
    let section = file.take(end.map_or(u64::MAX, |_| records.length));
    Ok(series::read(section, scratch, visit)? && has_all_features)
}

/// Reads the list of events. Each entry is an event's attributes, and then the place of its ids.
fn read_events(
    file: &mut (impl Read + Seek),
    header: &PerfFileHeader,
    visit: Visitor,
) -> Result<(), ImportError> {
    const IDS_MISSING: ImportError = ImportError::Damaged("its event ids are missing");

    let smallest_entry = EventAttribute::SMALLEST_BYTES + SECTION_PLACE_BYTES as u64;
    let entries = match header.events.bytes(file)? {
        Some(entries) if header.event_entry_bytes >= smallest_entry => entries,
        _ => return Err(ImportError::Damaged("its list of events is missing")),
    };

    // Entries that all pointed at one large section would otherwise exhaust memory.
    let mut room_for_ids = file.seek(SeekFrom::End(0))?;
    for entry in entries.chunks_exact(header.event_entry_bytes as usize) {
        let (structure, place) = entry.split_at(entry.len() - SECTION_PLACE_BYTES);
        let place = SectionPlace::read(&mut FieldReader::new(place)).ok_or(IDS_MISSING)?;
        room_for_ids = room_for_ids.checked_sub(place.length).ok_or(IDS_MISSING)?;
        let ids = place.bytes(file)?.ok_or(IDS_MISSING)?;
        visit(PerfDataItem::Event(EventAttribute::parse(structure, &ids)))?;
    }
    Ok(())
}

/// Reads the features that have a bit in `features`, and returns whether all were there. The table
/// of their places follows the section of records.
fn read_features(
    file: &mut (impl Read + Seek),
    features: u64,
    table_start: u64,
    visit: Visitor,
) -> io::Result<bool> {
    let table_bytes = u64::from(features.count_ones()) * SECTION_PLACE_BYTES as u64;
    let table = read_up_to(file, table_start, table_bytes)?;
    let mut table = FieldReader::new(&table);

    let mut has_all = true;
    for bit in (0..u64::BITS).filter(|&bit| is_set(features, bit)) {
        let Some(place) = SectionPlace::read(&mut table) else {
            return Ok(false);
        };
        match place.bytes(file)? {
            Some(bytes) => visit(PerfDataItem::Feature {
                number: bit.into(),
                bytes: &bytes,
            })?,
            None => has_all = false,
        }
    }
    Ok(has_all)
}
