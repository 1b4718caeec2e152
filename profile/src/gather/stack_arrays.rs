//! Makes an object of each large variable on a stack.
//!
//! Each sample of a thread shows the innermost large frame that it has. The variables of that frame
//! are taken to be there from then until a sample of the thread no longer shows it.

use super::gatherer::Gatherer;
use super::module_parts::declared;
use crate::model::{Allocated, Instance, ObjectIndex, ObjectKind};
use memprof_trace::joined::CodeLocation;
use memprof_trace::sample::LargeFrame;
use memprof_trace::types::{FrameBase, FrameVariable};
use memprof_trace::{Address, ProcessId, StackId, ThreadId, Time};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// The large variables that have been seen on the stacks of running processes.
#[derive(Default)]
pub struct StackArrays {
    /// By process and first address. One that has gone stays until its place is taken, because
    /// samples come a little out of order.
    arrays: BTreeMap<(ProcessId, u64), StackArray>,
    /// The frames that each thread is taken to have now.
    open: FxHashMap<ThreadId, OpenFrames>,
}

struct StackArray {
    object: ObjectIndex,
    end: u64,
    /// When it is known to have been there.
    seen: Range<Time>,
}

#[derive(Default)]
struct OpenFrames {
    last_seen: Time,
    /// The first address of each of their variables.
    starts: Vec<u64>,
}

const STILL_THERE: Time = Time(u64::MAX);

impl StackArrays {
    /// Notes that a thread was sampled. If that sample has shown no large frame, it has none.
    #[inline]
    pub fn note_sample(&mut self, process: ProcessId, thread: ThreadId, time: Time) {
        if self.open.is_empty() {
            return;
        }
        if self
            .open
            .get(&thread)
            .is_some_and(|open| open.last_seen < time)
        {
            self.close(process, thread, time, |_| true);
            self.open.remove(&thread);
        }
    }

    /// Narrows a stack down to the variable at `address`, if one is there.
    pub fn narrow(&self, stack: Instance, address: Address, time: Time) -> Option<Instance> {
        let at_or_below = (stack.process, 0)..=(stack.process, address.0);
        let (&(_, start), array) = self.arrays.range(at_or_below).next_back()?;
        (address.0 < array.end && array.seen.contains(&time)).then_some(Instance {
            object: array.object,
            start: Address(start),
            size: array.end - start,
            ..stack
        })
    }

    /// Forgets the variables of a process that has ended.
    pub fn end_process(&mut self, process: ProcessId) {
        let of_process = self.arrays.range((process, 0)..=(process, u64::MAX));
        for key in Vec::from_iter(of_process.map(|(&key, _)| key)) {
            self.arrays.remove(&key);
        }
    }

    fn close(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        time: Time,
        has_gone: impl Fn(u64) -> bool,
    ) {
        let starts = &mut self.open.entry(thread).or_default().starts;
        for start in starts.extract_if(.., |start| has_gone(*start)) {
            if let Some(array) = self.arrays.get_mut(&(process, start)) {
                array.seen.end = time;
            }
        }
    }

    fn add(&mut self, process: ProcessId, thread: ThreadId, start: u64, new: StackArray) {
        let starts = &mut self.open.entry(thread).or_default().starts;
        if !starts.contains(&start) {
            starts.push(start);
        }
        if let Some(known) = self.arrays.get(&(process, start))
            && known.object == new.object
            && known.seen.end == STILL_THERE
        {
            return;
        }
        let covered = self.arrays.range((process, start)..(process, new.end));
        for key in Vec::from_iter(covered.map(|(&key, _)| key)) {
            self.arrays.remove(&key);
        }
        self.arrays.insert((process, start), new);
    }
}

impl Gatherer<'_> {
    /// Takes in the large frame that one of a thread's samples has shown.
    pub(super) fn add_large_frame(
        &mut self,
        time: Time,
        thread: ThreadId,
        code: CodeLocation,
        frame: LargeFrame,
    ) {
        let Some(thread) = self.any_thread(thread) else {
            return;
        };
        let process = self.draft.profile.thread(thread).process;
        let in_module = self.translation.code_at(code);
        let variables = in_module.and_then(|(known, address)| known.frame_variables.get(&address));

        let mut found = Vec::new();
        for variable in variables.cloned().unwrap_or_default() {
            if let Some(addresses) = addresses_of(&variable, frame) {
                found.push((self.stack_variable(code, &variable, &addresses), addresses));
            }
        }

        // The frames further out cannot be seen past this one, and are taken to be still there.
        let is_in_frame = |start| found.iter().any(|(_, addresses)| addresses.start == start);
        let arrays = &mut self.stack_arrays;
        arrays.close(process, thread, time, |start| {
            start < frame.top && !is_in_frame(start)
        });
        arrays.open.entry(thread).or_default().last_seen = time;
        for (object, addresses) in found {
            let array = StackArray {
                object,
                end: addresses.end,
                seen: time..STILL_THERE,
            };
            arrays.add(process, thread, addresses.start, array);
        }
    }

    fn stack_variable(
        &mut self,
        code: CodeLocation,
        variable: &FrameVariable,
        addresses: &Range<u64>,
    ) -> ObjectIndex {
        let frames = self.translation.frames_at(code);
        let function = frames
            .first()
            .map(|frame| frame.function())
            .unwrap_or_default();
        let label = format!("{} on the stack of {function}", variable.variable.name);
        let index = self
            .draft
            .object(ObjectKind::Stack, StackId::default(), &label, 0);

        let object = &mut self.draft.profile.objects[index];
        let start = (variable.base != FrameBase::Rest).then_some(0);
        object
            .declared
            .get_or_insert_with(|| Box::new(declared(&variable.variable, start)));
        // It is counted as a variable is: once, at its size.
        let allocated = object.allocated.get_or_insert(Allocated {
            count: 1,
            ..Allocated::default()
        });
        allocated.bytes = allocated.bytes.max(addresses.end - addresses.start);
        allocated.live_bytes = allocated.bytes;
        index
    }
}

/// Returns where a variable is, unless that would be outside its frame.
fn addresses_of(variable: &FrameVariable, frame: LargeFrame) -> Option<Range<u64>> {
    let from = |base: u64| base.checked_add_signed(variable.offset);
    let sized = |start: u64| Some(start..start.checked_add(variable.variable.size)?);
    let addresses = match variable.base {
        FrameBase::Top => sized(from(frame.top)?)?,
        FrameBase::StackPointer => sized(from(frame.stack_pointer)?)?,
        FrameBase::FramePointer => sized(from(frame.frame_pointer)?)?,
        FrameBase::Rest => frame.stack_pointer..from(frame.top)?,
    };
    // A function that calls none may use a few words below its stack pointer.
    let is_in_frame = addresses.end > frame.stack_pointer && addresses.end <= frame.top;
    (is_in_frame && !addresses.is_empty()).then_some(addresses)
}
