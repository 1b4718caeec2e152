//! Keeps a plan from using up the mappings that the kernel allows a process.
//!
//! To the kernel, pages with a memory policy or a page size of their own are a separate mapping.

use crate::runtime::procfs;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Counting a process's mappings is slow, so it is done once in so many pieces of advice.
const ADVICE_BETWEEN_COUNTS: usize = 1024;

static MAX_MAP_COUNT: AtomicUsize = AtomicUsize::new(0);
/// How many more mappings memory policies may cut the address space into.
static FOR_POLICIES: AtomicUsize = AtomicUsize::new(0);
static ADVICE_ASKED_FOR: AtomicUsize = AtomicUsize::new(0);
static IS_CROWDED: AtomicBool = AtomicBool::new(false);

/// Gives policies a quarter of the mappings that the kernel allows.
pub fn prepare() {
    let allowed = procfs::max_map_count();
    MAX_MAP_COUNT.store(allowed, Relaxed);
    FOR_POLICIES.store(allowed / 4, Relaxed);
}

/// Takes `mappings` for a policy if there are that many left, and returns whether it did.
pub fn spend(mappings: usize) -> bool {
    FOR_POLICIES
        .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(mappings))
        .is_ok()
}

/// Gives back the mappings of a policy that has been cleared.
pub fn refund(mappings: usize) {
    FOR_POLICIES.fetch_add(mappings, Relaxed);
}

/// Returns whether there is room for advice on page size, which there is while the process has
/// under a quarter of the mappings that it may have.
///
/// Advice can be reversed but never erased, so its mappings may outlast the block. No sum of ours
/// could follow that, and so the kernel is asked.
pub fn allows_advice() -> bool {
    let asked = ADVICE_ASKED_FOR.fetch_add(1, Relaxed) + 1;
    if asked.is_multiple_of(ADVICE_BETWEEN_COUNTS)
        && let Some(count) = procfs::mapping_count()
    {
        IS_CROWDED.store(count > MAX_MAP_COUNT.load(Relaxed) / 4, Relaxed);
    }
    !IS_CROWDED.load(Relaxed)
}
