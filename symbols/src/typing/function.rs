//! Ties one function's variables to the values that flow through its code.
//!
//! A value that a variable has anywhere is known by that variable everywhere, so it keeps its name
//! and its type in registers of which the debug information says nothing.

use super::place::Place;
use crate::dwarf::{Base, Binding, Entry, FunctionVariables, Location, Operand};
use crate::flow::{self, Definition, FlowGraph, NodeId, RESULTS, STACK_POINTER, State, Term};
use crate::machine_code::MachineCode;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;

/// A call pushes its return address, so the frame's top is this far above the first stack pointer.
pub const RETURN_ADDRESS_BYTES: i64 = 8;

/// A larger function is not traced, since that takes many times its size in memory.
const MOST_CODE_BYTES: u64 = 2 << 20;

/// One function, traced.
pub struct Function {
    /// Its entry in the debug information, if it has one.
    pub entry: Option<Entry>,
    /// The address at which it is entered.
    pub start: u64,
    pub graph: FlowGraph,
    pub variables: FunctionVariables,
    /// The bindings that each node has a part in.
    pub ties: FxHashMap<NodeId, Vec<Tie>>,
    /// What each value that is kept in memory has been found to point to.
    pub(super) kept_targets: RefCell<FxHashMap<NodeId, Option<Place>>>,
}

/// Says that a node plus an offset is the value, or the address, of a binding's variable.
#[derive(Clone, Copy, PartialEq)]
pub struct Tie {
    /// The binding's position in [`FunctionVariables::bindings`].
    pub binding: usize,
    pub offset: i64,
}

impl Function {
    /// Traces the function whose code is in `parts`.
    pub fn trace(
        entry: Option<Entry>,
        start: u64,
        mut parts: Vec<Range<u64>>,
        code: &MachineCode,
    ) -> Option<Function> {
        let sizes = parts.iter().map(|part| part.end.saturating_sub(part.start));
        if sizes.fold(0, u64::saturating_add) > MOST_CODE_BYTES {
            return None;
        }
        parts.sort_by_key(|part| part.start);
        let mut steps = Vec::new();
        for part in parts {
            steps.extend(flow::decode(code.read(part.clone())?, part.start));
        }

        let variables = entry
            .as_ref()
            .map(FunctionVariables::of)
            .unwrap_or_default();
        let mut sweep = BindingSweep {
            bindings: &variables.bindings,
            next: 0,
            active: Vec::new(),
            ties: FxHashMap::default(),
        };
        let mut graph = flow::solve(&steps, start, |address, state| sweep.visit(address, state))?;
        pass_arguments_through(&mut graph, code);
        Some(Function {
            entry,
            start,
            graph,
            ties: sweep.ties,
            variables,
            kept_targets: RefCell::default(),
        })
    }

    /// Returns the bindings that a node has a part in, each with its tie.
    pub fn bindings_of(&self, node: NodeId) -> impl Iterator<Item = (&Binding, Tie)> {
        let ties = self.ties.get(&node).into_iter().flatten();
        ties.map(|&tie| (&self.variables.bindings[tie.binding], tie))
    }
}

/// Compilers know that some functions return their first argument, and keep no other copy of it.
fn pass_arguments_through(graph: &mut FlowGraph, code: &MachineCode) {
    const RETURNING_THEIR_ARGUMENT: [&str; 4] = ["memset", "memcpy", "memmove", "strcpy"];
    for node in &mut graph.nodes {
        if let Definition::Result(return_address, register) = *node
            && register == RESULTS[0]
            && let Some(call) = graph.calls.get(&return_address)
            && let Some(name) = code.imported_function(call.target)
            && RETURNING_THEIR_ARGUMENT.contains(&name)
        {
            *node = Definition::Merged(vec![call.arguments[0]]);
        }
    }
}

/// Goes through the code in order, with the bindings that hold at each instruction.
struct BindingSweep<'a> {
    bindings: &'a [Binding],
    /// The position of the first that has yet to begin.
    next: usize,
    /// Those that hold now, each with the value that it came to last.
    active: Vec<(usize, Option<Term>)>,
    ties: FxHashMap<NodeId, Vec<Tie>>,
}

impl BindingSweep<'_> {
    fn visit(&mut self, address: u64, state: &State) {
        let has_begun = |binding: &Binding| binding.code.start <= address;
        while self.bindings.get(self.next).is_some_and(has_begun) {
            self.active.push((self.next, None));
            self.next += 1;
        }
        self.active
            .retain(|&(binding, _)| address < self.bindings[binding].code.end);

        for (binding, latest) in &mut self.active {
            let (Location::Value(operand) | Location::Memory(operand)) =
                self.bindings[*binding].location;
            let value = evaluate(operand, state);
            if std::mem::replace(latest, value) != value
                && let Some(value) = value
                && value.node != FlowGraph::ZERO
            {
                self.ties.entry(value.node).or_default().push(Tie {
                    binding: *binding,
                    offset: value.offset,
                });
            }
        }
    }
}

fn evaluate(operand: Operand, state: &State) -> Option<Term> {
    let base = match operand.base {
        Base::Register(register) => state.register(register)?,
        Base::FrameTop => Term::of(FlowGraph::entry(STACK_POINTER)).plus(RETURN_ADDRESS_BYTES),
    };
    let sum = base.plus(operand.offset);
    match operand.after_load {
        Some(amount) => Some(state.word_at(sum)?.plus(amount)),
        None => Some(sum),
    }
}
