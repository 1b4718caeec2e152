//! The `checkpoint` files: what is needed to go on joining from a point whose log has been reused.
//!
//! A snapshot says what was alive at that point and how far each file had been read. It holds no
//! index, since the join rebuilds its own, and nothing that `joined` already says up to there, such
//! as the numbers of stacks and origins.

mod block_list;
mod memory;
mod process;

pub use block_list::BlockList;
pub use memory::{
    CommonGroups, KernelMapping, LiveBlock, MemorySnapshot, PlacedModule, RangeEntry,
    SegmentIdentity, SharedSegment, SharedView, SiteSnapshot,
};
pub use process::{
    EndedThreads, FreedBlock, HeapSnapshot, PendingAccess, PendingFork, ProcessSnapshot,
    StreamSnapshot, UnmatchedEvent,
};

use crate::frames::{FrameReader, FrameWriter};
use crate::joined::Interval;
use crate::log::LogPosition;
use crate::{ClockPoint, RecordingError, Result, Time};
use minicbor::{Decode, Encode};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

/// A snapshot is cut into frames of at most this size, so that there is no limit to its own.
const PIECE_BYTES: usize = 1 << 20;

/// The state of a recording at one point.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Snapshot {
    /// The length of the part of `joined` that covers the time up to the point.
    #[n(0)]
    pub joined_bytes: u64,
    /// The offset in `samples` of the first batch after the point, if there is such a file.
    #[n(1)]
    pub samples_position: Option<u64>,
    /// How far each stream of the log had been read.
    #[n(2)]
    pub log_position: LogPosition,
    /// The point itself, on both clocks.
    #[n(3)]
    pub clock: ClockPoint,
    /// What was alive.
    #[n(4)]
    pub live: LiveState,
}

/// Everything that was alive at one point, with the totals that had not yet gone into `joined`.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct LiveState {
    /// The time of the latest event.
    #[n(0)]
    pub now: Time,
    /// The interval that was under way, with the totals of the processes that had ended in it.
    #[n(1)]
    pub interval: Interval,
    /// The processes that were running.
    #[n(2)]
    pub processes: Vec<ProcessSnapshot>,
    /// The forks that had begun, and whose children had not yet appeared.
    #[n(3)]
    pub forks: Vec<PendingFork>,
    /// The streams of the log that were in use.
    #[n(4)]
    pub streams: Vec<StreamSnapshot>,
    /// The files and the shared memory that processes had mapped.
    #[cbor(n(5), default)]
    pub segments: Vec<SharedSegment>,
    /// The blocks and the faults that more than one process has.
    #[cbor(n(6), default)]
    pub common: CommonGroups,
}

/// Makes a frame of each piece that is written to it, so that a snapshot's bytes are never whole.
struct PieceWriter<'a>(&'a mut FrameWriter<Snapshot>);

impl Write for PieceWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0.append_encoded(piece).map_err(io::Error::other)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Snapshot {
    /// Replaces the file at `path` with this snapshot, and returns the file's size.
    pub fn write(&self, path: &Path) -> Result<u64> {
        // Emptying the old file instead would make ext4 flush the new one when it is closed.
        if let Err(cause) = std::fs::remove_file(path)
            && cause.kind() != ErrorKind::NotFound
        {
            return Err(RecordingError::io(path)(cause));
        }
        let mut writer = FrameWriter::<Snapshot>::create(path)?;
        let mut pieces = BufWriter::with_capacity(PIECE_BYTES, PieceWriter(&mut writer));
        minicbor::encode(self, minicbor::encode::write::Writer::new(&mut pieces))
            .map_err(|error| error.into_write().unwrap_or(ErrorKind::InvalidData.into()))
            .and_then(|()| pieces.flush())
            .map_err(RecordingError::io(path))?;
        drop(pieces);
        writer.finish()?;
        Ok(writer.position())
    }

    /// Reads a snapshot. Returns `None` if there is no such file, or if its writer did not finish.
    pub fn read(path: &Path) -> Result<Option<Snapshot>> {
        let Some(mut reader) = FrameReader::<Snapshot>::open(path)? else {
            return Ok(None);
        };
        // In format 1 a snapshot is a single frame, and what follows it is left from an older one.
        if reader.version() == Some(1) {
            return reader.read();
        }

        let start = reader.position();
        let mut whole = Vec::new();
        while let Some(piece) = reader.read_encoded()? {
            whole.extend(piece);
        }
        if !reader.is_finished() {
            return Ok(None);
        }
        reader.decode(&whole, start).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot_of(blocks: u64) -> Snapshot {
        let block = |index: u64| LiveBlock {
            start: index.wrapping_mul(0x9e37_79b9_7f4a_7c15),
            size: index,
            born: Time(index),
            site: 0,
        };
        let fork = PendingFork {
            child_image: 1,
            time: Time(0),
            memory: MemorySnapshot {
                heap_blocks: (0..blocks).map(block).collect(),
                ..MemorySnapshot::default()
            },
        };
        Snapshot {
            joined_bytes: blocks,
            samples_position: None,
            log_position: LogPosition::default(),
            clock: ClockPoint::default(),
            live: LiveState {
                segments: Vec::new(),
                common: CommonGroups::default(),
                now: Time(0),
                interval: Interval::default(),
                processes: Vec::new(),
                forks: vec![fork],
                streams: Vec::new(),
            },
        }
    }

    #[test]
    fn a_snapshot_of_many_frames_reads_back_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("checkpoint");
        let large = snapshot_of(1_000_000);
        let length = large.write(&path).unwrap();
        assert!(length > 2 * PIECE_BYTES as u64);
        assert!(Snapshot::read(&path).unwrap() == Some(large));

        let file = std::fs::File::options().write(true).open(&path).unwrap();
        for cut in [length - 1, length / 2, 0] {
            file.set_len(cut).unwrap();
            assert!(Snapshot::read(&path).unwrap().is_none(), "cut at {cut}");
        }

        let small = snapshot_of(3);
        small.write(&path).unwrap();
        assert_eq!(Snapshot::read(&path).unwrap(), Some(small));
    }
}
