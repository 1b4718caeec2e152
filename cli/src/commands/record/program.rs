//! `memprof record -- PROGRAM` starts a recorder, then the program, and stays out of the way.
//!
//! The recorder is a process of its own. The program runs with the library preloaded, and finds the
//! recording through an environment variable.

use super::arguments::{RecordArguments, tell_recorders_message};
use crate::commands::launch::{HeldProgram, LaunchError};
use crate::commands::recorder;
use crate::output::tell;
use crate::{library, plans, recording};
use anyhow::Result;
use memprof_plan::{AppliedPlan, CheckedPlan};
use memprof_recorder::{LiveRecording, RecordingEnd, Standstill};
use memprof_settings as variables;
use memprof_trace::folder::Folder;
use std::path::Path;
use std::process::ExitStatus;

/// Records the program, and returns how it ended. If it never runs, no recording is left.
pub(super) fn record(arguments: &RecordArguments) -> Result<ExitStatus, LaunchError> {
    let plan = arguments.plan.as_deref().map(plans::read).transpose()?;
    let library = library::path()?;
    let program = HeldProgram::fork(&arguments.command)?;

    let file_name = Path::new(&arguments.command[0])
        .file_name()
        .unwrap_or_default();
    let name = arguments.folder_name(&file_name.to_string_lossy(), program.pid());
    let recording = create_recording(&name, arguments.min_size)?;

    let recorder = recorder::start(
        &recording,
        program.pid(),
        &arguments.sampling,
        plan.as_ref(),
    )
    .inspect_err(|_| recording.discard())?;
    let applied = plan.and_then(|plan| open_compiled(plan, recording.folder()));

    let environment = [(variables::RECORDING, recording.folder().path().as_os_str())];
    let status = program
        .run_with_library(&library, &environment)
        .inspect_err(|_| recording.discard())?;

    // Each recording inside this one tells how the plan went there.
    if let Some(applied) = &applied
        && recording.folder().inner_recordings().is_empty()
    {
        plans::report(applied, arguments.quiet);
    }
    let end = recorder.wait_for_end(|notice| arguments.tell_progress(notice));
    tell_end(arguments, &name, &recording, end);
    Ok(status)
}

/// Makes the recording and opens it by its absolute path, since the program may change its folder.
fn create_recording(name: &Path, min_size: u64) -> Result<LiveRecording> {
    recording::create(name, min_size)?;
    LiveRecording::open(&Folder::open(&std::fs::canonicalize(name)?)?)
}

/// Opens the file into which the recorder has compiled the plan. That must happen before the
/// program runs, because the recorder deletes the file when it is done.
fn open_compiled(plan: CheckedPlan, folder: &Folder) -> Option<AppliedPlan> {
    match AppliedPlan::open(plan, &folder.plan_path()) {
        Ok(applied) => Some(applied),
        Err(error) => {
            tell(format!(
                "cannot open the compiled plan, so its outcome is not told: {error}"
            ));
            None
        }
    }
}

fn tell_end(
    arguments: &RecordArguments,
    folder: &Path,
    recording: &LiveRecording,
    end: RecordingEnd,
) {
    let name = folder.display();
    let words = match end {
        RecordingEnd::Closed => {
            arguments.tell_recorded(folder, recording);
            return;
        }
        RecordingEnd::Deleted => {
            tell(format!(
                "{name} was deleted during the run, so there is no recording"
            ));
            return;
        }
        RecordingEnd::RecorderDied => format!(
            "the recorder died, so {name} is incomplete; `memreport {name}` reads what there is"
        ),
        RecordingEnd::LeftToRecorder(pid, Standstill::Stopped) => format!(
            "the recorder has been stopped, so {name} is incomplete; `kill -CONT {pid}` lets it finish"
        ),
        RecordingEnd::LeftToRecorder(pid, Standstill::Stuck) => format!(
            "the recorder, process {pid}, has got no further for a minute, and is left to finish; \
             `memreport {name}` reads what there is"
        ),
        RecordingEnd::StillRecording => format!(
            "processes that the program started are still running, and go on recording into {name}"
        ),
    };
    tell_recorders_message(recording);
    // The recorder counts these only as it closes the recording.
    if let Some(lost) = recording.header().lost_events() {
        tell(format!("the recording is incomplete: {lost}"));
    }
    tell(words);
}
