//! The values of the registers and of the stack's words, at one point of a function.

use super::graph::{FlowGraph, NodeId, Term};
use super::step::{Register, WORD_BYTES, Word};
use super::x86_64::{REGISTER_COUNT, STACK_POINTER};
use std::collections::BTreeMap;

/// Every block has its own copy of the stack's words, so only this many are followed.
const MOST_STACK_WORDS: usize = 256;

/// A register, or a word of the stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cell {
    Register(Register),
    Stack(NodeId, i64),
}

impl Cell {
    pub(super) fn at(address: Term) -> Cell {
        Cell::Stack(address.node, address.offset)
    }
}

/// The values at one point of the code.
#[derive(Clone, PartialEq)]
pub struct State {
    registers: [Term; REGISTER_COUNT],
    stack: BTreeMap<Cell, Term>,
    /// The values that were found to be 0 on every way here, such as the result of a failed call.
    pub(super) nulls: Vec<Term>,
}

impl State {
    /// Returns the values as a function is entered.
    pub(super) fn at_entry() -> State {
        let on_entry = |number| Term::of(FlowGraph::entry(number as Register));
        State {
            registers: std::array::from_fn(on_entry),
            stack: BTreeMap::new(),
            nulls: Vec::new(),
        }
    }

    /// Returns the value of a register, if it is one that is followed.
    pub fn register(&self, register: Register) -> Option<Term> {
        self.registers.get(usize::from(register)).copied()
    }

    /// Returns the word at an address of the stack, if that is known.
    pub fn word_at(&self, address: Term) -> Option<Term> {
        self.stack.get(&Cell::at(address)).copied()
    }

    /// Returns the value of an operand, if it is in a register or on the stack.
    pub(super) fn operand(&self, word: Word) -> Option<Term> {
        match word {
            Word::Register(register) => self.register(register),
            Word::Memory(address) if address.index.is_none() => {
                self.word_at(self.register(address.base?)?.plus(address.constant))
            }
            Word::Memory(_) | Word::Constant(_) => None,
        }
    }

    /// Returns 0 for a value that is known to be null. A wrapper returns a failed call's result as
    /// it is, and that must not pass for the start of a block.
    pub(super) fn or_zero(&self, value: Term) -> Term {
        if self.nulls.contains(&value) {
            Term::of(FlowGraph::ZERO)
        } else {
            value
        }
    }

    pub(super) fn value(&self, register: Register) -> Term {
        self.registers[usize::from(register)]
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = (Cell, Term)> {
        let registers = (0..).map(Cell::Register).zip(self.registers);
        registers.chain(self.stack.iter().map(|(&cell, &value)| (cell, value)))
    }

    pub(super) fn get(&self, cell: Cell) -> Option<Term> {
        match cell {
            Cell::Register(register) => self.register(register),
            Cell::Stack(..) => self.stack.get(&cell).copied(),
        }
    }

    pub(super) fn set(&mut self, cell: Cell, value: Term) {
        match cell {
            Cell::Register(register) => self.registers[usize::from(register)] = value,
            Cell::Stack(..) => {
                if self.stack.len() < MOST_STACK_WORDS || self.stack.contains_key(&cell) {
                    self.stack.insert(cell, value);
                }
            }
        }
    }

    /// A function that aligns its stack, or grows it, has words at two unrelated places.
    pub(super) fn is_on_stack(&self, address: Term) -> bool {
        address.node == FlowGraph::entry(STACK_POINTER)
            || address.node == self.value(STACK_POINTER).node
    }

    pub(super) fn overwrite(&mut self, address: Term, bytes: i64) {
        let first = Cell::at(address.plus(1 - WORD_BYTES));
        let end = Cell::at(address.plus(bytes));
        self.stack.retain(|cell, _| !(first..end).contains(cell));
    }
}
