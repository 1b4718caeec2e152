//! Which recordings to read, and when.

use anyhow::{Context, Result};
use memprof_profile::read_setup;
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::log::header::{HeaderCopy, HeaderField, Stage};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Where a launcher does not name its job, ranks that started further apart than this are of different ones.
const LAUNCH_SPREAD: Duration = Duration::from_secs(60);

/// The newest in the current folder, with the other ranks of its job.
pub fn newest_recordings() -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(".")
        .context("cannot list the current folder")?
        .flatten();
    let started = |path: &Path| {
        let metadata = std::fs::metadata(path.join(LIFETIMES)).ok()?;
        metadata.created().or_else(|_| metadata.modified()).ok()
    };
    let mut all: Vec<_> = entries
        .filter_map(|entry| Some((started(&entry.path())?, PathBuf::from(entry.file_name()))))
        .collect();
    all.sort();
    let (latest, newest) = all
        .last()
        .context("there is no recording in this folder; name one, or make one with `memprof record -- ./app`")?;
    let setup =
        |path: &Path| read_setup(&Folder::open(path).ok()?).filter(|setup| setup.rank.is_some());
    let Some(job) = setup(newest) else {
        return Ok(vec![newest.clone()]);
    };
    let rank = |(time, path): &(_, PathBuf)| {
        let is_close = job.job.is_some()
            || latest
                .duration_since(*time)
                .is_ok_and(|gap| gap < LAUNCH_SPREAD);
        let own = setup(path)
            .filter(|own| is_close && (&own.job, own.job_size) == (&job.job, job.job_size))?;
        Some((own.rank, path.clone()))
    };
    // Of two with one rank, the later stays.
    Ok(all
        .iter()
        .filter_map(rank)
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect())
}

pub fn open(path: &Path) -> Result<Folder> {
    let is_like_an_output = path.extension().is_some_and(|ending| {
        ["html", "json", "csv", "toml", "gz"]
            .iter()
            .any(|known| ending == *known)
    });
    Folder::open(path).map_err(|error| {
        if is_like_an_output {
            anyhow::anyhow!("{error}; to write there, pass -o {}", path.display())
        } else {
            error.into()
        }
    })
}

/// Waits for a recorder whose program has ended. One whose program is still running is read as it stands.
pub fn wait_for_recorder(folder: &Folder) {
    const TIME_TO_NOTICE: Duration = Duration::from_secs(3);
    const STOPPED_NS: u64 = 5_000_000_000;
    let started = Instant::now();
    let is_worth_waiting = || {
        let header = HeaderCopy::open(&folder.file(LIFETIMES)).ok()?;
        let is_alive = memprof_sampler::sys::now()
            .0
            .saturating_sub(header.view().get(HeaderField::Heartbeat))
            < STOPPED_NS;
        let is_finishing = !matches!(header.view().stage(), Stage::Starting | Stage::Recording);
        Some(
            is_alive
                && (is_finishing
                    || !folder.program_is_running() && started.elapsed() < TIME_TO_NOTICE),
        )
    };
    while folder.recorder_is_running() && is_worth_waiting() == Some(true) {
        std::thread::sleep(Duration::from_millis(5));
    }
}
