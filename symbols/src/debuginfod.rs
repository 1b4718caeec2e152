//! Downloads debug information from the servers that `DEBUGINFOD_URLS` lists.
//!
//! Nothing is asked of any server unless that variable is set. Files go to the cache that gdb and
//! perf use too, so each is downloaded once.

use crate::files;
use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// All of one report's downloads get this long, unless a variable says otherwise.
const USUAL_TIME_LIMIT: Duration = Duration::from_secs(20);
/// After every server has said that it lacks a file, none is asked again for this long.
const MISS_LIFETIME: Duration = Duration::from_secs(600);

/// What a server has of one build.
#[derive(Clone, Copy)]
pub enum Artifact {
    DebugInformation,
    Executable,
}

impl Artifact {
    fn name(self) -> &'static str {
        match self {
            Artifact::DebugInformation => "debuginfo",
            Artifact::Executable => "executable",
        }
    }
}

/// Why a file that a server may have was not downloaded.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("the {0} s for downloads ran out; DEBUGINFOD_MAXTIME gives more seconds")]
    OutOfTime(u64),
    #[error("a server in DEBUGINFOD_URLS failed ({0})")]
    Server(ureq::Error),
    #[error("a server in DEBUGINFOD_URLS sent a file that is not of this build")]
    WrongFile,
    #[error("it could not be saved ({0}); DEBUGINFOD_CACHE_PATH chooses another folder")]
    Cache(#[from] io::Error),
}

fn servers() -> Vec<String> {
    let listed = env::var("DEBUGINFOD_URLS").unwrap_or_default();
    // Fedora's list also has words such as `ima:enforcing`, which are no servers.
    let servers = listed
        .split_whitespace()
        .filter(|word| word.contains("://"));
    servers
        .map(|url| url.trim_end_matches('/').to_owned())
        .collect()
}

/// Returns where a file is once it has been downloaded, or `None` if no server is to be used.
pub fn cached_path(build_id: &[u8], artifact: Artifact) -> Option<PathBuf> {
    if build_id.is_empty() || servers().is_empty() {
        return None;
    }
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let cache = variable("DEBUGINFOD_CACHE_PATH").or_else(|| {
        let all_caches = variable("XDG_CACHE_HOME").or(Some(env::home_dir()?.join(".cache")));
        Some(all_caches?.join("debuginfod_client"))
    })?;
    Some(
        cache
            .join(files::hexadecimal(build_id))
            .join(artifact.name()),
    )
}

fn time_limit() -> Duration {
    let seconds = |name| {
        env::var(name)
            .ok()?
            .parse()
            .ok()
            .filter(|&seconds| seconds > 0)
    };
    let given: Option<u32> = seconds("DEBUGINFOD_MAXTIME").or(seconds("DEBUGINFOD_TIMEOUT"));
    given.map_or(USUAL_TIME_LIMIT, |seconds| {
        Duration::from_secs(seconds.into())
    })
}

/// Puts a file in the cache, if it is not there yet and a server has it.
pub fn download(build_id: &[u8], artifact: Artifact) -> Result<(), DownloadError> {
    /// The ranks of a job are read at once. They take turns here, and share the time.
    static TIME_SPENT: Mutex<Duration> = Mutex::new(Duration::ZERO);

    let Some(path) = cached_path(build_id, artifact) else {
        return Ok(());
    };
    let mut spent = TIME_SPENT
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    if is_settled(&path) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;

    let mut failure = None;
    for server in servers() {
        let limit = time_limit();
        let out_of_time = DownloadError::OutOfTime(limit.as_secs());
        let Some(time_left) = limit.checked_sub(*spent) else {
            return Err(out_of_time);
        };
        let id = files::hexadecimal(build_id);
        let url = format!("{server}/buildid/{id}/{}", artifact.name());
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;

        let started = Instant::now();
        let result = get(&url, time_left, partial.as_file_mut());
        *spent += started.elapsed();
        match result {
            Ok(()) if files::check_build(partial.as_file(), build_id).is_ok() => {
                partial.persist(&path).map_err(io::Error::from)?;
                return Ok(());
            }
            Ok(()) => failure = Some(DownloadError::WrongFile),
            Err(ureq::Error::StatusCode(404)) => {}
            Err(ureq::Error::Timeout(_)) => return Err(out_of_time),
            Err(error) => failure = Some(DownloadError::Server(error)),
        }
    }
    match failure {
        Some(failure) => Err(failure),
        // An empty file is how all who share the cache note a miss.
        None => Ok(fs::write(path, [])?),
    }
}

/// Tells whether the cache has the file, or a recent note that no server has it.
fn is_settled(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| {
        let age = file.modified().ok().and_then(|time| time.elapsed().ok());
        file.len() > 0 || age.is_some_and(|age| age < MISS_LIFETIME)
    })
}

fn get(url: &str, time_limit: Duration, file: &mut File) -> Result<(), ureq::Error> {
    let request = ureq::get(url).config().timeout_global(Some(time_limit));
    let response = request.build().call()?;
    io::copy(&mut response.into_body().into_reader(), file)?;
    Ok(())
}
