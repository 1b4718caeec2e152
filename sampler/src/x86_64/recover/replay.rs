//! Works out the address that an instruction used, when it has overwritten its address register.
//!
//! The address may have been computed just before, from registers that still hold their values.
//! Running those few instructions again gives the very address that was used.

use super::code::{CodeReader, fetch_before};
use super::cpu::PartialCpu;
use super::decoded::DecodedInstruction;
use super::execute::{execute, state_before};
use super::operand::{self, MemoryOperand};
use iced_x86::FlowControl;

/// How many instructions to go back at most.
const LONGEST_REPLAY: usize = 16;

/// Returns the access that `instruction` made, given the state `after` it has run.
///
/// This goes back one instruction at a time, until replaying from there gives an address.
pub fn recompute_operand(
    after: &PartialCpu,
    instruction: &DecodedInstruction,
    code: &mut dyn CodeReader,
) -> Option<MemoryOperand> {
    let function = code.function(instruction.ip())?;

    // These are the instructions to replay, latest first, with the address and the state from
    // which they start.
    let mut lead_up = Vec::new();
    let mut start = instruction.ip();
    let mut state_at_start = state_before(after, instruction);

    for _ in 0..LONGEST_REPLAY {
        // Above a jump target, it is not known what ran.
        if function.ends_of_jumps_to(start).next().is_some() {
            return None;
        }
        let previous = fetch_before(code, &function, start)?;
        match previous.flow_control() {
            FlowControl::Next => lead_up.push(previous.clone()),
            // It was not taken, so there is nothing to replay.
            FlowControl::ConditionalBranch => {}
            _ => return None,
        }
        start = previous.ip();
        state_at_start = state_before(&state_at_start, &previous);

        let mut cpu = state_at_start.clone();
        for replayed in lead_up.iter().rev() {
            execute(&mut cpu, replayed)?;
        }
        if let Some(operand) = operand::upcoming(&cpu, instruction)
            && operand.address.is_some()
        {
            // The replay is believed only if it ends in the state that was sampled.
            execute(&mut cpu, instruction)?;
            return cpu.agrees_with(after).then_some(operand);
        }
    }
    None
}
