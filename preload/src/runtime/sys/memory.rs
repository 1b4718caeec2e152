//! System calls on the address space. The library's own memory comes from here, never from malloc.

use super::errors::{Errno, call};
use super::signals::SIGNAL_MASK_BYTES;
use crate::runtime::arch::PAGE_BYTES;
use core::ptr::NonNull;

/// Maps fresh zeroed memory, which becomes resident only as it is touched.
pub fn map_private(length: usize) -> Option<NonNull<u8>> {
    const NO_FILE: usize = usize::MAX;

    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let arguments = [0, length, protection as usize, flags as usize, NO_FILE];
    // SAFETY: the kernel chooses addresses that are not in use.
    let start = unsafe { call(libc::SYS_mmap, arguments) }.ok()?;
    NonNull::new(start as *mut u8)
}

/// Maps fresh zeroed memory that is zero again in a forked child, however it was forked.
pub fn map_wiped_on_fork(length: usize) -> Option<NonNull<u8>> {
    let memory = map_private(length)?;
    // Before Linux 4.14 this fails. Our `pthread_atfork` handler then resets the child's state.
    // SAFETY: the memory is new, and the caller expects the wiping.
    _ = unsafe { advise(memory.as_ptr() as usize, length, libc::MADV_WIPEONFORK) };
    Some(memory)
}

/// Unmaps memory of our own.
///
/// # Safety
/// The range must be a mapping of ours that nothing will use again.
pub unsafe fn unmap(start: usize, length: usize) {
    // A failure only leaves some addresses in use.
    // SAFETY: the caller vouches for the range.
    _ = unsafe { call(libc::SYS_munmap, [start, length]) };
}

/// Changes what may be done with some pages, as `mprotect` does.
///
/// # Safety
/// Nothing may go on to use the pages in a way that `protection` forbids.
pub unsafe fn protect(start: usize, length: usize, protection: i32) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the range.
    unsafe { call(libc::SYS_mprotect, [start, length, protection as usize]) }?;
    Ok(())
}

/// Gives the kernel one of the `MADV_` kinds of advice about some pages.
///
/// # Safety
/// The advice must not discard contents that anything needs.
pub unsafe fn advise(start: usize, length: usize, advice: i32) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the advice.
    unsafe { call(libc::SYS_madvise, [start, length, advice as usize]) }?;
    Ok(())
}

/// Faults pages in as if they were written, but with an error where a write would get a signal.
///
/// Before Linux 5.14 it fails with `EINVAL`.
pub fn populate(start: usize, length: usize) -> Result<(), Errno> {
    // SAFETY: populating changes no contents.
    unsafe { advise(start, length, libc::MADV_POPULATE_WRITE) }
}

/// Has the kernel write to a page without changing it. It fails with `EFAULT` where a write
/// would get a signal, as on a full disk.
pub fn write_from_kernel(page: usize) -> Result<(), Errno> {
    /// This is `FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)`.
    const ADD_ZERO: usize = 1 << 28;
    const WAKE_NOBODY: usize = 0;

    let operation = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize;
    let arguments = [page, operation, WAKE_NOBODY, WAKE_NOBODY, page, ADD_ZERO];
    // SAFETY: it atomically adds 0 to a word, which changes nothing.
    unsafe { call(libc::SYS_futex, arguments) }?;
    Ok(())
}

/// Returns whether huge pages have been turned off for this process, even where it asks for them.
pub fn are_huge_pages_disabled() -> bool {
    // SAFETY: the call touches no memory.
    let setting = unsafe { call(libc::SYS_prctl, [libc::PR_GET_THP_DISABLE as usize]) };
    // A higher value means that they are off only where no advice asks for them.
    setting == Ok(1)
}

/// Sets `flags[n]` to 1 if the `n`th page from `start` is in memory, and otherwise to 0.
pub fn find_resident(start: usize, flags: &mut [u8]) -> Result<(), Errno> {
    let arguments = [start, flags.len() * PAGE_BYTES, flags.as_mut_ptr() as usize];
    // SAFETY: the kernel writes one byte for each page.
    unsafe { call(libc::SYS_mincore, arguments) }?;
    // The other bits are reserved.
    for flag in flags {
        *flag &= 1;
    }
    Ok(())
}

/// Returns whether the eight bytes at `address` can be read, without risking a fault.
pub fn is_readable(address: u64) -> bool {
    const INVALID_OPERATION: usize = usize::MAX;

    if address == 0 {
        return false;
    }
    // The kernel copies the signal mask in before it rejects the operation, so the error is
    // `EFAULT` for a bad address and `EINVAL` for a good one.
    let arguments = [INVALID_OPERATION, address as usize, 0, SIGNAL_MASK_BYTES];
    // SAFETY: the call always fails, and so changes nothing.
    let result = unsafe { call(libc::SYS_rt_sigprocmask, arguments) };
    result == Err(Errno(libc::EINVAL))
}

/// Returns the size of a System V shared memory segment.
pub fn shared_segment_bytes(segment: i32) -> Result<usize, Errno> {
    // SAFETY: zero is valid for every field.
    let mut status: libc::shmid_ds = unsafe { core::mem::zeroed() };
    let arguments = [
        segment as usize,
        libc::IPC_STAT as usize,
        &raw mut status as usize,
    ];
    // SAFETY: the kernel writes one `shmid_ds`.
    unsafe { call(libc::SYS_shmctl, arguments) }?;
    Ok(status.shm_segsz)
}

/// Returns how much memory the machine has, or 0 if the kernel will not say.
pub fn machine_memory_bytes() -> usize {
    // SAFETY: zero is valid for every field.
    let mut facts: libc::sysinfo = unsafe { core::mem::zeroed() };
    // An error leaves the zeros.
    // SAFETY: the kernel writes one `sysinfo`.
    _ = unsafe { call(libc::SYS_sysinfo, [&raw mut facts as usize]) };
    facts.totalram as usize * facts.mem_unit as usize
}
