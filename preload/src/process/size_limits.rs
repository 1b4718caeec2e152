//! The sizes below which heap blocks are of no interest. Start-up sets them, a recorder that
//! cannot keep up raises them, and every call to malloc or free reads them.

use super::allocator;
use crate::runtime::next::{CALLOC, FREE, REALLOC};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The limit that no block reaches.
pub const NO_BLOCK: usize = usize::MAX;
/// The limit that every block reaches.
pub const EVERY_BLOCK: usize = 0;

// Until start-up every block counts, so that the first allocation sets the recording going.
static MIN_LOGGED: AtomicUsize = AtomicUsize::new(EVERY_BLOCK);
static MIN_LOGGED_FREE: AtomicUsize = AtomicUsize::new(EVERY_BLOCK);
static MIN_FOLLOWED: AtomicUsize = AtomicUsize::new(EVERY_BLOCK);
/// The real allocator is known to tell a block's size.
static CAN_ASK_SIZES: AtomicBool = AtomicBool::new(false);
/// Calls for blocks below this size could go straight to the allocator, were they not logged.
static MIN_FOLLOWED_IF_UNLOGGED: AtomicUsize = AtomicUsize::new(EVERY_BLOCK);

/// Returns the size of the smallest block whose allocation is logged.
#[inline(always)]
pub fn min_logged() -> usize {
    MIN_LOGGED.load(Relaxed)
}

/// Returns the size of the smallest block whose free is logged.
///
/// It is [`EVERY_BLOCK`] if the allocator cannot be asked for a block's size.
#[inline(always)]
pub fn min_logged_free() -> usize {
    MIN_LOGGED_FREE.load(Relaxed)
}

/// Returns the size of the smallest block that the log or a plan may care about. A call for a
/// smaller one goes straight to the allocator.
///
/// It is [`EVERY_BLOCK`] if a plan retains blocks, or if the allocator is not glibc's. Another
/// allocator may call our hooks, such as `mmap`. Those can tell its calls from the program's only
/// if the hook that called the allocator has marked the thread, which going straight there skips.
#[inline(always)]
pub fn min_followed() -> usize {
    MIN_FOLLOWED.load(Relaxed)
}

/// Logs the allocation of blocks of `min_size` bytes or more. The limit must never fall.
pub fn log_from(min_size: usize) {
    MIN_LOGGED.store(min_size, Relaxed);
    if CAN_ASK_SIZES.load(Relaxed) {
        MIN_LOGGED_FREE.store(min_size, Relaxed);
    }
    MIN_FOLLOWED.store(
        min_size.min(MIN_FOLLOWED_IF_UNLOGGED.load(Relaxed)),
        Relaxed,
    );
}

/// Logs no block at all.
pub fn log_nothing() {
    MIN_LOGGED.store(NO_BLOCK, Relaxed);
    MIN_LOGGED_FREE.store(NO_BLOCK, Relaxed);
}

/// Stops logging the frees of blocks that were too small to be logged, if their size can be asked.
///
/// Call it once the modules are known.
pub fn skip_small_frees() {
    CAN_ASK_SIZES.store(allocator::tells_sizes(), Relaxed);
    log_from(min_logged());
}

/// Lets calls for blocks that are neither logged nor placed go straight to glibc, if that is the
/// allocator. `min_placed` is the size of the smallest block that a plan may match.
///
/// Call it once the other limits are set and the real functions are known.
pub fn pass_small_calls_through(min_placed: usize) {
    let is_all_glibc = allocator::is_glibc()
        && FREE.address().is_some_and(allocator::defines)
        && CALLOC.address().is_some_and(allocator::defines)
        && REALLOC.address().is_some_and(allocator::defines);
    if is_all_glibc {
        MIN_FOLLOWED_IF_UNLOGGED.store(min_placed, Relaxed);
        log_from(min_logged());
    }
}
