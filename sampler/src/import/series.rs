//! Reads a series of perf's records, one at a time. Some may hold others, compressed.

use super::attribute::EventAttribute;
use super::container::{BUILD_IDS_FEATURE, PerfDataItem, Visitor};
use crate::decode::{FieldReader, RecordHeader};
use ruzstd::decoding::StreamingDecoder;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

/// The kinds of record below this one are the kernel's, and the rest are perf's own.
const FIRST_TOOL_RECORD: u32 = 64;
const ATTRIBUTE_RECORD: u32 = 64;
const TRACING_DATA_RECORD: u32 = 66;
const BUILD_ID_RECORD: u32 = 67;
const AUX_TRACE_RECORD: u32 = 71;
const FEATURE_RECORD: u32 = 80;
const COMPRESSED_RECORD: u32 = 81;
const COMPRESSED_ALIGNED_RECORD: u32 = 83;

/// Compressed records may expand this many times at most, so that a damaged file cannot fill the
/// disk. Real recordings shrink about tenfold, or a hundredfold with copies of stacks.
const MAX_EXPANSION: u64 = 2000;
/// Data on its way goes to a temporary file once it is larger than this.
const MOST_BYTES_IN_MEMORY: usize = 4 << 20;

/// What a record is to its reader.
enum Content<'a> {
    Item(PerfDataItem<'a>),
    Compressed(&'a [u8]),
    /// It is of no use, and nor are so many bytes after it, which its length leaves out.
    Unwanted(u64),
}

/// Visits the records of a series, and then those that are compressed within them. Returns whether
/// all were whole. Temporary files go in `scratch`.
pub fn read(series: impl Read, scratch: &Path, visit: Visitor) -> io::Result<bool> {
    let mut compressed = tempfile::spooled_tempfile_in(MOST_BYTES_IN_MEMORY, scratch);
    let outer_are_whole = read_plain(series, &mut compressed, visit)?;

    let compressed_bytes = compressed.stream_position()?;
    compressed.rewind()?;
    let mut expanded = tempfile::spooled_tempfile_in(MOST_BYTES_IN_MEMORY, scratch);
    let has_expanded = expand(compressed, compressed_bytes * MAX_EXPANSION, &mut expanded)?;

    expanded.rewind()?;
    // Perf never compresses twice.
    let inner_are_whole = read_plain(expanded, &mut io::sink(), visit)?;
    Ok(outer_are_whole && has_expanded && inner_are_whole)
}

/// Reads records until one is damaged, and returns whether none was. The contents of compressed
/// records are written to `compressed`.
fn read_plain(series: impl Read, compressed: &mut dyn Write, visit: Visitor) -> io::Result<bool> {
    let mut series = BufReader::new(series);
    let mut record = Vec::new();
    loop {
        record.clear();
        let header_bytes = RecordHeader::BYTES as u64;
        series
            .by_ref()
            .take(header_bytes)
            .read_to_end(&mut record)?;
        let Some(header) = RecordHeader::read(&mut FieldReader::new(&record)) else {
            return Ok(record.is_empty());
        };
        let body_bytes = u64::from(header.bytes).saturating_sub(header_bytes);
        series.by_ref().take(body_bytes).read_to_end(&mut record)?;

        let is_whole = record.len() == usize::from(header.bytes);
        match content_of(header, &record).filter(|_| is_whole) {
            Some(Content::Item(item)) => visit(item)?,
            Some(Content::Compressed(bytes)) => compressed.write_all(bytes)?,
            Some(Content::Unwanted(bytes)) => {
                if io::copy(&mut series.by_ref().take(bytes), &mut io::sink())? < bytes {
                    return Ok(false);
                }
            }
            None => return Ok(false),
        }
    }
}

/// Returns `None` if the record is damaged.
fn content_of(header: RecordHeader, record: &[u8]) -> Option<Content<'_>> {
    let mut body = FieldReader::at(record, RecordHeader::BYTES)?;
    let content = match header.kind {
        ..FIRST_TOOL_RECORD => Content::Item(PerfDataItem::Record(record)),
        ATTRIBUTE_RECORD => {
            let size = EventAttribute::stated_size(body.rest())?;
            let structure = body.take(size.into())?;
            Content::Item(PerfDataItem::Event(EventAttribute::parse(
                structure,
                body.rest(),
            )))
        }
        FEATURE_RECORD => Content::Item(PerfDataItem::Feature {
            number: body.u64()?,
            bytes: body.rest(),
        }),
        // The feature of build ids is a series of these same records.
        BUILD_ID_RECORD => Content::Item(PerfDataItem::Feature {
            number: BUILD_IDS_FEATURE,
            bytes: record,
        }),
        TRACING_DATA_RECORD => Content::Unwanted(body.u32()?.into()),
        AUX_TRACE_RECORD => Content::Unwanted(body.u64()?),
        COMPRESSED_RECORD => Content::Compressed(body.rest()),
        COMPRESSED_ALIGNED_RECORD => {
            let length = body.u64()?;
            Content::Compressed(body.take(length)?)
        }
        _ => Content::Unwanted(0),
    };
    Some(content)
}

/// Writes as much as can be expanded, up to `room` bytes, and returns whether that was all.
fn expand(compressed: impl Read, mut room: u64, expanded: &mut impl Write) -> io::Result<bool> {
    // Perf flushes one endless zstd frame and never closes it, so this adds an empty last block.
    const EMPTY_LAST_BLOCK: &[u8] = &[1, 0, 0];
    let mut input = BufReader::new(compressed).chain(EMPTY_LAST_BLOCK);

    // The decoder fails to start when no frame is left.
    while let Ok(frame) = StreamingDecoder::new(&mut input) {
        match io::copy(&mut frame.take(room), expanded) {
            Ok(bytes) if bytes == room => return Ok(false),
            Ok(bytes) => room -= bytes,
            // Only the decoder's own errors have no number.
            Err(error) if error.raw_os_error().is_none() => {
                log::warn!("the compressed records are damaged: {error}");
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}
