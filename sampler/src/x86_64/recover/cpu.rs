//! The state of an emulated CPU, of which only a part is known. Throughout, `None` stands for a
//! value that is unknown.

use super::flags::StatusFlags;
use super::memory::KnownMemory;
use super::width::{WORD_BYTES, zero_extend};
use crate::x86_64::registers::{RSP, Registers};
use iced_x86::{Instruction, OpKind, Register};

/// What is known of a thread's registers and memory at one instruction.
#[derive(Clone)]
pub struct PartialCpu<'a> {
    /// The address of the next instruction to run.
    pub ip: u64,
    /// The general registers, in the order of their encoding.
    pub general: [Option<u64>; 16],
    /// The flags that decide branches.
    pub flags: StatusFlags,
    /// The few bytes of memory whose values are known.
    pub memory: KnownMemory<'a>,
    /// The base of `fs`.
    thread_pointer: Option<u64>,
}

impl<'a> PartialCpu<'a> {
    /// Starts from a sample's registers, and its copy of the memory at the stack pointer.
    pub fn new(registers: &Registers, stack: &'a [u8]) -> PartialCpu<'a> {
        PartialCpu {
            ip: registers.ip,
            general: registers.general.map(Some),
            flags: StatusFlags::from_rflags(registers.flags),
            memory: KnownMemory::new(registers.general[RSP], stack),
            thread_pointer: registers.thread_pointer,
        }
    }

    /// Returns the value of a general register of any width, or the base of a segment register.
    pub fn register(&self, register: Register) -> Option<u64> {
        match register {
            Register::FS => self.thread_pointer,
            Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
            _ if register.is_gpr() => {
                let whole = self.general[register.full_register().number()]?;
                Some(zero_extend(whole >> first_bit(register), register.size()))
            }
            _ => None,
        }
    }

    /// Sets a general register of any width. Other registers are not modelled.
    pub fn set_register(&mut self, register: Register, value: Option<u64>) {
        if !register.is_gpr() {
            return;
        }
        let whole = &mut self.general[register.full_register().number()];
        *whole = after_writing(register, *whole, value);
    }

    /// Returns whether no general register is known to differ between the two.
    pub fn agrees_with(&self, other: &PartialCpu) -> bool {
        let mut pairs = self.general.iter().zip(&other.general);
        pairs.all(|(own, other)| own.is_none() || other.is_none() || own == other)
    }

    /// Returns the address of an instruction's memory operand, with its segment's base.
    pub fn operand_address(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        instruction.virtual_address(operand, 0, |register, _, _| self.register(register))
    }

    /// Returns the value of one of an instruction's operands, counted from 0.
    pub fn read_operand(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            OpKind::Memory => {
                let address = self.operand_address(instruction, operand)?;
                self.memory.load(address, instruction.memory_size().size())
            }
            OpKind::NearBranch64 => Some(instruction.near_branch_target()),
            _ => instruction.try_immediate(operand).ok(),
        }
    }

    /// Writes an instruction's destination, which is its first operand.
    pub fn write_destination(&mut self, instruction: &Instruction, value: Option<u64>) {
        if instruction.op0_kind() == OpKind::Register {
            self.set_register(instruction.op0_register(), value);
        } else {
            let address = self.operand_address(instruction, 0);
            let bytes = instruction.memory_size().size();
            self.memory.store(address, bytes, value);
        }
    }

    /// Pushes a word on the stack.
    pub fn push(&mut self, value: Option<u64>) {
        let top = self.general[RSP].map(|top| top.wrapping_sub(WORD_BYTES as u64));
        self.general[RSP] = top;
        self.memory.store(top, WORD_BYTES, value);
    }

    /// Pops a word off the stack, and returns it.
    pub fn pop(&mut self) -> Option<u64> {
        let top = self.general[RSP]?;
        self.general[RSP] = Some(top.wrapping_add(WORD_BYTES as u64));
        self.memory.load(top, WORD_BYTES)
    }
}

/// Returns where a register starts within the 64-bit register that holds it.
fn first_bit(register: Register) -> u32 {
    match register {
        Register::AH | Register::BH | Register::CH | Register::DH => 8,
        _ => 0,
    }
}

/// Returns a 64-bit register's value once `value` has been written to its `part`.
fn after_writing(part: Register, whole: Option<u64>, value: Option<u64>) -> Option<u64> {
    let written = zero_extend(value?, part.size()) << first_bit(part);

    // Writing 32 bits clears the upper half, and writing fewer keeps the rest.
    if part.size() >= 4 {
        return Some(written);
    }
    let mask = zero_extend(u64::MAX, part.size()) << first_bit(part);
    Some((whole? & !mask) | written)
}
