//! The integer instructions that compute addresses and decide branches.

use super::machine::{Machine, low_bytes};
use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register, RflagsBits};

#[derive(Clone, Copy)]
pub struct Flags {
    carry: Option<bool>,
    parity: Option<bool>,
    zero: Option<bool>,
    sign: Option<bool>,
    overflow: Option<bool>,
}

impl Flags {
    pub fn known(rflags: u64) -> Flags {
        let [carry, parity, zero, sign, overflow] =
            [0, 2, 6, 7, 11].map(|bit| Some(rflags >> bit & 1 == 1));
        Flags {
            carry,
            parity,
            zero,
            sign,
            overflow,
        }
    }

    fn of(result: Option<u64>, bytes: usize, carry: Option<bool>, overflow: Option<bool>) -> Flags {
        Flags {
            carry,
            parity: result.map(|result| (result as u8).count_ones().is_multiple_of(2)),
            zero: result.map(|result| low_bytes(result, bytes) == 0),
            sign: result.map(|result| signed(result, bytes) < 0),
            overflow,
        }
    }

    pub fn forget(&mut self, modified: u32) {
        let Flags {
            carry,
            parity,
            zero,
            sign,
            overflow,
        } = self;
        let bits = [
            RflagsBits::CF,
            RflagsBits::PF,
            RflagsBits::ZF,
            RflagsBits::SF,
            RflagsBits::OF,
        ];
        for (flag, bit) in [carry, parity, zero, sign, overflow].into_iter().zip(bits) {
            *flag = flag.filter(|_| modified & bit == 0);
        }
    }

    pub fn satisfy(&self, condition: ConditionCode) -> Option<bool> {
        use ConditionCode as C;
        let holds = match condition {
            C::None => return None,
            C::o | C::no => self.overflow?,
            C::b | C::ae => self.carry?,
            C::e | C::ne => self.zero?,
            C::be | C::a => self.carry? || self.zero?,
            C::s | C::ns => self.sign?,
            C::p | C::np => self.parity?,
            C::l | C::ge => self.sign? != self.overflow?,
            C::le | C::g => self.zero? || self.sign? != self.overflow?,
        };
        Some(
            holds
                != matches!(
                    condition,
                    C::no | C::ae | C::ne | C::a | C::ns | C::np | C::ge | C::g
                ),
        )
    }
}

fn signed(value: u64, bytes: usize) -> i64 {
    let unused = 64 - 8 * bytes.clamp(1, 8);
    (value << unused) as i64 >> unused
}

fn operand_bytes(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    }
}

/// Returns false, having changed nothing, for an instruction that is not modelled.
pub fn execute(machine: &mut Machine, instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let (count, bytes, mnemonic) = (
        instruction.op_count(),
        operand_bytes(instruction, 0),
        instruction.mnemonic(),
    );
    let read = |operand: u32| {
        (operand < count)
            .then(|| machine.read(instruction, operand))
            .flatten()
    };
    let (first, second) = (read(0).map(|value| low_bytes(value, bytes)), read(1));
    // With three operands, the last two are the sources.
    let sources = if count == 3 {
        second.zip(read(2))
    } else {
        first.zip(second.map(|value| low_bytes(value, bytes)))
    };
    let is_self = count == 2
        && instruction.op0_register().is_gpr()
        && instruction.op0_register() == instruction.op1_register();
    let mut flags = machine.flags;
    flags.forget(instruction.rflags_modified());
    let result = match mnemonic {
        Mov | Movzx => second,
        Movsx | Movsxd => second.map(|value| signed(value, operand_bytes(instruction, 1)) as u64),
        Lea => instruction.virtual_address(1, 0, |register, _, _| {
            if register.is_gpr() {
                machine.register(register)
            } else {
                Some(0)
            }
        }),
        Not => first.map(|value| !value),
        Add | Sub | Cmp | Inc | Dec | Neg | Adc | Sbb => {
            let pair = match mnemonic {
                Inc | Dec => first.zip(Some(1)),
                Neg => Some(0).zip(first),
                Sub | Sbb if is_self => Some((0, 0)),
                _ => sources,
            };
            let carry = if matches!(mnemonic, Adc | Sbb) {
                machine.flags.carry
            } else {
                Some(false)
            };
            let (result, new) = add(pair.zip(carry), matches!(mnemonic, Add | Inc | Adc), bytes);
            flags = Flags {
                carry: if matches!(mnemonic, Inc | Dec) {
                    flags.carry
                } else {
                    new.carry
                },
                ..new
            };
            result
        }
        And | Test | Or | Xor | Andn => {
            let combine = |(left, right): (u64, u64)| match mnemonic {
                Or => left | right,
                Xor => left ^ right,
                Andn => !left & right,
                _ => left & right,
            };
            let result = if mnemonic == Xor && is_self {
                Some(0)
            } else {
                sources.map(combine)
            };
            flags = Flags::of(result, bytes, Some(false), Some(false));
            result
        }
        Shl | Sal | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx => {
            let sources =
                sources.map(|(value, by)| (value, by as u32 & if bytes == 8 { 63 } else { 31 }));
            let result = sources.map(|(value, by)| shift(mnemonic, value, by, bytes));
            if matches!(mnemonic, Shl | Sal | Shr | Sar) && sources.is_some_and(|(_, by)| by != 0) {
                flags = Flags::of(result, bytes, None, None);
            }
            result
        }
        Imul if count > 1 => sources.map(|(left, right)| left.wrapping_mul(right)),
        Bswap if bytes >= 4 => first.map(|value| value.swap_bytes() >> (64 - 8 * bytes)),
        Popcnt => second.map(|value| value.count_ones().into()),
        Tzcnt | Bsf => second
            .filter(|&value| value != 0)
            .map(|value| value.trailing_zeros().into()),
        Bsr => second.and_then(u64::checked_ilog2).map(u64::from),
        Mul | Div | Cdqe | Cdq | Cqo => {
            return execute_on_accumulator(machine, instruction, first, flags);
        }
        _ => match (instruction.condition_code(), count) {
            (ConditionCode::None, _) => return false,
            (condition, 1) => machine.flags.satisfy(condition).map(u64::from),
            (condition, 2) => machine
                .flags
                .satisfy(condition)
                .and_then(|moves| if moves { second } else { first }),
            _ => return false,
        },
    };
    if !matches!(mnemonic, Cmp | Test) {
        machine.write(instruction, result);
    }
    machine.flags = flags;
    true
}

fn add(
    inputs: Option<((u64, u64), bool)>,
    is_addition: bool,
    bytes: usize,
) -> (Option<u64>, Flags) {
    let Some(((left, right), carry)) = inputs else {
        return (None, Flags::of(None, bytes, None, None));
    };
    let exact = |left: i128, right: i128| {
        if is_addition {
            left + right + i128::from(carry)
        } else {
            left - right - i128::from(carry)
        }
    };
    let (unsigned, with_sign) = (
        exact(left.into(), right.into()),
        exact(signed(left, bytes).into(), signed(right, bytes).into()),
    );
    let result = low_bytes(unsigned as u64, bytes);
    let (carry, overflow) = (
        unsigned != result.into(),
        with_sign != signed(result, bytes).into(),
    );
    (
        Some(result),
        Flags::of(Some(result), bytes, Some(carry), Some(overflow)),
    )
}

fn shift(mnemonic: Mnemonic, value: u64, by: u32, bytes: usize) -> u64 {
    let bits = 8 * bytes.clamp(1, 8) as u32;
    let rotate_right = |by: u32| {
        if by == 0 {
            value
        } else {
            value >> by | value << (bits - by)
        }
    };
    match mnemonic {
        Mnemonic::Shr | Mnemonic::Shrx => value >> by,
        Mnemonic::Sar | Mnemonic::Sarx => (signed(value, bytes) >> by) as u64,
        Mnemonic::Ror | Mnemonic::Rorx => rotate_right(by % bits),
        Mnemonic::Rol => rotate_right((bits - by % bits) % bits),
        _ => value << by,
    }
}

/// The instructions whose operands are rax and rdx, which is how `random() % n` becomes an index.
fn execute_on_accumulator(
    machine: &mut Machine,
    instruction: &Instruction,
    operand: Option<u64>,
    flags: Flags,
) -> bool {
    let mnemonic = instruction.mnemonic();
    let (low, high) = match (mnemonic, operand_bytes(instruction, 0)) {
        (Mnemonic::Cdqe | Mnemonic::Cqo, _) | (Mnemonic::Mul | Mnemonic::Div, 8) => {
            (Register::RAX, Register::RDX)
        }
        (Mnemonic::Cdq, _) | (_, 4) => (Register::EAX, Register::EDX),
        _ => return false,
    };
    let (bits, accumulator) = (8 * low.size(), machine.register(low));
    let wide = accumulator.map(u128::from).zip(operand.map(u128::from));
    let halves = match mnemonic {
        Mnemonic::Cdqe => {
            machine.set_register(low, accumulator.map(|value| signed(value, 4) as u64));
            return true;
        }
        Mnemonic::Mul => wide.map(|(left, right)| (left * right, (left * right) >> bits)),
        Mnemonic::Div => wide
            .zip(machine.register(high))
            .and_then(|((lower, divisor), upper)| {
                let dividend = u128::from(upper) << bits | lower;
                Some((dividend.checked_div(divisor)?, dividend % divisor))
            }),
        _ => {
            machine.set_register(
                high,
                accumulator.map(|value| (signed(value, low.size()) >> 63) as u64),
            );
            return true;
        }
    };
    machine.set_register(low, halves.map(|(low, _)| low as u64));
    machine.set_register(high, halves.map(|(_, high)| high as u64));
    machine.flags = flags;
    true
}
