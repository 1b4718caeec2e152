//! Closes a recording whose program has ended. If the join's results could not all be stored, the
//! raw files are kept, and a reader joins what is left of them.

use crate::folding::Folding;
use crate::recording::LiveRecording;
use memprof_trace::folder::{CHECKPOINTS, Folder, PLAN, SAMPLES, SETTINGS};
use memprof_trace::log::header::Stage;
use std::fs::File;
use std::time::Duration;

/// Readers get five seconds, in tries of 20 ms, before the recording is closed around them.
const READER_TRIES: usize = 250;
const READER_POLL: Duration = Duration::from_millis(20);

/// Folds the rest, moves the recording to its last stage, and removes what it no longer needs.
pub(crate) fn close(folding: &mut Folding, recording: &LiveRecording) {
    // Taking the last steps one by one lets whoever waits see how far they have come.
    while let Ok(true) = folding.step() {}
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
    recording.remove_file(SETTINGS);
    recording.enter_stage(if keeps_raw_files {
        Stage::Finished
    } else {
        Stage::Folded
    });

    if !keeps_raw_files {
        recording.remove_file(SAMPLES);
        for checkpoint in CHECKPOINTS {
            recording.remove_file(checkpoint);
        }
    }
    // This may put another file in the log's place, on which no lock is held. So it comes last.
    if let Err(error) = recording.shared_log().trim(keeps_raw_files) {
        log::error!("cannot trim the log of lifetimes, or bring it into the recording: {error}");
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
