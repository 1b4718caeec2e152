//! An instruction that overwrote its own address register may have had it computed just before, from registers that
//! still hold their values. Running those few instructions again gives the very address that it used.

use super::machine::{Machine, Operand};
use super::{Code, fetch};
use iced_x86::{FlowControl, Instruction};

const LONGEST_REPLAY: usize = 16;

/// `after` is the state once `culprit` has run.
pub fn operand(after: &Machine, culprit: &Instruction, code: &mut dyn Code) -> Option<Operand> {
    let (start, function) = code.function(culprit.ip())?;
    let (mut earlier, mut instructions) = (after.before(culprit), vec![*culprit]);
    while instructions.len() <= LONGEST_REPLAY {
        // Above a jump target, it is not known what ran.
        let offset = Some((instructions[0].ip() - start) as u32)
            .filter(|&offset| function.jumps_to(offset).next().is_none())?;
        let previous = fetch(code, start + u64::from(function.before(offset)?))?;
        if !matches!(
            previous.flow_control(),
            FlowControl::Next | FlowControl::ConditionalBranch
        ) {
            return None;
        }
        earlier = earlier.before(&previous);
        instructions.insert(0, previous);
        let mut machine = earlier.clone();
        for instruction in instructions[..instructions.len() - 1]
            .iter()
            .filter(|instruction| instruction.flow_control() == FlowControl::Next)
        {
            machine.execute(instruction)?;
        }
        if let Some(operand) = machine
            .operand(culprit)
            .filter(|operand| operand.address.is_some())
        {
            return machine
                .execute(culprit)
                .filter(|()| machine.agrees_with(after))
                .map(|()| operand);
        }
    }
    None
}
