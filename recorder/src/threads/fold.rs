//! The recorder's folding thread, which joins as the run goes and then closes the recording.
//!
//! Folding joins the samples to the allocations in the shared log, and stores the result, so that
//! the log's chunks can be used again. If it fails, the raw files are kept, and a reader joins what
//! is left of them.

use super::recurring_error::RecurringError;
use crate::folding::Folding;
use crate::recording::LiveRecording;
use memprof_sampler::ProgramFacts;
use memprof_trace::RecordingError;
use memprof_trace::folder::{CHECKPOINTS, Folder, PLAN, SAMPLES};
use memprof_trace::log::header::{HeaderField, Stage};
use std::fs::File;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

/// Readers get five seconds, in tries of 20 ms, before the recording is closed around them.
const READER_TRIES: usize = 250;
const READER_POLL: Duration = Duration::from_millis(20);

/// Folds after each notice of a new batch, and closes the recording when the notices end.
///
/// What the join learns about the program goes back to the sampling thread through `facts`.
pub(super) fn run(
    mut folding: Folding,
    recording: &LiveRecording,
    batch_notices: Receiver<()>,
    facts: Sender<ProgramFacts>,
) {
    let mut failures = RecurringError::new("folding failed");
    while batch_notices.recv().is_ok() {
        if let Err(error) = catch_up(&mut folding, &facts) {
            failures.report(&error);
        }
        if !folding.stores_results() {
            // This tells a live view to join the raw files itself: the samples and the log.
            recording.header().set(HeaderField::KeepsRawFiles, 1);
        }
        std::thread::sleep(folding.rest());
    }
    failures.log_total();

    // The sampling thread sets `Finishing` before it stops, unless it has panicked.
    if recording.header().stage() != Stage::Finishing {
        // The program is still running, and cutting its log short would give it SIGBUS.
        log::error!("sampling stopped before the program did, so the recording is left open");
    } else if !recording.shared_log().is_deleted() {
        close(&mut folding, recording);
    }
    log::info!("the recorder is done");

    // Readers wait for the lock that `folding` holds, and `memprof record` also for this waking.
    folding.release();
    recording.shared_log().wake(HeaderField::Stage);
}

/// Folds all that has been written so far.
fn catch_up(folding: &mut Folding, facts: &Sender<ProgramFacts>) -> Result<(), RecordingError> {
    loop {
        let has_more = folding.step()?;
        let learned = ProgramFacts {
            pids: folding.live_pids(),
            thread_pointers: folding.take_thread_pointers(),
        };
        // This fails only when sampling has ended, and then nothing needs the facts.
        _ = facts.send(learned);
        if !has_more {
            return Ok(());
        }
    }
}

/// Folds the rest, moves the recording to its last stage, and removes what it no longer needs.
fn close(folding: &mut Folding, recording: &LiveRecording) {
    let joined_is_whole = folding.finish().unwrap_or_else(|error| {
        log::error!("cannot finish folding, so the raw files are kept: {error}");
        false
    });

    if let Some(warning) = folding.other_user_warning() {
        recording.tell_warning(warning);
    }

    let exclusive_lock = exclude_readers(recording.folder());
    if exclusive_lock.is_none() {
        log::warn!("cannot lock readers out of the recording, so the raw files are kept");
    }
    let keeps_raw_files = !joined_is_whole || exclusive_lock.is_none();

    recording.remove_file(PLAN);
    recording.enter_stage(if keeps_raw_files {
        Stage::Finished
    } else {
        Stage::Folded
    });

    if let Err(error) = recording.shared_log().trim(keeps_raw_files) {
        log::error!("cannot cut the unused part off the log of lifetimes: {error}");
    }
    if !keeps_raw_files {
        recording.remove_file(SAMPLES);
        for checkpoint in CHECKPOINTS {
            recording.remove_file(checkpoint);
        }
    }
}

/// Waits until nobody is reading the recording. Returns the lock that keeps it so.
fn exclude_readers(folder: &Folder) -> Option<File> {
    for _ in 0..READER_TRIES {
        if let Some(lock) = folder.try_exclude_readers() {
            return Some(lock);
        }
        std::thread::sleep(READER_POLL);
    }
    None
}
