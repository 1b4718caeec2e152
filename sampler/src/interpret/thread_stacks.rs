//! Recognises the stacks of threads in a process that has no preload library to report them.
//!
//! A mapping that holds a stack pointer and has an inaccessible *guard* below it is a thread's
//! stack. Without the guard it could be a heap that holds a coroutine's stack.
//!
//! The guard is a mapping of its own, or, with glibc 2.42 on Linux 6.13, the stack's first page.

use crate::mapping::ProcessMapping;
use crate::pagemap;
use memprof_trace::{Address, Pid};
use rangemap::RangeMap;
use std::ops::Range;

/// An inaccessible mapping that is larger than this is taken for reserved space, and not a guard.
const LARGEST_GUARD_BYTES: u64 = 1 << 20;

/// The anonymous mappings of one process that have not been recognised as stacks.
#[derive(Clone, Default)]
pub struct ThreadStackFinder {
    mappings: RangeMap<u64, AnonymousMapping>,
}

#[derive(Clone, PartialEq, Eq)]
struct AnonymousMapping {
    /// This keeps the map from merging the mapping with its neighbours.
    start: u64,
    is_guard: bool,
}

impl ThreadStackFinder {
    /// Notes a mapping, which replaces whatever was there.
    pub fn note_mapping(&mut self, mapping: &ProcessMapping) {
        let range = mapping.range.clone();
        if mapping.name.is_empty() {
            let anonymous = AnonymousMapping {
                start: range.start,
                is_guard: mapping.is_guard,
            };
            self.mappings.insert(range, anonymous);
        } else {
            self.mappings.remove(range);
        }
    }

    /// Returns the addresses of the stack that holds `stack_pointer`, the first time that it is
    /// seen.
    pub fn take_stack_at(&mut self, pid: Pid, stack_pointer: u64) -> Option<Range<u64>> {
        let (stack, _) = self.mappings.get_key_value(&stack_pointer)?;
        let stack = stack.clone();

        let is_stack =
            self.has_guard_below(stack.start) || pagemap::is_guard_page(pid, Address(stack.start));
        // Whatever it is, it need not be looked at again.
        self.mappings.remove(stack.clone());
        is_stack.then_some(stack)
    }

    fn has_guard_below(&self, address: u64) -> bool {
        let below = self.mappings.get_key_value(&address.wrapping_sub(1));
        below.is_some_and(|(range, mapping)| {
            mapping.is_guard && range.end - range.start <= LARGEST_GUARD_BYTES
        })
    }
}
