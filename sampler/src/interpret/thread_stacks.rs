//! Recognises the stacks of threads in a process that has no preload library to report them.
//!
//! A mapping that holds a stack pointer and has an inaccessible *guard* below it is a thread's
//! stack. Without the guard it could be a heap that holds a coroutine's stack.

use crate::mapping::ProcessMapping;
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
    pub fn take_stack_at(&mut self, stack_pointer: u64) -> Option<Range<u64>> {
        let (stack, _) = self.mappings.get_key_value(&stack_pointer)?;
        let stack = stack.clone();

        let (guard, below) = self.mappings.get_key_value(&stack.start.checked_sub(1)?)?;
        if !below.is_guard || guard.end - guard.start > LARGEST_GUARD_BYTES {
            return None;
        }

        self.mappings.remove(stack.clone());
        Some(stack)
    }
}
