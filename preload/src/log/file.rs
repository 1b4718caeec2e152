//! The log's mapping. It grows by `mremap`, so it needs no descriptor and outlives the loss of privileges.

use crate::sys::{self, Errno, File, PAGE};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use memprof_trace::log::header::LogHeader;
use memprof_trace::log::signal_ring::{self, SignalRing};
use memprof_trace::log::{CHUNK_BYTES, MAX_LOG_BYTES};

/// Pages of the first segment stay mapped. Each later segment is as large as all before it.
const FIRST_SEGMENT_BYTES: usize = 16 << 20;
const SEGMENT_COUNT: usize = (MAX_LOG_BYTES as usize / FIRST_SEGMENT_BYTES).ilog2() as usize + 1;
static SEGMENTS: [AtomicUsize; SEGMENT_COUNT] = [const { AtomicUsize::new(0) }; SEGMENT_COUNT];

/// Maps the log, and makes it this process's if `accept` agrees.
pub fn attach(file: &File, accept: impl FnOnce(LogHeader) -> bool) -> Result<bool, Errno> {
    file.lock_shared();
    let start = file.map_shared(FIRST_SEGMENT_BYTES)?;
    advise(start, FIRST_SEGMENT_BYTES, libc::MADV_DONTDUMP);
    // Read-ahead would fill the page cache with the file's holes.
    advise(start, FIRST_SEGMENT_BYTES, libc::MADV_RANDOM);
    // SAFETY: `reserve` has shown that the page exists, and any bits are valid atomics.
    let accepted =
        reserve(start, PAGE).map(|()| accept(LogHeader(unsafe { &*(start as *const _) })));
    if accepted == Ok(true) {
        SEGMENTS[0].store(start, Release);
    } else {
        // SAFETY: the mapping was never published.
        unsafe { sys::unmap(start, FIRST_SEGMENT_BYTES) };
    }
    accepted
}

pub fn header() -> Option<LogHeader<'static>> {
    // SAFETY: it is null, or the first page of a mapping that is never unmapped.
    unsafe { (SEGMENTS[0].load(Acquire) as *const [_; _]).as_ref() }.map(LogHeader)
}

/// Only to be used once the recorder has asked for signal samples, which it does after reserving the ring's space.
pub fn signal_ring() -> Option<SignalRing<'static>> {
    let header = header()?;
    // SAFETY: the ring lies inside the first segment.
    let words = unsafe { &*((header.0.as_ptr() as usize + signal_ring::OFFSET) as *const _) };
    Some(SignalRing { header, words })
}

fn segment_bytes(index: usize) -> usize {
    FIRST_SEGMENT_BYTES << index.saturating_sub(1)
}

fn segment(index: usize) -> Option<usize> {
    let slot = SEGMENTS.get(index)?;
    if let start @ 1.. = slot.load(Acquire) {
        return Some(start);
    }
    let previous = index.checked_sub(1)?;
    let last_page = segment(previous)? + segment_bytes(previous) - PAGE;
    let length = PAGE + segment_bytes(index);
    // SAFETY: an old size of 0 makes a second mapping of the file from that page on, and leaves the first alone.
    // It is unlocked first, or after an `mlockall` the new mapping would be read in whole.
    let mapped = unsafe {
        _ = sys::call(libc::SYS_munlock, [last_page, PAGE]);
        sys::call(
            libc::SYS_mremap,
            [last_page, 0, length, libc::MREMAP_MAYMOVE as usize],
        )
        .ok()?
    };
    Some(
        slot.compare_exchange(0, mapped + PAGE, AcqRel, Acquire)
            .map_or_else(
                |winner| {
                    // SAFETY: another thread's mapping is in use instead of this one.
                    unsafe { sys::unmap(mapped, length) };
                    winner
                },
                |_| mapped + PAGE,
            ),
    )
}

pub fn chunk_address(chunk: u64) -> Option<usize> {
    let offset = (chunk as usize).checked_mul(CHUNK_BYTES)?;
    match (offset / FIRST_SEGMENT_BYTES).checked_ilog2() {
        None => Some(segment(0)? + offset),
        Some(power) => Some(segment(power as usize + 1)? + offset - (FIRST_SEGMENT_BYTES << power)),
    }
}

/// Gets disk space for whole pages of the log, so that a full disk is an error here and not a SIGBUS later.
pub fn reserve(start: usize, length: usize) -> Result<(), Errno> {
    // SAFETY: populating changes no contents.
    match unsafe {
        sys::call(
            libc::SYS_madvise,
            [start, length, libc::MADV_POPULATE_WRITE as usize],
        )
    } {
        // Before Linux 5.14, have the kernel make the first write to each page: it fails with EFAULT.
        Err(Errno(libc::EINVAL)) => (start..start + length).step_by(PAGE).try_for_each(|page| {
            const ADD_NOTHING: usize = 1 << 28;
            let arguments = [
                page,
                libc::FUTEX_WAKE_OP as usize | libc::FUTEX_PRIVATE_FLAG as usize,
                0,
                0,
                page,
                ADD_NOTHING,
            ];
            // SAFETY: it atomically adds 0 to a word of the log.
            unsafe { sys::call(libc::SYS_futex, arguments) }.map(drop)
        }),
        result => result.map(drop),
    }
}

/// Keeps a long log out of the program's resident memory.
pub fn leave_chunk(start: usize) {
    if start.wrapping_sub(SEGMENTS[0].load(Acquire)) >= FIRST_SEGMENT_BYTES {
        advise(start, CHUNK_BYTES, libc::MADV_DONTNEED);
    }
}

fn advise(start: usize, length: usize, advice: i32) {
    // SAFETY: no advice used here changes the contents of a shared file mapping.
    _ = unsafe { sys::call(libc::SYS_madvise, [start, length, advice as usize]) };
}
