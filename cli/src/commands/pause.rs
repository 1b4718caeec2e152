//! `memprof pause` and `resume`: switch the sampling of a program that has the library.

use crate::attach;
use anyhow::{Context, Result, ensure};
use memprof_sampler::sys::SharedLog;
use memprof_trace::Pid;
use memprof_trace::folder::Folder;
use memprof_trace::log::header::HeaderField;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const ANSWER_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Arguments {
    /// Any process of the program
    #[arg(short, long)]
    pid: Option<u32>,
    /// Or its recording
    #[arg(value_name = "DIR")]
    recording: Option<PathBuf>,
}

pub fn run(arguments: Arguments, is_paused: bool) -> Result<()> {
    let folder = match arguments.pid {
        Some(pid) => attach::recording_of(Pid(pid)).with_context(|| {
            format!("no recording of process {pid} is open to you; start it with `memprof record --paused`")
        })?,
        None => Folder::open(&arguments.recording.unwrap_or_default())?,
    };
    ensure!(
        folder.recorder_is_running(),
        "{} has ended, so there is nothing to switch",
        folder.path().display()
    );
    set(&folder, is_paused)
}

pub fn is_paused(folder: &Folder) -> Result<bool> {
    Ok(SharedLog::open(folder)?.header().get(HeaderField::Paused) != 0)
}

/// Returns once the recorder has followed.
fn set(folder: &Folder, is_paused: bool) -> Result<()> {
    let (log, start) = (SharedLog::open(folder)?, Instant::now());
    log.header().set(HeaderField::Paused, is_paused.into());
    let ticket = log.header().increment(HeaderField::FlushesWanted);
    log.wake(HeaderField::FlushesWanted);
    while let Some(done) = Some(log.header().get(HeaderField::FlushesDone))
        .filter(|&done| done < ticket && folder.recorder_is_running())
    {
        ensure!(
            start.elapsed() < ANSWER_LIMIT,
            "the recorder of {} does not answer; see whether it has been stopped",
            folder.path().display()
        );
        log.wait(HeaderField::FlushesDone, done, Duration::from_millis(50));
    }
    Ok(())
}

pub fn resume_for(folder: &Folder, duration: Option<Duration>) -> Result<()> {
    set(folder, false)?;
    let should_stop = attach::stopwatch(duration);
    while !should_stop() && folder.recorder_is_running() {
        std::thread::sleep(Duration::from_millis(10));
    }
    set(folder, true)
}
