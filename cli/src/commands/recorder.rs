//! `memprof recorder` is the hidden command that records one program from a process of its own.
//!
//! `memprof record` starts it through [`start`], and so does the library when it is preloaded by
//! hand. Its settings come from the environment. `record` has already read the placement plan,
//! perhaps from a pipe, and hands it over on standard input; the library leaves the recorder to
//! read the file that `MEMPROF_PLAN` names.

use crate::plans;
use crate::sampling::SamplingFlags;
use anyhow::{Context, Result};
use memprof_plan::{AppliedPlan, CheckedPlan};
use memprof_recorder::{Launcher, LiveRecording, ProgramSetup, RecorderProcess};
use memprof_trace::Pid;
use memprof_trace::folder::{Folder, PLAN};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The arguments of `memprof recorder`.
#[derive(clap::Args)]
pub struct RecorderArguments {
    // This is the absolute path of the recording, which the launcher has made.
    folder: PathBuf,
    // This is the program's first process.
    pid: u32,
    /// The process has yet to exec, and any problem is an error
    #[arg(long)]
    before_exec: bool,
}

/// Starts a recorder for process `pid`, which has yet to exec, and returns once it is recording.
///
/// The recording must have been opened by its absolute path.
pub fn start(
    recording: &LiveRecording,
    pid: Pid,
    sampling: &SamplingFlags,
    plan: Option<&CheckedPlan>,
) -> Result<RecorderProcess> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg("recorder")
        .arg(recording.folder().path())
        .arg(pid.to_string())
        .arg("--before-exec")
        .env_remove("LD_PRELOAD");
    sampling.pass_to(&mut command);

    let input = postcard::to_stdvec(&plan)?;
    RecorderProcess::start(&mut command, input, recording)
}

/// Records the program until it has ended.
pub fn run(arguments: &RecorderArguments) -> Result<()> {
    let launcher = if arguments.before_exec {
        Launcher::RecordCommand
    } else {
        Launcher::Library
    };
    let pid = Pid(arguments.pid);
    memprof_recorder::record_program(&arguments.folder, pid, launcher, |folder| {
        configure(folder, launcher)
    })
}

fn configure(folder: &Folder, launcher: Launcher) -> ProgramSetup {
    let mut problems = Vec::new();
    let sampling = SamplingFlags::from_environment(&mut problems);
    let plan = apply_plan(folder, launcher).unwrap_or_else(|error| {
        problems.push(format!("no plan is applied: {error:#}"));
        None
    });

    ProgramSetup {
        settings: sampling.recorder_settings(),
        problems,
        closing_warnings: Box::new(move || plan.as_ref().map_or(Vec::new(), plans::warnings)),
    }
}

/// Compiles the plan, if there is one, into the recording, where the library looks for it.
fn apply_plan(folder: &Folder, launcher: Launcher) -> Result<Option<AppliedPlan>> {
    let plan = match launcher {
        Launcher::RecordCommand => {
            plan_from_stdin().context("cannot take it over from `record`")?
        }
        Launcher::Library => plan_from_environment()?,
    };
    let Some(plan) = plan else {
        return Ok(None);
    };
    log::info!("applying the plan {}", plan.file_name);
    Ok(Some(plans::compile_to(plan, &folder.file(PLAN))?))
}

fn plan_from_stdin() -> Result<Option<CheckedPlan>> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    Ok(postcard::from_bytes(&input)?)
}

fn plan_from_environment() -> Result<Option<CheckedPlan>> {
    match std::env::var_os(memprof_settings::PLAN) {
        Some(path) if !path.is_empty() => Ok(Some(plans::read(Path::new(&path))?)),
        _ => Ok(None),
    }
}
