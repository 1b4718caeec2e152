use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;

/// A writable shared mapping of a file's start.
pub struct Mapping {
    start: usize,
    length: usize,
}

impl Mapping {
    pub fn new(file: &File, length: usize) -> io::Result<Mapping> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks an unused address.
        match unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                length,
                protection,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Mapping {
                start: start as usize,
                length,
            }),
        }
    }

    /// Atomics, because the kernel or another process writes the same memory.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and any bits are valid.
        unsafe { std::slice::from_raw_parts(self.start as *const AtomicU64, self.length / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        unsafe { libc::munmap(self.start as *mut _, self.length) };
    }
}
