//! Finds a place for the log that allows shared mappings and locks: the recording's own folder, or
//! else a *live folder* on local storage.

use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::sys::{self, Errno, RawFile};
use crate::runtime::text::{PATH_BYTES, PathText};
use crate::runtime::{clock, environment};
use memprof_trace::folder::LIFETIMES;
use memprof_trace::locks::LogLock;
use memprof_trace::storage::{LIVE_FOLDER_PREFIX, LOCAL_FOLDERS, TO_LIVE_FOLDER, TO_RECORDING};

/// The flags that make a file that must not exist yet.
pub const NEW_FILE: i32 = libc::O_RDWR | libc::O_CREAT | libc::O_EXCL;

/// Returns the path of a file in a folder.
pub fn path_in(folder: &[u8], name: &str) -> PathText {
    PathText::concat(&[folder, b"/", name.as_bytes()])
}

/// Returns the path of a file that lies with the log of the recording in `folder`.
// It is kept out of line so that its buffers are soon off the stack.
#[inline(never)]
pub fn live_path(folder: &[u8], name: &str) -> PathText {
    let mut buffer = [0; PATH_BYTES];
    match sys::read_file(path_in(folder, TO_LIVE_FOLDER).c_str(), &mut buffer) {
        [] => path_in(folder, name),
        live_folder => path_in(live_folder, name),
    }
}

/// Tells whether an empty file can become a log where it is.
pub fn suits_a_log(file: &RawFile) -> bool {
    if file.is_on_shared_file_system() || file.try_lock(LogLock::Writer.shared()).is_err() {
        return false;
    }
    let Ok(start) = file.map_shared(PAGE_BYTES) else {
        return false;
    };
    // SAFETY: the mapping has just been made, and is not used.
    unsafe { sys::unmap(start, PAGE_BYTES) };
    true
}

/// Makes a live folder for the recording in `folder`, and returns the empty log in it.
#[inline(never)]
pub fn create_elsewhere(folder: &PathText) -> Option<RawFile> {
    let chosen = environment::text("TMPDIR").filter(|path| path.starts_with('/'));
    chosen.into_iter().chain(LOCAL_FOLDERS).find_map(|parent| {
        let pid = sys::pid();
        let time = clock::time().0;
        let live = PathText::format(format_args!("{parent}/{LIVE_FOLDER_PREFIX}{pid}.{time}"));
        sys::make_private_folder(live.c_str()).ok()?;

        let log = fill_live_folder(&live, folder);
        if log.is_err() {
            remove_live_folder(live.bytes());
        }
        log.ok()
    })
}

fn fill_live_folder(live: &PathText, folder: &PathText) -> Result<RawFile, Errno> {
    let log = RawFile::open(path_in(live.bytes(), LIFETIMES).c_str(), NEW_FILE)?;
    if !suits_a_log(&log) {
        return Err(Errno(libc::ENODEV));
    }
    write_path(live, TO_RECORDING, folder)?;
    write_path(folder, TO_LIVE_FOLDER, live)?;
    Ok(log)
}

#[inline(never)]
fn write_path(folder: &PathText, name: &str, contents: &PathText) -> Result<(), Errno> {
    let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
    RawFile::open(path_in(folder.bytes(), name).c_str(), flags)?.write(contents.bytes())
}

/// Removes the live folder of a recording that could not be set up, if it has one.
#[inline(never)]
pub fn remove_any_live_folder(folder: &PathText) {
    let pointer = path_in(folder.bytes(), TO_LIVE_FOLDER);
    let mut buffer = [0; PATH_BYTES];
    let live = sys::read_file(pointer.c_str(), &mut buffer);
    if !live.is_empty() {
        remove_live_folder(live);
    }
    // This is only tidying, and there may be no such file.
    _ = sys::remove_file(pointer.c_str());
}

#[inline(never)]
fn remove_live_folder(live: &[u8]) {
    // This is only tidying, and either file may not have been made.
    for name in [LIFETIMES, TO_RECORDING] {
        _ = sys::remove_file(path_in(live, name).c_str());
    }
    _ = sys::remove_folder(PathText::concat(&[live]).c_str());
}
