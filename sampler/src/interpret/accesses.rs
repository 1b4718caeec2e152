//! Turns each source's kind of sample into an *access*: a call stack, and the address of the data
//! that the thread was using, if that can be known.
//!
//! A *source* is one way of sampling: the CPU's own hardware, a watchpoint or a timer. A timer's
//! access is *stalled* if its instruction had just run or was under way, and *upcoming* if it was
//! found by emulating the code ahead. The node of the page is left for a later step to fill in.

use super::sampled_process::SampledProcess;
use super::skid;
use crate::decode::{CpuModel, HardwareAccess, PerfSample};
use crate::event_specs::{EventMeaning, Role};
use crate::x86_64::recover::Recovered;
use crate::x86_64::{self, Registers};
use memprof_trace::Address;
use memprof_trace::log::signal_ring::SignalSample;
use memprof_trace::sample::{Access, AccessOutcome, AddressEvidence, DataAccess, Thinning};

/// Interprets a sample from Intel's PEBS or AMD's IBS, which has the address. Returns `None` for an
/// operation that is no access.
pub fn from_hardware(
    process: &mut SampledProcess,
    meaning: EventMeaning,
    sample: &PerfSample,
    cpu: Option<CpuModel>,
) -> Option<Access> {
    let access = HardwareAccess::of(sample, meaning.role, cpu)?;
    let stack = skid::call_stack(process, sample, &meaning.layout, access.instruction);

    let outcome = match access.address {
        None => AccessOutcome::NoAddress,
        Some(address) => {
            process.ensure_mapped(address.0);
            AccessOutcome::Data(DataAccess {
                address,
                is_exact: true,
                write: access.write,
                evidence: AddressEvidence::Hardware(access.measured),
                page_node: None,
            })
        }
    };
    Some(Access {
        stack: stack.frames,
        large_frame: stack.large_frame,
        period: sample.period.unwrap_or(meaning.period),
        thinning: meaning.thinning,
        outcome,
    })
}

/// Interprets a sample from a watchpoint.
pub fn from_watchpoint(
    process: &mut SampledProcess,
    meaning: EventMeaning,
    sample: &PerfSample,
) -> Access {
    let mut stack = process.call_stack(sample, &meaning.layout);
    stack.frames[0] = x86_64::watched_instruction(stack.frames[0]);

    let data = DataAccess {
        address: Address(sample.address),
        is_exact: true,
        write: meaning.role == Role::Watch { writes_only: true },
        evidence: AddressEvidence::Stalled,
        page_node: None,
    };
    Access {
        stack: stack.frames,
        large_frame: stack.large_frame,
        period: sample.period.unwrap_or(meaning.period),
        thinning: meaning.thinning,
        outcome: AccessOutcome::Data(data),
    }
}

/// Interprets a sample from perf's timer, whose address is worked out from its registers.
///
/// `thread_pointer` is where the thread's thread-local variables lie, if that is known.
pub fn from_timer(
    process: &mut SampledProcess,
    meaning: EventMeaning,
    sample: &PerfSample,
    thread_pointer: Option<Address>,
) -> Access {
    let mut stack = process.call_stack(sample, &meaning.layout);
    let outcome = match Registers::from_perf(&sample.registers, meaning.layout.user_registers) {
        Some(mut registers) => {
            registers.thread_pointer = thread_pointer.map(|address| address.0);
            recover_outcome(process, &registers, sample.stack, &mut stack.frames)
        }
        None => AccessOutcome::NoAddress,
    };
    Access {
        stack: stack.frames,
        large_frame: stack.large_frame,
        period: sample.period.unwrap_or(meaning.period),
        thinning: meaning.thinning,
        outcome,
    }
}

/// Interprets a sample from the preload library's own timer, which has the callers already.
pub fn from_signal(
    process: &mut SampledProcess,
    sample: &SignalSample,
    thinning: Thinning,
) -> Access {
    let registers = Registers::from_signal(&sample.registers);
    process.ensure_mapped(registers.ip);

    // The list of callers ends at its first 0.
    let first_zero = sample.callers.iter().position(|&caller| caller == 0);
    let callers = &sample.callers[..first_zero.unwrap_or(sample.callers.len())];
    let mut stack = [&[registers.ip], callers].concat();

    let outcome = recover_outcome(process, &registers, &[], &mut stack);
    Access {
        stack,
        large_frame: None,
        period: sample.period,
        thinning,
        outcome,
    }
}

/// Works out the address of a timer's sample, and corrects the first entry of `call_stack` to
/// match.
fn recover_outcome(
    process: &mut SampledProcess,
    registers: &Registers,
    stack_memory: &[u8],
    call_stack: &mut [u64],
) -> AccessOutcome {
    let found = match process.recover(registers, stack_memory) {
        Recovered::Access(found) => found,
        Recovered::Waiting => return AccessOutcome::Waiting,
        Recovered::Spinning(address) => return AccessOutcome::Spinning(Address(address)),
        Recovered::Nothing => return AccessOutcome::NoAddress,
    };
    process.ensure_mapped(found.address);

    // The source line to show is the access's. But running forward may have left the function, so
    // an upcoming access keeps the sampled instruction.
    let evidence = if found.stalled {
        call_stack[0] = found.instruction;
        AddressEvidence::Stalled
    } else {
        AddressEvidence::Upcoming
    };
    AccessOutcome::Data(DataAccess {
        address: Address(found.address),
        is_exact: found.is_exact,
        write: found.write,
        evidence,
        page_node: None,
    })
}
