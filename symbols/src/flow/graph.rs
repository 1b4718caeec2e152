//! Where each value of one function comes from, and where it goes.
//!
//! A *node* is a value that is not known, such as the result of one call. Whatever differs from a
//! node by a constant is a [`Term`] of it, so a pointer and the addresses of its members share one.

use super::step::{CallTarget, Register};
use super::x86_64::{ARGUMENTS, RESULTS};
use std::collections::BTreeMap;
use std::ops::Range;

/// The position of a node in [`FlowGraph::nodes`].
pub type NodeId = usize;

/// A node plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub node: NodeId,
    pub offset: i64,
}

impl Term {
    /// Returns the node itself.
    pub fn of(node: NodeId) -> Term {
        Term { node, offset: 0 }
    }

    /// Adds a constant.
    pub fn plus(self, amount: i64) -> Term {
        Term {
            node: self.node,
            offset: self.offset.wrapping_add(amount),
        }
    }
}

/// Where a node's value comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    /// It is no pointer, or nothing is known of it.
    Unknown,
    /// It is 0, so its terms are plain numbers.
    Zero,
    /// It is where the module is loaded, so its terms are addresses in the file's own tables.
    Module,
    /// It was in this register when the function was entered.
    Entry(Register),
    /// The call that returns to this address left it in this register.
    Result(u64, Register),
    /// It is a word of the stack that a call may have written, since it was given an address there.
    Written {
        /// The address to which the call returns.
        call: u64,
        /// The register that had the address.
        argument: Register,
        /// The word's distance from that address.
        offset: i64,
    },
    /// The instruction at `code` loaded it.
    Loaded {
        code: u64,
        address: Term,
        /// What the function is known to have there, if that is on the stack.
        stored: Option<Term>,
    },
    /// It is one of these nodes plus an unknown distance, such as an index.
    Indexed(Vec<NodeId>),
    /// It is one of these, depending on the way that the code came.
    Merged(Vec<Term>),
}

/// One call that the function makes.
pub struct Call {
    pub target: CallTarget,
    /// The values of the [`ARGUMENTS`] registers.
    pub arguments: [Term; ARGUMENTS.len()],
}

/// One store of a whole word.
pub struct Store {
    /// The addresses of its instruction.
    pub code: Range<u64>,
    pub address: Term,
    pub value: Term,
}

/// One instruction's use of memory.
pub struct Access {
    /// The address just after the instruction.
    pub code_end: u64,
    pub address: Term,
    pub bytes: u64,
}

/// All that is known of one function's values.
#[derive(Default)]
pub struct FlowGraph {
    pub nodes: Vec<Definition>,
    /// The calls, by the addresses to which they return.
    pub calls: BTreeMap<u64, Call>,
    /// They are in the order of the code.
    pub stores: Vec<Store>,
    /// The accesses, by the addresses of their instructions.
    pub accesses: BTreeMap<u64, Access>,
    /// The values of the [`RESULTS`] registers at each return.
    pub returns: Vec<[Term; RESULTS.len()]>,
    /// The code from the target of each backward jump to that jump's end.
    pub loops: Vec<Range<u64>>,
}

impl FlowGraph {
    /// The node that is [`Definition::Zero`].
    pub const ZERO: NodeId = 0;
    /// The node that is [`Definition::Module`].
    pub const MODULE: NodeId = 1;

    /// Returns the node that is a register's value on entry.
    pub const fn entry(register: Register) -> NodeId {
        FlowGraph::MODULE + 1 + register as NodeId
    }
}
