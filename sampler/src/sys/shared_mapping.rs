//! Maps a file whose contents the kernel or another process changes while we read them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;

/// The size of one of [`SharedMapping::words`].
pub const WORD_BYTES: usize = size_of::<AtomicU64>();

/// A writable shared mapping of a file's start, which is unmapped when this is dropped.
pub struct SharedMapping {
    start: usize,
    length: usize,
}

impl SharedMapping {
    /// Maps the first `length` bytes of a file.
    pub fn new(file: &File, length: usize) -> io::Result<SharedMapping> {
        // SAFETY: the kernel picks an unused address.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                length,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(SharedMapping {
            start: start as usize,
            length,
        })
    }

    /// Returns the contents as atomics, because others write the same memory.
    pub fn words(&self) -> &[AtomicU64] {
        let first = self.start as *const AtomicU64;
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and any bits are valid.
        unsafe { std::slice::from_raw_parts(first, self.length / WORD_BYTES) }
    }
}

impl Drop for SharedMapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more. Unmapping the whole of one cannot fail.
        unsafe { libc::munmap(self.start as *mut _, self.length) };
    }
}
