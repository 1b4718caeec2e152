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

/// The values that an instruction leaves in a [`RegisterPair`].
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

/// Returns the two halves of an unsigned product, or else the quotient and the remainder.
fn multiply_or_divide(
    cpu: &PartialCpu,
    instruction: &Instruction,
    pair: RegisterPair,
) -> Option<PairValues> {
    let bytes = pair.low.size();
    let operand = u128::from(zero_extend(cpu.read_operand(instruction, 0)?, bytes));
    let low = u128::from(cpu.register(pair.low)?);

    if instruction.mnemonic() == Mnemonic::Mul {
        let product = low * operand;
        return Some(PairValues {
            low: product as u64,
            high: (product >> bits_in(bytes)) as u64,
        });
    }

    let high = cpu.register(pair.high)?;
    if instruction.mnemonic() == Mnemonic::Idiv {
        let dividend = (i128::from(sign_extend(high, bytes)) << bits_in(bytes)) | low as i128;
        let divisor = i128::from(sign_extend(operand as u64, bytes));
        return Some(PairValues {
            low: dividend.checked_div(divisor)? as u64,
            high: (dividend % divisor) as u64,
        });
    }

    let dividend = (u128::from(high) << bits_in(bytes)) | low;
    Some(PairValues {
        low: dividend.checked_div(operand)? as u64,
        high: (dividend % operand) as u64,
    })
}
