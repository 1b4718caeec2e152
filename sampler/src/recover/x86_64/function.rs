//! Where a function's instructions start, since x86 code cannot be decoded backwards.

use super::{Code, MAX_INSTRUCTION_BYTES};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use std::rc::Rc;

/// All positions are offsets from the function's start.
pub struct Function {
    starts: Vec<u32>,
    /// Each direct jump's target and its own end, by target.
    jumps: Vec<(u32, u32)>,
}

impl Function {
    pub fn decode(bytes: &[u8]) -> Function {
        let (mut function, mut instruction) = (
            Function {
                starts: Vec::new(),
                jumps: Vec::new(),
            },
            Instruction::default(),
        );
        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            if instruction.is_invalid() {
                break;
            }
            function.starts.push(instruction.ip() as u32);
            let is_jump = matches!(
                instruction.flow_control(),
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
            );
            if is_jump && instruction.near_branch_target() < bytes.len() as u64 {
                function.jumps.push((
                    instruction.near_branch_target() as u32,
                    instruction.next_ip() as u32,
                ));
            }
        }
        function.starts.push(
            function
                .starts
                .last()
                .map_or(0, |_| instruction_end(&instruction)),
        );
        function.jumps.sort_unstable();
        function
    }

    /// For code with no unwind tables. Decodings from different offsets fall into step within a few instructions, so
    /// one is trusted if all of those that reach `ip` agree on the instruction before it.
    pub(super) fn guess_around(ip: u64, code: &mut dyn Code) -> Option<(u64, Rc<Function>)> {
        const BEFORE: usize = 64;
        let (start, mut bytes) = (ip.checked_sub(BEFORE as u64)?, [0; 4 * BEFORE]);
        let length = Some(code.read(start, &mut bytes)).filter(|&length| length > BEFORE)?;
        let attempt = |skip: usize| {
            let function = Function::decode(&bytes[skip..length]);
            Some((
                function.before((BEFORE - skip) as u32)? as usize + skip,
                skip,
                function,
            ))
        };
        let mut attempts = (0..MAX_INSTRUCTION_BYTES).filter_map(attempt);
        let (previous, skip, function) = attempts.next()?;
        attempts
            .all(|(other, ..)| other == previous)
            .then(|| (start + skip as u64, Rc::new(function)))
    }

    /// The start of the instruction that ends at `offset`.
    pub(super) fn before(&self, offset: u32) -> Option<u32> {
        Some(self.starts[self.starts.binary_search(&offset).ok()?.checked_sub(1)?])
    }

    /// The end of each direct jump that leads to `offset`.
    pub(super) fn jumps_to(&self, offset: u32) -> impl Iterator<Item = u32> {
        let first = self.jumps.partition_point(|&(target, _)| target < offset);
        self.jumps[first..]
            .iter()
            .take_while(move |&&(target, _)| target == offset)
            .map(|&(_, end)| end)
    }
}

/// Where the decoded code ends, given the last instruction that was tried.
fn instruction_end(last: &Instruction) -> u32 {
    (if last.is_invalid() {
        last.ip()
    } else {
        last.next_ip()
    }) as u32
}
