//! The status flags of an emulated CPU, which decide its branches.

use super::width::{sign_extend, zero_extend};
use iced_x86::{ConditionCode, Instruction, RflagsBits};

const CARRY_BIT: u32 = 0;
const PARITY_BIT: u32 = 2;
const ZERO_BIT: u32 = 6;
const SIGN_BIT: u32 = 7;
const OVERFLOW_BIT: u32 = 11;

/// The five flags that conditions test. Each is `None` while it is unknown, as all are by default.
#[derive(Clone, Copy, Default)]
pub struct StatusFlags {
    /// Whether the last result did not fit as an unsigned number.
    pub carry: Option<bool>,
    /// Whether the last result did not fit as a signed number.
    pub overflow: Option<bool>,
    parity: Option<bool>,
    zero: Option<bool>,
    sign: Option<bool>,
}

impl StatusFlags {
    /// Reads the flags from the value of the rflags register.
    pub fn from_rflags(rflags: u64) -> StatusFlags {
        let flag = |bit: u32| Some(rflags & (1 << bit) != 0);
        StatusFlags {
            carry: flag(CARRY_BIT),
            overflow: flag(OVERFLOW_BIT),
            parity: flag(PARITY_BIT),
            zero: flag(ZERO_BIT),
            sign: flag(SIGN_BIT),
        }
    }

    /// Returns the flags that follow from a result alone, which leaves carry and overflow unknown.
    pub fn from_result(result: Option<u64>, bytes: usize) -> StatusFlags {
        let Some(result) = result else {
            return StatusFlags::default();
        };
        StatusFlags {
            carry: None,
            overflow: None,
            parity: Some((result as u8).count_ones().is_multiple_of(2)),
            zero: Some(zero_extend(result, bytes) == 0),
            sign: Some(sign_extend(result, bytes) < 0),
        }
    }

    /// Returns these flags with each that `instruction` may change made unknown.
    pub fn surviving(self, instruction: &Instruction) -> StatusFlags {
        let modified = instruction.rflags_modified();
        let keep = |flag: Option<bool>, bit: u32| if modified & bit == 0 { flag } else { None };
        StatusFlags {
            carry: keep(self.carry, RflagsBits::CF),
            overflow: keep(self.overflow, RflagsBits::OF),
            parity: keep(self.parity, RflagsBits::PF),
            zero: keep(self.zero, RflagsBits::ZF),
            sign: keep(self.sign, RflagsBits::SF),
        }
    }

    /// Returns whether a condition holds, or `None` if that depends on an unknown flag.
    pub fn satisfy(&self, condition: ConditionCode) -> Option<bool> {
        let holds = match condition {
            ConditionCode::None => return None,
            ConditionCode::o => self.overflow?,
            ConditionCode::no => !self.overflow?,
            ConditionCode::b => self.carry?,
            ConditionCode::ae => !self.carry?,
            ConditionCode::e => self.zero?,
            ConditionCode::ne => !self.zero?,
            ConditionCode::be => self.carry? || self.zero?,
            ConditionCode::a => !self.carry? && !self.zero?,
            ConditionCode::s => self.sign?,
            ConditionCode::ns => !self.sign?,
            ConditionCode::p => self.parity?,
            ConditionCode::np => !self.parity?,
            ConditionCode::l => self.sign? != self.overflow?,
            ConditionCode::ge => self.sign? == self.overflow?,
            ConditionCode::le => self.zero? || self.sign? != self.overflow?,
            ConditionCode::g => !self.zero? && self.sign? == self.overflow?,
        };
        Some(holds)
    }
}
