//! An instruction together with what it reads and writes. Working that out costs more than
//! emulating the instruction does, and samples meet the same few again and again.

use iced_x86::{
    Decoder, DecoderOptions, Instruction, InstructionInfoFactory, OpAccess, Register, UsedMemory,
};
use std::cell::RefCell;
use std::ops::Deref;

thread_local! {
    /// A factory allocates when it is made, so one serves every instruction.
    static INFO: RefCell<InstructionInfoFactory> = RefCell::new(InstructionInfoFactory::new());
}

/// One instruction at its address in a process.
pub struct DecodedInstruction {
    instruction: Instruction,
    /// Its memory operands, explicit or not.
    pub(super) used_memory: Box<[UsedMemory]>,
    /// The registers that it may write.
    pub(super) written_registers: Box<[Register]>,
}

impl DecodedInstruction {
    /// Returns `None` unless `bytes`, which are at `address`, start with a valid instruction.
    pub(super) fn new(bytes: &[u8], address: u64) -> Option<DecodedInstruction> {
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        if instruction.is_invalid() {
            return None;
        }

        INFO.with_borrow_mut(|factory| {
            let info = factory.info(&instruction);
            let registers = info.used_registers().iter();
            let written = registers.filter(|used| is_write(used.access()));
            Some(DecodedInstruction {
                instruction,
                used_memory: info.used_memory().into(),
                written_registers: written.map(|used| used.register()).collect(),
            })
        })
    }
}

impl Deref for DecodedInstruction {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}

pub fn is_write(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}
