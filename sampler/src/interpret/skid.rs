//! Finds the callers of an instruction that the CPU sampled.
//!
//! The interrupt comes a little after that instruction, and this delay is the *skid*. The kernel
//! puts the sampled instruction among registers that may be the interrupt's, and unwinding from
//! such a mixture goes astray.

use super::sampled_process::{SampledProcess, user_call_chain};
use crate::code::CallStack;
use crate::decode::field::REGS_INTR;
use crate::decode::{PerfSample, SampleLayout};
use crate::x86_64::recover::CodeReader;
use crate::x86_64::{self, Registers};
use memprof_trace::log::TRUNCATED_FRAME;
use memprof_unwind::FrameRegisters;

/// Returns `instruction`, and then the return addresses outward as far as they are known.
pub fn call_stack(
    process: &mut SampledProcess,
    sample: &PerfSample,
    layout: &SampleLayout,
    instruction: u64,
) -> CallStack {
    let registers = Registers::from_perf(&sample.registers, layout.user_registers);
    let frame = registers.map(|registers| registers.frame());
    let chain = user_call_chain(sample);

    match (frame.filter(|_| !sample.stack.is_empty()), chain.first()) {
        // With this field, PEBS gives the registers that the instruction left.
        (Some(frame), _) if layout.has(REGS_INTR) && sample.is_exact => {
            let sampled = process.code().fetch(instruction);
            match sampled.and_then(|sampled| x86_64::frame_after(&sampled, frame)) {
                Some(start) => {
                    let above = sample.stack.get(start.sp.wrapping_sub(frame.sp) as usize..);
                    starting_at(
                        instruction,
                        process.unwind(start, above.unwrap_or_default()),
                    )
                }
                None => without_callers(instruction),
            }
        }
        (Some(frame), Some(&interrupted)) if !layout.has(REGS_INTR) => {
            let frame = FrameRegisters {
                ip: interrupted,
                ..frame
            };
            let at_interrupt = process.unwind(frame, sample.stack);
            rewound_to(instruction, at_interrupt, process)
        }
        (Some(frame), _) => starting_at(instruction, process.unwind(frame, sample.stack)),
        // Our own events ask for only the start of a chain.
        (None, Some(_)) if chain.len() == 1 => without_callers(instruction),
        (None, Some(_)) => rewound_to(instruction, chain.into(), process),
        (None, None) => vec![instruction].into(),
    }
}

fn starting_at(instruction: u64, mut stack: CallStack) -> CallStack {
    stack.frames[0] = instruction;
    stack
}

fn without_callers(instruction: u64) -> CallStack {
    vec![instruction, TRUNCATED_FRAME].into()
}

/// Drops the calls that the sampled function made during the skid. If it returned instead, its
/// callers are not known.
fn rewound_to(instruction: u64, mut stack: CallStack, process: &mut SampledProcess) -> CallStack {
    let code = process.code();
    let Some(function) = code.function_at(instruction) else {
        // Code with no unwind tables gives nothing to go by.
        return starting_at(instruction, stack);
    };
    // A return address lies just after its call, which may be its function's last instruction.
    let mut frames = stack.frames.iter().enumerate();
    let own_frame = frames.position(|(depth, address)| {
        function.contains(&address.wrapping_sub(u64::from(depth > 0)))
    });
    match own_frame {
        Some(depth) => {
            stack.frames.drain(..depth);
            starting_at(instruction, stack)
        }
        None => without_callers(instruction),
    }
}
