//! Finds `libmemprof.so`, the library that is preloaded into a program to record or place it.
//!
//! A package installs it near this program. `cargo install` delivers only executables, so this
//! program also carries a copy inside itself, which it unpacks into a cache when there is no other.

use anyhow::{Context, Result, bail};
use memprof_sampler::sys::process::user_id;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const NAME: &str = "libmemprof.so";
/// The places of an installed library, relative to this program's folder.
const INSTALLED_AT: [&str; 2] = [NAME, "../lib/libmemprof.so"];
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmemprof.so"));

const WRITABLE_BY_OWNER_ONLY: u32 = 0o755;
const OTHERS_WRITE_BITS: u32 = 0o022;

/// Returns a path of the library that can go into `LD_PRELOAD`.
pub fn path() -> Result<PathBuf> {
    let program =
        std::env::current_exe().context("cannot find this program's own path; mount /proc")?;

    for relative in INSTALLED_AT {
        if let Ok(path) = program.with_file_name(relative).canonicalize()
            && can_be_preloaded(&path)
        {
            log::debug!("using the installed library, {}", path.display());
            return Ok(path);
        }
    }

    if let Some(cache) = users_cache() {
        match unpack(&cache, &program) {
            Ok(path) => return Ok(path),
            Err(error) => log::info!("trying the temporary folder instead: {error:#}"),
        }
    }
    let cache = std::env::temp_dir().join(format!("memprof-{}", user_id()));
    unpack(&cache, &program)
}

/// The loader splits `LD_PRELOAD` at spaces and colons, and has no way to quote them.
fn can_be_preloaded(path: &Path) -> bool {
    !path.to_string_lossy().contains([' ', ':'])
}

/// Returns our folder in the user's cache, if the environment says where that is.
fn users_cache() -> Option<PathBuf> {
    if let Some(caches) = absolute_path_in("XDG_CACHE_HOME") {
        return Some(caches.join("memprof"));
    }
    Some(absolute_path_in("HOME")?.join(".cache/memprof"))
}

fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(variable)?);
    path.is_absolute().then_some(path)
}

/// Makes sure that the embedded library is in `cache`, and returns its path there.
fn unpack(cache: &Path, program: &Path) -> Result<PathBuf> {
    let complaint = format!(
        "cannot unpack {NAME} into {}; set XDG_CACHE_HOME to a folder of your own",
        cache.display()
    );
    create_folder(cache).context(complaint.clone())?;
    let is_ours = is_ours_alone(cache).context(complaint.clone())?;
    if !is_ours || !can_be_preloaded(cache) {
        bail!(complaint);
    }

    // Each build, and each place where it is installed, gets a folder of its own.
    let library_hash = crc32fast::hash(EMBEDDED);
    let program_hash = crc32fast::hash(program.as_os_str().as_encoded_bytes());
    let folder = cache.join(format!("{library_hash:08x}{program_hash:08x}"));

    let library = folder.join(NAME);
    let is_unpacked = fs::read(&library).is_ok_and(|bytes| bytes == EMBEDDED);
    if !is_unpacked {
        write_library(&folder, program).context(complaint)?;
    }
    log::debug!("using the unpacked library, {}", library.display());
    Ok(library)
}

/// Whoever can write to the cache chooses the code that runs inside the user's programs.
fn is_ours_alone(folder: &Path) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(folder)?;
    Ok(
        metadata.is_dir()
            && metadata.uid() == user_id()
            && metadata.mode() & OTHERS_WRITE_BITS == 0,
    )
}

fn write_library(folder: &Path, program: &Path) -> Result<()> {
    create_folder(folder)?;

    // The library looks for the recorder beside itself, and failing that on PATH.
    if let Err(error) = std::os::unix::fs::symlink(program, folder.join("memprof"))
        && error.kind() != ErrorKind::AlreadyExists
    {
        log::warn!(
            "cannot link to this program from {}: {error}",
            folder.display()
        );
    }

    // Another `memprof` may be doing the same, so the file gets its name only once it is whole.
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(WRITABLE_BY_OWNER_ONLY))
        .tempfile_in(folder)?;
    file.write_all(EMBEDDED)?;
    file.persist(folder.join(NAME))?;
    Ok(())
}

fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(WRITABLE_BY_OWNER_ONLY)
        .create(path)
}
