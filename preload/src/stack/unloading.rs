//! Makes everything that is known about code addresses stale when a library is unloaded, because
//! other code may be loaded at the same addresses.

use super::modules::ModuleTableEntry;
use super::{interpreter, rule_cache};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Returns how many libraries have been unloaded. A cache of stacks holds only until it changes.
#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.load(Acquire)
}

/// Forgets a library that has been unloaded, and starts a new generation.
pub fn forget_module(module: &ModuleTableEntry) {
    interpreter::forget_if_in(module.extent());
    module.vacate();
    // The rules go first, so that no stack of the new generation is unwound by an old rule.
    rule_cache::clear();
    GENERATION.fetch_add(1, AcqRel);
}
