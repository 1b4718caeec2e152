//! Reads format 1, and converts it to today's types. **Nothing that is stored here may change.**
//!
//! Format 1 is [postcard](https://postcard.jamesmunns.com), which stores fields and variants by
//! their position alone. So each type here lists them exactly as that release did, and refers to no
//! type of today's but the plain numbers. Only the conversions follow later changes.

mod checkpoint;
mod checkpoint_memory;
mod convert;
mod joined;
pub mod log_event;
mod notes;
mod samples;
mod symbols;

use crate::frames::FrameValue;
use crate::joined::JoinedBatch;
use crate::sample::Batch;
use crate::snapshot::Snapshot;
use crate::symbols::ModuleSymbols;
use serde::de::DeserializeOwned;

fn read<Stored: DeserializeOwned + Into<Today>, Today>(bytes: &[u8]) -> Option<Today> {
    let stored: Stored = postcard::from_bytes(bytes).ok()?;
    Some(stored.into())
}

impl FrameValue for Batch {
    fn from_version_1(bytes: &[u8]) -> Option<Batch> {
        read::<samples::BatchV1, _>(bytes)
    }
}

impl FrameValue for JoinedBatch {
    fn from_version_1(bytes: &[u8]) -> Option<JoinedBatch> {
        read::<joined::JoinedBatchV1, _>(bytes)
    }
}

impl FrameValue for ModuleSymbols {
    fn from_version_1(bytes: &[u8]) -> Option<ModuleSymbols> {
        read::<symbols::ModuleSymbolsV1, _>(bytes)
    }
}

impl FrameValue for Snapshot {
    fn from_version_1(bytes: &[u8]) -> Option<Snapshot> {
        read::<checkpoint::CheckpointV1, _>(bytes)
    }
}
