//! Divides the memory of an allocator that the library does not see, by who touched it first.
//!
//! Such an allocator is inside a binary, or is a plugin's own copy of the C library's. Its blocks
//! are not known, but the line that first writes a page nearly always fills the object there.

use super::gatherer::Gatherer;
use crate::model::{Instance, ObjectKind, Sample, UnseenHeap};
use memprof_symbols::{FrameId, is_system_library};
use memprof_trace::{Address, ProcessId, StackId, ThreadId};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

/// The user is told of blocks that were missed if the samples on them are this many, and this
/// share of all.
const NOTABLE_SAMPLES: u64 = 10;
const NOTABLE_SHARE: f64 = 0.02;
/// Two faults with stacks that are further apart than this many huge pages are not of one sweep.
const LONGEST_GAP_PAGES: u64 = 32;

/// What is known of who filled memory that is in no known block.
#[derive(Default)]
pub struct UnseenHeaps {
    /// Each thread's latest fault there that had a call stack, and the user's line on that.
    latest: FxHashMap<ThreadId, (Address, FrameId)>,
    /// Most faults have only their instruction, which may be in `memset`. Those between two with
    /// the same line on their stacks are taken to be that line's too.
    sweeps: FxHashMap<ProcessId, RangeMap<u64, FrameId>>,
    /// The samples of the program's own code on the allocator's memory, by that code's module.
    missed: FxHashMap<String, u64>,
}

impl UnseenHeaps {
    /// Forgets the memory of a process that has ended.
    pub fn end_process(&mut self, process: ProcessId) {
        self.sweeps.remove(&process);
    }
}

impl Gatherer<'_> {
    /// Takes in a fault that has a call stack, and that fell in no heap block.
    pub(super) fn add_fault_outside_blocks(
        &mut self,
        thread: ThreadId,
        address: Address,
        stack: StackId,
    ) {
        let Some(thread) = self.any_thread(thread) else {
            return;
        };
        let unseen = &mut self.unseen_heaps;
        let profile = &self.draft.profile;
        let Some(line) = profile.stacks.own_frame(self.translation.stack(stack)) else {
            unseen.latest.remove(&thread);
            return;
        };
        let Some((earlier, earlier_line)) = unseen.latest.insert(thread, (address, line)) else {
            return;
        };

        let page_size = self.run.machine.page_size;
        let largest_gap = LONGEST_GAP_PAGES * page_size.huge_page_bytes();
        let between = earlier.0.min(address.0)..earlier.0.max(address.0);
        if earlier_line == line && (1..=largest_gap).contains(&(between.end - between.start)) {
            let sweeps = unseen.sweeps.entry(profile.thread(thread).process);
            sweeps.or_default().insert(between, line);
        }
    }

    /// Narrows such an allocator's mapping down to the pages that one line touched first.
    pub(super) fn first_touched_part(
        &mut self,
        mapping: Instance,
        sample: &Sample,
    ) -> Option<Instance> {
        let touch = sample.first_touch;
        let profile = &self.draft.profile;
        let object = &profile.objects[mapping.object];
        if object.kind == ObjectKind::Allocator {
            // The allocator itself uses memory that is in no block, and a block may just have gone.
            let code = profile
                .stacks
                .frame(profile.stacks.innermost_frame(sample.stack)?);
            let is_recycled = touch.is_some_and(|touch| touch.inherited_from.is_some());
            if is_system_library(&code.module) || is_recycled {
                return None;
            }
            *self
                .unseen_heaps
                .missed
                .entry(code.module.clone())
                .or_default() += 1;
        } else {
            object.details().unseen_heap.as_ref()?;
        }

        let in_sweep = || {
            self.unseen_heaps
                .sweeps
                .get(&mapping.process)?
                .get(&sample.address.0)
                .copied()
        };
        let line = profile.stacks.own_frame(touch?.code).or_else(in_sweep)?;
        let stack = self
            .draft
            .profile
            .stacks
            .add_stack(StackId::default(), line);
        let part = self
            .draft
            .object(ObjectKind::Pool, stack, "memory first touched", 0);
        let details = self.draft.profile.objects[part].details_mut();
        details.unseen_heap = Some(UnseenHeap::FirstTouchedPages);
        Some(Instance {
            object: part,
            ..mapping
        })
    }

    /// Warns if the program has made much use of memory whose allocation was not seen.
    pub(super) fn finish_unseen_heaps(&mut self) {
        let profile = &mut self.draft.profile;
        let missed = &self.unseen_heaps.missed;
        let samples: u64 = missed.values().sum();
        let all: u64 = profile
            .objects
            .iter()
            .map(|object| object.tally().samples)
            .sum();
        if let Some((module, _)) = missed.iter().max_by_key(|&(name, samples)| (samples, name))
            && samples >= NOTABLE_SAMPLES
            && samples as f64 >= NOTABLE_SHARE * all as f64
        {
            profile.warn(format!(
                "{module} uses memory whose allocation was not seen, as with a plugin that has its \
                 own malloc (dlmopen or RTLD_DEEPBIND) or a runtime that maps memory itself, so \
                 the heap totals are partial; that memory is named by the code that first \
                 touched it"
            ));
        }
    }
}
