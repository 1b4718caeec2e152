//! `memprof recorder` is the hidden command that records one program from a process of its own.
//!
//! `memprof record` starts it through [`start`], and so does the library when it is preloaded by
//! hand. Its settings come from the environment. `record` has already read the placement plan,
//! perhaps from a pipe, and hands it over on standard input; the library leaves the recorder to
//! read the file that `MEMPROF_PLAN` names. A recording inside another has that one's settings.

use crate::plans;
use crate::sampling::SamplingFlags;
use anyhow::{Context, Result};
use memprof_plan::CheckedPlan;
use memprof_recorder::{Launcher, LiveRecording, ProgramSetup, RecorderProcess};
use memprof_sampler::sys::create_private;
use memprof_trace::Pid;
use memprof_trace::folder::{Folder, SETTINGS};
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};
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

/// What a recorder has been asked to do.
#[derive(Serialize, Deserialize)]
struct Orders {
    sampling: SamplingFlags,
    plan: Option<CheckedPlan>,
}

fn configure(folder: &Folder, launcher: Launcher) -> ProgramSetup {
    let mut problems = Vec::new();
    let orders = orders_of_outer_recording(folder, launcher)
        .unwrap_or_else(|| own_orders(launcher, &mut problems));
    if let Err(error) = pass_on(&orders, folder) {
        log::warn!("recordings inside this one will go by their own variables: {error:#}");
    }

    let mut applied = None;
    if let Some(plan) = orders.plan {
        log::info!("applying the plan {}", plan.file_name);
        // The library looks for it there.
        match plans::compile_to(plan, &folder.plan_path()) {
            Ok(compiled) => applied = Some(compiled),
            Err(error) => problems.push(no_plan(error)),
        }
    }

    let folder = folder.clone();
    ProgramSetup {
        settings: orders.sampling.recorder_settings(),
        problems,
        closing_warnings: Box::new(move || match applied {
            // Each recording inside this one tells how the plan went there.
            Some(plan) if folder.inner_recordings().is_empty() => plans::warnings(&plan),
            _ => Vec::new(),
        }),
    }
}

fn no_plan(error: anyhow::Error) -> String {
    format!("no plan is applied: {error:#}")
}

fn own_orders(launcher: Launcher, problems: &mut Vec<String>) -> Orders {
    let sampling = SamplingFlags::from_environment(problems);
    let plan = match launcher {
        Launcher::RecordCommand => plan_from_stdin().context("cannot take it over from `record`"),
        Launcher::Library => plan_from_environment(),
    };
    let plan = plan.unwrap_or_else(|error| {
        problems.push(no_plan(error));
        None
    });
    Orders { sampling, plan }
}

/// Returns the orders of the recording inside which the library has made `folder`, if it has.
fn orders_of_outer_recording(folder: &Folder, launcher: Launcher) -> Option<Orders> {
    let outer = PathBuf::from(std::env::var_os(memprof_settings::RECORDING)?);
    if launcher != Launcher::Library || folder.path().parent() != Some(&outer) {
        return None;
    }
    postcard::from_bytes(&std::fs::read(outer.join(SETTINGS)).ok()?).ok()
}

fn pass_on(orders: &Orders, folder: &Folder) -> Result<()> {
    let bytes = postcard::to_stdvec(orders)?;
    Ok(create_private(&folder.file(SETTINGS))?.write_all(&bytes)?)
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
