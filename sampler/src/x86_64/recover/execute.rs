//! Runs one instruction on a partly known CPU. Whatever an instruction writes that is not modelled
//! becomes unknown.

use super::cpu::PartialCpu;
use super::decoded::DecodedInstruction;
use super::width::WORD_BYTES;
use super::{accumulator, arithmetic, operand};
use iced_x86::{FlowControl, Instruction, Mnemonic};

/// Runs an instruction. Returns `None` if it is not known where the code goes next.
pub fn execute(cpu: &mut PartialCpu, instruction: &DecodedInstruction) -> Option<()> {
    cpu.ip = instruction.next_ip();

    let stack_change = instruction.stack_pointer_increment();
    let pushes_a_word = stack_change == -(WORD_BYTES as i32);
    let pops_a_word = stack_change == WORD_BYTES as i32;
    match instruction.mnemonic() {
        Mnemonic::Push if pushes_a_word => {
            let value = cpu.read_operand(instruction, 0);
            cpu.push(value);
        }
        Mnemonic::Pop if pops_a_word => {
            let value = cpu.pop();
            cpu.write_destination(instruction, value);
        }
        Mnemonic::Call if pushes_a_word => {
            cpu.ip = cpu.read_operand(instruction, 0)?;
            cpu.push(Some(instruction.next_ip()));
        }
        Mnemonic::Ret if pops_a_word => cpu.ip = cpu.pop()?,
        Mnemonic::Jmp => cpu.ip = cpu.read_operand(instruction, 0)?,
        _ if instruction.flow_control() != FlowControl::Next => {
            if is_taken(cpu, instruction)? {
                cpu.ip = instruction.near_branch_target();
            }
        }
        _ if instruction.is_string_instruction() => return None,
        _ => {
            let is_modelled = accumulator::try_execute(cpu, instruction)
                || arithmetic::try_execute(cpu, instruction);
            if !is_modelled {
                forget_what_it_writes(cpu, instruction);
            }
        }
    }
    Some(())
}

/// Returns whether a jump is taken, or `None` if that is unknown or it is no plain jump.
pub fn is_taken(cpu: &PartialCpu, jump: &Instruction) -> Option<bool> {
    if jump.flow_control() == FlowControl::UnconditionalBranch {
        Some(true)
    } else if jump.is_jcc_short_or_near() {
        cpu.flags.satisfy(jump.condition_code())
    } else {
        None
    }
}

/// Returns what is known of the state before an instruction, given the state `after` it.
pub fn state_before<'a>(
    after: &PartialCpu<'a>,
    instruction: &DecodedInstruction,
) -> PartialCpu<'a> {
    let mut before = after.clone();
    forget_what_it_writes(&mut before, instruction);
    // If the instruction stored anything, the sample's copy of the stack may show the new value.
    before.memory.forget_all_if_stored_to();

    // A copy outlives its source: in `old = node; node = node->next`, `old` has the lost address.
    if copies_a_whole_register(instruction)
        && let Some(copy) = after.register(instruction.op0_register())
    {
        before.set_register(instruction.op1_register(), Some(copy));
    }
    before
}

fn copies_a_whole_register(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.op0_register().is_gpr64()
        && instruction.op1_register().is_gpr64()
}

/// Makes the memory, the registers and the flags that an instruction writes unknown.
fn forget_what_it_writes(cpu: &mut PartialCpu, instruction: &DecodedInstruction) {
    if let Some(operand) = operand::upcoming(cpu, instruction)
        && operand.write
    {
        // The size of an implicit operand, or of a save area, is given as 0.
        let bytes = instruction.memory_size().size();
        let has_known_extent = operand.is_exact && bytes != 0;
        let address = operand.address.filter(|_| has_known_extent);
        cpu.memory.store(address, bytes, None);
    }
    operand::forget_written_registers(cpu, instruction);
    cpu.flags = cpu.flags.surviving(instruction);
}
