//! System calls that say what a file is.

use super::errors::{Errno, call};
use core::ffi::{CStr, c_int};

/// What tells one file from every other.
#[derive(Clone, Copy, PartialEq)]
pub struct FileIdentity {
    /// Its device.
    pub device: u64,
    /// Its inode.
    pub inode: u64,
    /// It holds data, and is no device or socket.
    pub is_regular: bool,
}

/// Identifies an open file.
pub fn identity_of_descriptor(descriptor: c_int) -> Result<FileIdentity, Errno> {
    identity(descriptor, c"", libc::AT_EMPTY_PATH)
}

/// Identifies the file at `path`, following links.
pub fn identity_of_path(path: &CStr) -> Result<FileIdentity, Errno> {
    identity(libc::AT_FDCWD, path, 0)
}

/// Returns whether the kernel will say which pages of an open file are in memory. Unless this
/// process owns the file or may write it, the kernel says that all of them are.
pub fn tells_cached_pages(descriptor: c_int) -> bool {
    // SAFETY: the call takes no arguments.
    let user = unsafe { call(libc::SYS_geteuid, []) };
    let owner = status(descriptor, c"", libc::AT_EMPTY_PATH).map(|file| file.st_uid as usize);
    // SAFETY: the call only returns flags.
    let flags = unsafe {
        call(
            libc::SYS_fcntl,
            [descriptor as usize, libc::F_GETFL as usize],
        )
    };
    let is_open_for_writing = flags.is_ok_and(|flags| flags as c_int & libc::O_RDWR != 0);
    is_open_for_writing || user.is_ok_and(|user| user == 0 || owner == Ok(user))
}

fn identity(descriptor: c_int, path: &CStr, flags: c_int) -> Result<FileIdentity, Errno> {
    let status = status(descriptor, path, flags)?;
    Ok(FileIdentity {
        device: status.st_dev,
        inode: status.st_ino,
        is_regular: status.st_mode & libc::S_IFMT == libc::S_IFREG,
    })
}

fn status(descriptor: c_int, path: &CStr, flags: c_int) -> Result<libc::stat, Errno> {
    // SAFETY: zero is valid for every field.
    let mut status: libc::stat = unsafe { core::mem::zeroed() };
    let arguments = [
        descriptor as usize,
        path.as_ptr() as usize,
        &raw mut status as usize,
        flags as usize,
    ];
    // SAFETY: the kernel reads the path, and writes one `stat`.
    unsafe { call(libc::SYS_newfstatat, arguments) }?;
    Ok(status)
}

/// Returns whether an open file has no disk behind it, so that reading a hole in it takes memory.
pub fn is_file_in_memory(descriptor: c_int) -> bool {
    matches!(
        file_system_type(descriptor),
        Err(_) | Ok(libc::TMPFS_MAGIC | libc::HUGETLBFS_MAGIC)
    )
}

/// Returns the number of the kind of file system that an open file is on.
pub(super) fn file_system_type(descriptor: c_int) -> Result<i64, Errno> {
    // SAFETY: zero is valid for every field.
    let mut status: libc::statfs = unsafe { core::mem::zeroed() };
    let arguments = [descriptor as usize, &raw mut status as usize];
    // SAFETY: the kernel writes one `statfs`.
    unsafe { call(libc::SYS_fstatfs, arguments) }?;
    Ok(status.f_type)
}
