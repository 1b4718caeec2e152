//! What we know about the *real allocator*, the one whose malloc our hook calls.
//!
//! The functions that compare libraries answer no until start-up has found the loaded modules.

use crate::runtime::next::{MALLOC, MALLOC_USABLE_SIZE};
use crate::stack::modules;
use core::ffi::c_void;
use core::ops::Range;

/// glibc keeps a block's size in the word before it, with flags in these bits.
const GLIBC_FLAG_BITS: usize = 7;
/// This flag marks a block that has a mapping to itself.
const GLIBC_IS_MMAPPED: usize = 2;
/// The size of the header that comes before each block.
const GLIBC_HEADER_BYTES: usize = 16;

/// Returns whether the function at this address is in the same library as the real malloc.
pub fn defines(function: usize) -> bool {
    MALLOC
        .address()
        .is_some_and(|malloc| modules::same_module(malloc, function))
}

/// Returns whether the real allocator is glibc's.
pub fn is_glibc() -> bool {
    defines(libc::gnu_get_libc_version as *const () as usize)
}

/// Returns the size of a block together with its header, which is more than was asked for.
///
/// # Safety
/// The block must be a live one from glibc's allocator.
#[inline(always)]
pub unsafe fn glibc_chunk_bytes(block: usize) -> usize {
    // SAFETY: the caller vouches that the word is there.
    let size_and_flags = unsafe { word_before(block) };
    size_and_flags & !GLIBC_FLAG_BITS
}

/// Returns the addresses of the mapping that a block has to itself, and which goes when the block
/// is freed, if it is known to have one.
///
/// # Safety
/// The block must be a live one from the real allocator.
pub unsafe fn own_mapping(block: usize) -> Option<Range<usize>> {
    if !is_glibc() {
        return None;
    }
    // SAFETY: each of glibc's blocks has a header of two words.
    let size_and_flags = unsafe { word_before(block) };
    if size_and_flags & GLIBC_IS_MMAPPED == 0 {
        return None;
    }

    // SAFETY: this is the header's other word, which says how far into the mapping the header is.
    let padding = unsafe { word_before(block - size_of::<usize>()) };
    let header = block - GLIBC_HEADER_BYTES;
    Some(header - padding..header + (size_and_flags & !GLIBC_FLAG_BITS))
}

/// Returns whether the real allocator can be asked for the size of a block.
pub fn tells_sizes() -> bool {
    // glibc's `malloc_usable_size` would crash on another allocator's block.
    MALLOC_USABLE_SIZE.address().is_some_and(defines)
}

/// Returns how many bytes of a block may be used, which is at least what was asked for.
///
/// # Safety
/// The block must be a live one from the real allocator, which must [tell sizes](tells_sizes).
pub unsafe fn usable_bytes(block: usize) -> usize {
    match MALLOC_USABLE_SIZE.get() {
        // SAFETY: the caller vouches for the block.
        Some(usable_size) => unsafe { usable_size(block as *mut c_void) },
        None => 0,
    }
}

/// # Safety
/// That word must be readable.
#[inline(always)]
unsafe fn word_before(block: usize) -> usize {
    // SAFETY: the caller vouches for the address.
    unsafe { (block as *const usize).sub(1).read() }
}
