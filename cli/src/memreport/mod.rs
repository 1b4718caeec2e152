//! The `memreport` command, which loads some recordings, analyses them and writes one report.

mod arguments;
mod filters;
mod recordings;
mod writing;

pub use arguments::MemreportArguments;
pub use recordings::{newest_recordings, wait_for_recorder};

use crate::output::say;
use anyhow::{Error, Result};
use arguments::ReportFormat;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use indicatif::{ProgressBar, ProgressFinish};
use memprof_profile::{LoadOptions, Profile};
use memprof_report::plan::Tiering;
use memprof_report::{Diff, Prediction, Report};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// The exit status when a share is above the limit that `--fail-above` set.
const GATE_FAILED: u8 = 3;
const SPINNER_TICK: Duration = Duration::from_millis(100);

/// Runs `memreport` with this process's arguments, and returns its exit status.
pub fn main() -> ExitCode {
    let arguments = MemreportArguments::parse();
    if let Some(mistake) = arguments.mistake() {
        let mut command = MemreportArguments::command();
        command.error(ErrorKind::ValueValidation, mistake).exit();
    }

    match run(&arguments) {
        Ok(status) => status,
        Err(error) => {
            say("memreport", format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &MemreportArguments) -> Result<ExitCode> {
    let paths = if arguments.recordings.is_empty() {
        newest_recordings()?
    } else {
        arguments.recordings.clone()
    };
    let options = arguments.options();
    let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(SPINNER_TICK);

    let profile = load(&paths, &options, &progress)?;
    let earlier_profile = if arguments.diff.is_empty() {
        None
    } else {
        Some(load(&arguments.diff, &options, &progress)?)
    };

    progress.set_message("looking for patterns");
    let prediction = prediction(arguments);
    let mut report = Report::new(&profile, &options.filter, prediction);
    report.object_limit = arguments.limit;
    report.arguments = arguments.shaping_arguments();
    if let Some(earlier_profile) = earlier_profile {
        let earlier = Report::new(&earlier_profile, &options.filter, prediction);
        report.diff = Some(Diff::new(&earlier, &report));
    }
    if let Some(capacities) = &arguments.fast_capacity {
        report.tiering = Some(Tiering::new(&report, capacities).map_err(Error::msg)?);
    }
    progress.finish_and_clear();

    writing::write(arguments, &report)?;
    check_gates(arguments, &report)
}

/// Reads some recordings into one profile, once their recorders have finished with them.
fn load(paths: &[PathBuf], options: &LoadOptions, progress: &ProgressBar) -> Result<Profile> {
    let mut folders = Vec::new();
    for path in paths {
        folders.push(recordings::open(path)?);
    }

    progress.set_message("waiting for the recorder");
    let folders = recordings::with_inner_recordings(folders);

    progress.set_message("reading the recording");
    Ok(Profile::load(&folders, options)?)
}

/// Decides whether to predict how the run would go on several nodes. Unless that was asked for, it
/// is done only for a run on one node, in a format that people read, and never in a diff.
fn prediction(arguments: &MemreportArguments) -> Prediction {
    if let Some(asked_for) = arguments.prediction() {
        return asked_for;
    }
    let is_for_people = matches!(
        arguments.format(),
        ReportFormat::Summary | ReportFormat::Story(_) | ReportFormat::Html
    );
    if is_for_people && arguments.diff.is_empty() {
        Prediction::IfOneNode
    } else {
        Prediction::Off
    }
}

/// Says how the run stands against each limit of `--fail-above`, and returns the exit status.
fn check_gates(arguments: &MemreportArguments, report: &Report) -> Result<ExitCode> {
    // The limits apply to the measured shares, unless the user asked for a prediction.
    let judges_prediction = matches!(arguments.prediction(), Some(Prediction::For(_)));
    let mut status = ExitCode::SUCCESS;
    for gate in &arguments.fail_above {
        let answer = gate.check(report, judges_prediction).map_err(Error::msg)?;
        say("memreport", answer.text);
        if answer.is_exceeded {
            status = ExitCode::from(GATE_FAILED);
        }
    }
    Ok(status)
}
