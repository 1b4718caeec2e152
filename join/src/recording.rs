//! Gives the joined records of a recording in any state: finished, interrupted or still growing.
//!
//! The raw files are `lifetimes` and `samples`. The recorder joins them as the run goes, appends
//! the result to `joined`, and now and then saves a snapshot of the join's state. It then reuses
//! the log before that point, so a reader must start from the latest snapshot.

use crate::joiner::{JoinHistory, ProgramState};
use crate::replay::{RecordSink, Replay};
use memprof_trace::Result;
use memprof_trace::folder::{CHECKPOINTS, Folder, JOINED, SAMPLES};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::{JoinedBatch, JoinedRecord};
use memprof_trace::log::header::{HeaderCopy, Stage};
use memprof_trace::sample::{Batch, KernelRecord, Note, Setup};
use memprof_trace::snapshot::Snapshot;

/// Whether the `joined` file had all that it should.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    /// It did. Gaps in the other files are reported as notes among the records.
    Whole,
    /// It is cut short, damaged or missing, and nothing after that point was passed on.
    JoinedIsCutShort,
}

/// Passes every joined record of a recording to `sink`, a lot at a time.
///
/// If the recorder may be running, hold [`Folder::hold_for_reading`] meanwhile.
pub fn read_recording(folder: &Folder, sink: &mut RecordSink) -> Result<ReadOutcome> {
    read(folder, ProgramState::MayBeRunning, sink)
}

/// Does the same, but does not call the recording incomplete because the program goes on.
pub fn read_up_to_now(folder: &Folder, sink: &mut RecordSink) -> Result<ReadOutcome> {
    read(folder, ProgramState::Captured, sink)
}

fn read(folder: &Folder, if_running: ProgramState, sink: &mut RecordSink) -> Result<ReadOutcome> {
    let header = HeaderCopy::open(&folder.log_path())?;
    // The recorder has joined a folded recording to its end, and deleted the raw files.
    if header.view().stage() == Stage::Folded {
        return read_stored(folder, None, sink);
    }

    let Some(mut replay) = resume_join(folder, sink)? else {
        return Ok(ReadOutcome::JoinedIsCutShort);
    };
    let state = if folder.program_is_running() || folder.recorder_is_running() {
        if_running
    } else {
        ProgramState::Ended
    };
    replay.finish(state, sink)?;
    Ok(ReadOutcome::Whole)
}

/// Passes the stored records up to the latest snapshot to `sink`, and returns a join that goes on
/// from there with the raw files. Returns `None` if the stored records end before the snapshot.
pub fn resume_join(folder: &Folder, sink: &mut RecordSink) -> Result<Option<Replay>> {
    let Some(snapshot) = latest_snapshot(folder)? else {
        return Replay::from_start(folder).map(Some);
    };

    // What follows a snapshot refers to the stacks, origins and threads before it.
    let mut history = JoinHistory::default();
    let outcome = read_stored(folder, Some(snapshot.joined_bytes), &mut |records| {
        history.learn(&records);
        sink(records);
    })?;
    match outcome {
        ReadOutcome::Whole => Replay::from_snapshot(folder, snapshot, history).map(Some),
        ReadOutcome::JoinedIsCutShort => Ok(None),
    }
}

/// Reads the `joined` file up to the offset `end`, or else to its mark of a whole file.
fn read_stored(folder: &Folder, end: Option<u64>, sink: &mut RecordSink) -> Result<ReadOutcome> {
    let Some(mut reader) = FrameReader::<JoinedBatch>::open(&folder.file(JOINED))? else {
        return Ok(ReadOutcome::JoinedIsCutShort);
    };
    while end.is_none_or(|end| reader.position() < end) {
        match reader.read()? {
            Some(batch) => sink(batch.records),
            None if reader.is_finished() => break,
            None => return Ok(ReadOutcome::JoinedIsCutShort),
        }
    }
    Ok(ReadOutcome::Whole)
}

/// Returns the snapshot that reaches furthest, of those that are whole.
fn latest_snapshot(folder: &Folder) -> Result<Option<Snapshot>> {
    let mut snapshots = Vec::new();
    for name in CHECKPOINTS {
        snapshots.extend(Snapshot::read(&folder.file(name))?);
    }
    Ok(snapshots
        .into_iter()
        .max_by_key(|snapshot| snapshot.clock.time))
}

/// Returns how a recording was made, without reading the rest of it.
///
/// Damage gives `None` here, and is reported when the recording itself is read.
pub fn read_setup(folder: &Folder) -> Option<Setup> {
    setup_in_samples(folder).or_else(|| setup_in_joined(folder))
}

fn setup_in_samples(folder: &Folder) -> Option<Setup> {
    let mut reader = FrameReader::<Batch>::open(&folder.file(SAMPLES)).ok()??;
    let first_batch = reader.read().ok()??;
    for (_, record) in first_batch.records {
        if let KernelRecord::Note(Note::Setup(setup)) = record {
            return Some(*setup);
        }
    }
    None
}

fn setup_in_joined(folder: &Folder) -> Option<Setup> {
    let mut reader = FrameReader::<JoinedBatch>::open(&folder.file(JOINED)).ok()??;
    loop {
        for record in reader.read().ok()??.records {
            if let JoinedRecord::Note(_, Note::Setup(setup)) = record {
                return Some(*setup);
            }
        }
    }
}
