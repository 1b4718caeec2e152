//! Reads a module's unwind tables.

use super::rule::{Base, UnwindRule};
use core::ops::Range;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    Pointer, Reader, Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection,
    UnwindTableRow, X86_64, constants,
};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

struct Inline;

impl UnwindContextStorage<usize> for Inline {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

/// Scratch space of a few kilobytes for [`UnwindTables::rule`].
pub struct UnwindScratch(UnwindContext<usize, Inline>);

impl Default for UnwindScratch {
    fn default() -> Self {
        UnwindScratch(UnwindContext::new_in())
    }
}

/// The segment that holds `.eh_frame_hdr` and `.eh_frame`.
#[derive(Clone, Copy)]
pub struct UnwindTables<'a> {
    pub segment: &'a [u8],
    pub segment_address: u64,
    pub header_address: u64,
}

impl<'a> UnwindTables<'a> {
    fn from(&self, address: u64) -> Option<&'a [u8]> {
        self.segment
            .get(address.checked_sub(self.segment_address)? as usize..)
    }

    fn entry(
        &self,
        address: u64,
    ) -> Option<(
        EhFrame<Bytes<'a>>,
        BaseAddresses,
        FrameDescriptionEntry<Bytes<'a>>,
    )> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(self.header_address);
        let header = EhFrameHdr::new(self.from(self.header_address)?, LittleEndian)
            .parse(&bases, 8)
            .ok()?;
        let Pointer::Direct(start) = header.eh_frame_ptr() else {
            return None;
        };
        let (section, bases) = (
            EhFrame::new(self.from(start)?, LittleEndian),
            bases.set_eh_frame(start),
        );
        let entry = header
            .table()?
            .fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        Some((section, bases, entry))
    }

    /// The function that holds `address`. Stripped files have this too.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address)
            .map(|(_, _, entry)| entry.initial_address()..entry.end_address())
    }

    /// The rule at an instruction. For a return address, pass one less.
    pub fn rule(&self, context: &mut UnwindScratch, address: u64) -> UnwindRule {
        self.try_rule(context, address).unwrap_or(UnwindRule::END)
    }

    fn try_rule(&self, context: &mut UnwindScratch, address: u64) -> Option<UnwindRule> {
        let (section, bases, entry) = self.entry(address)?;
        if entry.is_signal_trampoline() {
            return Some(UnwindRule::new(Base::Signal, 0, 0));
        }
        let row = entry
            .unwind_info_for_address(&section, &bases, &mut context.0, address)
            .ok()?;
        if row.register(X86_64::RA) != RegisterRule::Offset(-8) {
            return None;
        }
        let saved_bp = if let RegisterRule::Offset(offset) = row.register(X86_64::RBP) {
            offset
        } else {
            0
        };
        match row.cfa() {
            CfaRule::RegisterAndOffset {
                register: X86_64::RSP,
                offset,
            } => Some(UnwindRule::new(Base::Sp, *offset, saved_bp)),
            CfaRule::RegisterAndOffset {
                register: X86_64::RBP,
                offset,
            } => Some(UnwindRule::new(Base::Bp, *offset, saved_bp)),
            CfaRule::RegisterAndOffset { .. } => None,
            CfaRule::Expression(expression) => {
                expression_rule(expression.get(&section).ok()?.0, address)
            }
        }
    }
}

/// Compilers emit two expressions: one for realigned stacks and one for the procedure linkage table.
fn expression_rule(mut code: Bytes, address: u64) -> Option<UnwindRule> {
    let (register, offset) = (
        constants::DwOp(code.read_u8().ok()?),
        code.read_sleb128().ok()?,
    );
    match (register, constants::DwOp(code.read_u8().ok()?)) {
        (constants::DW_OP_breg6, constants::DW_OP_deref) if code.is_empty() => Some(
            UnwindRule::new(Base::SavedBelowBp, offset.checked_neg()?, 0),
        ),
        (constants::DW_OP_breg7, constants::DW_OP_breg16) => Some(UnwindRule::new(
            Base::Sp,
            if address % 16 >= 11 { 16 } else { 8 },
            0,
        )),
        _ => None,
    }
}
