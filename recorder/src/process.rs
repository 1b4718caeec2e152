//! Starts a recorder in a process of its own, and waits for it to close the recording.
//!
//! This is the side of `memprof record`. The recorder is detached from that command, so that it can
//! go on recording any daemon that the program leaves behind. It has no terminal, and tells how it
//! is doing through the stage and the message in the recording's header.

use crate::progress::{ProgressWatch, Standstill};
use crate::recording::LiveRecording;
use anyhow::{Context, Result, bail};
use memprof_sampler::procfs;
use memprof_sampler::sys::process::{detach, is_asked_to_end};
use memprof_trace::Pid;
use memprof_trace::folder::RECORDER_LOG;
use memprof_trace::log::header::{HeaderField, Stage};
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// How long to wait for the program's descendants to end, before leaving them to the recorder.
const DESCENDANT_WAIT: Duration = Duration::from_millis(1500);
/// A recorder that is starting is given up if it is stopped for this long,
const LONGEST_STOP_AT_START: Duration = Duration::from_secs(4);
/// or if it takes this long in all.
const LONGEST_START: Duration = Duration::from_secs(60);
/// A recorder that dies wakes nobody, so each wait for a new stage ends after this long.
const STAGE_POLL: Duration = Duration::from_millis(20);

/// A recorder that this process has started, and that is recording.
pub struct RecorderProcess {
    child: Child,
    recording: LiveRecording,
}

/// How a recording stands after its program has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordingEnd {
    /// The recorder has closed it.
    Closed,
    /// Someone deleted it during the run.
    Deleted,
    /// The recorder died before it could close it.
    RecorderDied,
    /// The recorder, which has this pid, has not closed it and is no longer waited for.
    LeftToRecorder(Pid, Standstill),
    /// Processes that the program started are still running, and are being recorded.
    StillRecording,
}

impl RecorderProcess {
    /// Runs `command` as the recorder of `recording`, with `input` as its standard input. Returns
    /// once it is recording, or with the reason why it cannot.
    pub fn start(
        command: &mut Command,
        input: Vec<u8>,
        recording: &LiveRecording,
    ) -> Result<RecorderProcess> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut child = detach(command)
            .spawn()
            .context("cannot start the recorder")?;
        log::info!("started the recorder as process {}", child.id());

        // Only a recorder that has ended fails to take its input, and one that is stopped would
        // hold up the writer. The wait below reports both.
        if let Some(mut stdin) = child.stdin.take() {
            let writer = std::thread::Builder::new().spawn(move || {
                if let Err(error) = stdin.write_all(&input) {
                    log::warn!("the recorder did not take its input: {error}");
                }
            });
            writer.context("cannot start a thread")?;
        }

        let recorder = RecorderProcess {
            child,
            recording: recording.clone(),
        };
        recorder.wait_for_start()
    }

    fn wait_for_start(mut self) -> Result<RecorderProcess> {
        let mut watch = ProgressWatch::default();
        while self.stage() == Stage::Starting && self.child.try_wait()?.is_none() {
            watch.look(self.recording.header());
            if let Some(reason) = self.reason_to_give_up_start(watch.watched()) {
                self.child.kill()?;
                bail!("{reason}, so the program was not run");
            }
            self.wait_while_in(Stage::Starting);
        }
        match self.stage() {
            Stage::Starting => {
                self.repeat_its_log();
                bail!("the recorder died as it started; run `memprof doctor`")
            }
            // A recorder that cannot start sets this stage, and leaves its reason as the message.
            Stage::LifetimesOnly => {
                self.repeat_its_log();
                bail!(self.recording.header().message())
            }
            _ => Ok(self),
        }
    }

    fn reason_to_give_up_start(&self, waited: Duration) -> Option<&'static str> {
        if is_asked_to_end() {
            Some("a signal came while the recorder was starting")
        } else if waited >= LONGEST_STOP_AT_START && procfs::is_stopped(self.pid()) {
            Some("the recorder was stopped as it started")
        } else if waited >= LONGEST_START {
            Some("the recorder has not started within a minute")
        } else {
            None
        }
    }

    fn pid(&self) -> Pid {
        Pid(self.child.id())
    }

    /// Copies the recorder's log into ours, since a recording that never began is not kept.
    fn repeat_its_log(&self) {
        match std::fs::read_to_string(self.recording.folder().file(RECORDER_LOG)) {
            Ok(text) => {
                for line in text.lines() {
                    log::info!("the recorder logged: {line}");
                }
            }
            Err(error) => log::info!("the recorder left no log: {error}"),
        }
    }

    /// Waits for the recorder to close the recording. Call this once the program has ended.
    /// If it takes long, `tell_progress` is given words for the user now and then.
    pub fn wait_for_end(mut self, tell_progress: impl Fn(String)) -> RecordingEnd {
        // The request wakes the recorder, which then looks whether the program is still there.
        let ticket = self.recording.request_flush();

        let mut watch = ProgressWatch::default();
        loop {
            // This comes before the stage is read, because a recorder exits after its last stage.
            let has_exited = !matches!(self.child.try_wait(), Ok(None));
            let stage = self.stage();

            // Either is a last stage. They differ in whether the recording keeps its raw files.
            let is_last = |stage| matches!(stage, Stage::Finished | Stage::Folded);
            let is_last_stage = is_last(stage);
            // Closing may replace the log's file.
            if self.recording.shared_log().is_deleted() && !is_last(self.stage()) {
                return RecordingEnd::Deleted;
            }
            // The recorder deletes files after that, which would trip a script that copies them.
            if is_last_stage && (has_exited || !self.recording.folder().recorder_is_running()) {
                return RecordingEnd::Closed;
            }
            if has_exited {
                return RecordingEnd::RecorderDied;
            }

            let header = self.recording.header();
            if let Some(standstill) = watch.look(header) {
                return RecordingEnd::LeftToRecorder(self.pid(), standstill);
            }
            let has_looked = header.get(HeaderField::FlushesDone) >= ticket;
            if has_looked && self.stage() == Stage::Recording && watch.watched() > DESCENDANT_WAIT {
                return RecordingEnd::StillRecording;
            }
            if stage != Stage::Recording
                && let Some(notice) = watch.notice(header)
            {
                tell_progress(notice);
            }
            self.wait_while_in(stage);
        }
    }

    fn stage(&self) -> Stage {
        self.recording.header().stage()
    }

    fn wait_while_in(&self, stage: Stage) {
        let shared_log = self.recording.shared_log();
        shared_log.wait(HeaderField::Stage, stage as u64, STAGE_POLL);
    }
}
