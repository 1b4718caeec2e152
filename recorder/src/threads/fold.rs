//! The recorder's folding thread, which joins as the run goes and then closes the recording.
//!
//! Folding joins the samples to the allocations in the shared log, and stores the result, so that
//! the log's chunks can be used again. If it fails, the raw files are kept, and a reader joins what
//! is left of them.

use super::recurring_error::RecurringError;
use crate::folding::Folding;
use crate::recording::LiveRecording;
use memprof_sampler::{ProgramFacts, sys};
use memprof_trace::RecordingError;
use memprof_trace::log::header::{HeaderField, Stage};
use std::fs::File;
use std::sync::mpsc::{Receiver, Sender};

/// Folds after each notice of a new batch, and closes the recording when the notices end.
///
/// What the join learns about the program goes back to the sampling thread through `facts`.
pub(super) fn run(
    mut folding: Folding,
    recording: &LiveRecording,
    announcement: Option<File>,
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
    } else if recording.shared_log().is_deleted() {
        recording.shared_log().remove_live_folder();
    } else {
        folding.close();
    }
    let usage = sys::process::own_usage();
    log::info!(
        "it took {} ms of CPU time, and {} KiB of memory at most",
        usage.cpu_ns / 1_000_000,
        usage.peak_bytes / 1024
    );
    log::info!("the recorder is done");

    // Readers wait for this lock, and `memprof record` also for the waking.
    drop(announcement);
    recording.shared_log().wake(HeaderField::Stage);
    recording.release_leaving_process();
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
