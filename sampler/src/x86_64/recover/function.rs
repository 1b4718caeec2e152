//! Records where a function's instructions start and where its jumps lead. x86 code cannot be
//! decoded backwards, so this is the only way to find what ran before a given instruction.

use super::spills::{self, Spill};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use std::rc::Rc;

/// The instruction boundaries and direct jumps of one function, as offsets from its start.
pub struct FunctionLayout {
    /// The start of each instruction in order, and then the end of the last one.
    boundaries: Vec<u32>,
    /// The jumps that stay within the function, sorted by target.
    jumps: Vec<DirectJump>,
    spills: Vec<Spill>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DirectJump {
    target: u32,
    /// Where the jump instruction itself ends.
    end: u32,
}

impl FunctionLayout {
    /// Decodes a function's bytes, up to the first invalid instruction.
    pub fn decode(bytes: &[u8]) -> FunctionLayout {
        let mut boundaries = Vec::new();
        let mut jumps = Vec::new();
        let mut end = 0;

        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        let mut instruction = Instruction::default();
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            if instruction.is_invalid() {
                break;
            }
            end = instruction.next_ip() as u32;
            boundaries.push(instruction.ip() as u32);

            let is_jump = matches!(
                instruction.flow_control(),
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
            );
            if is_jump && instruction.near_branch_target() < bytes.len() as u64 {
                let target = instruction.near_branch_target() as u32;
                jumps.push(DirectJump { target, end });
            }
        }

        boundaries.push(end);
        jumps.sort_unstable();
        let first_target = jumps.first().map_or(end, |jump| jump.target);
        FunctionLayout {
            spills: spills::find(bytes, first_target),
            boundaries,
            jumps,
        }
    }

    /// Returns the offset of the instruction that ends at `offset`.
    pub(super) fn instruction_before(&self, offset: u32) -> Option<u32> {
        let index = self.boundaries.binary_search(&offset).ok()?;
        Some(self.boundaries[index.checked_sub(1)?])
    }
}

/// A function at its address in a process.
pub struct LocatedFunction {
    /// The address of its first instruction.
    pub start: u64,
    /// Its instructions and jumps.
    pub layout: Rc<FunctionLayout>,
}

impl LocatedFunction {
    /// Returns the address of the instruction that ends at `address`.
    pub(super) fn instruction_before(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.start)? as u32;
        let previous = self.layout.instruction_before(offset)?;
        Some(self.start + u64::from(previous))
    }

    /// Returns the stack slots that have the value of a register when the function is at `address`.
    pub(super) fn spills_at(&self, address: u64) -> impl Iterator<Item = &Spill> {
        let offset = address.wrapping_sub(self.start) as u32;
        let spills = self.layout.spills.iter();
        spills.filter(move |spill| spill.filled_from <= offset)
    }

    /// Returns the address just after each direct jump that leads to `address`.
    pub(super) fn ends_of_jumps_to(&self, address: u64) -> impl Iterator<Item = u64> {
        let target = address.wrapping_sub(self.start) as u32;
        let jumps = &self.layout.jumps;
        let first = jumps.partition_point(|jump| jump.target < target);
        jumps[first..]
            .iter()
            .take_while(move |jump| jump.target == target)
            .map(|jump| self.start + u64::from(jump.end))
    }
}
