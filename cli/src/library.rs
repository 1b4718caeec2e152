//! Where `libmemprof.so` is: installed near this program, or else unpacked from inside it.

use anyhow::{Context, Result, bail};
use memprof_sampler::sys::process::user_id;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const NAME: &str = "libmemprof.so";
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libmemprof.so"));

pub fn path() -> Result<PathBuf> {
    let program =
        std::env::current_exe().context("cannot find this program's own path; mount /proc")?;
    let installed = [NAME, "../lib/libmemprof.so"]
        .into_iter()
        .filter_map(|name| program.with_file_name(name).canonicalize().ok());
    if let Some(path) = installed.into_iter().find(|path| can_be_preloaded(path)) {
        return Ok(path);
    }
    let from_variable = |name: &str, below: &str| {
        Some(PathBuf::from(std::env::var_os(name)?).join(below)).filter(|path| path.is_absolute())
    };
    let cache = from_variable("XDG_CACHE_HOME", "memprof")
        .or_else(|| from_variable("HOME", ".cache/memprof"));
    let in_temporary_folder = || {
        unpack(
            &std::env::temp_dir().join(format!("memprof-{}", user_id())),
            &program,
        )
    };
    cache.map_or_else(in_temporary_folder, |cache| {
        unpack(&cache, &program).or_else(|_| in_temporary_folder())
    })
}

/// The loader splits `LD_PRELOAD` at both, and has no way to quote them.
fn can_be_preloaded(path: &Path) -> bool {
    !path.to_string_lossy().contains([' ', ':'])
}

fn unpack(cache: &Path, program: &Path) -> Result<PathBuf> {
    let remedy = || {
        format!(
            "cannot unpack {NAME} into {}; set XDG_CACHE_HOME to a folder of your own",
            cache.display()
        )
    };
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(cache)
        .with_context(remedy)?;
    // Whoever can write there chooses the code that runs inside our programs.
    let folder = fs::symlink_metadata(cache).with_context(remedy)?;
    if !folder.is_dir()
        || folder.uid() != user_id()
        || folder.mode() & 0o022 != 0
        || !can_be_preloaded(cache)
    {
        bail!(remedy());
    }
    let (contents, owner) = (
        crc32fast::hash(EMBEDDED),
        crc32fast::hash(program.as_os_str().as_encoded_bytes()),
    );
    let folder = cache.join(format!("{contents:08x}{owner:08x}"));
    let library = folder.join(NAME);
    let write = || {
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&folder)?;
        // The library looks for the recorder beside itself.
        _ = std::os::unix::fs::symlink(program, folder.join("memprof"));
        let mut file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o755))
            .tempfile_in(&folder)?;
        file.write_all(EMBEDDED)?;
        anyhow::Ok(file.persist(&library)?)
    };
    if !fs::read(&library).is_ok_and(|bytes| bytes == EMBEDDED) {
        write().with_context(remedy)?;
    }
    Ok(library)
}
