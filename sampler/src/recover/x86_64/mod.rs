//! A timer's interrupt is taken once the stalled instruction retires, so the culprit is the one before the
//! instruction pointer. Where that made no access, the code is emulated forward. Where it destroyed its own
//! address, that is worked out again, or its next execution stands in for it.

mod arithmetic;
mod function;
mod machine;
mod registers;
mod replay;
#[cfg(test)]
mod tests;

pub use function::Function;
pub use registers::{PERF_IP_MASK, PERF_REGISTER_MASK, Registers};

use super::{Code, Found, Recovered};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use machine::{Machine, Operand};

/// How far to look for the next access.
const NEXT_ACCESS_STEPS: u32 = 40;
/// How far to look for an instruction's next execution.
const NEXT_EXECUTION_STEPS: u32 = 96;
/// How far to look for a store to an address that was loaded.
const WRITE_BACK_STEPS: u32 = 16;
const MAX_INSTRUCTION_BYTES: usize = 15;

/// `stack` is a copy of the memory at the stack pointer, and may be empty.
pub fn recover(registers: &Registers, stack: &[u8], code: &mut dyn Code) -> Recovered {
    let mut machine = Machine::new(registers, stack);
    let Some(current) = fetch(code, registers.ip) else {
        return Recovered::Nothing;
    };
    if current.mnemonic() == Mnemonic::Pause {
        return Recovered::Waiting;
    }
    // These are interrupted part-way, and then resumed.
    if machine.is_repeating(&current) || current.is_vsib() {
        return machine
            .operand(&current)
            .map_or(Recovered::Nothing, |operand| {
                found(operand, &current, true, Some(0))
            });
    }
    let Some(culprit) = culprit(&machine, code) else {
        return next_access(machine, code);
    };
    if matches!(culprit.mnemonic(), Mnemonic::Pause | Mnemonic::Syscall) {
        return Recovered::Waiting;
    }
    match machine.operand_after(&culprit) {
        None => next_access(machine, code),
        Some(
            operand @ Operand {
                address: Some(_), ..
            },
        ) => found(
            with_write_back(operand, machine, code),
            &culprit,
            true,
            None,
        ),
        Some(lost) => after_overwritten_address(lost, machine, code, &culprit),
    }
}

fn fetch(code: &mut dyn Code, address: u64) -> Option<Instruction> {
    let mut bytes = [0; MAX_INSTRUCTION_BYTES];
    let length = code.read(address, &mut bytes);
    Some(Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE).decode())
        .filter(|decoded| !decoded.is_invalid())
}

fn found(
    operand: Operand,
    instruction: &Instruction,
    stalled: bool,
    steps: Option<u32>,
) -> Recovered {
    let Operand {
        address: Some(address),
        is_exact,
        write,
    } = operand
    else {
        return Recovered::Nothing;
    };
    Recovered::Access(Found {
        address,
        is_exact,
        write,
        stalled,
        instruction: instruction.ip(),
        steps,
    })
}

/// The instruction that retired last, if that is certain enough.
fn culprit(machine: &Machine, code: &mut dyn Code) -> Option<Instruction> {
    let ip = machine.ip;
    let (start, function) = code
        .function(ip)
        .or_else(|| Function::guess_around(ip, code))?;
    let mut before = |address: u64| {
        fetch(
            code,
            start + u64::from(function.before(address.checked_sub(start)? as u32)?),
        )
    };
    let previous = before(ip);
    let mut jumps = function.jumps_to((ip - start) as u32);
    let branch = match (jumps.next(), jumps.next()) {
        (None, _) => previous?,
        // At the top of a loop, the instruction before it ran only once.
        (Some(end), None) if start + u64::from(end) > ip => {
            before(start + u64::from(end)).filter(|jump| machine.is_taken(jump) == Some(true))?
        }
        // Several ways lead here, but `pause` is so slow that it is the one.
        _ => return previous.filter(|previous| previous.mnemonic() == Mnemonic::Pause),
    };
    match branch.flow_control() {
        FlowControl::Next => Some(branch),
        // A comparison retires together with the branch after it.
        FlowControl::ConditionalBranch => before(branch.ip()).filter(|fused| {
            matches!(fused.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
                && fused.op_kinds().any(|kind| kind == OpKind::Memory)
        }),
        _ => Some(branch).filter(|branch| branch.mnemonic() == Mnemonic::Syscall),
    }
}

/// Emulates until `stop` gives a result, or something unknown decides where the code goes.
fn run<T>(
    machine: &mut Machine,
    code: &mut dyn Code,
    limit: u32,
    mut stop: impl FnMut(&mut Machine, &Instruction, u32) -> Option<T>,
) -> Option<T> {
    for steps in 0..limit {
        let instruction = fetch(code, machine.ip)?;
        if let Some(result) = stop(machine, &instruction, steps) {
            return Some(result);
        }
        machine.execute(&instruction)?;
    }
    None
}

fn next_access(mut machine: Machine, code: &mut dyn Code) -> Recovered {
    let next = run(
        &mut machine,
        code,
        NEXT_ACCESS_STEPS,
        |machine, instruction, steps| match instruction.mnemonic() {
            Mnemonic::Pause => Some(None),
            _ => machine
                .operand(instruction)
                .map(|operand| Some((operand, *instruction, steps))),
        },
    );
    match next {
        Some(Some((operand, instruction, steps))) => found(
            about_to_run(operand, &instruction, machine, code),
            &instruction,
            false,
            Some(steps),
        ),
        Some(None) => Recovered::Waiting,
        None => Recovered::Nothing,
    }
}

fn after_overwritten_address(
    lost: Operand,
    machine: Machine,
    code: &mut dyn Code,
    culprit: &Instruction,
) -> Recovered {
    if let Some(operand) = replay::operand(&machine, culprit, code) {
        return found(with_write_back(operand, machine, code), culprit, true, None);
    }
    match next_execution(machine.clone(), code, culprit) {
        Recovered::Nothing => found(
            Operand {
                address: machine.array_base(culprit),
                is_exact: false,
                ..lost
            },
            culprit,
            true,
            None,
        ),
        next => next,
    }
}

/// Stopping at the next access of any kind would charge all of `tiny[big[i]]` to `tiny`.
fn next_execution(mut machine: Machine, code: &mut dyn Code, culprit: &Instruction) -> Recovered {
    let next = run(
        &mut machine,
        code,
        NEXT_EXECUTION_STEPS,
        |machine, instruction, steps| {
            (instruction.ip() == culprit.ip()).then(|| (machine.operand(instruction), steps))
        },
    );
    match next {
        Some((Some(operand), steps)) => found(
            about_to_run(operand, culprit, machine, code),
            culprit,
            true,
            Some(steps),
        ),
        _ => Recovered::Nothing,
    }
}

fn about_to_run(
    operand: Operand,
    instruction: &Instruction,
    mut machine: Machine,
    code: &mut dyn Code,
) -> Operand {
    machine
        .execute(instruction)
        .map_or(operand, |()| with_write_back(operand, machine, code))
}

/// `x += y` is often a load and a store, and nearly all of its samples land on the load.
fn with_write_back(load: Operand, mut machine: Machine, code: &mut dyn Code) -> Operand {
    let is_stored = |machine: &mut Machine, instruction: &Instruction, _| {
        machine
            .operand(instruction)
            .filter(|store| store.write && store.address == load.address)
    };
    Operand {
        write: load.write || run(&mut machine, code, WRITE_BACK_STEPS, is_stored).is_some(),
        ..load
    }
}
