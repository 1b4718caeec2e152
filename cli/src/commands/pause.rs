//! `memprof pause` and `memprof resume` switch the sampling of a program that is being recorded.

use crate::attach;
use anyhow::{Context, Result, ensure};
use memprof_recorder::{LiveRecording, SamplingState};
use memprof_trace::Pid;
use memprof_trace::folder::Folder;
use std::path::PathBuf;

/// The arguments of `memprof pause` and `memprof resume`. Exactly one of them is given.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct PauseArguments {
    /// Any process of the program
    #[arg(short, long)]
    pid: Option<u32>,

    /// Or its recording
    #[arg(value_name = "DIR")]
    recording: Option<PathBuf>,
}

/// Puts the program's sampling into `state`, and returns once its recorder has followed.
pub fn run(arguments: PauseArguments, state: SamplingState) -> Result<()> {
    let folder = match arguments.pid {
        Some(pid) => attach::recording_of(Pid(pid)).with_context(|| {
            format!(
                "no recording of process {pid} is open to you; \
                 start it with `memprof record --paused`"
            )
        })?,
        None => Folder::open(&arguments.recording.unwrap_or_default())?,
    };
    ensure!(
        folder.recorder_is_running(),
        "{} has ended, so there is nothing to switch",
        folder.path().display()
    );
    LiveRecording::open(&folder)?.switch_sampling(state)
}
