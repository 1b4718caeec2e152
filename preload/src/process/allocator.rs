//! What we know about the *real allocator*, the one whose malloc our hook calls.
//!
//! The functions that compare libraries answer no until start-up has found the loaded modules.

use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::next::MALLOC;
use crate::stack::modules;

/// glibc keeps a block's size in the word before it, with flags in these bits.
const GLIBC_FLAG_BITS: usize = 7;
/// This flag marks a block that has a mapping to itself.
const GLIBC_IS_MMAPPED: usize = 2;
/// Such a block starts this far into its mapping.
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

/// Returns whether a block is known to have a mapping to itself, which goes when it is freed.
///
/// # Safety
/// The page in which the block starts must be mapped.
pub unsafe fn has_own_mapping(block: usize) -> bool {
    if block % PAGE_BYTES != GLIBC_HEADER_BYTES || !is_glibc() {
        return false;
    }
    // SAFETY: the word before the block is in the same page.
    let size_and_flags = unsafe { word_before(block) };
    size_and_flags & GLIBC_IS_MMAPPED != 0
}

/// # Safety
/// That word must be readable.
#[inline(always)]
unsafe fn word_before(block: usize) -> usize {
    // SAFETY: the caller vouches for the address.
    unsafe { (block as *const usize).sub(1).read() }
}
