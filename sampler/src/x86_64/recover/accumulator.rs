//! Emulates the instructions whose operands are rax and rdx, which is how `random() % n` becomes an
//! index. Throughout, `None` stands for a value that is unknown.

use super::cpu::PartialCpu;
use super::width::{bits_in, operand_bytes, sign_extend, zero_extend};
use iced_x86::{Instruction, Mnemonic, Register};

/// The two registers that together hold a value of twice their width.
#[derive(Clone, Copy)]
struct RegisterPair {
    low: Register,
    high: Register,
}

/// The values in a [`RegisterPair`].
#[derive(Clone, Copy)]
struct PairValues {
    low: u64,
    high: u64,
}

const PAIR_OF_32_BITS: RegisterPair = RegisterPair {
    low: Register::EAX,
    high: Register::EDX,
};
const PAIR_OF_64_BITS: RegisterPair = RegisterPair {
    low: Register::RAX,
    high: Register::RDX,
};

/// Runs an instruction. Returns false, having changed nothing, if it is not modelled here.
pub fn try_execute(cpu: &mut PartialCpu, instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Cdqe => {
            let rax = cpu.register(Register::RAX);
            let extended = rax.map(|value| sign_extend(value, Register::EAX.size()) as u64);
            cpu.set_register(Register::RAX, extended);
        }
        Mnemonic::Cdq => copy_sign(cpu, PAIR_OF_32_BITS),
        Mnemonic::Cqo => copy_sign(cpu, PAIR_OF_64_BITS),
        Mnemonic::Mul | Mnemonic::Div | Mnemonic::Idiv => {
            let pair = match operand_bytes(instruction, 0) {
                4 => PAIR_OF_32_BITS,
                8 => PAIR_OF_64_BITS,
                _ => return false,
            };
            let result = multiply_or_divide(cpu, instruction, pair);
            cpu.set_register(pair.low, result.map(|result| result.low));
            cpu.set_register(pair.high, result.map(|result| result.high));
            cpu.flags = cpu.flags.surviving(instruction);
        }
        _ => return false,
    }
    true
}

/// Fills the high register with the sign bit of the low one.
fn copy_sign(cpu: &mut PartialCpu, pair: RegisterPair) {
    let low = cpu.register(pair.low);
    let sign = low.map(|value| (sign_extend(value, pair.low.size()) >> 63) as u64);
    cpu.set_register(pair.high, sign);
}

/// Returns what a multiplication or a division leaves in the pair.
fn multiply_or_divide(
    cpu: &PartialCpu,
    instruction: &Instruction,
    pair: RegisterPair,
) -> Option<PairValues> {
    let bytes = pair.low.size();
    let operand = zero_extend(cpu.read_operand(instruction, 0)?, bytes);
    let low = cpu.register(pair.low)?;
    if instruction.mnemonic() == Mnemonic::Mul {
        return Some(multiply(low, operand, bytes));
    }

    let high = cpu.register(pair.high)?;
    let dividend = PairValues { low, high };
    if instruction.mnemonic() == Mnemonic::Idiv {
        divide_signed(dividend, operand, bytes)
    } else {
        divide_unsigned(dividend, operand, bytes)
    }
}

/// Returns the two halves of an unsigned product.
fn multiply(left: u64, right: u64, bytes: usize) -> PairValues {
    let product = u128::from(left) * u128::from(right);
    PairValues {
        low: product as u64,
        high: (product >> bits_in(bytes)) as u64,
    }
}

/// Returns the quotient in the low half, and the remainder in the high one.
fn divide_unsigned(halves: PairValues, divisor: u64, bytes: usize) -> Option<PairValues> {
    let high = u128::from(halves.high);
    let dividend = (high << bits_in(bytes)) | u128::from(halves.low);
    let divisor = u128::from(divisor);
    Some(PairValues {
        low: dividend.checked_div(divisor)? as u64,
        high: (dividend % divisor) as u64,
    })
}

/// Does what [`divide_unsigned`] does, for signed numbers. The quotient is rounded towards zero.
fn divide_signed(halves: PairValues, divisor: u64, bytes: usize) -> Option<PairValues> {
    let high = i128::from(sign_extend(halves.high, bytes));
    let dividend = (high << bits_in(bytes)) | i128::from(halves.low);
    let divisor = i128::from(sign_extend(divisor, bytes));
    Some(PairValues {
        low: dividend.checked_div(divisor)? as u64,
        high: (dividend % divisor) as u64,
    })
}
