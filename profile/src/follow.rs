//! Follows a recording while it is being made, and reads each part of it only once.
//!
//! It takes no lock that the recorder waits for, so the recorder goes on reusing its log meanwhile.

use crate::live::LiveProfile;
use crate::model::Profile;
use crate::options::LoadOptions;
use memprof_join::Replay;
use memprof_symbols::RecordingNames;
use memprof_trace::Result;
use memprof_trace::folder::{Folder, JOINED, LIFETIMES};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::{JoinedBatch, JoinedRecord};
use memprof_trace::log::header::{HeaderCopy, Stage};
use std::fs::File;
use std::time::{Duration, Instant};

/// This many of the recorder's batches are joined at a time.
const BATCHES_AT_A_TIME: usize = 16;
/// A recorder that has not started by then is stopped or stuck.
const LONGEST_START: Duration = Duration::from_secs(2);

/// Gives profiles of what is new in a growing recording.
pub struct Follower {
    source: GrowingRecording,
    profile: LiveProfile,
}

enum GrowingRecording {
    /// The recorder stores its own join, in a file that only ever grows.
    Joined {
        reader: FrameReader<JoinedBatch>,
        /// While this is open, the recorder writes its totals promptly.
        _announcement: Option<File>,
    },
    /// It was made with `--no-fold`, so its raw files only ever grow, and are joined here.
    Raw(Box<Replay>),
}

impl Follower {
    /// Reads what the recording has so far, for its stacks and threads, and counts none of it.
    pub fn start(folder: &Folder) -> Result<Follower> {
        let header = header_once_started(folder)?;
        let header = header.view();
        let mut profile = LiveProfile::new(
            header.origin().time,
            header.machine(),
            RecordingNames::read_saved(folder)?,
            LoadOptions::default(),
        );
        let mut source = match FrameReader::open(&folder.file(JOINED))? {
            Some(reader) => GrowingRecording::Joined {
                reader,
                _announcement: folder.announce_follower(),
            },
            None => GrowingRecording::Raw(Box::new(Replay::from_start(folder)?)),
        };
        source.read_new(&mut |records| profile.add_past(records))?;
        Ok(Follower { source, profile })
    }

    /// Returns a profile of what has been written since the last call.
    pub fn take(&mut self) -> Result<Profile> {
        self.source
            .read_new(&mut |records| self.profile.add(records))?;
        Ok(self.profile.take())
    }
}

/// Until the recorder has started, it cannot be told whether it will store its join.
fn header_once_started(folder: &Folder) -> Result<HeaderCopy> {
    let deadline = Instant::now() + LONGEST_START;
    loop {
        let header = HeaderCopy::open(&folder.file(LIFETIMES))?;
        if header.view().stage() != Stage::Starting || Instant::now() > deadline {
            return Ok(header);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl GrowingRecording {
    fn read_new(&mut self, sink: &mut dyn FnMut(Vec<JoinedRecord>)) -> Result<()> {
        match self {
            GrowingRecording::Joined { reader, .. } => {
                while let Some(batch) = reader.read()? {
                    sink(batch.records);
                }
            }
            GrowingRecording::Raw(replay) => {
                while replay.advance(BATCHES_AT_A_TIME, sink)? == BATCHES_AT_A_TIME {}
                replay.flush(sink);
            }
        }
        Ok(())
    }
}
