//! A recording that is being made, as the recorder and the commands around it see it.
//!
//! They talk through the header of the shared log, which is the file to which the program's
//! processes append their allocations. The header holds the recording's stage, and two counters
//! through which anyone can ask for a flush: that the recorder write out all that it has gathered.

use crate::losses::Losses;
use anyhow::{Result, ensure};
use memprof_sampler::sys::SharedLog;
use memprof_trace::folder::{self, Folder};
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};
use memprof_trace::sample::Note;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A recorder that has not flushed after this long has probably been stopped.
const FLUSH_LIMIT: Duration = Duration::from_secs(10);
const FLUSH_POLL: Duration = Duration::from_millis(50);

/// The files that a recording has from its start.
const FIRST_FILES: [&str; 7] = [
    folder::LIFETIMES,
    folder::SAMPLES,
    folder::JOINED,
    folder::SYMBOLS,
    folder::PLAN,
    folder::SETTINGS,
    folder::RECORDER_LOG,
];

/// Whether a recorder takes samples. The program's allocations are tracked either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplingState {
    /// Accesses and page faults are being sampled.
    Running,
    /// They are not.
    Paused,
}

/// A recording's folder, with its shared log mapped. A clone uses the same mapping.
#[derive(Clone)]
pub struct LiveRecording {
    shared_log: Arc<SharedLog>,
    losses: Arc<Mutex<Losses>>,
}

impl LiveRecording {
    /// Makes a recording at `path`, in which blocks of at least `min_size` bytes are to be tracked.
    ///
    /// Fails with [`ErrorKind::AlreadyExists`] if there is a recording there.
    pub fn create(path: &Path, min_size: u64) -> io::Result<LiveRecording> {
        Ok(LiveRecording {
            shared_log: Arc::new(SharedLog::create(path, min_size)?),
            losses: Arc::default(),
        })
    }

    /// Opens a recording that another process has made.
    pub fn open(folder: &Folder) -> Result<LiveRecording> {
        Ok(LiveRecording {
            shared_log: Arc::new(SharedLog::open(folder)?),
            losses: Arc::default(),
        })
    }

    /// Returns the recording's folder.
    pub fn folder(&self) -> &Folder {
        self.shared_log.folder()
    }

    /// Returns the log that is shared with the program's processes.
    pub fn shared_log(&self) -> &Arc<SharedLog> {
        &self.shared_log
    }

    /// Returns the header of the shared log.
    pub fn header(&self) -> LogHeader<'_> {
        self.shared_log.header()
    }

    /// Returns whether sampling is running or paused.
    pub fn sampling_state(&self) -> SamplingState {
        match self.header().get(HeaderField::Paused) {
            0 => SamplingState::Running,
            _ => SamplingState::Paused,
        }
    }

    /// Sets whether the working set is measured from the next census on, and returns whether it
    /// was.
    pub fn watch_working_set(&self, watches: bool) -> bool {
        let watched = self.header().get(HeaderField::WatchesWorkingSet) != 0;
        self.header()
            .set(HeaderField::WatchesWorkingSet, watches.into());
        watched
    }

    /// Returns the size of the smallest block that is tracked.
    pub fn min_size(&self) -> u64 {
        self.header().get(HeaderField::MinSize)
    }

    /// Pauses or resumes sampling, and returns once the recorder has followed or has ended.
    pub fn switch_sampling(&self, state: SamplingState) -> Result<()> {
        let is_paused = state == SamplingState::Paused;
        self.header().set(HeaderField::Paused, is_paused.into());

        let asked_at = Instant::now();
        let ticket = self.request_flush();
        loop {
            let done = self.header().get(HeaderField::FlushesDone);
            if done >= ticket || !self.folder().recorder_is_running() {
                return Ok(());
            }
            ensure!(
                asked_at.elapsed() < FLUSH_LIMIT,
                "the recorder of {} does not answer; see whether it has been stopped",
                self.folder().path().display()
            );
            self.shared_log
                .wait(HeaderField::FlushesDone, done, FLUSH_POLL);
        }
    }

    /// Removes a recording that never began, and nothing else that is in its folder.
    pub fn discard(&self) {
        self.shared_log.remove_live_folder();
        for name in FIRST_FILES {
            self.remove_file(name);
        }
        // The folder stays if the user has files of their own in it.
        if let Err(error) = std::fs::remove_dir(self.folder().path()) {
            log::debug!("left {} in place: {error}", self.folder().path().display());
        }
    }

    /// Tells whether the header's message says that the recording lacks something.
    pub fn is_known_incomplete(&self) -> bool {
        self.header().get(HeaderField::MessageTellsLoss) != 0
    }

    /// Puts any loss that a note tells of into the header's message.
    pub(crate) fn tell_loss(&self, note: &Note) {
        self.losses().add_note(note, self.header());
    }

    /// Adds a warning to that message.
    pub(crate) fn tell_warning(&self, warning: &str) {
        self.losses().set_warning(warning, self.header());
    }

    fn losses(&self) -> MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes the recorder to flush. Returns the value that `FlushesDone` has once it has done so.
    pub(crate) fn request_flush(&self) -> u64 {
        let ticket = self.header().increment(HeaderField::FlushesWanted);
        self.shared_log.wake(HeaderField::FlushesWanted);
        ticket
    }

    /// Lets a process go on that waits for the recording to be closed, if one does.
    pub(crate) fn release_leaving_process(&self) {
        self.header().set(HeaderField::Leaving, 0);
        self.shared_log.wake(HeaderField::Leaving);
    }

    /// Moves the recording to `stage`, without waking those who wait for that.
    pub(crate) fn enter_stage(&self, stage: Stage) {
        log::info!("stage: {stage:?}");
        self.header().set_stage(stage);
    }

    /// Removes one of the recording's files, if it is there.
    pub(crate) fn remove_file(&self, name: &str) {
        let path = self.folder().file(name);
        if let Err(error) = std::fs::remove_file(&path)
            && error.kind() != ErrorKind::NotFound
        {
            log::warn!("cannot remove {}: {error}", path.display());
        }
    }
}
