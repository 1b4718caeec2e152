//! Turns the samples of the page fault events into records of faults.
//!
//! One record counts each fault. A call stack gets a record of its own, which may stand for many
//! faults.
//!
//! An event's *role* says when it fires. `MinorFault` and `MajorFault` fire after each fault has
//! been handled, and `FaultStart` before. `FaultStack` takes the call stack of one fault in every
//! `period`.

use super::sampled_process::SampledProcess;
use crate::decode::PerfSample;
use crate::event_specs::{EventMeaning, Role};
use crate::x86_64::PERF_IP_MASK;
use memprof_trace::sample::{Fault, FaultDetail, FaultKind, KernelRecord};
use memprof_trace::{Address, Tid, Time};
use rustc_hash::FxHashMap;

/// Pairs the start of each fault with its end, which gives its latency.
#[derive(Default)]
pub struct FaultTracker {
    /// The fault that each thread is in.
    started: FxHashMap<Tid, StartedFault>,
}

struct StartedFault {
    time: Time,
    address: u64,
}

impl FaultTracker {
    /// Interprets a sample from any of the fault events, and adds its records.
    pub fn interpret(
        &mut self,
        process: &mut SampledProcess,
        meaning: EventMeaning,
        sample: &PerfSample,
    ) {
        if meaning.role == Role::FaultStart {
            let fault = StartedFault {
                time: process.time,
                address: sample.address,
            };
            self.started.insert(sample.task.tid, fault);
            return;
        }

        // An event that copies no stack may ask for one register: the program's instruction
        // pointer, which names its code even for a fault inside a system call.
        let stack = match sample.registers[..] {
            [ip] if meaning.layout.user_registers == PERF_IP_MASK => vec![ip],
            _ => process.call_stack(sample, &meaning.layout).frames,
        };
        let period = sample.period.unwrap_or(meaning.period).max(1) as u32;
        if meaning.role == Role::FaultStack {
            process.record(stack_record(sample, stack, period));
            return;
        }

        // Where every fault has its call stack, each stack stands for what its fault does.
        if !sample.stack.is_empty() {
            process.record(stack_record(sample, stack.clone(), period));
        }
        let latency_ns = self.finish(sample, process.time);
        let fault = Fault {
            address: Address(sample.address),
            kind: match meaning.role {
                Role::MajorFault => FaultKind::Major,
                _ => FaultKind::Minor,
            },
            stack,
            detail: FaultDetail {
                in_kernel: sample.in_kernel,
                page_power: sample.page_bytes.and_then(power_of_two),
                latency_power: latency_ns.and_then(power_of_two),
                stands_for: (period > 1).then_some(period),
            },
        };
        process.record(KernelRecord::Fault(sample.task, fault));
    }

    /// Forgets any fault that a thread was in when it exited.
    pub fn forget_thread(&mut self, tid: Tid) {
        self.started.remove(&tid);
    }

    /// Returns the nanoseconds that a fault took, if its start was seen.
    fn finish(&mut self, sample: &PerfSample, now: Time) -> Option<u64> {
        let started = self.started.remove(&sample.task.tid)?;
        if started.address != sample.address {
            return None;
        }
        Some(now.since(started.time))
    }
}

/// Returns the record of a call stack that stands for `period` faults.
fn stack_record(sample: &PerfSample, stack: Vec<u64>, period: u32) -> KernelRecord {
    let fault = Fault {
        address: Address(sample.address),
        kind: FaultKind::Stack { period },
        stack,
        detail: FaultDetail::default(),
    };
    KernelRecord::Fault(sample.task, fault)
}

/// Returns the exponent of the largest power of two that is at most `number`, or `None` for 0.
fn power_of_two(number: u64) -> Option<u8> {
    number.checked_ilog2().map(|power| power as u8)
}
