//! System calls on files and folders.

use super::errors::{Errno, call};
use super::file_facts::file_system_type;
use super::tasks::soft_limit;
use core::ffi::{CStr, c_char};
use memprof_trace::storage;

/// Makes a path relative to the current folder, in the calls whose names end in `at`.
const CURRENT_FOLDER: usize = libc::AT_FDCWD as usize;
/// A recording shows what the program did, so only its owner may read it.
const PRIVATE_FILE_MODE: usize = 0o600;
const PRIVATE_FOLDER_MODE: usize = 0o700;

/// An open file, which is closed when it is dropped. None may outlive the hook that opened it.
pub struct RawFile {
    descriptor: usize,
}

impl RawFile {
    /// Opens a file with the flags of `open`, and `O_CLOEXEC`.
    pub fn open(path: &CStr, flags: i32) -> Result<RawFile, Errno> {
        let descriptor = open_descriptor(path, flags | libc::O_CLOEXEC)?;
        Ok(RawFile { descriptor })
    }

    /// Opens a file for reading, by a path that need not be readable memory.
    pub fn open_unchecked(path: *const c_char) -> Result<RawFile, Errno> {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK;
        // SAFETY: the kernel only reads the path, and fails if it cannot.
        let descriptor = unsafe {
            call(
                libc::SYS_openat,
                [CURRENT_FOLDER, path as usize, flags as usize],
            )
        }?;
        Ok(RawFile { descriptor })
    }

    /// Returns the file's length in bytes.
    pub fn length(&self) -> Result<usize, Errno> {
        let arguments = [self.descriptor, 0, libc::SEEK_END as usize];
        // SAFETY: the call touches no memory.
        unsafe { call(libc::SYS_lseek, arguments) }
    }

    /// Changes the file's length. What is added takes no disk space until it is written.
    pub fn set_length(&self, length: u64) -> Result<(), Errno> {
        // SAFETY: the call touches no memory.
        unsafe { call(libc::SYS_ftruncate, [self.descriptor, length as usize]) }?;
        Ok(())
    }

    /// Takes a lock, which lasts for as long as any mapping made from this file does. It fails with
    /// `EAGAIN` while another is in the way.
    pub fn try_lock(&self, lock: libc::flock) -> Result<(), Errno> {
        let command = libc::F_OFD_SETLK as usize;
        let arguments = [self.descriptor, command, &raw const lock as usize];
        // SAFETY: the kernel only reads the lock.
        unsafe { call(libc::SYS_fcntl, arguments) }?;
        Ok(())
    }

    /// Maps the start of the file read-only, and returns the mapping's address.
    pub fn map_for_reading(&self, length: usize) -> Result<usize, Errno> {
        self.map(length, libc::PROT_READ, libc::MAP_PRIVATE)
    }

    /// Maps the start of the file so that other processes see our writes, and returns its address.
    pub fn map_shared(&self, length: usize) -> Result<usize, Errno> {
        self.map(length, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED)
    }

    fn map(&self, length: usize, protection: i32, flags: i32) -> Result<usize, Errno> {
        let arguments = [
            0,
            length,
            protection as usize,
            flags as usize,
            self.descriptor,
        ];
        // SAFETY: the kernel chooses addresses that are not in use.
        unsafe { call(libc::SYS_mmap, arguments) }
    }

    /// Tells whether it is on a file system that other hosts may have mounted.
    pub fn is_on_shared_file_system(&self) -> bool {
        file_system_type(self.descriptor as i32).is_ok_and(storage::is_shared_file_system)
    }

    /// Writes a few bytes. Too few can be written only if the disk is full.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Errno> {
        let arguments = [self.descriptor, bytes.as_ptr() as usize, bytes.len()];
        // SAFETY: the kernel only reads the bytes.
        match unsafe { call(libc::SYS_write, arguments) }? {
            written if written == bytes.len() => Ok(()),
            _ => Err(Errno(libc::ENOSPC)),
        }
    }

    /// Reads the next bytes into `buffer`, and returns how many there were.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize, Errno> {
        let arguments = [self.descriptor, buffer.as_mut_ptr() as usize, buffer.len()];
        // SAFETY: the kernel writes at most the buffer's length.
        unsafe { call(libc::SYS_read, arguments) }
    }
}

impl Drop for RawFile {
    fn drop(&mut self) {
        // Linux releases the descriptor even when it reports an error.
        // SAFETY: the descriptor is ours.
        _ = unsafe { call(libc::SYS_close, [self.descriptor]) };
    }
}

/// The whole of a file, mapped for reading until this is dropped.
pub struct MappedFile {
    start: usize,
    length: usize,
}

impl MappedFile {
    /// Maps a file, which may then be closed.
    pub fn new(file: &RawFile) -> Option<MappedFile> {
        let length = file.length().ok()?;
        let start = file.map_for_reading(length).ok()?;
        Some(MappedFile { start, length })
    }

    /// Returns its contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping has this length, and lasts as long as `self`.
        unsafe { core::slice::from_raw_parts(self.start as *const u8, self.length) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the bytes any more.
        unsafe { super::memory::unmap(self.start, self.length) };
    }
}

fn open_descriptor(path: &CStr, flags: i32) -> Result<usize, Errno> {
    let path = path.as_ptr() as usize;
    let arguments = [CURRENT_FOLDER, path, flags as usize, PRIVATE_FILE_MODE];
    // SAFETY: the kernel only reads the path.
    unsafe { call(libc::SYS_openat, arguments) }
}

/// Closes every descriptor, and opens `/dev/null` as the three standard ones.
///
/// # Safety
/// It is only for a forked child that is about to exec, where nothing will miss them.
pub unsafe fn detach_descriptors() {
    /// The limit on descriptors may be a billion, which would take too long.
    const MOST_CLOSED_SINGLY: u64 = 65_536;
    const STANDARD_DESCRIPTORS: usize = 3;

    // SAFETY: the caller vouches that no descriptor is needed.
    let closed = unsafe { call(libc::SYS_close_range, [0, u32::MAX as usize]) };
    // Linux has that call only since 5.9.
    if closed.is_err() {
        let limit = soft_limit(libc::RLIMIT_NOFILE).min(MOST_CLOSED_SINGLY);
        for descriptor in 0..limit as usize {
            drop(RawFile { descriptor });
        }
    }

    for _ in 0..STANDARD_DESCRIPTORS {
        // With no `/dev/null` they stay closed, and there is nobody to tell.
        _ = open_descriptor(c"/dev/null", libc::O_RDWR);
    }
}

/// Returns as much of a small file as fits in `buffer`, or nothing if it cannot be read.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let Ok(file) = RawFile::open(path, libc::O_RDONLY) else {
        return &[];
    };
    let Ok(length) = file.read(buffer) else {
        return &[];
    };
    buffer.get(..length).unwrap_or_default()
}

/// Returns as much of a link's target as fits in `buffer`, or nothing if it cannot be read.
pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let arguments = [
        CURRENT_FOLDER,
        path.as_ptr() as usize,
        buffer.as_mut_ptr() as usize,
        buffer.len(),
    ];
    // SAFETY: the kernel writes at most the buffer's length.
    match unsafe { call(libc::SYS_readlinkat, arguments) } {
        Ok(length) => buffer.get(..length).unwrap_or_default(),
        Err(_) => &[],
    }
}

/// Writes the current folder's path and a NUL to `buffer`, and returns the length of the path.
pub fn current_folder(buffer: &mut [u8]) -> Result<usize, Errno> {
    let arguments = [buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the kernel writes at most the buffer's length.
    let length_with_nul = unsafe { call(libc::SYS_getcwd, arguments) }?;
    Ok(length_with_nul.saturating_sub(1))
}

/// Returns whether this process may execute the file.
pub fn is_executable(path: &CStr) -> bool {
    let arguments = [CURRENT_FOLDER, path.as_ptr() as usize, libc::X_OK as usize];
    // SAFETY: the kernel only reads the path.
    unsafe { call(libc::SYS_faccessat, arguments) }.is_ok()
}

/// Makes a folder that only its owner can enter.
pub fn make_private_folder(path: &CStr) -> Result<(), Errno> {
    let arguments = [CURRENT_FOLDER, path.as_ptr() as usize, PRIVATE_FOLDER_MODE];
    // SAFETY: the kernel only reads the path.
    unsafe { call(libc::SYS_mkdirat, arguments) }?;
    Ok(())
}

/// Removes a file.
pub fn remove_file(path: &CStr) -> Result<(), Errno> {
    unlink(path, 0)
}

/// Removes an empty folder.
pub fn remove_folder(path: &CStr) -> Result<(), Errno> {
    unlink(path, libc::AT_REMOVEDIR)
}

fn unlink(path: &CStr, flags: i32) -> Result<(), Errno> {
    let arguments = [CURRENT_FOLDER, path.as_ptr() as usize, flags as usize];
    // SAFETY: the kernel only reads the path.
    unsafe { call(libc::SYS_unlinkat, arguments) }?;
    Ok(())
}

/// Changes the length of the file at `path`.
pub fn truncate(path: &CStr, length: u64) -> Result<(), Errno> {
    let arguments = [path.as_ptr() as usize, length as usize];
    // SAFETY: the kernel only reads the path.
    unsafe { call(libc::SYS_truncate, arguments) }?;
    Ok(())
}

/// Writes to the program's standard error, in one call.
pub fn write_to_stderr(bytes: &[u8]) {
    let stderr = libc::STDERR_FILENO as usize;
    // If this fails, there is no other way to tell the user.
    // SAFETY: the kernel only reads the bytes.
    _ = unsafe {
        call(
            libc::SYS_write,
            [stderr, bytes.as_ptr() as usize, bytes.len()],
        )
    };
}
