//! Raw system calls, which neither set `errno` nor come back through our own hooks.

use crate::arch::syscall;
use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use memprof_trace::{PAGE_SIZE, Tid};

pub const PAGE: usize = PAGE_SIZE as usize;

#[derive(Clone, Copy, PartialEq)]
pub struct Errno(pub i32);

impl core::fmt::Display for Errno {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        formatter.write_str(match self.0 {
            libc::EACCES | libc::EPERM => "permission denied",
            libc::ENOENT => "no such folder",
            libc::ENOTDIR => "not a folder",
            libc::EROFS => "read-only file system",
            libc::ENOSPC | libc::EDQUOT | libc::EFAULT => "no space left",
            libc::EFBIG => "the file size limit, ulimit -f, is too low",
            libc::ENODEV | libc::EINVAL => "the file system has no shared mappings",
            libc::ENOMEM => "out of memory or address space",
            libc::ENAMETOOLONG => "the name is too long",
            other => return write!(formatter, "error {other}"),
        })
    }
}

/// # Safety
/// The arguments must be valid for that system call.
pub unsafe fn call<const N: usize>(number: i64, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: passed on to the caller.
    match unsafe { syscall(number, arguments) } {
        result @ -4095..0 => Err(Errno(-result as i32)),
        result => Ok(result as usize),
    }
}

/// For calls that take only numbers and affect no memory.
fn call_plain<const N: usize>(number: i64, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: every caller in this file passes numbers, or a pointer to a live string that the kernel only reads.
    unsafe { call(number, arguments) }
}

pub fn pid() -> u32 {
    call_plain(libc::SYS_getpid, []).unwrap_or(0) as u32
}

pub fn tid() -> Tid {
    Tid(call_plain(libc::SYS_gettid, []).unwrap_or(0) as u32)
}

/// The node of the CPU that this thread is on.
pub fn current_node() -> usize {
    let mut node = 0u32;
    // SAFETY: the kernel writes one int.
    _ = unsafe { call(libc::SYS_getcpu, [0, &raw mut node as usize]) };
    node as usize
}

pub fn make_private_folder(path: &CStr) -> Result<usize, Errno> {
    call_plain(
        libc::SYS_mkdirat,
        [libc::AT_FDCWD as usize, path.as_ptr() as usize, 0o700],
    )
}

pub fn remove(path: &CStr, flags: i32) {
    _ = call_plain(
        libc::SYS_unlinkat,
        [
            libc::AT_FDCWD as usize,
            path.as_ptr() as usize,
            flags as usize,
        ],
    );
}

pub fn truncate(path: &CStr, length: u64) {
    _ = call_plain(
        libc::SYS_truncate,
        [path.as_ptr() as usize, length as usize],
    );
}

pub fn is_executable(path: &CStr) -> bool {
    call_plain(
        libc::SYS_faccessat,
        [
            libc::AT_FDCWD as usize,
            path.as_ptr() as usize,
            libc::X_OK as usize,
        ],
    )
    .is_ok()
}

pub fn write_to_stderr(bytes: &[u8]) {
    _ = call_plain(libc::SYS_write, [2, bytes.as_ptr() as usize, bytes.len()]);
}

pub struct File(pub usize);

impl File {
    pub fn open(path: &CStr, flags: i32) -> Result<File, Errno> {
        let flags = (flags | libc::O_CLOEXEC) as usize;
        call_plain(
            libc::SYS_openat,
            [
                libc::AT_FDCWD as usize,
                path.as_ptr() as usize,
                flags,
                0o600,
            ],
        )
        .map(File)
    }

    pub fn set_length(&self, length: u64) -> Result<usize, Errno> {
        call_plain(libc::SYS_ftruncate, [self.0, length as usize])
    }

    pub fn length(&self) -> Option<usize> {
        call_plain(libc::SYS_lseek, [self.0, 0, libc::SEEK_END as usize]).ok()
    }

    pub fn map_for_reading(&self, length: usize) -> Result<usize, Errno> {
        call_plain(
            libc::SYS_mmap,
            [
                0,
                length,
                libc::PROT_READ as usize,
                libc::MAP_PRIVATE as usize,
                self.0,
                0,
            ],
        )
    }

    /// The lock lasts for as long as any mapping of this file does.
    pub fn lock_shared(&self) {
        _ = call_plain(libc::SYS_flock, [self.0, libc::LOCK_SH as usize]);
    }

    pub fn map_shared(&self, length: usize) -> Result<usize, Errno> {
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
        call_plain(
            libc::SYS_mmap,
            [0, length, protection, libc::MAP_SHARED as usize, self.0, 0],
        )
    }
}

impl Drop for File {
    fn drop(&mut self) {
        _ = call_plain(libc::SYS_close, [self.0]);
    }
}

/// As much of a file as fits; nothing if it cannot be read.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let (start, length) = (buffer.as_mut_ptr() as usize, buffer.len());
    // SAFETY: the kernel writes at most the buffer's length.
    let read = File::open(path, libc::O_RDONLY)
        .and_then(|file| unsafe { call(libc::SYS_read, [file.0, start, length]) });
    buffer.get(..read.unwrap_or(0)).unwrap_or_default()
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let arguments = [
        libc::AT_FDCWD as usize,
        path.as_ptr() as usize,
        buffer.as_mut_ptr() as usize,
        buffer.len(),
    ];
    // SAFETY: the kernel writes at most the buffer's length.
    let read = unsafe { call(libc::SYS_readlinkat, arguments) };
    buffer.get(..read.unwrap_or(0)).unwrap_or_default()
}

pub fn soft_limit(resource: u32) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the kernel writes two words.
    _ = unsafe {
        call(
            libc::SYS_getrlimit,
            [resource as usize, &raw mut limits as usize],
        )
    };
    limits[0]
}

/// Fresh zeroed memory.
pub fn map_private(length: usize) -> Option<NonNull<u8>> {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as usize;
    NonNull::new(
        call_plain(
            libc::SYS_mmap,
            [0, length, protection, flags, usize::MAX, 0],
        )
        .ok()? as *mut u8,
    )
}

/// Keeps up to `most` items in memory of their own.
pub fn collect_for_ever<T>(
    most: usize,
    items: impl Iterator<Item = T>,
) -> Option<&'static mut [T]> {
    let memory = map_private(most.checked_mul(size_of::<T>())?.max(1))?.cast::<T>();
    // SAFETY: the mapping is aligned, has room for `most`, and is never unmapped. The slice covers what was written.
    unsafe {
        let count = items
            .take(most)
            .enumerate()
            .map(|(index, item)| memory.add(index).write(item))
            .count();
        Some(core::slice::from_raw_parts_mut(memory.as_ptr(), count))
    }
}

/// Fresh zeroed memory that is zero again in a forked child, however it was forked.
pub fn map_wiped_on_fork(length: usize) -> Option<NonNull<u8>> {
    let memory = map_private(length)?;
    _ = call_plain(
        libc::SYS_madvise,
        [
            memory.as_ptr() as usize,
            length,
            libc::MADV_WIPEONFORK as usize,
        ],
    );
    Some(memory)
}

/// # Safety
/// The range must be a mapping of ours that nothing will use again.
pub unsafe fn unmap(start: usize, length: usize) {
    // SAFETY: passed on to the caller.
    _ = unsafe { call(libc::SYS_munmap, [start, length]) };
}

/// Whether eight bytes can be read: the kernel copies the signal set in before it rejects the operation.
pub fn is_readable(address: u64) -> bool {
    let probe = [usize::MAX, address as usize, 0, 8];
    address != 0 && call_plain(libc::SYS_rt_sigprocmask, probe) == Err(Errno(libc::EINVAL))
}

/// Returns the mask that was there.
pub fn replace_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: the kernel reads one word and writes one.
    _ = unsafe {
        call(
            libc::SYS_rt_sigprocmask,
            [
                libc::SIG_SETMASK as usize,
                &raw const mask as usize,
                &raw mut old as usize,
                8,
            ],
        )
    };
    old
}

/// Sleeps until another process wakes `word`, if its low half still equals that of `seen`.
pub fn wait_for_change(word: &AtomicU64, seen: u64, nanoseconds: i64) {
    let timeout = libc::timespec {
        tv_sec: 0,
        tv_nsec: nanoseconds,
    };
    let arguments = [
        word.as_ptr() as usize,
        libc::FUTEX_WAIT as usize,
        seen as u32 as usize,
        &raw const timeout as usize,
    ];
    _ = call_plain(libc::SYS_futex, arguments);
}

pub fn wake(word: &AtomicU64) {
    _ = call_plain(
        libc::SYS_futex,
        [
            word.as_ptr() as usize,
            libc::FUTEX_WAKE as usize,
            i32::MAX as usize,
        ],
    );
}

pub fn errno() -> i32 {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *libc::__errno_location() = value };
}

/// Runs libc calls of our own without the program seeing their `errno`.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = errno();
    let result = work();
    set_errno(saved);
    result
}
