//! Emulates the code after a sample to find an access. Each search ends after a few instructions,
//! or as soon as something unknown decides where the code goes.

use super::code::CodeReader;
use super::cpu::PartialCpu;
use super::decoded::DecodedInstruction;
use super::execute::execute;
use super::operand::{self, MemoryOperand};
use super::outcome::{AccessMoment, Recovered};
use iced_x86::{Instruction, Mnemonic, Register};

/// How many instructions to search for the next access.
const NEXT_ACCESS_STEPS: u32 = 40;
/// How many instructions to search for an instruction's next execution.
const NEXT_EXECUTION_STEPS: u32 = 96;
/// How many instructions to search for a store to an address that was loaded.
const WRITE_BACK_STEPS: u32 = 16;
/// Code that is further than this from a `pause` is taken to be outside its loop.
const SPIN_LOOP_BYTES: u64 = 128;

/// Returns the next access that the thread will make.
pub fn next_access(mut cpu: PartialCpu, code: &mut dyn CodeReader) -> Recovered {
    for steps in 0..NEXT_ACCESS_STEPS {
        let Some(instruction) = code.fetch(cpu.ip) else {
            break;
        };
        if instruction.mnemonic() == Mnemonic::Pause {
            return spin(cpu, code);
        }
        if let Some(operand) = operand::upcoming(&cpu, &instruction) {
            let operand = run_and_find_write_back(operand, &instruction, cpu, code);
            return Recovered::new(operand, &instruction, AccessMoment::Upcoming { steps });
        }
        if execute(&mut cpu, &instruction).is_none() {
            break;
        }
    }
    Recovered::Nothing
}

/// Returns what a thread that is at a `pause`, or just past one, is waiting to see change.
pub fn spin(mut cpu: PartialCpu, code: &mut dyn CodeReader) -> Recovered {
    let pause = cpu.ip;
    for _ in 0..NEXT_ACCESS_STEPS {
        let Some(instruction) = code.fetch(cpu.ip) else {
            break;
        };
        if instruction.ip().abs_diff(pause) > SPIN_LOOP_BYTES {
            break;
        }
        if let Some(operand) = operand::upcoming(&cpu, &instruction)
            && !is_own_variable(&cpu, &instruction, operand)
        {
            return operand
                .address
                .map_or(Recovered::Waiting, Recovered::Spinning);
        }
        if instruction.mnemonic() == Mnemonic::Pause {
            cpu.ip = instruction.next_ip();
        } else if execute(&mut cpu, &instruction).is_none() {
            break;
        }
    }
    Recovered::Waiting
}

/// Unoptimised code fetches the address that it spins on from its stack each time.
fn is_own_variable(cpu: &PartialCpu, instruction: &Instruction, operand: MemoryOperand) -> bool {
    const NEAR_BYTES: u64 = 4096;

    let distance = operand.address.zip(cpu.register(Register::RSP));
    matches!(instruction.memory_base(), Register::RSP | Register::RBP)
        && distance.is_some_and(|(address, sp)| address.abs_diff(sp) < NEAR_BYTES)
}

/// Returns the access that `wanted` will make when it next runs.
///
/// This stands in for an access that `wanted` has just made, and whose address is lost. Any other
/// access would not do: in `tiny[big[i]]`, the time spent waiting for `big` would be charged to
/// `tiny`, which is read next.
pub fn next_execution(
    mut cpu: PartialCpu,
    wanted: &DecodedInstruction,
    code: &mut dyn CodeReader,
) -> Recovered {
    for steps in 0..NEXT_EXECUTION_STEPS {
        let Some(instruction) = code.fetch(cpu.ip) else {
            break;
        };
        if instruction.ip() == wanted.ip() {
            let Some(operand) = operand::upcoming(&cpu, &instruction) else {
                break;
            };
            let operand = run_and_find_write_back(operand, wanted, cpu, code);
            return Recovered::new(operand, wanted, AccessMoment::NextExecution { steps });
        }
        if execute(&mut cpu, &instruction).is_none() {
            break;
        }
    }
    Recovered::Nothing
}

/// Marks a load as a write if its address is soon stored to. `cpu` is the state after the load.
///
/// `x += y` is often a load and a store, and nearly all of its samples land on the load.
pub fn with_write_back(
    load: MemoryOperand,
    cpu: PartialCpu,
    code: &mut dyn CodeReader,
) -> MemoryOperand {
    MemoryOperand {
        write: load.write || is_stored_to_soon(load.address, cpu, code),
        ..load
    }
}

/// Does what [`with_write_back`] does, for an instruction that has yet to run.
fn run_and_find_write_back(
    operand: MemoryOperand,
    instruction: &DecodedInstruction,
    mut cpu: PartialCpu,
    code: &mut dyn CodeReader,
) -> MemoryOperand {
    match execute(&mut cpu, instruction) {
        Some(()) => with_write_back(operand, cpu, code),
        None => operand,
    }
}

fn is_stored_to_soon(address: Option<u64>, mut cpu: PartialCpu, code: &mut dyn CodeReader) -> bool {
    for _ in 0..WRITE_BACK_STEPS {
        let Some(instruction) = code.fetch(cpu.ip) else {
            break;
        };
        let operand = operand::upcoming(&cpu, &instruction);
        if operand.is_some_and(|operand| operand.write && operand.address == address) {
            return true;
        }
        if execute(&mut cpu, &instruction).is_none() {
            break;
        }
    }
    false
}
