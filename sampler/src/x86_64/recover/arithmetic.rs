//! Emulates the integer instructions that compute addresses and decide branches. Throughout, `None`
//! stands for a value that is unknown.

use super::cpu::PartialCpu;
use super::flags::StatusFlags;
use super::width::{WORD_BYTES, bits_in, operand_bytes, sign_extend, zero_extend};
use iced_x86::{ConditionCode, Instruction, Mnemonic};

/// The values of an instruction's operands.
struct OperandValues {
    /// The width of the destination, which is the first operand.
    bytes: usize,
    first: Option<u64>,
    second: Option<u64>,
    /// What an operation with two inputs works on.
    inputs: Option<BinaryInputs>,
    /// Whether both operands are one register, as in `xor eax, eax`, whose value does not matter.
    is_one_register: bool,
}

#[derive(Clone, Copy)]
struct BinaryInputs {
    left: u64,
    right: u64,
}

impl BinaryInputs {
    fn new(left: Option<u64>, right: Option<u64>) -> Option<BinaryInputs> {
        Some(BinaryInputs {
            left: left?,
            right: right?,
        })
    }
}

impl OperandValues {
    fn read(cpu: &PartialCpu, instruction: &Instruction) -> OperandValues {
        let count = instruction.op_count();
        let bytes = operand_bytes(instruction, 0);
        let read = |operand: u32| {
            if operand < count {
                cpu.read_operand(instruction, operand)
            } else {
                None
            }
        };

        let first = read(0).map(|value| zero_extend(value, bytes));
        let second = read(1);
        // With three operands, the last two are the inputs.
        let inputs = if count == 3 {
            BinaryInputs::new(second, read(2))
        } else {
            BinaryInputs::new(first, second.map(|value| zero_extend(value, bytes)))
        };
        let is_one_register = count == 2
            && instruction.op0_register().is_gpr()
            && instruction.op0_register() == instruction.op1_register();

        OperandValues {
            bytes,
            first,
            second,
            inputs,
            is_one_register,
        }
    }
}

/// Runs an instruction. Returns false, having changed nothing, if it is not modelled here.
pub fn try_execute(cpu: &mut PartialCpu, instruction: &Instruction) -> bool {
    use Mnemonic::*;

    let mnemonic = instruction.mnemonic();
    let operands = OperandValues::read(cpu, instruction);
    let OperandValues {
        bytes,
        first,
        second,
        inputs,
        ..
    } = operands;
    let mut flags = cpu.flags.surviving(instruction);

    let result = match mnemonic {
        Mov | Movzx => second,
        Movsx | Movsxd => {
            let source_bytes = operand_bytes(instruction, 1);
            second.map(|value| sign_extend(value, source_bytes) as u64)
        }
        Lea => effective_address(cpu, instruction),
        Not => first.map(|value| !value),
        Add | Sub | Cmp | Inc | Dec | Neg | Adc | Sbb => {
            add_or_subtract(mnemonic, &operands, cpu.flags.carry, &mut flags)
        }
        And | Test | Or | Xor | Andn => combine_bits(mnemonic, &operands, &mut flags),
        Shl | Sal | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx => {
            shift_or_rotate(mnemonic, &operands, &mut flags)
        }
        Imul if instruction.op_count() > 1 => {
            inputs.map(|inputs| inputs.left.wrapping_mul(inputs.right))
        }
        Bswap if bytes >= 4 => first.map(|value| value.swap_bytes() >> (64 - bits_in(bytes))),
        Popcnt => second.map(|value| value.count_ones().into()),
        // These two differ on 0, so the result for that is left unknown.
        Tzcnt | Bsf => second
            .filter(|&value| value != 0)
            .map(|value| value.trailing_zeros().into()),
        Bsr => second.and_then(u64::checked_ilog2).map(u64::from),
        _ if instruction.condition_code() == ConditionCode::None => return false,
        _ => {
            let holds = cpu.flags.satisfy(instruction.condition_code());
            match instruction.op_count() {
                // This is `setcc`.
                1 => holds.map(u64::from),
                // This is `cmovcc`.
                2 => holds.and_then(|moves| if moves { second } else { first }),
                _ => return false,
            }
        }
    };

    if !matches!(mnemonic, Cmp | Test) {
        cpu.write_destination(instruction, result);
    }
    cpu.flags = flags;
    true
}

/// Returns the address that `lea` computes, which leaves out the segment's base.
fn effective_address(cpu: &PartialCpu, instruction: &Instruction) -> Option<u64> {
    instruction.virtual_address(1, 0, |register, _, _| {
        if register.is_gpr() {
            cpu.register(register)
        } else {
            Some(0)
        }
    })
}

/// Returns a sum or a difference, and sets the flags by it.
fn add_or_subtract(
    mnemonic: Mnemonic,
    operands: &OperandValues,
    carry_before: Option<bool>,
    flags: &mut StatusFlags,
) -> Option<u64> {
    use Mnemonic::*;

    let inputs = match mnemonic {
        Inc | Dec => BinaryInputs::new(operands.first, Some(1)),
        Neg => BinaryInputs::new(Some(0), operands.first),
        Sub | Sbb if operands.is_one_register => Some(BinaryInputs { left: 0, right: 0 }),
        _ => operands.inputs,
    };
    let carry_in = match mnemonic {
        Adc | Sbb => carry_before.map(i128::from),
        _ => Some(0),
    };
    let sign = match mnemonic {
        Add | Inc | Adc => 1,
        _ => -1,
    };

    let mut result = None;
    *flags = StatusFlags::default();
    if let Some(BinaryInputs { left, right }) = inputs
        && let Some(carry_in) = carry_in
    {
        // Wide arithmetic cannot overflow, so it shows whether the real result did.
        let bytes = operands.bytes;
        let signed = |value: u64| i128::from(sign_extend(value, bytes));
        let exact_unsigned = i128::from(left) + sign * (i128::from(right) + carry_in);
        let exact_signed = signed(left) + sign * (signed(right) + carry_in);
        let wrapped = zero_extend(exact_unsigned as u64, bytes);

        result = Some(wrapped);
        *flags = StatusFlags::from_result(result, bytes);
        flags.carry = Some(exact_unsigned != i128::from(wrapped));
        flags.overflow = Some(exact_signed != signed(wrapped));
    }

    if matches!(mnemonic, Inc | Dec) {
        flags.carry = carry_before;
    }
    result
}

/// Returns the result of a bitwise operation, and sets the flags by it.
fn combine_bits(
    mnemonic: Mnemonic,
    operands: &OperandValues,
    flags: &mut StatusFlags,
) -> Option<u64> {
    let result = match operands.inputs {
        _ if mnemonic == Mnemonic::Xor && operands.is_one_register => Some(0),
        Some(BinaryInputs { left, right }) => Some(match mnemonic {
            Mnemonic::Or => left | right,
            Mnemonic::Xor => left ^ right,
            Mnemonic::Andn => !left & right,
            _ => left & right,
        }),
        None => None,
    };

    *flags = StatusFlags::from_result(result, operands.bytes);
    flags.carry = Some(false);
    flags.overflow = Some(false);
    result
}

/// Returns a shifted or rotated value, and sets the flags if the instruction sets them by it.
fn shift_or_rotate(
    mnemonic: Mnemonic,
    operands: &OperandValues,
    flags: &mut StatusFlags,
) -> Option<u64> {
    use Mnemonic::*;

    let inputs = operands.inputs?;
    let value = inputs.left;
    let bytes = operands.bytes;
    let bits = bits_in(bytes);
    // The CPU reads only the low six bits of the count, or five for a narrower operand.
    let count_mask = if bytes == WORD_BYTES { 63 } else { 31 };
    let count = inputs.right as u32 & count_mask;

    let result = match mnemonic {
        Shr | Shrx => value >> count,
        Sar | Sarx => (sign_extend(value, bytes) >> count) as u64,
        Ror | Rorx => rotate_right(value, count, bits),
        Rol => rotate_right(value, bits - count % bits, bits),
        _ => value << count,
    };

    if matches!(mnemonic, Shl | Sal | Shr | Sar) && count != 0 {
        *flags = StatusFlags::from_result(Some(result), bytes);
    }
    Some(result)
}

/// Rotates a value that is `bits` wide. What the result has above those bits is meaningless.
fn rotate_right(value: u64, count: u32, bits: u32) -> u64 {
    match count % bits {
        0 => value,
        count => (value >> count) | (value << (bits - count)),
    }
}
