//! Tunes this process's own allocator.

/// Gives every large block a mapping of its own, which goes back to the system when it is freed.
///
/// Left alone, glibc moves blocks of up to 32 MiB to its heap, where growing tables leave holes.
pub fn map_large_blocks() {
    const LARGE_BYTES: libc::c_int = 4 << 20;
    // SAFETY: the call takes no pointer, and changes only where later blocks are put.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES) };
}
