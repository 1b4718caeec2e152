//! Finds a place for a new log that allows shared mappings and locks, and brings a finished log
//! into its recording. The place is the recording's own folder, or else a *live folder* on local
//! storage.

use super::machine::page_size;
use super::shared_mapping::SharedMapping;
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::locks::LogLock;
use memprof_trace::storage::{
    self, LIVE_FOLDER_PREFIX, LOCAL_FOLDERS, TO_LIVE_FOLDER, TO_RECORDING,
};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Makes a file that only its owner can read. It must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    options.mode(0o600).open(path)
}

/// Tells whether an empty file can become a log where it is.
pub fn suits_a_log(file: &File) -> bool {
    let kind = rustix::fs::fstatfs(file).map(|status| status.f_type);
    !kind.is_ok_and(storage::is_shared_file_system)
        && LogLock::Writer.is_held(file).is_ok()
        && SharedMapping::new(file, page_size().bytes() as usize).is_ok()
}

/// Makes a live folder for the recording in `folder`, and returns the empty log in it.
pub fn create_elsewhere(folder: &Path) -> Option<File> {
    let parents = [std::env::temp_dir()].into_iter();
    let mut parents = parents.chain(LOCAL_FOLDERS.map(PathBuf::from));
    parents.find_map(|parent| {
        create_live_folder(&parent, folder)
            .inspect_err(|error| log::info!("the log cannot be in {}: {error}", parent.display()))
            .ok()
    })
}

fn create_live_folder(parent: &Path, folder: &Path) -> io::Result<File> {
    let live = tempfile::Builder::new()
        .prefix(LIVE_FOLDER_PREFIX)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)?;
    let log = create_private(&live.path().join(LIFETIMES))?;
    if !suits_a_log(&log) {
        return Err(io::Error::other("it is shared, or lacks mappings or locks"));
    }

    write_path(&live.path().join(TO_RECORDING), &folder.canonicalize()?)?;
    write_path(&folder.join(TO_LIVE_FOLDER), live.path())?;
    let kept = live.keep();
    log::info!("the log is in {}", kept.display());
    Ok(log)
}

fn write_path(file: &Path, contents: &Path) -> io::Result<()> {
    create_private(file)?.write_all(contents.as_os_str().as_bytes())
}

/// Makes the first `bytes` of a log the recording's own. Whoever has the log mapped keeps it whole.
pub fn copy_into(folder: &Folder, mut log: &File, bytes: u64) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(folder.path())?;
    log.rewind()?;
    io::copy(&mut log.take(bytes), copy.as_file_mut())?;
    // A shared file system may say only now that it is full.
    copy.as_file().sync_data()?;
    copy.persist(folder.file(LIFETIMES))?;
    Ok(())
}

/// Removes a live folder, and the file that leads to it from `folder`.
pub fn remove_live_folder(live: &Path, folder: &Folder) {
    if let Err(error) = fs::remove_file(folder.file(TO_LIVE_FOLDER)) {
        log::debug!("cannot remove the way to {}: {error}", live.display());
    }
    if let Err(error) = fs::remove_dir_all(live) {
        log::warn!("cannot remove {}: {error}", live.display());
    }
}
