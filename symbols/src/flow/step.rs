//! What an instruction does to words that may be pointers, in terms of no instruction set.

/// A register, by its number in DWARF. Higher numbers are the instruction set's to give out.
pub type Register = u16;

/// The size of a pointer.
pub const WORD_BYTES: i64 = 8;

/// One instruction.
pub struct Step {
    pub address: u64,
    pub next_address: u64,
    /// The memory that it reads or writes, as it is before its operations.
    pub access: Option<(Sum, u64)>,
    pub operations: Vec<Operation>,
    pub control: Control,
    /// What it tests, if it is a branch on whether a word is 0.
    pub null_test: Option<NullTest>,
}

/// One operand of an instruction that works on whole words.
#[derive(Clone, Copy)]
pub enum Word {
    Register(Register),
    Memory(Sum),
    Constant(i64),
}

/// A branch on whether a word is 0.
#[derive(Clone, Copy)]
pub struct NullTest {
    pub tested: Word,
    /// Where the code goes on if it is.
    pub if_null: u64,
}

/// A base, a scaled index and a constant, added up.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub base: Option<Register>,
    pub index: Option<(Register, i64)>,
    pub constant: i64,
    /// The constant is an address in the module.
    pub is_in_module: bool,
}

impl Sum {
    /// Returns the value of a register.
    pub fn of(register: Register) -> Sum {
        Sum {
            base: Some(register),
            ..Sum::default()
        }
    }

    /// Adds a constant.
    pub fn plus(self, amount: i64) -> Sum {
        Sum {
            constant: self.constant.wrapping_add(amount),
            ..self
        }
    }
}

/// One change to a register or to memory.
#[derive(Clone, Copy)]
pub enum Operation {
    Set(Register, Sum),
    /// The register gets the word at an address.
    Load(Register, Sum),
    /// The word at an address gets the register's value.
    Store(Sum, Register),
    /// So many bytes at an address get something that is no pointer.
    Overwrite(Sum, u64),
    /// The register moves by an unknown distance, as when it is aligned.
    Shift(Register),
    /// The first register may get the value of the second.
    MaybeCopy(Register, Register),
    /// The register gets something that is no pointer.
    Forget(Register),
}

/// Where the code goes after an instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Control {
    Next,
    /// It goes on, and the instruction is only there to fill a gap.
    Padding,
    Call(CallTarget),
    Jump(u64),
    /// It jumps, or goes on.
    Branch(u64),
    /// It jumps through a table.
    ComputedJump,
    Return,
    /// It traps, or leaves for a function in another module.
    End,
}

/// What a call leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum CallTarget {
    Code(u64),
    /// It is the function whose address the loader has put in this word.
    Slot(u64),
    Unknown,
}
