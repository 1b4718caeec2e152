//! The life of a recorder that runs in a process of its own, beside one program.
//!
//! Whoever launched it has made the recording, and waits for the stage in the recording's header to
//! leave `Starting`. The recorder has no terminal, so it leaves anything that the user should hear
//! as a message in that header. It ends when the program and all its descendants have.

use crate::logging;
use crate::recording::LiveRecording;
use crate::threads::{ClosingWarnings, Recorder, RecorderSettings};
use anyhow::{Result, bail};
use memprof_sampler::sources::SourceOptions;
use memprof_sampler::{Sampler, Scope, procfs, sys};
use memprof_trace::folder::Folder;
use memprof_trace::log::header::{HeaderField, Stage};
use memprof_trace::{Pid, Time};
use std::path::Path;

/// The longest that it takes from an exec to the library's start in the new program.
const EXEC_GRACE_NS: u64 = 500_000_000;

/// Who launched a recorder, which decides what becomes of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// `memprof record` did, and holds the program back before its exec. Any problem is an error.
    RecordCommand,
    /// `libmemprof.so` did, from inside the program. That runs on whatever happens, so a problem is
    /// a warning, and the recorder does the best that it can.
    Library,
}

/// What the user has asked of a program's recorder.
pub struct ProgramSetup {
    /// How to sample, and whether to fold.
    pub settings: RecorderSettings,
    /// A sentence for each thing that was asked for and cannot be had, such as a bad setting.
    pub problems: Vec<String>,
    /// The function that gives the warnings to add to the recording once the program has ended.
    pub closing_warnings: ClosingWarnings,
}

/// Records process `pid` and its descendants into the recording at `path`, until they have ended.
///
/// `configure` is called once, when this process is ready to write into the recording's folder.
pub fn record_program(
    path: &Path,
    pid: Pid,
    launcher: Launcher,
    configure: impl FnOnce(&Folder) -> ProgramSetup,
) -> Result<()> {
    sys::process::prepare_to_record();
    sys::process::outlast_the_program();
    let folder = Folder::open(path)?;
    logging::start_recorder_log(&folder);
    log::info!("recording process {pid}; launcher: {launcher:?}");

    let recording = LiveRecording::open(&folder)
        .inspect_err(|error| log::error!("cannot open the recording: {error:#}"))?;
    let recorder = match start(&recording, pid, launcher, configure(&folder)) {
        Ok(recorder) => recorder,
        Err(error) => {
            give_up(&recording, launcher, &error);
            return Err(error);
        }
    };
    release_launcher(&recording, Stage::Recording);

    // Staying would keep the program's file system from being unmounted.
    if let Err(error) = std::env::set_current_dir("/") {
        log::warn!("cannot leave the program's working folder: {error}");
    }
    recorder.record(&|sampler| finish_if_ended(&recording, sampler, pid));
    Ok(())
}

fn start(
    recording: &LiveRecording,
    pid: Pid,
    launcher: Launcher,
    setup: ProgramSetup,
) -> Result<Recorder> {
    let ProgramSetup {
        settings,
        mut problems,
        closing_warnings,
    } = setup;
    let is_strict = launcher == Launcher::RecordCommand;
    if is_strict && !problems.is_empty() {
        bail!(problems.join("; "));
    }

    let scope = Scope::Program {
        pid,
        from_exec: launcher == Launcher::RecordCommand,
    };
    let open = |options: &SourceOptions| {
        Sampler::start(Some(recording.shared_log().clone()), options, &scope)
    };
    let mut recorder = Recorder::start(recording, &settings, || match open(&settings.sources) {
        Err(reason) if !is_strict => {
            problems.push(format!("{reason}; using the best source that opens"));
            open(&SourceOptions {
                source: None,
                ..settings.sources.clone()
            })
        }
        opened => opened,
    })?;

    recording
        .header()
        .set_message(problems.join("; ").as_bytes());
    recorder.add_warnings(problems, closing_warnings);
    Ok(recorder)
}

/// Tells the launcher why there will be no recorder.
fn give_up(recording: &LiveRecording, launcher: Launcher, error: &anyhow::Error) {
    log::error!("cannot start: {error:#}");
    let message = match launcher {
        Launcher::RecordCommand => format!("{error:#}"),
        Launcher::Library => format!("recording lifetimes only, with no accesses: {error:#}"),
    };
    recording.header().set_message(message.as_bytes());
    // The program must not go on sampling itself for nobody. A period of 0 turns that off.
    recording.header().set(HeaderField::SignalPeriod, 0);
    release_launcher(recording, Stage::LifetimesOnly);
}

/// Ends the launcher's wait for the first stage.
fn release_launcher(recording: &LiveRecording, stage: Stage) {
    recording.header().set(HeaderField::Heartbeat, sys::now().0);
    recording.enter_stage(stage);
    recording.shared_log().wake(HeaderField::Stage);
}

/// Moves the recording to `Finishing` and returns true, if `root` and all its descendants are gone.
fn finish_if_ended(recording: &LiveRecording, sampler: &Sampler, root: Pid) -> bool {
    // Its launcher may kill the recorder as soon as it has gone, so it waits for the end.
    if let leaving @ 1.. = recording.header().get(HeaderField::Leaving) {
        if !sampler.has_processes_besides(Pid(leaving as u32)) {
            recording.header().set_stage(Stage::Finishing);
            return true;
        }
        recording.release_leaving_process();
    }

    // A recorded process shows that it lives by a lock on the shared log, which `is_in_use` tests.
    // It holds none during an exec, so only a sampler that follows every task sees it then.
    let may_miss_a_process = !sampler.follows_every_task() && is_mid_exec(recording);
    if may_miss_a_process || !sampler.all_tasks_have_ended() {
        return false;
    }
    if recording.shared_log().is_in_use() || !procfs::is_gone(root) {
        return false;
    }

    // A process that joins takes its lock and then reads the stage. This does the two in the
    // opposite order, so one of us sees the other.
    recording.header().set_stage(Stage::Finishing);
    if recording.shared_log().is_in_use() {
        recording.header().set_stage(Stage::Recording);
        log::debug!("another process joined just as the program ended");
        return false;
    }
    true
}

/// Returns whether a process has lately begun an exec, and the library has yet to start in it.
fn is_mid_exec(recording: &LiveRecording) -> bool {
    let header = recording.header();
    header.get(HeaderField::ExecsPending) > 0
        && sys::now().since(Time(header.get(HeaderField::LatestExec))) < EXEC_GRACE_NS
}
