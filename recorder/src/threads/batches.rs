//! Writes the sampler's records to the recording's `samples` file, in batches.
//!
//! Each batch says up to what time it is complete. The join, which matches samples to allocations,
//! can read the program's log of allocations only that far. So batches are written even when they
//! hold no records.

use super::recurring_error::RecurringError;
use crate::recording::LiveRecording;
use memprof_trace::folder::SAMPLES;
use memprof_trace::frames::FrameWriter;
use memprof_trace::sample::{Batch, KernelRecord, Note};
use memprof_trace::{RecordingError, Time};

/// The time between batches while the program is at work.
const BUSY_INTERVAL_NS: u64 = 15_000_000;
/// The time between batches while there are neither samples nor allocations.
const IDLE_INTERVAL_NS: u64 = 1_000_000_000;

/// When records must reach the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// They are written at once, because a process waits for them or the run is over.
    Now,
    /// They may wait for the next batch.
    WhenDue,
}

/// The `samples` file, and the records that are waiting to go into it.
pub(super) struct BatchWriter {
    recording: LiveRecording,
    file: FrameWriter<Batch>,
    pending: Batch,
    written_until: Time,
    lost_batches: RecurringError,
}

impl BatchWriter {
    /// Creates the file.
    pub fn create(recording: &LiveRecording) -> Result<BatchWriter, RecordingError> {
        Ok(BatchWriter {
            recording: recording.clone(),
            file: FrameWriter::create(&recording.folder().file(SAMPLES))?,
            pending: Batch::default(),
            written_until: Time(0),
            lost_batches: RecurringError::new("a batch of samples was lost"),
        })
    }

    /// Returns the time at which the latest batch ended.
    pub fn written_until(&self) -> Time {
        self.written_until
    }

    /// Adds a warning, for the report to show, to the next batch.
    pub fn add_warning(&mut self, time: Time, warning: String) {
        self.add(time, KernelRecord::Note(Note::Warning(warning)));
    }

    /// Takes the records of one round, and returns whether a batch has been written.
    pub fn store(&mut self, round: Batch, urgency: Urgency) -> bool {
        self.pending.until = round.until;
        for (time, record) in round.records {
            self.add(time, record);
        }
        if urgency == Urgency::WhenDue && !self.is_due() {
            return false;
        }

        self.written_until = self.pending.until.time;
        match self.file.append(&self.pending) {
            Ok(()) => {
                log::trace!("wrote a batch of {} records", self.pending.records.len());
                self.pending.records.clear();
                true
            }
            Err(error) => {
                self.lose_batch(&error);
                false
            }
        }
    }

    /// Marks the file as whole, unless its last batch was lost.
    pub fn finish(&mut self) {
        self.lost_batches.log_total();
        // Only a lost batch leaves records behind: `lose_batch` queues a note of the loss.
        if !self.pending.records.is_empty() {
            log::error!("the samples are incomplete, since their last batch was not written");
            return;
        }
        if let Err(error) = self.file.finish() {
            log::error!("cannot mark the samples as whole: {error}");
        }
    }

    fn add(&mut self, time: Time, record: KernelRecord) {
        if let KernelRecord::Note(note) = &record {
            log_note(note);
            self.recording.tell_loss(note);
        }
        self.pending.records.push((time, record));
    }

    fn is_due(&self) -> bool {
        // The program notes the time in the header whenever it starts a new chunk of its log.
        let program_is_quiet = self.recording.header().latest().time < self.written_until;
        let interval = if program_is_quiet && self.pending.records.is_empty() {
            IDLE_INTERVAL_NS
        } else {
            BUSY_INTERVAL_NS
        };
        self.pending.until.time.since(self.written_until) >= interval
    }

    /// Drops the records that could not be written, and leaves word of that for the next batch.
    fn lose_batch(&mut self, error: &RecordingError) {
        self.lost_batches.report(error);

        // The rest of the file cannot be understood without the setup, so that is tried again.
        let records = &mut self.pending.records;
        records.retain(|(_, record)| matches!(record, KernelRecord::Note(Note::Setup(_))));

        let note = Note::Incomplete(format!("samples were lost: {error}"));
        self.recording.tell_loss(&note);
        records.push((self.written_until, KernelRecord::Note(note)));
    }
}

/// Logs a note that tells how the recorder is doing. The other kinds are measurements.
fn log_note(note: &Note) {
    match note {
        Note::Setup(setup) => {
            log::info!(
                "source: {}, events: {:?}",
                setup.source.name(),
                setup.events
            );
            for reason in &setup.fallback_reasons {
                log::info!("passed over a better source: {reason}");
            }
        }
        Note::Warning(text) | Note::Incomplete(text) => log::warn!("{text}"),
        Note::Paused(true) => log::info!("sampling is paused"),
        Note::Paused(false) => log::info!("sampling is running"),
        // The report has the total, and an overloaded machine loses some in every round.
        Note::LostSamples(count) => log::debug!("the kernel dropped {count} records"),
        _ => {}
    }
}
