//! The framing of `perf.data`: file and pipe mode, and compressed records.

use super::ImportError::{self, Damaged};
use crate::decode::{Bytes, Layout};
use std::io::Read;

const PIPE_HEADER_BYTES: u64 = 16;
const FIRST_TOOL_RECORD: u32 = 64;
const ATTRIBUTE: u32 = 64;
const TRACING_DATA: u32 = 66;
const BUILD_ID: u32 = 67;
const AUX_TRACE: u32 = 71;
const FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED_ALIGNED: u32 = 83;
pub const FEATURE_BUILD_IDS: u64 = 2;
/// Real recordings shrink about tenfold, or a hundredfold with copies of stacks.
const MAX_EXPANSION: u64 = 2000;

pub struct Attribute {
    pub pmu_type: u32,
    pub config: u64,
    /// 1 where the event runs at a frequency, and each sample carries its own period.
    pub period: u64,
    pub layout: Layout,
    /// Records other than samples carry a time too.
    pub stamps_all: bool,
    pub is_monotonic: bool,
}

pub enum Item<'a> {
    Attribute(Attribute, Vec<u64>),
    Feature(u64, &'a [u8]),
    /// One of the kernel's records, with its header.
    Record(&'a [u8]),
}

/// Visits everything in the file, and returns whether it was whole.
pub fn read(file: &[u8], visit: &mut dyn FnMut(Item)) -> Result<bool, ImportError> {
    let mut header = Bytes(file);
    match header.take(8) {
        Some(b"PERFILE2") => {}
        Some(b"2ELIFREP") => return Err(ImportError::BigEndian),
        _ => return Err(ImportError::NotPerfData),
    }
    if header.u64().ok_or(Damaged("its header is cut short"))? == PIPE_HEADER_BYTES {
        return Ok(records(header.0, visit, true));
    }
    let Some(
        &[
            entry_bytes,
            attributes,
            attributes_bytes,
            data,
            data_bytes,
            _,
            _,
        ],
    ) = header.words(7).as_deref()
    else {
        return Err(Damaged("its header is cut short"));
    };
    let entries = section(file, attributes, attributes_bytes)
        .filter(|_| entry_bytes >= 80)
        .ok_or(Damaged("its list of events is missing"))?;
    let mut id_budget = file.len();
    for entry in entries.chunks_exact(entry_bytes as usize) {
        let (fields, mut ids) = (
            &entry[..entry.len() - 16],
            Bytes(&entry[entry.len() - 16..]),
        );
        let ids = ids
            .u64()
            .zip(ids.u64())
            .and_then(|(offset, length)| section(file, offset, length));
        id_budget = ids
            .and_then(|ids| id_budget.checked_sub(ids.len()))
            .ok_or(Damaged("its event ids are missing"))?;
        visit(attribute(fields, ids.unwrap_or_default()));
    }
    // perf fills in the size when it ends, so one that was killed leaves 0.
    let Some(whole) = section(file, data, data_bytes).filter(|data| !data.is_empty()) else {
        records(file.get(data as usize..).unwrap_or_default(), visit, true);
        return Ok(false);
    };
    let (present, mut table) = (
        header.u64().unwrap_or(0),
        Bytes(&file[(data + data_bytes) as usize..]),
    );
    let mut has_all_features = true;
    for number in (0..64).filter(|bit| present >> bit & 1 == 1) {
        match table
            .u64()
            .zip(table.u64())
            .and_then(|(offset, length)| section(file, offset, length))
        {
            Some(bytes) => visit(Item::Feature(number, bytes)),
            None => has_all_features = false,
        }
    }
    Ok(records(whole, visit, true) && has_all_features)
}

fn section(file: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    Bytes(file.get(usize::try_from(offset).ok()?..)?).take(length)
}

/// The structure has grown from 64 bytes to over 128; fields that an older one lacks are 0.
fn attribute<'a>(fields: &[u8], ids: &[u8]) -> Item<'a> {
    let word = |offset: usize| {
        fields
            .get(offset..)
            .and_then(|rest| Bytes(rest).u64())
            .unwrap_or(0)
    };
    let flag = |bit: u32| word(40) >> bit & 1 == 1;
    let attribute = Attribute {
        pmu_type: word(0) as u32,
        config: word(8),
        period: if flag(10) { 1 } else { word(16) },
        layout: Layout {
            fields: word(24),
            read_format: word(32),
            branch_format: word(72),
            user_registers: word(80),
        },
        stamps_all: flag(18),
        is_monotonic: flag(25) && (word(88) >> 32) as i32 == libc::CLOCK_MONOTONIC,
    };
    Item::Attribute(
        attribute,
        Bytes(ids).words(ids.len() as u64 / 8).unwrap_or_default(),
    )
}

fn records(data: &[u8], visit: &mut dyn FnMut(Item), may_be_compressed: bool) -> bool {
    let (mut rest, mut compressed) = (Bytes(data), Vec::new());
    let mut next = |rest: &mut Bytes| {
        let mut header = *rest;
        let (kind, _, length) = (header.u32()?, header.u16()?, header.u16()?);
        let record = rest.take(length.into())?;
        let mut body = Bytes(record.get(8..)?);
        match kind {
            ..FIRST_TOOL_RECORD => visit(Item::Record(record)),
            ATTRIBUTE => {
                let fields = body.take(Bytes(record.get(12..)?).u32()?.into())?;
                visit(attribute(fields, body.0));
            }
            FEATURE => visit(Item::Feature(body.u64()?, body.0)),
            BUILD_ID => visit(Item::Feature(FEATURE_BUILD_IDS, record)),
            // These two are followed by data that their length leaves out.
            TRACING_DATA => _ = rest.take(body.u32()?.into())?,
            AUX_TRACE => _ = rest.take(body.u64()?)?,
            COMPRESSED => compressed.extend(body.0),
            COMPRESSED_ALIGNED => {
                compressed.extend(body.u64().and_then(|length| body.take(length))?)
            }
            _ => {}
        }
        Some(())
    };
    let is_whole = std::iter::from_fn(|| (!rest.0.is_empty()).then(|| next(&mut rest)))
        .all(|read| read.is_some());
    is_whole
        & (compressed.is_empty()
            || may_be_compressed && records(&decompress(&compressed), visit, false))
}

/// perf flushes one endless zstd frame and never closes it, so this adds an empty last block.
fn decompress(compressed: &[u8]) -> Vec<u8> {
    const LAST_BLOCK: &[u8] = &[1, 0, 0];
    let (mut input, mut plain) = (compressed.chain(LAST_BLOCK), Vec::new());
    let limit = compressed.len() as u64 * MAX_EXPANSION;
    while let Ok(frame) = ruzstd::decoding::StreamingDecoder::new(&mut input) {
        if frame
            .take(limit.saturating_sub(plain.len() as u64))
            .read_to_end(&mut plain)
            .is_err()
        {
            // Half a record tells the caller that something is missing.
            plain.push(0);
            break;
        }
    }
    plain
}
