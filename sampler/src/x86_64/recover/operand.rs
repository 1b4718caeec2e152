//! Finds the memory that an instruction reaches for, either before it runs or just after.

use super::cpu::PartialCpu;
use super::decoded::{DecodedInstruction, is_write};
use super::width::WORD_BYTES;
use iced_x86::{Instruction, Mnemonic, Register, UsedMemory};

/// An instruction's access to memory.
#[derive(Clone, Copy)]
pub struct MemoryOperand {
    /// The address, or `None` if it depends on an unknown register.
    pub address: Option<u64>,
    /// Whether it is the very address, and not only the start of the array that holds it.
    pub is_exact: bool,
    /// Whether the memory is stored to.
    pub write: bool,
}

/// Returns the access that an instruction would make if it ran now, or `None` if it makes none.
pub fn upcoming(cpu: &PartialCpu, instruction: &DecodedInstruction) -> Option<MemoryOperand> {
    // The decoder does not count a prefetch as a use of memory.
    if is_prefetch(instruction) {
        return Some(MemoryOperand {
            address: cpu.operand_address(instruction, 0),
            is_exact: true,
            write: false,
        });
    }

    let memory = used_memory(cpu, instruction)?;
    // A gather's indexes are in a vector register, which a sample does not carry. Taking them to
    // be 0 gives the start of the array, if the instruction has a base.
    let is_gather = memory.vsib_size() != 0;
    let address = if is_gather && memory.base() == Register::None {
        None
    } else {
        memory.virtual_address(0, |register, _, _| {
            if register.is_vector_register() {
                Some(0)
            } else {
                cpu.register(register)
            }
        })
    };
    Some(MemoryOperand {
        address,
        is_exact: !is_gather,
        write: is_write(memory.access()),
    })
}

/// Returns the access that an instruction made, given that it has just run. The address is unknown
/// if the instruction overwrote a register that it came from.
///
/// The registers of `cpu` are wound back to find it, and then restored.
pub fn in_hindsight(
    cpu: &mut PartialCpu,
    instruction: &DecodedInstruction,
) -> Option<MemoryOperand> {
    let registers_after = cpu.general;
    wind_back_registers(cpu, instruction);
    let operand = upcoming(cpu, instruction);
    cpu.general = registers_after;
    operand
}

/// Makes each register that an instruction may write unknown.
pub fn forget_written_registers(cpu: &mut PartialCpu, instruction: &DecodedInstruction) {
    for &register in &instruction.written_registers {
        cpu.set_register(register, None);
    }
}

/// Forgets the registers that an instruction wrote, but for the pointers that it moved in a way
/// that can be undone.
fn wind_back_registers(cpu: &mut PartialCpu, instruction: &DecodedInstruction) {
    let rsp = cpu.register(Register::RSP);
    let rsi = cpu.register(Register::RSI);
    let rdi = cpu.register(Register::RDI);
    let minus = |pointer: Option<u64>, bytes: u64| Some(pointer?.wrapping_sub(bytes));

    forget_written_registers(cpu, instruction);

    let stack_change = instruction.stack_pointer_increment();
    if stack_change != 0 {
        cpu.set_register(Register::RSP, minus(rsp, stack_change as u64));
    } else if instruction.mnemonic() == Mnemonic::Leave {
        cpu.set_register(Register::RBP, minus(rsp, WORD_BYTES as u64));
    } else if instruction.is_string_instruction() {
        // The last element that it reached lies just behind each pointer. They are not wound back
        // by a whole count, which is lost and may have been 0.
        let element_bytes = instruction.memory_size().size() as u64;
        cpu.set_register(Register::RSI, minus(rsi, element_bytes));
        cpu.set_register(Register::RDI, minus(rdi, element_bytes));
        // `used_memory` picks one of a copy's two operands by the count in rcx. That has run out,
        // so the destination stands in for it.
        cpu.set_register(Register::RCX, rdi);
    }
}

/// Returns the memory operand to report for an instruction, explicit or not.
fn used_memory(cpu: &PartialCpu, instruction: &DecodedInstruction) -> Option<UsedMemory> {
    let operands = &instruction.used_memory;
    if operands.is_empty() {
        return None;
    }

    // A copy such as `rep movsb` has two operands. The number of set bits in the remaining count,
    // rcx, picks one, so that each gets about half of the samples.
    let turn = if instruction.is_string_instruction() {
        cpu.register(Register::RCX).unwrap_or(0).count_ones() as usize
    } else {
        0
    };

    Some(operands[turn % operands.len()])
}

fn is_prefetch(instruction: &Instruction) -> bool {
    matches!(
        instruction.mnemonic(),
        Mnemonic::Prefetcht0
            | Mnemonic::Prefetcht1
            | Mnemonic::Prefetcht2
            | Mnemonic::Prefetchnta
            | Mnemonic::Prefetch
            | Mnemonic::Prefetchw
    )
}
