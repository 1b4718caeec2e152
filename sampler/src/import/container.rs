//! Takes a `perf.data` file apart into its events, its *features* and the kernel's records. A
//! feature is a numbered description of the machine or of the run.
//!
//! In *file mode*, a header points at a section for each of the three. In *pipe mode* there are
//! only records, and events and features come as records of perf's own kinds. In both, the kernel's
//! records may be wrapped in compressed ones.

use super::attribute::EventAttribute;
use super::error::ImportError;
use crate::decode::{FieldReader, RecordHeader, is_set};
use std::io::Read;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
/// In pipe mode the header is only the magic number and this size.
const PIPE_HEADER_BYTES: u64 = 16;
/// An offset and a length, which say where a section lies, take this much room.
const SECTION_PLACE_BYTES: usize = 16;
const HEADER_CUT_SHORT: ImportError = ImportError::Damaged("its header is cut short");

/// The kinds of record below this one are the kernel's, and the rest are perf's own.
const FIRST_TOOL_RECORD: u32 = 64;
const ATTRIBUTE_RECORD: u32 = 64;
const TRACING_DATA_RECORD: u32 = 66;
const BUILD_ID_RECORD: u32 = 67;
const AUX_TRACE_RECORD: u32 = 71;
const FEATURE_RECORD: u32 = 80;
const COMPRESSED_RECORD: u32 = 81;
const COMPRESSED_ALIGNED_RECORD: u32 = 83;

/// The number of the feature that lists the build ids of files.
pub const BUILD_IDS_FEATURE: u64 = 2;
/// Compressed records may expand this many times at most, so that a damaged file cannot exhaust
/// memory. Real recordings shrink about tenfold, or a hundredfold with copies of stacks.
const MAX_EXPANSION: u64 = 2000;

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

    /// Returns the section, or `None` if the file does not hold all of it.
    fn bytes(self, file: &[u8]) -> Option<&[u8]> {
        FieldReader::at(file, usize::try_from(self.offset).ok()?)?.take(self.length)
    }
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
pub fn read(file: &[u8], visit: &mut dyn FnMut(PerfDataItem)) -> Result<bool, ImportError> {
    let mut fields = FieldReader::new(file);
    match fields.take(MAGIC.len() as u64) {
        Some(MAGIC) => {}
        Some(BIG_ENDIAN_MAGIC) => return Err(ImportError::BigEndian),
        _ => return Err(ImportError::NotPerfData),
    }
    let header_bytes = fields.u64().ok_or(HEADER_CUT_SHORT)?;
    if header_bytes == PIPE_HEADER_BYTES {
        return Ok(read_records(fields.rest(), visit));
    }

    let header = PerfFileHeader::read(fields).ok_or(HEADER_CUT_SHORT)?;
    read_events(file, &header, visit)?;

    match header.records.bytes(file) {
        Some(records) if !records.is_empty() => {
            let has_all_features = read_features(file, &header, visit);
            let has_all_records = read_records(records, visit);
            Ok(has_all_features && has_all_records)
        }
        // Perf fills in the length when it ends, so one that was killed leaves 0.
        _ => {
            let start = header.records.offset as usize;
            read_records(file.get(start..).unwrap_or_default(), visit);
            Ok(false)
        }
    }
}

/// Reads the list of events. Each entry is an event's attributes, and then the place of its ids.
fn read_events(
    file: &[u8],
    header: &PerfFileHeader,
    visit: &mut dyn FnMut(PerfDataItem),
) -> Result<(), ImportError> {
    const IDS_MISSING: ImportError = ImportError::Damaged("its event ids are missing");

    let smallest_entry = EventAttribute::SMALLEST_BYTES + SECTION_PLACE_BYTES as u64;
    let entries = match header.events.bytes(file) {
        Some(entries) if header.event_entry_bytes >= smallest_entry => entries,
        _ => return Err(ImportError::Damaged("its list of events is missing")),
    };

    // Entries that all pointed at one large section would otherwise exhaust memory.
    let mut room_for_ids = file.len();
    for entry in entries.chunks_exact(header.event_entry_bytes as usize) {
        let (structure, place) = entry.split_at(entry.len() - SECTION_PLACE_BYTES);
        let place = SectionPlace::read(&mut FieldReader::new(place)).ok_or(IDS_MISSING)?;
        let ids = place.bytes(file).ok_or(IDS_MISSING)?;
        room_for_ids = room_for_ids.checked_sub(ids.len()).ok_or(IDS_MISSING)?;
        visit(PerfDataItem::Event(EventAttribute::parse(structure, ids)));
    }
    Ok(())
}

/// Reads the features, and returns whether all were there. The table of their places follows the
/// section of records, which must lie within the file.
fn read_features(
    file: &[u8],
    header: &PerfFileHeader,
    visit: &mut dyn FnMut(PerfDataItem),
) -> bool {
    let table_start = header.records.offset + header.records.length;
    let mut table = FieldReader::new(&file[table_start as usize..]);

    let mut has_all = true;
    for bit in 0..u64::BITS {
        if !is_set(header.features, bit) {
            continue;
        }
        match SectionPlace::read(&mut table).and_then(|place| place.bytes(file)) {
            Some(bytes) => visit(PerfDataItem::Feature {
                number: bit.into(),
                bytes,
            }),
            None => has_all = false,
        }
    }
    has_all
}

/// Reads a series of records, and then those that are compressed within them. Returns whether all
/// were whole.
fn read_records(bytes: &[u8], visit: &mut dyn FnMut(PerfDataItem)) -> bool {
    let mut compressed = Vec::new();
    let outer_are_whole = read_series(bytes, &mut compressed, visit);
    if compressed.is_empty() {
        return outer_are_whole;
    }

    let expanded = decompress(&compressed);
    // Perf never compresses twice, so that would be damage.
    let mut compressed_again = Vec::new();
    let inner_are_whole = read_series(&expanded, &mut compressed_again, visit);
    outer_are_whole && inner_are_whole && compressed_again.is_empty()
}

/// Reads records until one is damaged, and returns whether none was. The contents of compressed
/// records are appended to `compressed`.
fn read_series(
    bytes: &[u8],
    compressed: &mut Vec<u8>,
    visit: &mut dyn FnMut(PerfDataItem),
) -> bool {
    let mut series = FieldReader::new(bytes);
    while !series.rest().is_empty() {
        if read_record(&mut series, compressed, visit).is_none() {
            return false;
        }
    }
    true
}

/// Takes one record off the front of a series. Returns `None` if it is damaged.
fn read_record(
    series: &mut FieldReader,
    compressed: &mut Vec<u8>,
    visit: &mut dyn FnMut(PerfDataItem),
) -> Option<()> {
    let header = RecordHeader::read(&mut FieldReader::new(series.rest()))?;
    let record = series.take(header.bytes.into())?;
    let mut body = FieldReader::at(record, RecordHeader::BYTES)?;

    match header.kind {
        ..FIRST_TOOL_RECORD => visit(PerfDataItem::Record(record)),
        ATTRIBUTE_RECORD => {
            let size = EventAttribute::stated_size(body.rest())?;
            let structure = body.take(size.into())?;
            let event = EventAttribute::parse(structure, body.rest());
            visit(PerfDataItem::Event(event));
        }
        FEATURE_RECORD => {
            let number = body.u64()?;
            let bytes = body.rest();
            visit(PerfDataItem::Feature { number, bytes });
        }
        // The feature of build ids is a series of these same records.
        BUILD_ID_RECORD => visit(PerfDataItem::Feature {
            number: BUILD_IDS_FEATURE,
            bytes: record,
        }),
        // These two are followed by data that their length leaves out.
        TRACING_DATA_RECORD => {
            series.take(body.u32()?.into())?;
        }
        AUX_TRACE_RECORD => {
            series.take(body.u64()?)?;
        }
        COMPRESSED_RECORD => compressed.extend(body.rest()),
        COMPRESSED_ALIGNED_RECORD => {
            let length = body.u64()?;
            compressed.extend(body.take(length)?);
        }
        _ => {}
    }
    Some(())
}

/// Returns as much as can be expanded of the contents of a file's compressed records.
fn decompress(compressed: &[u8]) -> Vec<u8> {
    // Perf flushes one endless zstd frame and never closes it, so this adds an empty last block.
    const EMPTY_LAST_BLOCK: &[u8] = &[1, 0, 0];
    let mut input = compressed.chain(EMPTY_LAST_BLOCK);

    let limit = compressed.len() as u64 * MAX_EXPANSION;
    let mut expanded = Vec::new();
    // The decoder fails to start when no frame is left.
    while let Ok(frame) = ruzstd::decoding::StreamingDecoder::new(&mut input) {
        let room = limit.saturating_sub(expanded.len() as u64);
        if let Err(error) = frame.take(room).read_to_end(&mut expanded) {
            log::warn!("the compressed records are damaged: {error}");
            // A stray byte reads as a record that is cut short, so the caller sees the damage.
            expanded.push(0);
            break;
        }
    }
    expanded
}
