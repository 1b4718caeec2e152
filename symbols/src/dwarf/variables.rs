//! Reads where one function's variables are at each of its instructions.
//!
//! A *scope* is the function itself or a call that is inlined into it. The function has depth 0.

use super::entry::Entry;
use crate::bytes::Reader;
use gimli::{AttributeValue, Expression, Operation};
use std::ops::Range;

/// Only damage nests blocks and inlined calls deeper than this.
const DEEPEST_NESTING: usize = 256;

/// The variables of one function, with those of the calls that are inlined into it.
#[derive(Default)]
pub struct FunctionVariables {
    pub variables: Vec<Variable>,
    /// They are sorted by where they start to hold.
    pub bindings: Vec<Binding>,
    /// They are in the order of their numbers.
    pub inlined_calls: Vec<InlinedCall>,
}

/// One copy of a function inside another.
pub struct InlinedCall {
    pub entry: Entry,
    code: Vec<Range<u64>>,
}

impl InlinedCall {
    /// Tells whether it has code at `address`.
    pub fn contains(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }
}

/// A local variable or a parameter.
pub struct Variable {
    pub entry: Entry,
    /// The inlined calls that it is inside, the outermost first, by their numbers.
    pub scopes: Vec<usize>,
    pub is_parameter: bool,
    /// If it points into a variable that the compiler has done away with, that one and the offset.
    pub points_into: Option<(Entry, i64)>,
}

/// Where a variable, or a piece of one, is while some of the code runs.
pub struct Binding {
    pub code: Range<u64>,
    /// The variable's position in [`FunctionVariables::variables`].
    pub variable: usize,
    /// The distance of the piece from the variable's start.
    pub piece_offset: u64,
    /// The piece's size, or `None` if it is the whole variable.
    pub piece_bytes: Option<u64>,
    pub location: Location,
    /// It is there for as long as it is in scope.
    pub is_fixed: bool,
}

/// Where a variable is.
#[derive(Clone, Copy)]
pub enum Location {
    /// Its value is this.
    Value(Operand),
    /// It is in memory at this address.
    Memory(Operand),
}

/// A number that is worked out from the registers.
#[derive(Clone, Copy)]
pub struct Operand {
    pub base: Base,
    pub offset: i64,
    /// If this is given, the word at that address is loaded, and this is added to it.
    pub after_load: Option<i64>,
}

/// What an [`Operand`] starts from.
#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    /// It is the register that has this number in DWARF.
    Register(u16),
    /// It is the stack pointer as it was in the caller.
    FrameTop,
}

impl Operand {
    fn at(base: Base, offset: i64) -> Operand {
        Operand {
            base,
            offset,
            after_load: None,
        }
    }

    fn plus(mut self, amount: i64) -> Operand {
        let last = self.after_load.as_mut().unwrap_or(&mut self.offset);
        *last = last.wrapping_add(amount);
        self
    }
}

/// The block or the inlined call whose entries are being read.
struct Surroundings<'a> {
    code: &'a [Range<u64>],
    scopes: &'a [usize],
    frame_base: Option<Operand>,
    nesting: usize,
}

impl FunctionVariables {
    /// Reads the variables of a function.
    pub fn of(function: &Entry) -> FunctionVariables {
        let mut all = FunctionVariables::default();
        let surroundings = Surroundings {
            code: &function.code_ranges(),
            scopes: &[],
            frame_base: frame_base(function),
            nesting: 0,
        };
        all.add_children(function, &surroundings);
        all.bindings.sort_by_key(|binding| binding.code.start);
        all
    }

    /// Returns the numbers of the inlined calls that have code at `address`, the outermost first.
    pub fn scopes_at(&self, address: u64) -> Vec<usize> {
        let numbers = 0..self.inlined_calls.len();
        numbers
            .filter(|&number| self.inlined_calls[number].contains(address))
            .collect()
    }

    fn add_children(&mut self, parent: &Entry, around: &Surroundings) {
        if around.nesting > DEEPEST_NESTING {
            return;
        }
        for child in parent.children() {
            match child.tag() {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    self.add_variable(child, around);
                }
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    self.add_block(&child, around);
                }
                _ => {}
            }
        }
    }

    fn add_block(&mut self, block: &Entry, around: &Surroundings) {
        let code = block.code_ranges();
        let mut scopes = around.scopes.to_vec();
        if block.tag() == gimli::DW_TAG_inlined_subroutine {
            scopes.push(self.inlined_calls.len());
            self.inlined_calls.push(InlinedCall {
                entry: block.clone(),
                code: code.clone(),
            });
        }
        let inside = Surroundings {
            code: if code.is_empty() { around.code } else { &code },
            scopes: &scopes,
            frame_base: around.frame_base,
            nesting: around.nesting + 1,
        };
        self.add_children(block, &inside);
    }

    fn add_variable(&mut self, entry: Entry, around: &Surroundings) {
        let unit = entry.unit();
        let mut points_into = None;
        let mut add = |expression: Expression<Reader>, code: &[Range<u64>], is_fixed: bool| {
            let first = expression.clone().operations(unit.encoding()).next();
            if let Ok(Some(Operation::ImplicitPointer { value, byte_offset })) = first {
                points_into = entry
                    .in_same_file(value)
                    .map(|target| (target, byte_offset));
            }
            for piece in pieces(expression, unit.encoding(), around.frame_base) {
                self.bindings.extend(code.iter().map(|range| Binding {
                    code: range.clone(),
                    variable: self.variables.len(),
                    piece_offset: piece.offset,
                    piece_bytes: piece.bytes,
                    location: piece.location,
                    is_fixed,
                }));
            }
        };
        match entry.attribute(gimli::DW_AT_location) {
            Some(AttributeValue::Exprloc(expression)) => add(expression, around.code, true),
            Some(list) => {
                if let Ok(Some(mut places)) = unit.attr_locations(list) {
                    while let Ok(Some(place)) = places.next() {
                        let code = place.range.begin..place.range.end;
                        add(place.data, &[code], false);
                    }
                }
            }
            None => {}
        }
        self.variables.push(Variable {
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            scopes: around.scopes.to_vec(),
            points_into,
            entry,
        });
    }
}

fn frame_base(function: &Entry) -> Option<Operand> {
    let expression = function
        .attribute(gimli::DW_AT_frame_base)?
        .exprloc_value()?;
    let pieces = pieces(expression, function.unit().encoding(), None);
    let (Location::Value(base) | Location::Memory(base)) = pieces.first()?.location;
    Some(base)
}

struct Piece {
    offset: u64,
    bytes: Option<u64>,
    location: Location,
}

/// Returns those pieces of a variable whose places have one of the simple forms.
fn pieces(
    expression: Expression<Reader>,
    encoding: gimli::Encoding,
    frame_base: Option<Operand>,
) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut offset: u64 = 0;
    let mut current = Vec::new();
    let mut operations = expression.operations(encoding);
    loop {
        let bytes = match operations.next() {
            Ok(Some(Operation::Piece { size_in_bits, .. })) => Some(size_in_bits / 8),
            Ok(Some(operation)) => {
                current.push(operation);
                continue;
            }
            Ok(None) => None,
            Err(_) => return pieces,
        };
        if let Some(location) = location(&current, frame_base) {
            pieces.push(Piece {
                offset,
                bytes,
                location,
            });
        }
        let Some(bytes) = bytes else { return pieces };
        offset = offset.saturating_add(bytes);
        current.clear();
    }
}

fn location(operations: &[Operation<Reader>], frame_base: Option<Operand>) -> Option<Location> {
    let (first, rest) = operations.split_first()?;
    let mut operand = match *first {
        Operation::Register { register } => {
            return Some(Location::Value(Operand::at(Base::Register(register.0), 0)));
        }
        Operation::RegisterOffset {
            register, offset, ..
        } => Operand::at(Base::Register(register.0), offset),
        Operation::FrameOffset { offset } => frame_base?.plus(offset),
        Operation::CallFrameCFA => Operand::at(Base::FrameTop, 0),
        _ => return None,
    };
    for operation in rest {
        match *operation {
            Operation::PlusConstant { value } => operand = operand.plus(value as i64),
            Operation::Deref { size: 8, .. } if operand.after_load.is_none() => {
                operand.after_load = Some(0);
            }
            Operation::StackValue => return Some(Location::Value(operand)),
            _ => return None,
        }
    }
    Some(Location::Memory(operand))
}
