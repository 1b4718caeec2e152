//! Finds the recordings that a command should read, and waits until they are ready.
//!
//! A recording is a folder. The recorder, a process beside the program, goes on writing to it for a
//! moment after the program has ended. An MPI job leaves one recording for each of its ranks.

use anyhow::{Context, Result, bail};
use memprof_profile::read_setup;
use memprof_recorder::ProgressWatch;
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::log::header::{HeaderCopy, HeaderField, Stage};
use memprof_trace::sample::Setup;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Where a launcher does not name its job, ranks that started this far apart are of different jobs.
const LAUNCH_SPREAD: Duration = Duration::from_secs(60);

/// A path with one of these endings was probably meant for `-o`.
const OUTPUT_ENDINGS: [&str; 5] = ["html", "json", "csv", "toml", "gz"];

/// A recorder gets this long to notice that its program has ended.
const TIME_TO_NOTICE: Duration = Duration::from_secs(3);
/// A recorder whose last heartbeat is this old has been stopped, and may never finish.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A recording in the current folder. They sort from the oldest to the newest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DatedRecording {
    started: SystemTime,
    path: PathBuf,
}

/// Returns the newest recording in the current folder, with the other ranks of its job in order.
pub fn newest_recordings() -> Result<Vec<PathBuf>> {
    let all = list_recordings()?;
    let Some(newest) = all.last() else {
        bail!(
            "there is no recording in this folder; name one, or make one with \
             `memprof record -- ./app`"
        );
    };
    let Some(newest_setup) = setup_of_rank(&newest.path) else {
        return Ok(vec![newest.path.clone()]);
    };

    let mut by_rank = BTreeMap::new();
    for recording in &all {
        let gap = newest.started.duration_since(recording.started);
        let started_together = gap.is_ok_and(|gap| gap < LAUNCH_SPREAD);
        if newest_setup.job.is_none() && !started_together {
            continue;
        }
        if let Some(setup) = setup_of_rank(&recording.path)
            && setup.job == newest_setup.job
            && setup.job_size == newest_setup.job_size
        {
            // Of two with one rank, the later stays.
            by_rank.insert(setup.rank, recording.path.clone());
        }
    }
    Ok(by_rank.into_values().collect())
}

/// Returns the recordings in the current folder, the oldest first.
fn list_recordings() -> Result<Vec<DatedRecording>> {
    let entries = fs::read_dir(".").context("cannot list the current folder")?;
    let mut recordings = Vec::new();
    // An entry that cannot be examined is no recording that could be read.
    for entry in entries.flatten() {
        let path = PathBuf::from(entry.file_name());
        if let Ok(started) = start_time(&path) {
            recordings.push(DatedRecording { started, path });
        }
    }
    recordings.sort();
    Ok(recordings)
}

/// Returns when a recording's first file was made. It fails for whatever is not a recording.
fn start_time(path: &Path) -> std::io::Result<SystemTime> {
    let metadata = fs::metadata(path.join(LIFETIMES))?;
    // Some file systems do not keep the time of creation.
    metadata.created().or_else(|_| metadata.modified())
}

/// Returns how a recording was made, if it is known to be one rank of an MPI job.
fn setup_of_rank(path: &Path) -> Option<Setup> {
    // If a recording that cannot be opened is chosen, loading it says why.
    let folder = Folder::open(path).ok()?;
    read_setup(&folder).filter(|setup| setup.rank.is_some())
}

/// Opens a recording that was named on the command line.
pub fn open(path: &Path) -> Result<Folder> {
    let ending = path.extension().unwrap_or_default();
    let is_like_an_output = OUTPUT_ENDINGS.iter().any(|&known| ending == known);
    match Folder::open(path) {
        Ok(folder) => Ok(folder),
        Err(error) if is_like_an_output => {
            bail!("{error}; to write there, pass -o {}", path.display())
        }
        Err(error) => Err(error.into()),
    }
}

/// Waits for the recorders of some recordings, and adds those that were made inside them.
pub fn with_inner_recordings(named: Vec<Folder>) -> Vec<Folder> {
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    for folder in named {
        wait_for_recorder(&folder);
        let inner = with_inner_recordings(folder.inner_recordings());
        for folder in [folder].into_iter().chain(inner) {
            // An inner one may have been named too.
            if seen.insert(folder.path().canonicalize().ok()) {
                all.push(folder);
            }
        }
    }
    all
}

/// Waits for a recorder whose program has ended. The recording of a program that is still running
/// is read as it stands.
pub fn wait_for_recorder(folder: &Folder) {
    let mut watch = ProgressWatch::default();
    while folder.recorder_is_running() && is_about_to_finish(folder, &mut watch) {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Tells whether a live recorder is closing its recording, or is about to notice that it should.
/// The header of the log has its stage, and the time of its latest sign of life.
fn is_about_to_finish(folder: &Folder, watch: &mut ProgressWatch) -> bool {
    // Loading the recording says what is wrong with a header that cannot be read.
    let Ok(header) = HeaderCopy::open(&folder.log_path()) else {
        return false;
    };
    let header = header.view();

    let now_ns = memprof_sampler::sys::now().0;
    let silence_ns = now_ns.saturating_sub(header.get(HeaderField::Heartbeat));
    if Duration::from_nanos(silence_ns) >= LONGEST_SILENCE || watch.look(header).is_some() {
        return false;
    }

    match header.stage() {
        Stage::Starting | Stage::Recording => {
            !folder.program_is_running() && watch.watched() < TIME_TO_NOTICE
        }
        Stage::LifetimesOnly | Stage::Finishing | Stage::Finished | Stage::Folded => true,
    }
}
