//! A partly known CPU. Whatever an instruction writes that is not modelled becomes unknown.

use super::Registers;
use super::arithmetic::{self, Flags};
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use std::cell::RefCell;

thread_local! {
    static INFO: RefCell<InstructionInfoFactory> = RefCell::new(InstructionInfoFactory::new());
}

const SP: usize = 4;

/// An instruction's access to memory.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: Option<u64>,
    pub is_exact: bool,
    pub write: bool,
}

#[derive(Clone)]
pub struct Machine<'a> {
    pub ip: u64,
    general: [Option<u64>; 16],
    pub(super) flags: Flags,
    thread_pointer: Option<u64>,
    stack_start: u64,
    stack: &'a [u8],
    /// The emulated stores so far: address, size and value.
    stores: Vec<(u64, u64, Option<u64>)>,
}

fn writes(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

fn is_high_byte(register: Register) -> bool {
    matches!(
        register,
        Register::AH | Register::BH | Register::CH | Register::DH
    )
}

pub fn low_bytes(value: u64, bytes: usize) -> u64 {
    if bytes >= 8 {
        value
    } else {
        value & ((1 << (8 * bytes)) - 1)
    }
}

impl<'a> Machine<'a> {
    pub fn new(registers: &Registers, stack: &'a [u8]) -> Machine<'a> {
        let Registers {
            general,
            ip,
            flags,
            thread_pointer,
        } = *registers;
        let (flags, stack_start) = (Flags::known(flags), general[SP]);
        Machine {
            ip,
            general: general.map(Some),
            flags,
            thread_pointer,
            stack_start,
            stack,
            stores: Vec::new(),
        }
    }

    pub(super) fn register(&self, register: Register) -> Option<u64> {
        match register {
            Register::FS => self.thread_pointer,
            Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
            _ if register.is_gpr() => {
                let whole = self.general[register.full_register().number()]?;
                Some(low_bytes(
                    if is_high_byte(register) {
                        whole >> 8
                    } else {
                        whole
                    },
                    register.size(),
                ))
            }
            _ => None,
        }
    }

    pub(super) fn set_register(&mut self, register: Register, value: Option<u64>) {
        if !register.is_gpr() {
            return;
        }
        let (whole, shift) = (
            &mut self.general[register.full_register().number()],
            if is_high_byte(register) { 8 } else { 0 },
        );
        let mask = low_bytes(u64::MAX, register.size()) << shift;
        // Writing 32 bits clears the upper half, and writing fewer keeps the rest.
        let kept = if register.size() >= 4 {
            Some(0)
        } else {
            whole.map(|old| old & !mask)
        };
        *whole = kept
            .zip(value)
            .map(|(kept, value)| kept | value << shift & mask);
    }

    /// The address of an explicit operand, with its segment's base.
    pub(super) fn address(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        instruction.virtual_address(operand, 0, |register, _, _| self.register(register))
    }

    pub fn is_repeating(&self, instruction: &Instruction) -> bool {
        let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        instruction.is_string_instruction() && repeats && self.register(Register::RCX) != Some(0)
    }

    /// The access that an instruction would make if it ran now.
    pub fn operand(&self, instruction: &Instruction) -> Option<Operand> {
        use Mnemonic::*;
        if matches!(
            instruction.mnemonic(),
            Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchnta | Prefetch | Prefetchw
        ) {
            return Some(Operand {
                address: self.address(instruction, 0),
                is_exact: true,
                write: false,
            });
        }
        INFO.with_borrow_mut(|factory| {
            let used = factory.info(instruction).used_memory();
            // A copy has two operands, and its progress picks between them evenly.
            let turn = if instruction.is_string_instruction() {
                self.register(Register::RCX).unwrap_or(0).count_ones()
            } else {
                0
            };
            let memory = used.get(turn as usize % used.len().max(1))?;
            // A gather's indexes are in a vector register, which a sample does not carry.
            let is_exact = memory.vsib_size() == 0;
            let value = |register: Register, _, _| {
                if register.is_vector_register() {
                    Some(0)
                } else {
                    self.register(register)
                }
            };
            let address = memory
                .virtual_address(0, value)
                .filter(|_| is_exact || memory.base() != Register::None);
            Some(Operand {
                address,
                is_exact,
                write: writes(memory.access()),
            })
        })
    }

    /// The access that an instruction made, given that it has just run. It may have overwritten its own address.
    pub fn operand_after(&mut self, instruction: &Instruction) -> Option<Operand> {
        let after = self.general;
        self.forget_written_registers(instruction);
        let change = instruction.stack_pointer_increment();
        if change != 0 {
            self.general[SP] = after[SP].map(|sp| sp.wrapping_sub(change as u64));
        } else if instruction.mnemonic() == Mnemonic::Leave {
            self.set_register(Register::RBP, after[SP].map(|sp| sp.wrapping_sub(8)));
        } else if instruction.is_string_instruction() {
            // The last byte that it reached lies just behind each pointer, and it may have had none to do.
            for pointer in [Register::RSI, Register::RDI] {
                self.set_register(
                    pointer,
                    after[pointer.number()].map(|address| address.wrapping_sub(1)),
                );
            }
            self.set_register(Register::RCX, after[Register::RDI.number()]);
        }
        let operand = self.operand(instruction);
        self.general = after;
        operand
    }

    /// What is known of the state before an instruction that has just run.
    pub fn before(&self, instruction: &Instruction) -> Machine<'a> {
        let mut earlier = self.clone();
        earlier.execute_unmodelled(instruction);
        if !earlier.stores.is_empty() {
            (earlier.stack, earlier.stores) = (&[], Vec::new());
        }
        earlier
    }

    /// Whether no register is known to differ.
    pub fn agrees_with(&self, other: &Machine) -> bool {
        self.general
            .iter()
            .zip(other.general)
            .all(|(own, other)| own.zip(other).is_none_or(|(own, other)| own == other))
    }

    /// For `array[index]` whose index is lost: the array's start. With no scale, either register might be the index.
    pub fn array_base(&self, instruction: &Instruction) -> Option<u64> {
        let base = self
            .before(instruction)
            .register(instruction.memory_base())
            .filter(|_| instruction.memory_index_scale() > 1)?;
        Some(base.wrapping_add(instruction.memory_displacement64()))
            .filter(|_| instruction.segment_prefix() == Register::None)
    }

    fn forget_written_registers(&mut self, instruction: &Instruction) {
        INFO.with_borrow_mut(|factory| {
            for used in factory
                .info(instruction)
                .used_registers()
                .iter()
                .filter(|used| writes(used.access()))
            {
                self.set_register(used.register(), None);
            }
        });
    }

    /// Only the copy of the stack and the emulated stores are known.
    pub(super) fn load(&self, address: u64, bytes: usize) -> Option<u64> {
        let overlaps = |&&(start, size, _): &&(u64, u64, _)| {
            start < address.saturating_add(bytes as u64) && address < start.saturating_add(size)
        };
        if let Some(&(start, size, value)) = self.stores.iter().rfind(overlaps) {
            return value
                .filter(|_| start == address && size >= bytes as u64)
                .map(|value| low_bytes(value, bytes));
        }
        let copied = self
            .stack
            .get(address.checked_sub(self.stack_start)? as usize..)?
            .get(..bytes)
            .filter(|_| bytes <= 8)?;
        Some(
            copied
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    }

    pub(super) fn store(&mut self, address: Option<u64>, bytes: usize, value: Option<u64>) {
        self.stores
            .push(address.map_or((0, u64::MAX, None), |address| {
                (address, bytes as u64, value)
            }));
    }

    pub(super) fn read(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            OpKind::Memory => self.load(
                self.address(instruction, operand)?,
                instruction.memory_size().size(),
            ),
            OpKind::NearBranch64 => Some(instruction.near_branch_target()),
            _ => instruction.try_immediate(operand).ok(),
        }
    }

    pub(super) fn write(&mut self, instruction: &Instruction, value: Option<u64>) {
        match instruction.op0_kind() {
            OpKind::Register => self.set_register(instruction.op0_register(), value),
            _ => self.store(
                self.address(instruction, 0),
                instruction.memory_size().size(),
                value,
            ),
        }
    }

    fn push(&mut self, value: Option<u64>) {
        self.general[SP] = self.general[SP].map(|sp| sp.wrapping_sub(8));
        self.store(self.general[SP], 8, value);
    }

    fn pop(&mut self) -> Option<u64> {
        let sp = self.general[SP]?;
        self.general[SP] = Some(sp.wrapping_add(8));
        self.load(sp, 8)
    }

    pub fn is_taken(&self, jump: &Instruction) -> Option<bool> {
        match jump.flow_control() {
            FlowControl::UnconditionalBranch => Some(true),
            _ if jump.is_jcc_short_or_near() => self.flags.satisfy(jump.condition_code()),
            _ => None,
        }
    }

    /// `None` if it is not known where the code goes next.
    pub fn execute(&mut self, instruction: &Instruction) -> Option<()> {
        self.ip = instruction.next_ip();
        match (
            instruction.mnemonic(),
            instruction.stack_pointer_increment(),
        ) {
            (Mnemonic::Push, -8) => self.push(self.read(instruction, 0)),
            (Mnemonic::Pop, 8) => {
                let value = self.pop();
                self.write(instruction, value);
            }
            (Mnemonic::Call, -8) => {
                self.ip = self.read(instruction, 0)?;
                self.push(Some(instruction.next_ip()));
            }
            (Mnemonic::Ret, 8) => self.ip = self.pop()?,
            (Mnemonic::Jmp, _) => self.ip = self.read(instruction, 0)?,
            _ if instruction.flow_control() != FlowControl::Next => {
                if self.is_taken(instruction)? {
                    self.ip = instruction.near_branch_target();
                }
            }
            _ if instruction.is_string_instruction() => return None,
            _ => {
                if !arithmetic::execute(self, instruction) {
                    self.execute_unmodelled(instruction);
                }
            }
        }
        Some(())
    }

    fn execute_unmodelled(&mut self, instruction: &Instruction) {
        if let Some(operand) = self.operand(instruction).filter(|operand| operand.write) {
            // The size of an implicit operand, or of a save area, is given as 0.
            let bytes = Some(instruction.memory_size().size()).filter(|&bytes| bytes != 0);
            self.store(
                operand
                    .address
                    .filter(|_| operand.is_exact && bytes.is_some()),
                bytes.unwrap_or(0),
                None,
            );
        }
        self.forget_written_registers(instruction);
        self.flags.forget(instruction.rflags_modified());
    }
}
