//! Finds the stack slots that only ever hold one of a function's arguments.
//!
//! Unoptimised code *spills* each argument to the stack, and reloads it for every use. A function
//! that calls no other keeps those slots below the stack pointer, where a sample's copy of the
//! stack does not reach. But if neither the slot nor the argument's register changes again, the
//! register still has the slot's value.

use super::width::WORD_BYTES;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use std::collections::BTreeMap;

/// This is `push rbp; mov rbp, rsp`.
const FRAME_SET_UP: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
/// This is `endbr64`, which may come first.
const BRANCH_TARGET_MARK: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// A slot that has the value of a register.
#[derive(Clone, Copy)]
pub struct Spill {
    /// The slot's distance from `rbp`.
    pub displacement: i64,
    /// The register, which the function never changes.
    pub register: Register,
    /// The offset in the function from which the slot has been filled.
    pub filled_from: u32,
}

/// Returns the spills of a whole function. Its first `straight_bytes` have no jump into them.
pub fn find(bytes: &[u8], straight_bytes: u32) -> Vec<Spill> {
    let unmarked = bytes.strip_prefix(&BRANCH_TARGET_MARK).unwrap_or(bytes);
    let Some(body) = unmarked.strip_prefix(&FRAME_SET_UP) else {
        return Vec::new();
    };
    let body_start = (bytes.len() - body.len()) as u64;
    let instructions = || Decoder::with_ip(64, body, body_start, DecoderOptions::NONE).into_iter();

    let mut spills = follow_opening_moves(instructions(), straight_bytes);
    let mut factory = InstructionInfoFactory::new();
    let mut ending = FlowControl::Next;
    for instruction in instructions() {
        if spills.is_empty() || may_change_anything(&instruction, bytes.len()) {
            return Vec::new();
        }
        spills.retain(|spill| !changes(&mut factory, &instruction, spill));
        ending = instruction.flow_control();
    }

    // Only the start of a very long function is read, and the rest could change anything.
    match ending {
        FlowControl::Return | FlowControl::UnconditionalBranch => spills,
        _ => Vec::new(),
    }
}

/// Follows the arguments into their slots, and from one slot through a register into another.
fn follow_opening_moves(
    instructions: impl Iterator<Item = Instruction>,
    straight_bytes: u32,
) -> Vec<Spill> {
    let mut spills: Vec<Spill> = Vec::new();
    let mut reloaded: BTreeMap<Register, Register> = BTreeMap::new();
    for instruction in instructions {
        let end = instruction.next_ip() as u32;
        let is_move_in_frame = instruction.mnemonic() == Mnemonic::Mov
            && instruction.memory_base() == Register::RBP
            && instruction.memory_index() == Register::None;
        if !is_move_in_frame || end > straight_bytes {
            break;
        }

        let displacement = instruction.memory_displacement64() as i64;
        let source = instruction.op1_register();
        let destination = instruction.op0_register();
        if source.is_gpr64() {
            spills.push(Spill {
                displacement,
                register: reloaded.get(&source).copied().unwrap_or(source),
                filled_from: end,
            });
        } else if destination != Register::None {
            let mut earlier = spills.iter();
            match earlier.rfind(|spill| spill.displacement == displacement) {
                Some(spill) if destination.is_gpr64() => {
                    reloaded.insert(destination, spill.register);
                }
                _ => break,
            }
        }
    }
    spills
}

/// Tells whether an instruction runs code that we do not see, or reaches the frame in a way that we
/// do not follow.
fn may_change_anything(instruction: &Instruction, function_bytes: usize) -> bool {
    let stays_in_function = match instruction.flow_control() {
        FlowControl::Next | FlowControl::Return => true,
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
            instruction.near_branch_target() < function_bytes as u64
        }
        _ => false,
    };

    let is_frame = |register| matches!(register, Register::RBP | Register::RSP);
    let names_the_frame = (0..instruction.op_count()).any(|operand| {
        instruction.op_kind(operand) == OpKind::Register
            && is_frame(instruction.op_register(operand))
    });
    let is_plain_slot = instruction.memory_base() == Register::RBP
        && instruction.memory_index() == Register::None
        && instruction.mnemonic() != Mnemonic::Lea;
    let uses_the_frame_otherwise = is_frame(instruction.memory_base()) && !is_plain_slot;

    !stays_in_function
        || uses_the_frame_otherwise
        || instruction.mnemonic() == Mnemonic::Push
        || (names_the_frame && instruction.mnemonic() != Mnemonic::Pop)
}

/// Tells whether an instruction writes to a spill's register, or to its slot for a second time.
fn changes(factory: &mut InstructionInfoFactory, instruction: &Instruction, spill: &Spill) -> bool {
    let is_write = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
    let info = factory.info(instruction);
    let writes_register = info
        .used_registers()
        .iter()
        .any(|used| used.register().full_register() == spill.register && is_write(used.access()));

    let writes_slot = info.used_memory().iter().any(|used| {
        let start = used.displacement() as i64;
        let end = start.saturating_add(used.memory_size().size() as i64);
        let overlaps = start < spill.displacement + WORD_BYTES as i64 && spill.displacement < end;
        used.base() == Register::RBP && overlaps && is_write(used.access())
    });
    let is_first_filling = instruction.next_ip() as u32 == spill.filled_from;
    writes_register || (writes_slot && !is_first_filling)
}
