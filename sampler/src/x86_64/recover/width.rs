//! Cuts and extends 64-bit values to the width of an instruction's operands.

use iced_x86::{Instruction, OpKind};

/// The width of a whole register, of an address, and of a slot on the stack.
pub const WORD_BYTES: usize = 8;

/// Returns the low `bytes` of a value, extended with zeros.
pub fn zero_extend(value: u64, bytes: usize) -> u64 {
    if bytes >= WORD_BYTES {
        value
    } else {
        value & ((1 << (8 * bytes)) - 1)
    }
}

/// Returns the low `bytes` of a value as a signed number.
pub fn sign_extend(value: u64, bytes: usize) -> i64 {
    let unused_bits = u64::BITS - bits_in(bytes);
    (value << unused_bits) as i64 >> unused_bits
}

/// Returns the number of bits in an integer operand of this width.
pub fn bits_in(bytes: usize) -> u32 {
    8 * bytes.clamp(1, WORD_BYTES) as u32
}

/// Returns the width in bytes of an instruction's register or memory operand, counted from 0.
pub fn operand_bytes(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    }
}
