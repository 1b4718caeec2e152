//! Answers the questions that a sample raises about its process: who the callers are, whether an
//! address is in a known mapping, and which address the code was reaching for.

use super::processes::ProcessTable;
use crate::code::{CallStack, ProcessCode};
use crate::decode::{PerfSample, SampleLayout};
use crate::x86_64::Registers;
use crate::x86_64::recover::{self, Recovered};
use memprof_trace::log::TRUNCATED_FRAME;
use memprof_trace::sample::{KernelRecord, THREAD_STACK};
use memprof_trace::{Address, Pid, Time};
use memprof_unwind::FrameRegisters;
use perf_event_open_sys::bindings::PERF_CONTEXT_USER;

/// A process at the moment of one sample.
pub struct SampledProcess<'a> {
    /// The process's id.
    pub pid: Pid,
    /// When the sample was taken.
    pub time: Time,
    /// The table that has what is known of the process.
    pub table: &'a mut ProcessTable,
    /// The records made so far. Any mapping that the sample brings to light is added to them.
    pub records: &'a mut Vec<(Time, KernelRecord)>,
}

impl SampledProcess<'_> {
    /// Adds a record with the sample's time.
    pub fn record(&mut self, record: KernelRecord) {
        self.records.push((self.time, record));
    }

    /// Returns a sample's instruction, and then the return addresses outward. It is never empty.
    pub fn call_stack(&mut self, sample: &PerfSample, layout: &SampleLayout) -> CallStack {
        match Registers::from_perf(&sample.registers, layout.user_registers) {
            Some(registers) if !sample.stack.is_empty() => {
                self.unwind(registers.frame(), sample.stack)
            }
            _ => {
                // In user mode, the chain starts with the instruction again.
                let mut frames = vec![sample.ip];
                let chain = user_call_chain(sample).into_iter();
                frames.extend(chain.skip(usize::from(!sample.in_kernel)));
                frames.into()
            }
        }
    }

    /// Returns the process's code.
    pub fn code(&mut self) -> &mut ProcessCode {
        &mut self.table.get(self.pid).code
    }

    /// Unwinds from a frame, given a copy of the memory at its stack pointer.
    pub fn unwind(&mut self, frame: FrameRegisters, stack: &[u8]) -> CallStack {
        let process = self.table.get(self.pid);
        let call_stack = process.code.unwind(frame, stack);
        // Where no preload library reports the stacks of threads, each is recognised here, once, by
        // a stack pointer that lies in it.
        if let Some(thread_stack) = process.stack_finder.take_stack_at(self.pid, frame.sp) {
            self.record(KernelRecord::Mapping {
                pid: self.pid,
                start: Address(thread_stack.start),
                length: thread_stack.end - thread_stack.start,
                name: THREAD_STACK.into(),
                backing: None,
            });
        }
        call_stack
    }

    /// Reads the process's mappings again if an address is in none that is known.
    ///
    /// The kernel does not report `mremap`, and it reports no mappings at all where the samples
    /// come from the preload library's timers. A process that is not live, or was read a moment
    /// ago, is left alone.
    pub fn ensure_mapped(&mut self, address: u64) {
        if self
            .table
            .should_read_mappings(self.time, self.pid, address)
        {
            self.table.read_mappings(self.time, self.pid, self.records);
        }
    }

    /// Works out what a thread was doing from its registers, and a copy of the top of its stack.
    pub fn recover(&mut self, registers: &Registers, stack_memory: &[u8]) -> Recovered {
        recover::recover(registers, stack_memory, self.code())
    }
}

/// Returns the kernel's own walk of the frame pointers in user mode, if it made one. It starts with
/// the instruction that was interrupted.
pub fn user_call_chain(sample: &PerfSample) -> Vec<u64> {
    let entries = sample.call_chain.iter().copied();
    let from_marker = entries.skip_while(|&entry| entry != PERF_CONTEXT_USER);
    // `TRUNCATED_FRAME`, which is 1, is our mark of a stack that was cut short. A walk that went
    // astray can give such small numbers, and they must not pass for it.
    from_marker
        .skip(1)
        .filter(|&entry| entry > TRUNCATED_FRAME)
        .collect()
}
