//! Keeps the log mapped into this process.
//!
//! The log is one huge sparse file: a header, then *chunks* of a fixed size that hold the events.
//! Its start is mapped in *segments*, as they are needed. A chunk beyond those gets a `window` of
//! its own while it is written, so the log never takes much of the program's address space.
//!
//! Each mapping is made by `mremap` from another, so the log needs no descriptor and outlives the
//! loss of privileges.

use super::window::{self, map_again_from};
use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::sys::{self, Errno, RawFile};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use memprof_trace::locks::LogLock;
use memprof_trace::log::header::{HEADER_WORDS, LogHeader};
use memprof_trace::log::signal_ring::{self, SignalRing};
use memprof_trace::log::{CHUNK_BYTES, LossCause};

/// The size of the first segment. Each later one is as large as all those before it.
const FIRST_SEGMENT_BYTES: usize = 16 << 20;
/// They come to 256 MiB. Mapping a window makes the program's page faults wait, so there is room
/// here for the chunks of many busy threads.
const SEGMENT_COUNT: usize = 5;
const NOT_MAPPED: usize = 0;

/// The address of each segment. None is ever unmapped.
static SEGMENTS: [AtomicUsize; SEGMENT_COUNT] =
    [const { AtomicUsize::new(NOT_MAPPED) }; SEGMENT_COUNT];

type HeaderWords = [AtomicU64; HEADER_WORDS];
const _: () = assert!(size_of::<HeaderWords>() <= PAGE_BYTES);

/// Takes the lock that tells the recorder that a writer is alive.
///
/// Without it the recorder would cut the file short under the program. So if another process is in
/// the way, the program runs unrecorded.
fn lock_as_writer(file: &RawFile) -> Result<(), Errno> {
    match file.try_lock(LogLock::Writer.shared()) {
        Err(busy @ Errno(libc::EAGAIN)) => Err(busy),
        // Any other error is from a file system without locks, where the log works all the same.
        _ => Ok(()),
    }
}

/// Whether a log's header has its disk space yet.
#[derive(PartialEq)]
pub enum HeaderState {
    /// The log is new, and its header is a hole.
    Blank,
    /// Another process has filled it in.
    Written,
}

/// A log that is mapped, but that no other thread can see yet. Dropping it unmaps it.
pub struct UnpublishedLog {
    start: usize,
}

impl UnpublishedLog {
    /// Maps the first segment of `file`.
    pub fn map(file: &RawFile, header_is: HeaderState) -> Result<UnpublishedLog, Errno> {
        lock_as_writer(file)?;
        let log = UnpublishedLog {
            start: file.map_shared(FIRST_SEGMENT_BYTES)?,
        };

        advise(log.start, FIRST_SEGMENT_BYTES, libc::MADV_DONTDUMP);
        // Read-ahead would fill the page cache with the file's holes.
        advise(log.start, FIRST_SEGMENT_BYTES, libc::MADV_RANDOM);
        match reserve(log.start, PAGE_BYTES) {
            // A seccomp filter refuses the calls. A header that has been written is safe all the
            // same, and can then say why nothing else is.
            Err(Errno(libc::EPERM | libc::ENOSYS)) if header_is == HeaderState::Written => {}
            reserved => reserved?,
        }
        Ok(log)
    }

    /// Returns the header, so that it can be checked or filled in.
    pub fn header(&self) -> LogHeader<'_> {
        // SAFETY: `map` has made sure that the page exists, and any bits are valid atomics.
        LogHeader(unsafe { &*(self.start as *const HeaderWords) })
    }

    /// Makes this the log that the process writes to.
    pub fn publish(self) {
        SEGMENTS[0].store(self.start, Release);
        core::mem::forget(self);
    }
}

impl Drop for UnpublishedLog {
    fn drop(&mut self) {
        // SAFETY: the mapping was never published.
        unsafe { sys::unmap(self.start, FIRST_SEGMENT_BYTES) };
    }
}

/// Returns the log's header, or `None` if the process is not being recorded.
pub fn header() -> Option<LogHeader<'static>> {
    let words = SEGMENTS[0].load(Acquire) as *const HeaderWords;
    // SAFETY: it is null, or the first page of a mapping that is never unmapped.
    unsafe { words.as_ref() }.map(LogHeader)
}

/// Returns the ring that carries the `signal` source's samples to the recorder.
///
/// Use it only once the recorder has asked for such samples, which it does after it has reserved
/// disk space for the ring.
pub fn signal_ring() -> Option<SignalRing<'static>> {
    let header = header()?;
    let address = header.0.as_ptr() as usize + signal_ring::OFFSET;
    // SAFETY: the ring lies inside the first segment.
    let words = unsafe { &*(address as *const _) };
    Some(SignalRing { header, words })
}

/// Returns the address of a chunk, given its number, until [`leave_chunk`] is called with that.
pub fn enter_chunk(chunk: u64) -> Result<usize, LossCause> {
    let offset = (chunk as usize).saturating_mul(CHUNK_BYTES);
    let first_segment = SEGMENTS[0].load(Acquire);
    if offset < FIRST_SEGMENT_BYTES {
        return Ok(first_segment + offset);
    }

    let index = (offset / FIRST_SEGMENT_BYTES).ilog2() as usize + 1;
    if let Some(segment) = segment_address(index) {
        // A later segment starts as far into the file as it is long.
        return Ok(segment + offset - segment_bytes(index));
    }
    window::map_chunk(first_segment, offset).map_err(|error| match error {
        Errno(libc::ENOMEM | libc::EAGAIN) => LossCause::NoAddressSpace,
        _ => LossCause::MappingRefused,
    })
}

fn segment_bytes(index: usize) -> usize {
    FIRST_SEGMENT_BYTES << index.saturating_sub(1)
}

/// Returns the address of a segment, after mapping it and those before it if need be. Under
/// `ulimit -v` it maps none, since the program may need all the room that it has.
fn segment_address(index: usize) -> Option<usize> {
    let segment = SEGMENTS.get(index)?;
    let known = segment.load(Acquire);
    if known != NOT_MAPPED {
        return Some(known);
    }

    if sys::soft_limit(libc::RLIMIT_AS) != libc::RLIM_INFINITY {
        return None;
    }

    // The new mapping has to start at a page that is mapped already.
    let previous = index.checked_sub(1)?;
    let last_page = segment_address(previous)? + segment_bytes(previous) - PAGE_BYTES;
    let length = PAGE_BYTES + segment_bytes(index);
    let mapping = map_again_from(last_page, length).ok()?;
    let start = mapping + PAGE_BYTES;

    match segment.compare_exchange(NOT_MAPPED, start, AcqRel, Acquire) {
        Ok(_) => Some(start),
        Err(winner) => {
            // SAFETY: another thread's mapping is in use instead of this one.
            unsafe { sys::unmap(mapping, length) };
            Some(winner)
        }
    }
}

/// Gets disk space for whole pages of the log, so that a full disk is an error here and not a
/// SIGBUS later.
pub fn reserve(start: usize, length: usize) -> Result<(), Errno> {
    let result = sys::populate(start, length);
    if matches!(result, Ok(()) | Err(Errno(libc::EFAULT))) {
        return result;
    }

    // Linux cannot populate before 5.14, and a seccomp filter may forbid it.
    for page in (start..start + length).step_by(PAGE_BYTES) {
        sys::write_from_kernel(page)?;
    }
    Ok(())
}

/// Does the same for a part of a chunk, and says what a failure means for its events.
pub fn reserve_for_events(start: usize, length: usize) -> Result<(), LossCause> {
    reserve(start, length).map_err(|error| match error {
        Errno(libc::EFAULT) => LossCause::DiskFull,
        _ => LossCause::ReservingRefused,
    })
}

/// Drops a full chunk from the program's resident memory, which a long log would otherwise fill.
///
/// The chunks of the first segment stay. The recorder hands back the chunks that it has read, and
/// writers take the lowest free one, so those are soon written again.
///
/// # Safety
/// The address must have come from [`enter_chunk`], and must not be used again.
pub unsafe fn leave_chunk(start: usize) {
    let holds_it = |index: usize| {
        let segment = SEGMENTS[index].load(Acquire);
        segment != NOT_MAPPED && start.wrapping_sub(segment) < segment_bytes(index)
    };
    match (0..SEGMENT_COUNT).find(|&index| holds_it(index)) {
        Some(0) => {}
        Some(_) => advise(start, CHUNK_BYTES, libc::MADV_DONTNEED),
        // SAFETY: it is a window, which only the caller has.
        None => unsafe { sys::unmap(start, CHUNK_BYTES) },
    }
}

fn advise(start: usize, length: usize, advice: i32) {
    // The log is right whether or not the kernel takes the advice.
    // SAFETY: no advice used here changes the contents of a shared file mapping.
    _ = unsafe { sys::advise(start, length, advice) };
}
