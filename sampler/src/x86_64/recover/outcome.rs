//! What can be concluded from a timer sample about the thread's use of memory.

use super::operand::MemoryOperand;
use iced_x86::Instruction;

/// What a sampled thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovered {
    /// It was reaching for memory.
    Access(RecoveredAccess),
    /// It was in a spin-wait, or just back from a system call.
    Waiting,
    /// It was in a spin-wait that reads this address.
    Spinning(u64),
    /// No address can be worked out.
    Nothing,
}

/// An access whose address has been worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecoveredAccess {
    /// The address of the data.
    pub address: u64,
    /// Whether it is the very address, and not only the start of the array that holds it.
    pub is_exact: bool,
    /// Whether the data is stored to, by this instruction or by one soon after it.
    pub write: bool,
    /// Whether the timer fired just as this instruction finished, and not some way before it.
    pub stalled: bool,
    /// The address of the instruction that makes the access.
    pub instruction: u64,
    /// How many instructions were emulated before the one whose address this is. It is `None` for
    /// an access that had already been made.
    pub steps: Option<u32>,
}

/// When an access is made, relative to the sample.
#[derive(Clone, Copy)]
pub(super) enum AccessMoment {
    /// Its instruction had just finished.
    JustRan,
    /// Its instruction was interrupted part-way.
    InProgress,
    /// Its instruction had just finished, and this is the access that it makes when it next runs.
    NextExecution {
        /// The number of instructions that run first.
        steps: u32,
    },
    /// Its instruction had yet to run.
    Upcoming {
        /// The number of instructions that run first.
        steps: u32,
    },
}

impl Recovered {
    /// Returns the access of `instruction`, or `Nothing` if the operand's address is unknown.
    pub(super) fn new(
        operand: MemoryOperand,
        instruction: &Instruction,
        moment: AccessMoment,
    ) -> Recovered {
        let Some(address) = operand.address else {
            return Recovered::Nothing;
        };
        let steps = match moment {
            AccessMoment::JustRan => None,
            AccessMoment::InProgress => Some(0),
            AccessMoment::NextExecution { steps } | AccessMoment::Upcoming { steps } => Some(steps),
        };
        Recovered::Access(RecoveredAccess {
            address,
            is_exact: operand.is_exact,
            write: operand.write,
            stalled: !matches!(moment, AccessMoment::Upcoming { .. }),
            instruction: instruction.ip(),
            steps,
        })
    }
}
