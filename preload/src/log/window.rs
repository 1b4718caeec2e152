//! Maps one chunk from anywhere in the log, with no descriptor.
//!
//! `mremap` can map only from a page that is mapped already, and onward. So a far chunk is reached
//! in *hops*, each of which maps a stretch and keeps only its end. One page in every 16 MiB stays
//! mapped as an *anchor*, from which later hops start.

use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::sys::{self, Errno};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use memprof_trace::log::{CHUNK_BYTES, MAX_LOG_BYTES};

const ANCHOR_SPACING_BYTES: usize = 16 << 20;
/// A hop takes this much of the program's address space for a moment.
const HOP_BYTES: usize = 4 << 20;
const NOT_MAPPED: usize = 0;

/// The address of each anchor but the first, which is the log's header. None is ever unmapped.
static ANCHORS: [AtomicUsize; MAX_LOG_BYTES as usize / ANCHOR_SPACING_BYTES] =
    [const { AtomicUsize::new(NOT_MAPPED) }; _];

/// Maps the chunk that is `offset` bytes into the log whose header is at the address `header`.
pub fn map_chunk(header: usize, offset: usize) -> Result<usize, Errno> {
    let anchor = anchor(header, offset / ANCHOR_SPACING_BYTES)?;
    map_beyond(anchor, offset % ANCHOR_SPACING_BYTES, CHUNK_BYTES)
}

/// Returns the address of an anchor, after mapping it and those before it if need be.
fn anchor(header: usize, index: usize) -> Result<usize, Errno> {
    let wanted = ANCHORS.get(1..=index).ok_or(Errno(libc::ENOMEM))?;
    let known = wanted
        .iter()
        .rposition(|anchor| anchor.load(Acquire) != NOT_MAPPED);
    let mut address = header;
    for anchor in wanted.iter().skip(known.unwrap_or(0)) {
        address = match anchor.load(Acquire) {
            NOT_MAPPED => keep_as(
                anchor,
                map_beyond(address, ANCHOR_SPACING_BYTES, PAGE_BYTES)?,
            ),
            mapped => mapped,
        };
    }
    Ok(address)
}

fn keep_as(anchor: &AtomicUsize, page: usize) -> usize {
    match anchor.compare_exchange(NOT_MAPPED, page, AcqRel, Acquire) {
        Ok(_) => page,
        Err(winner) => {
            // SAFETY: another thread's mapping is in use instead of this one.
            unsafe { sys::unmap(page, PAGE_BYTES) };
            winner
        }
    }
}

/// Maps `length` bytes from `distance` further into the file than the page at `anchor` is.
fn map_beyond(anchor: usize, mut distance: usize, length: usize) -> Result<usize, Errno> {
    let mut from = anchor;
    loop {
        let hop = distance.min(HOP_BYTES);
        distance -= hop;
        let kept_bytes = if distance == 0 { length } else { PAGE_BYTES };
        let mapping = map_again_from(from, hop + kept_bytes);
        if from != anchor {
            // SAFETY: it is what the last hop kept, and nobody else knows of it.
            unsafe { sys::unmap(from, PAGE_BYTES) };
        }

        let mapping = mapping?;
        if hop > 0 {
            // SAFETY: it is the start of the mapping that has just been made.
            unsafe { sys::unmap(mapping, hop) };
        }
        from = mapping + hop;
        if distance == 0 {
            return Ok(from);
        }
    }
}

/// Makes a second mapping of the file, from a mapped page of it onward, and returns its address.
pub fn map_again_from(page: usize, length: usize) -> Result<usize, Errno> {
    // After an `mlockall` the new mapping would inherit the lock, and be read in whole. Unlocking
    // a mapped page fails only when mappings have run out, and then the next call fails too.
    // SAFETY: unlocking changes no contents.
    _ = unsafe { sys::call(libc::SYS_munlock, [page, PAGE_BYTES]) };

    let old_length = 0;
    let arguments = [page, old_length, length, libc::MREMAP_MAYMOVE as usize];
    // SAFETY: with an old length of 0, the first mapping is left alone.
    unsafe { sys::call(libc::SYS_mremap, arguments) }
}
