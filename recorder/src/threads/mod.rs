//! Starts and runs the recorder's three threads.
//!
//! - The sampling thread gathers the kernel's records, and writes them to the recording in batches.
//! - The folding thread joins each batch to the program's allocations. It tells the sampling thread
//!   what it learns of the program, and at the end it closes the recording.
//! - The listening thread keeps the heartbeat, and wakes the sampling thread when asked to.

mod batches;
mod fold;
mod listen;
mod overload;
mod recurring_error;
mod sample;

pub use sample::ClosingWarnings;

use crate::folding::{Folding, PreparedFolding};
use crate::logging;
use crate::recording::LiveRecording;
use anyhow::{Result, anyhow};
use batches::BatchWriter;
use listen::FlushAlarm;
use memprof_sampler::sources::SourceOptions;
use memprof_sampler::{Sampler, Scope, sys};
use memprof_trace::log::header::{HeaderField, Stage};
use overload::OverloadGuard;
use sample::SamplingLoop;
use std::fs::File;
use std::sync::mpsc;

/// So many descriptors are kept back from the kernel's events, for reading the program's files.
/// Each one raises the lowest `ulimit -n` under which a recorder can start.
const RESERVED_DESCRIPTORS: usize = 14;

/// The user's choices of what a recorder records.
#[derive(Clone, Debug)]
pub struct RecorderSettings {
    /// What to sample, and how.
    pub sources: SourceOptions,
    /// Whether lifetimes are folded into totals as the run goes. If not, every one is kept.
    pub folds: bool,
}

/// A recorder whose files and events are open, and which is ready to run.
pub struct Recorder {
    recording: LiveRecording,
    sampling: SamplingLoop,
    folding: PreparedFolding,
    /// The lock that tells readers that a recorder is at work.
    announcement: Option<File>,
}

impl Recorder {
    /// Starts to record `scope`: some running processes or threads, a cgroup, or some CPUs.
    ///
    /// The recorder stays in this process, since there is no program of ours for it to outlive.
    pub fn attach(
        recording: &LiveRecording,
        settings: &RecorderSettings,
        scope: &Scope,
    ) -> Result<Recorder> {
        logging::start_recorder_log(recording.folder());
        log::info!("attaching to {scope:?}");

        let shared_log = recording.shared_log().clone();
        let open_sampler = || Sampler::start(Some(shared_log), &settings.sources, scope);
        let recorder = Recorder::start(recording, settings, open_sampler)
            .inspect_err(|error| log::error!("cannot start: {error:#}"))?;
        recording.enter_stage(Stage::Recording);
        Ok(recorder)
    }

    /// Records until `should_stop` says so or every task has ended, and closes the recording.
    pub fn record_until(self, should_stop: impl Fn() -> bool) {
        let recording = self.recording.clone();
        self.record(&|sampler| {
            let is_over = should_stop() || sampler.all_tasks_have_ended();
            if is_over {
                recording.header().set_stage(Stage::Finishing);
            }
            is_over
        });
    }

    /// Creates the recording's files, and then lets `open_sampler` open the kernel's events.
    pub(crate) fn start(
        recording: &LiveRecording,
        settings: &RecorderSettings,
        open_sampler: impl FnOnce() -> Result<Sampler, String>,
    ) -> Result<Recorder> {
        let min_size = recording.header().get(HeaderField::MinSize);
        log::info!("settings: {settings:?}, smallest block: {min_size} bytes");

        let announcement = recording.folder().announce_recorder();
        let batches = BatchWriter::create(recording)?;
        let folding = Folding::prepare(recording, settings.folds)?;
        let alarm = FlushAlarm::start(recording)?;

        // The sampler takes as many descriptors as it can get, so these copies hold some back until
        // it has opened. If a copy fails there are none left, which the sampler then reports.
        let reserved: Vec<_> = (0..RESERVED_DESCRIPTORS)
            .map(|_| alarm.copy_descriptor())
            .collect();
        let sampler = open_sampler().map_err(|reason| anyhow!(reason))?;
        drop(reserved);

        Ok(Recorder {
            recording: recording.clone(),
            sampling: SamplingLoop::new(
                recording,
                sampler,
                batches,
                alarm,
                OverloadGuard::new(settings.folds),
            ),
            folding,
            announcement,
        })
    }

    /// Gives the recording some warnings at once, and those of `at_the_end` when the run is over.
    pub(crate) fn add_warnings(&mut self, warnings: Vec<String>, at_the_end: ClosingWarnings) {
        for warning in warnings {
            self.sampling.batches.add_warning(sys::now(), warning);
        }
        self.sampling.closing_warnings = Some(at_the_end);
    }

    /// Samples on this thread and folds on another, until the recording is closed.
    ///
    /// `finish_if_over` is asked in each round. Before it says yes, it must move the recording to
    /// the stage `Finishing`, or the folding thread will leave the recording open.
    pub(crate) fn record(self, finish_if_over: &dyn Fn(&Sampler) -> bool) {
        let Recorder {
            recording,
            mut sampling,
            folding,
            announcement,
        } = self;
        // One waiting notice is enough, since the folding thread reads all that there is.
        let (batch_notifier, batch_notices) = mpsc::sync_channel(1);
        let (facts_sender, facts) = mpsc::channel();

        std::thread::scope(|scope| {
            scope.spawn(|| {
                fold::run(
                    folding.start(),
                    &recording,
                    announcement,
                    batch_notices,
                    facts_sender,
                )
            });
            sampling.run(batch_notifier, facts, finish_if_over);
        });
    }
}
