//! Finds the rule for an instruction in a module's unwind tables.
//!
//! `.eh_frame_hdr` is a sorted index of `.eh_frame`, which has an entry for each function. Tables
//! that are damaged, or that say what a rule cannot express, end the stack there: a short stack is
//! all that a caller could make of such an error.

use super::rule::{FrameBase, UnwindRule};
use core::ops::Range;
use gimli::constants::{DW_OP_breg6, DW_OP_breg7, DW_OP_breg16, DW_OP_deref, DwOp};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    Pointer, Reader, Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection,
    UnwindTableRow, X86_64,
};

const ADDRESS_BYTES: u8 = 8;
/// Where a `call` leaves the return address, from the caller's stack pointer.
const RETURN_ADDRESS_OFFSET: i64 = -8;

/// How many registers one row of a table may have rules for.
const MAX_REGISTER_RULES: usize = 24;
/// How many rows a table's program may keep at once, with `DW_CFA_remember_state`.
const MAX_SAVED_ROWS: usize = 3;

type TableBytes<'a> = EndianSlice<'a, LittleEndian>;

/// Tells gimli to work in arrays, and not on the heap.
struct ArrayStorage;

impl UnwindContextStorage<usize> for ArrayStorage {
    type Rules = [(Register, RegisterRule<usize>); MAX_REGISTER_RULES];
    type Stack = [UnwindTableRow<usize, Self>; MAX_SAVED_ROWS];
}

/// A few kilobytes of working space for [`UnwindTables::rule`].
pub struct UnwindScratch(UnwindContext<usize, ArrayStorage>);

impl Default for UnwindScratch {
    fn default() -> Self {
        UnwindScratch(UnwindContext::new_in())
    }
}

/// The unwind tables of one module.
///
/// Its addresses, and those passed to its methods, may be the file's or the process's, as long as
/// they are all of one kind.
#[derive(Clone, Copy)]
pub struct UnwindTables<'a> {
    /// The bytes of the segment that holds both `.eh_frame_hdr` and `.eh_frame`.
    pub segment: &'a [u8],
    /// The address of the first of those bytes.
    pub segment_address: u64,
    /// The address of `.eh_frame_hdr`.
    pub header_address: u64,
}

/// One function's entry in `.eh_frame`, with what is needed to interpret it.
struct FunctionEntry<'a> {
    section: EhFrame<TableBytes<'a>>,
    bases: BaseAddresses,
    description: FrameDescriptionEntry<TableBytes<'a>>,
}

impl<'a> UnwindTables<'a> {
    /// Returns the extent of the function that holds `address`. It works for stripped files too.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        let description = self.entry(address)?.description;
        Some(description.initial_address()..description.end_address())
    }

    /// Returns the rule for the instruction at `address`. For a return address, pass one less.
    pub fn rule(&self, scratch: &mut UnwindScratch, address: u64) -> UnwindRule {
        self.find_rule(scratch, address).unwrap_or(UnwindRule::END)
    }

    /// Returns the size of the frame at `address`, if that is fixed, however large it is.
    pub fn frame_bytes(&self, scratch: &mut UnwindScratch, address: u64) -> Option<u64> {
        let entry = self.entry(address)?;
        let row = entry
            .description
            .unwind_info_for_address(&entry.section, &entry.bases, &mut scratch.0, address)
            .ok()?;
        match *row.cfa() {
            CfaRule::RegisterAndOffset {
                register: X86_64::RSP,
                offset,
            } => offset.try_into().ok(),
            _ => None,
        }
    }

    fn find_rule(&self, scratch: &mut UnwindScratch, address: u64) -> Option<UnwindRule> {
        let entry = self.entry(address)?;
        if entry.description.is_signal_trampoline() {
            return Some(UnwindRule::new(FrameBase::Signal, 0, None));
        }

        let row = entry
            .description
            .unwind_info_for_address(&entry.section, &entry.bases, &mut scratch.0, address)
            .ok()?;
        if row.register(X86_64::RA) != RegisterRule::Offset(RETURN_ADDRESS_OFFSET) {
            return None;
        }
        let saved_bp_offset = match row.register(X86_64::RBP) {
            RegisterRule::Offset(offset) => Some(offset),
            _ => None,
        };

        match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                let base = match register {
                    X86_64::RSP => FrameBase::Sp,
                    X86_64::RBP => FrameBase::Bp,
                    _ => return None,
                };
                Some(UnwindRule::new(base, offset, saved_bp_offset))
            }
            CfaRule::Expression(expression) => {
                let code = expression.get(&entry.section).ok()?.0;
                expression_rule(code, address)
            }
        }
    }

    /// Looks up the function that holds `address` in the index.
    fn entry(&self, address: u64) -> Option<FunctionEntry<'a>> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(self.header_address);
        let header = EhFrameHdr::new(self.bytes_from(self.header_address)?, LittleEndian)
            .parse(&bases, ADDRESS_BYTES)
            .ok()?;

        let Pointer::Direct(section_address) = header.eh_frame_ptr() else {
            return None;
        };
        let section = EhFrame::new(self.bytes_from(section_address)?, LittleEndian);
        let bases = bases.set_eh_frame(section_address);

        let description = header
            .table()?
            .fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        Some(FunctionEntry {
            section,
            bases,
            description,
        })
    }

    /// Returns the segment's bytes from `address` to its end.
    fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        let offset = address.checked_sub(self.segment_address)?;
        self.segment.get(offset as usize..)
    }
}

/// Recognises the two DWARF expressions that compilers give for the caller's stack pointer.
fn expression_rule(mut code: TableBytes, address: u64) -> Option<UnwindRule> {
    const PUSH_BP: DwOp = DW_OP_breg6;
    const PUSH_SP: DwOp = DW_OP_breg7;
    const PUSH_IP: DwOp = DW_OP_breg16;

    let first = DwOp(code.read_u8().ok()?);
    let offset = code.read_sleb128().ok()?;
    let second = DwOp(code.read_u8().ok()?);

    // A function that realigns its stack saves the old stack pointer below its frame pointer.
    if first == PUSH_BP && second == DW_OP_deref && code.is_empty() {
        let distance = offset.checked_neg()?;
        return Some(UnwindRule::new(FrameBase::SavedBelowBp, distance, None));
    }
    if first == PUSH_SP && second == PUSH_IP {
        return Some(linkage_stub_rule(address));
    }
    None
}

/// Returns the rule inside a stub of the procedure linkage table, which pushes one word part-way.
fn linkage_stub_rule(address: u64) -> UnwindRule {
    const STUB_BYTES: u64 = 16;
    const FIRST_BYTE_AFTER_PUSH: u64 = 11;

    let has_pushed = address % STUB_BYTES >= FIRST_BYTE_AFTER_PUSH;
    let frame_bytes = if has_pushed { 16 } else { 8 };
    UnwindRule::new(FrameBase::Sp, frame_bytes, None)
}
