//! Turns x86-64 instructions into steps.
//!
//! Compilers move pairs of pointers through vector registers, so the two low words of each of
//! those are followed too.

use super::step::{
    CallTarget, Control, NullTest, Operation, Register, Step, Sum, WORD_BYTES, Word,
};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind,
};

/// The register that points to the top of the stack.
pub const STACK_POINTER: Register = 7;
/// The register from which a function may find its variables.
pub const FRAME_POINTER: Register = 6;
/// The registers that carry a call's first arguments, in order.
pub const ARGUMENTS: [Register; 6] = [5, 4, 1, 2, 8, 9];
/// The registers that carry its result.
pub const RESULTS: [Register; 2] = [0, 1];
/// A result of this size fills them both. A larger one comes back in memory.
pub const PAIR_BYTES: u64 = 16;
/// No instruction has more bytes than this.
pub const LONGEST_INSTRUCTION: u64 = 15;
/// The number of registers that are followed.
pub const REGISTER_COUNT: usize = 49;

/// DWARF's numbers for the general registers, in the order of their encoding.
const GENERAL_REGISTERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// This holds a value between two operations of one instruction.
const SCRATCH: Register = 16;
const FIRST_VECTOR: Register = 17;
const VECTOR_COUNT: Register = 16;

/// Decodes the code that starts at `address`, up to the first invalid instruction.
pub fn decode(code: &[u8], address: u64) -> Vec<Step> {
    let mut details = InstructionInfoFactory::new();
    let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let mut steps = Vec::new();
    // The word whose being 0 the flags now show.
    let mut tested = None;
    for instruction in decoder {
        if instruction.is_invalid() {
            break;
        }
        let mut step = step(&instruction, &mut details);
        step.null_test = tested.and_then(|tested| null_test(&instruction, tested));
        tested = tested_after(&instruction, tested);
        steps.push(step);
    }
    steps
}

/// A compiler may put moves between a test and its branch, and those leave the flags alone.
fn tested_after(instruction: &Instruction, before: Option<Word>) -> Option<Word> {
    let operands = (word(instruction, 0), word(instruction, 1));
    match (instruction.mnemonic(), operands) {
        (Mnemonic::Test, (Some(Word::Register(one)), Some(Word::Register(other)))) => {
            (one == other).then_some(Word::Register(one))
        }
        (Mnemonic::Cmp, (tested, Some(Word::Constant(0)))) => tested,
        (Mnemonic::Mov, _) => {
            let target = general(instruction.op0_register());
            before.filter(|&tested| matches!(tested, Word::Register(kept) if Some(kept) != target))
        }
        _ => None,
    }
}

fn null_test(instruction: &Instruction, tested: Word) -> Option<NullTest> {
    let if_null = match instruction.mnemonic() {
        Mnemonic::Je => instruction.near_branch_target(),
        Mnemonic::Jne => instruction.next_ip(),
        _ => return None,
    };
    Some(NullTest { tested, if_null })
}

/// If `code` is the linker's stub for a function, returns the word that it jumps through.
pub fn slot_of_stub(code: &[u8], address: u64) -> Option<u64> {
    let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let mut instructions = decoder.into_iter();
    let jump = instructions.find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
    let is_stub = jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand();
    is_stub.then(|| jump.ip_rel_memory_address())
}

fn step(instruction: &Instruction, details: &mut InstructionInfoFactory) -> Step {
    let control = control(instruction);
    let operations = match control {
        Control::Next => word_operations(instruction)
            .or_else(|| vector_operations(instruction))
            .unwrap_or_else(|| other_operations(instruction, details)),
        _ => Vec::new(),
    };
    let is_access = instruction.mnemonic() != Mnemonic::Lea && control != Control::Padding;
    let bytes = instruction.memory_size().size() as u64;
    let address = memory_address(instruction).filter(|_| is_access);
    Step {
        address: instruction.ip(),
        next_address: instruction.next_ip(),
        access: address.map(|address| (address, bytes)),
        operations,
        control,
        null_test: None,
    }
}

fn control(instruction: &Instruction) -> Control {
    let has_slot = instruction.is_ip_rel_memory_operand();
    match instruction.flow_control() {
        _ if instruction.mnemonic() == Mnemonic::Nop => Control::Padding,
        FlowControl::Call if instruction.is_call_near() => {
            Control::Call(CallTarget::Code(instruction.near_branch_target()))
        }
        FlowControl::IndirectCall if has_slot => {
            Control::Call(CallTarget::Slot(instruction.ip_rel_memory_address()))
        }
        FlowControl::Call | FlowControl::IndirectCall => Control::Call(CallTarget::Unknown),
        FlowControl::UnconditionalBranch => Control::Jump(instruction.near_branch_target()),
        FlowControl::ConditionalBranch => Control::Branch(instruction.near_branch_target()),
        FlowControl::IndirectBranch if !has_slot => Control::ComputedJump,
        FlowControl::Return => Control::Return,
        FlowControl::Next | FlowControl::XbeginXabortXend => Control::Next,
        _ => Control::End,
    }
}

fn general(register: iced_x86::Register) -> Option<Register> {
    let position = || register.full_register().number();
    register.is_gpr().then(|| GENERAL_REGISTERS[position()])
}

/// Returns the two low words of a vector register.
fn lanes(register: iced_x86::Register) -> Option<[Register; 2]> {
    let number = register.number() as Register;
    let low = FIRST_VECTOR + number;
    (register.is_vector_register() && number < VECTOR_COUNT).then_some([low, low + VECTOR_COUNT])
}

/// Returns the address of an instruction's memory operand, unless that is a thread's own.
fn memory_address(instruction: &Instruction) -> Option<Sum> {
    let has_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    if !has_operand || instruction.segment_prefix() == iced_x86::Register::FS {
        return None;
    }
    let index = match instruction.memory_index() {
        iced_x86::Register::None => None,
        // Of a gather's many indexes, the first will do.
        index => Some(general(index).or(lanes(index).map(|[low, _]| low))?),
    };
    Some(Sum {
        base: general(instruction.memory_base()),
        index: index.map(|index| (index, instruction.memory_index_scale().into())),
        constant: instruction.memory_displacement64() as i64,
        is_in_module: instruction.is_ip_rel_memory_operand(),
    })
}

fn word(instruction: &Instruction, operand: u32) -> Option<Word> {
    if operand >= instruction.op_count() {
        return None;
    }
    let register = instruction.op_register(operand);
    match instruction.op_kind(operand) {
        OpKind::Register if register.is_gpr64() => general(register).map(Word::Register),
        OpKind::Register => None,
        OpKind::Memory => memory_address(instruction).map(Word::Memory),
        _ => Some(Word::Constant(
            instruction.try_immediate(operand).ok()? as i64
        )),
    }
}

/// Returns the operation that gives `to` an operand's value.
fn fetch(to: Register, from: Word) -> Operation {
    match from {
        Word::Register(from) => Operation::Set(to, Sum::of(from)),
        Word::Memory(address) => Operation::Load(to, address),
        Word::Constant(constant) => Operation::Set(to, Sum::default().plus(constant)),
    }
}

fn scaled(register: Register, factor: i64) -> Sum {
    Sum {
        index: Some((register, factor)),
        ..Sum::default()
    }
}

/// Returns what an instruction does, if it is one that moves or adds whole words.
fn word_operations(instruction: &Instruction) -> Option<Vec<Operation>> {
    use Operation::{Load, MaybeCopy, Set, Shift, Store};

    let stack = Sum::of(STACK_POINTER);
    let pop = |to| [Load(to, stack), Set(STACK_POINTER, stack.plus(WORD_BYTES))];
    let narrow_target = general(instruction.op0_register());
    let operands = (word(instruction, 0), word(instruction, 1));
    Some(match (instruction.mnemonic(), operands) {
        (Mnemonic::Mov, (Some(Word::Register(to)), Some(from))) => vec![fetch(to, from)],
        (Mnemonic::Mov, (Some(Word::Memory(to)), Some(Word::Register(from)))) => {
            vec![Store(to, from)]
        }
        // A program that is linked at a fixed place has addresses of 32 bits.
        (Mnemonic::Mov, (None, Some(from @ Word::Constant(_)))) => {
            vec![fetch(narrow_target?, from)]
        }
        (Mnemonic::Lea, (Some(Word::Register(to)), Some(Word::Memory(sum)))) => vec![Set(to, sum)],
        (Mnemonic::Add, (Some(Word::Register(to)), Some(other))) => {
            let sum = Sum {
                base: Some(to),
                ..scaled(SCRATCH, 1)
            };
            vec![fetch(SCRATCH, other), Set(to, sum)]
        }
        (Mnemonic::Add, (Some(Word::Memory(at)), Some(Word::Constant(amount))))
            if instruction.memory_size().size() as i64 == WORD_BYTES =>
        {
            let sum = Sum::of(SCRATCH).plus(amount);
            vec![Load(SCRATCH, at), Set(SCRATCH, sum), Store(at, SCRATCH)]
        }
        (Mnemonic::Sub, (Some(Word::Register(to)), Some(Word::Constant(amount)))) => {
            vec![Set(to, Sum::of(to).plus(amount.wrapping_neg()))]
        }
        (Mnemonic::Inc, (Some(Word::Register(to)), _)) => vec![Set(to, Sum::of(to).plus(1))],
        (Mnemonic::Dec, (Some(Word::Register(to)), _)) => vec![Set(to, Sum::of(to).plus(-1))],
        (Mnemonic::Shl, (Some(Word::Register(to)), Some(Word::Constant(bits)))) => {
            vec![Set(to, scaled(to, 1_i64.checked_shl(bits as u32)?))]
        }
        (Mnemonic::Sub, (Some(Word::Register(to)), _)) => vec![Shift(to)],
        (Mnemonic::And, (Some(Word::Register(to)), Some(Word::Constant(..0)))) => vec![Shift(to)],
        (Mnemonic::Xchg, (Some(Word::Register(one)), Some(other @ Word::Register(second)))) => {
            let back = fetch(second, Word::Register(SCRATCH));
            vec![Set(SCRATCH, Sum::of(one)), fetch(one, other), back]
        }
        (Mnemonic::Xchg, (Some(Word::Memory(at)), Some(Word::Register(from)))) => {
            let back = fetch(from, Word::Register(SCRATCH));
            vec![Load(SCRATCH, at), Store(at, from), back]
        }
        (Mnemonic::Push, (Some(from), _)) => vec![
            fetch(SCRATCH, from),
            Set(STACK_POINTER, stack.plus(-WORD_BYTES)),
            Store(stack, SCRATCH),
        ],
        (Mnemonic::Pop, (Some(Word::Register(to)), _)) => pop(to).to_vec(),
        (Mnemonic::Leave, _) => {
            let mut operations = vec![Set(STACK_POINTER, Sum::of(FRAME_POINTER))];
            operations.extend(pop(FRAME_POINTER));
            operations
        }
        // Of the instructions that have a condition, only a conditional move has two such operands.
        (_, (Some(Word::Register(to)), Some(from)))
            if instruction.condition_code() != iced_x86::ConditionCode::None =>
        {
            vec![fetch(SCRATCH, from), MaybeCopy(to, SCRATCH)]
        }
        _ => return None,
    })
}

/// Returns the two low words of an operand. Of a general register there is only one.
fn words_of(instruction: &Instruction, operand: u32) -> Option<[Word; 2]> {
    if let Some(lanes) = lanes(instruction.op_register(operand)) {
        return Some(lanes.map(Word::Register));
    }
    match word(instruction, operand)? {
        Word::Memory(at) => Some([at, at.plus(WORD_BYTES)].map(Word::Memory)),
        only => Some([only, Word::Constant(0)]),
    }
}

/// Returns what an instruction does, if it is one that moves words in or out of vector registers.
fn vector_operations(instruction: &Instruction) -> Option<Vec<Operation>> {
    use Mnemonic::*;

    let mnemonic = instruction.mnemonic();
    let is_insertion = matches!(mnemonic, Pinsrq | Vpinsrq) && instruction.immediate8() == 1;
    // An instruction has one source or two. The older encoding makes its target the first of two.
    let last = instruction
        .op_count()
        .checked_sub(1 + u32::from(is_insertion))?;
    let target = words_of(instruction, 0)?;
    let [low, high] = words_of(instruction, last)?;
    let low_of_first = || Some(words_of(instruction, last.checked_sub(1)?)?[0]);

    let is_to_memory = matches!(target[0], Word::Memory(_));
    let sources = match mnemonic {
        Movq | Vmovq | Movlps | Vmovlps if last == 1 => vec![low],
        Movups | Vmovups | Movaps | Vmovaps | Movdqu | Vmovdqu | Movdqa | Vmovdqa => {
            vec![low, high]
        }
        Movhps | Vmovhps if is_to_memory => vec![high],
        Movhps | Vmovhps | Punpcklqdq | Vpunpcklqdq | Movlhps | Vmovlhps => {
            vec![low_of_first()?, low]
        }
        _ if is_insertion => vec![low_of_first()?, low],
        Movddup | Vmovddup | Vpbroadcastq => vec![low, low],
        _ => return None,
    };

    // The high word goes first, because it may be a copy of the low one as that was.
    let mut operations = Vec::new();
    for (to, from) in target.into_iter().zip(sources).rev() {
        match (to, from) {
            (Word::Register(to), from) => operations.push(fetch(to, from)),
            (Word::Memory(to), Word::Register(from)) => operations.push(Operation::Store(to, from)),
            _ => return None,
        }
    }
    Some(operations)
}

/// Forgets whatever an instruction writes.
fn other_operations(
    instruction: &Instruction,
    details: &mut InstructionInfoFactory,
) -> Vec<Operation> {
    let is_write = |access| {
        use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
        matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
    };
    let details = details.info(instruction);
    let mut operations = Vec::new();
    if is_write(details.op0_access())
        && instruction.op0_kind() == OpKind::Memory
        && let Some(address) = memory_address(instruction)
    {
        let bytes = instruction.memory_size().size() as u64;
        operations.push(Operation::Overwrite(address, bytes));
    }
    // `vzeroupper` counts as writing every vector register, but leaves their low words alone.
    if instruction.mnemonic() == Mnemonic::Vzeroupper {
        return operations;
    }
    for used in details.used_registers() {
        if is_write(used.access()) {
            let lanes = lanes(used.register()).into_iter().flatten();
            let written = general(used.register()).into_iter().chain(lanes);
            operations.extend(written.map(Operation::Forget));
        }
    }
    operations
}
