//! Decides how much larger than the program's request a reused block may be.

use crate::placement::rules::ActiveRule;
use crate::process::allocator;
use crate::runtime::{procfs, sys};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A block may be this many times the size that was asked for.
const MOST_TIMES_LARGER: usize = 8;
/// A program may tell jemalloc or tcmalloc the size of a block that it frees, by a call that we do
/// not see. Below this size they believe it.
const SIZES_ARE_TRUSTED_BELOW: usize = 1 << 20;

static IS_OVERCOMMIT_STRICT: AtomicBool = AtomicBool::new(false);

/// Reads the system's settings.
pub fn prepare() {
    IS_OVERCOMMIT_STRICT.store(procfs::is_overcommit_strict(), Relaxed);
}

/// Returns how many bytes too large a block may be, for a request of `size` bytes.
pub fn most_for(rule: &ActiveRule, size: usize) -> usize {
    if size < SIZES_ARE_TRUSTED_BELOW && !allocator::is_glibc() {
        return 0;
    }
    let by_size = size.saturating_mul(MOST_TIMES_LARGER - 1);
    by_size.min(rule.ledger.room_for_surplus())
}

/// Returns whether any surplus could make a later allocation fail. Unlike a kept block, it cannot
/// be given back then.
pub fn is_harmful() -> bool {
    IS_OVERCOMMIT_STRICT.load(Relaxed)
        || sys::soft_limit(libc::RLIMIT_AS) != libc::RLIM_INFINITY
        || sys::soft_limit(libc::RLIMIT_DATA) != libc::RLIM_INFINITY
}
