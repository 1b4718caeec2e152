//! Finds the *culprit* of a timer sample: the instruction that retired last, which is the one that
//! the thread was stalled on.
//!
//! The timer's interrupt is taken only once that instruction has finished, so the sample points
//! just past it. Where a jump also leads to that place, it may be unclear which instruction ran
//! last.

use super::code::{CodeReader, fetch_before, guess_function_around};
use super::cpu::PartialCpu;
use super::decoded::DecodedInstruction;
use super::execute::is_taken;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use std::rc::Rc;

/// Returns the instruction that retired last before `cpu.ip`, if that is certain enough.
pub fn find(cpu: &PartialCpu, code: &mut dyn CodeReader) -> Option<Rc<DecodedInstruction>> {
    let ip = cpu.ip;
    let function = code
        .function(ip)
        .or_else(|| guess_function_around(code, ip))?;

    let mut jump_ends = function.ends_of_jumps_to(ip);
    let first_jump_end = jump_ends.next();
    let has_more_jumps = jump_ends.next().is_some();
    let last_run = match first_jump_end {
        None => fetch_before(code, &function, ip)?,
        // This is the top of a loop, and the instruction above it ran only once.
        Some(end) if end > ip && !has_more_jumps => {
            let jump = fetch_before(code, &function, end)?;
            if is_taken(cpu, &jump) != Some(true) {
                return None;
            }
            jump
        }
        // Several ways lead here, but `pause` is so slow that it is the one.
        Some(_) => {
            let above = fetch_before(code, &function, ip)?;
            return (above.mnemonic() == Mnemonic::Pause).then_some(above);
        }
    };

    match last_run.flow_control() {
        FlowControl::Next => Some(last_run),
        // A comparison retires together with the branch after it.
        FlowControl::ConditionalBranch => {
            fetch_before(code, &function, last_run.ip()).filter(|above| compares_memory(above))
        }
        _ if last_run.mnemonic() == Mnemonic::Syscall => Some(last_run),
        _ => None,
    }
}

fn compares_memory(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
        && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}
