//! Works out, from a timer sample's registers and the code around it, which address the thread was
//! reaching for. An unknown value gives no address, never a guess.
//!
//! A timer's interrupt is taken once the stalled instruction retires, so the *culprit* is the
//! instruction that ran just before the instruction pointer. Where the culprit made no access, the
//! code is emulated forward to the next one. Where it destroyed its own address, that address is
//! worked out again, or the culprit's next execution stands in for it.

mod accumulator;
mod arithmetic;
mod code;
mod cpu;
mod culprit;
mod decoded;
mod execute;
mod flags;
mod forward;
mod function;
mod memory;
mod operand;
mod outcome;
mod replay;
mod spills;
#[cfg(test)]
mod tests;
mod width;

pub use super::registers::Registers;
pub use code::CodeReader;
pub(crate) use code::{LONGEST_READ_BYTES, decode};
pub use decoded::DecodedInstruction;
pub use function::{FunctionLayout, LocatedFunction};
pub use outcome::{Recovered, RecoveredAccess};

use cpu::PartialCpu;
use iced_x86::{Instruction, Mnemonic, Register};
use operand::MemoryOperand;
use outcome::AccessMoment;

/// Returns what a thread with these registers was doing.
///
/// `stack` is a copy of the memory at the stack pointer, and may be empty.
pub fn recover(registers: &Registers, stack: &[u8], code: &mut dyn CodeReader) -> Recovered {
    let mut cpu = PartialCpu::new(registers, stack);

    let Some(current) = code.fetch(registers.ip) else {
        return Recovered::Nothing;
    };
    if current.mnemonic() == Mnemonic::Pause {
        return forward::spin(cpu, code);
    }
    if is_resumable(&cpu, &current) {
        return match operand::upcoming(&cpu, &current) {
            Some(operand) => Recovered::new(operand, &current, AccessMoment::InProgress),
            None => Recovered::Nothing,
        };
    }

    let Some(culprit) = culprit::find(&cpu, code) else {
        return forward::next_access(cpu, code);
    };
    match culprit.mnemonic() {
        Mnemonic::Pause => return forward::spin(cpu, code),
        Mnemonic::Syscall => return Recovered::Waiting,
        _ => {}
    }

    // `None` means that the culprit made no access. An access with no address is one whose address
    // the culprit overwrote, or that is unknown for another reason.
    match operand::in_hindsight(&mut cpu, &culprit) {
        None => forward::next_access(cpu, code),
        Some(operand) if operand.address.is_some() => just_ran(operand, &culprit, cpu, code),
        Some(lost) => recover_overwritten_address(lost, &culprit, cpu, code),
    }
}

/// Returns whether an instruction is one that is interrupted part-way, and then resumed: a gather,
/// a scatter, or a repeated string instruction that has work left.
fn is_resumable(cpu: &PartialCpu, instruction: &Instruction) -> bool {
    let has_repeat_prefix = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    let is_repeating = instruction.is_string_instruction()
        && has_repeat_prefix
        && cpu.register(Register::RCX) != Some(0);
    is_repeating || instruction.is_vsib()
}

/// Reports the access that the culprit has just made.
fn just_ran(
    operand: MemoryOperand,
    culprit: &DecodedInstruction,
    cpu: PartialCpu,
    code: &mut dyn CodeReader,
) -> Recovered {
    let operand = forward::with_write_back(operand, cpu, code);
    Recovered::new(operand, culprit, AccessMoment::JustRan)
}

/// Deals with a culprit such as `mov rax, [rax]`, trying the most exact way first.
fn recover_overwritten_address(
    lost: MemoryOperand,
    culprit: &DecodedInstruction,
    mut cpu: PartialCpu,
    code: &mut dyn CodeReader,
) -> Recovered {
    deduce_spilled_arguments(&mut cpu, code);
    if let Some(operand) = replay::recompute_operand(&cpu, culprit, code) {
        return just_ran(operand, culprit, cpu, code);
    }

    let next = forward::next_execution(cpu.clone(), culprit, code);
    if next != Recovered::Nothing {
        return next;
    }

    let somewhere_in_array = MemoryOperand {
        address: array_base(&cpu, culprit),
        is_exact: false,
        write: lost.write,
    };
    Recovered::new(somewhere_in_array, culprit, AccessMoment::JustRan)
}

/// Adds what is known of the slots below the stack pointer to the CPU's memory.
fn deduce_spilled_arguments(cpu: &mut PartialCpu, code: &mut dyn CodeReader) {
    // They are equal only in the body of a function that keeps its slots there.
    if let Some(frame) = cpu.register(Register::RBP)
        && cpu.register(Register::RSP) == Some(frame)
        && let Some(function) = code.function(cpu.ip)
    {
        for spill in function.spills_at(cpu.ip) {
            if let Some(value) = cpu.register(spill.register) {
                let slot = frame.wrapping_add_signed(spill.displacement);
                cpu.memory.deduce(slot, value);
            }
        }
    }
}

/// Returns the array's start, for a culprit that reached for `array[index]` and lost the index.
fn array_base(cpu: &PartialCpu, culprit: &DecodedInstruction) -> Option<u64> {
    // With no scale, either register might be the index.
    let has_scaled_index = culprit.memory_index_scale() > 1;
    if !has_scaled_index || culprit.segment_prefix() != Register::None {
        return None;
    }

    let base = execute::state_before(cpu, culprit).register(culprit.memory_base())?;
    Some(base.wrapping_add(culprit.memory_displacement64()))
}
