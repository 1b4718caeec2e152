//! Follows a recording while it is being made, and reads each part of it only once.
//!
//! It takes no lock that the recorder waits for, so the recorder goes on reusing its log meanwhile.
//!
//! The join gives each sample its object. Its inputs, the library's log and the kernel's samples,
//! are called the raw files, and the recorder normally stores its result in the `joined` file.

use crate::live::LiveProfile;
use crate::model::Profile;
use crate::options::LoadOptions;
use memprof_join::{Replay, resume_join};
use memprof_symbols::RecordingNames;
use memprof_trace::folder::{Folder, JOINED, ReaderLock};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::{JoinedBatch, JoinedRecord};
use memprof_trace::log::header::{HeaderCopy, HeaderField, LogHeader, Stage};
use memprof_trace::{RecordingError, Result};
use std::time::{Duration, Instant};

/// This many of the recorder's batches are joined at a time.
const BATCHES_AT_A_TIME: usize = 16;
/// A recorder that has not started by then is stopped or stuck.
const LONGEST_START: Duration = Duration::from_secs(2);

/// Gives profiles of what is new in a growing recording.
pub struct Follower {
    folder: Folder,
    source: GrowingRecording,
    profile: LiveProfile,
}

enum GrowingRecording {
    /// The recorder stores its own join, in a file that only ever grows.
    Joined {
        reader: FrameReader<JoinedBatch>,
        /// While this is open, the recorder writes its totals promptly.
        _announcement: ReaderLock,
    },
    /// The recorder stores no join, under `--no-fold` or after a failed write. So the raw files
    /// only ever grow, and are joined here.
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
        let mut add_past = |records| profile.add_past(records);
        let mut source = match FrameReader::open(&folder.file(JOINED))? {
            Some(reader) if !keeps_raw_files(header) => GrowingRecording::Joined {
                reader,
                _announcement: folder.announce_follower(),
            },
            _ => {
                let cut_short = || RecordingError::damaged(&folder.file(JOINED), "it is cut short");
                let replay = resume_join(folder, &mut add_past)?.ok_or_else(cut_short)?;
                GrowingRecording::Raw(Box::new(replay))
            }
        };
        source.read_new(&mut add_past)?;
        Ok(Follower {
            folder: folder.clone(),
            source,
            profile,
        })
    }

    /// Returns a profile of what has been written since the last call.
    pub fn take(&mut self) -> Result<Profile> {
        self.source
            .read_new(&mut |records| self.profile.add(records))?;
        let profile = self.profile.take();

        // If the disk fills, the recorder stops adding to `joined`. The follower then starts again
        // on the raw files, and so misses at most what one call would have returned.
        if let GrowingRecording::Joined { .. } = self.source {
            let header = HeaderCopy::open(&self.folder.log_path())?;
            if keeps_raw_files(header.view()) {
                *self = Follower::start(&self.folder)?;
            }
        }
        Ok(profile)
    }
}

fn keeps_raw_files(header: LogHeader) -> bool {
    header.get(HeaderField::KeepsRawFiles) != 0
}

/// Until the recorder has started, it cannot be told whether it will store its join.
fn header_once_started(folder: &Folder) -> Result<HeaderCopy> {
    let deadline = Instant::now() + LONGEST_START;
    loop {
        let header = HeaderCopy::open(&folder.log_path())?;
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
