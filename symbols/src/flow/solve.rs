//! Runs a function's steps along all its paths, until the values that each starts with settle.
//!
//! A *block* is a run of steps that is entered only at its top. Where two paths bring different
//! values to a block, a merged node stands for both from then on. So each value changes only a few
//! times, and the work is about in proportion to the code.

use super::blocks::{Block, block_of, find_blocks, position_of};
use super::graph::{Access, Call, Definition, FlowGraph, NodeId, Store, Term};
use super::state::{Cell, State};
use super::step::{Control, Operation, Register, Step, Sum, WORD_BYTES};
use super::x86_64::{ARGUMENTS, REGISTER_COUNT, RESULTS};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// A call that is given an address on the stack is taken to write no more words than this there.
const WORDS_WRITTEN_BY_A_CALL: i64 = 8;
/// If the values have not settled after this many runs of each block, the code is not understood.
const MOST_RUNS_OF_A_BLOCK: usize = 64;

struct Solver<'a> {
    steps: &'a [Step],
    blocks: Vec<Block>,
    entry_block: usize,
    graph: FlowGraph,
    /// The node of each value that an instruction makes, by its address and a count within it.
    made: FxHashMap<(u64, u32), NodeId>,
    current: (u64, u32),
}

/// Traces the values of a function whose steps are sorted by address, and that starts at `entry`.
///
/// `visit` is called for each step that can be reached, in order, with the values before it.
pub fn solve(steps: &[Step], entry: u64, visit: impl FnMut(u64, &State)) -> Option<FlowGraph> {
    let mut graph = FlowGraph::default();
    graph.nodes.extend([Definition::Zero, Definition::Module]);
    let registers = 0..REGISTER_COUNT as Register;
    graph.nodes.extend(registers.map(Definition::Entry));

    let entry_step = position_of(steps, entry)?;
    let blocks = find_blocks(steps, entry_step);
    let mut solver = Solver {
        steps,
        entry_block: block_of(&blocks, entry_step),
        blocks,
        graph,
        made: FxHashMap::default(),
        current: (0, 0),
    };
    solver.settle()?;
    solver.record(visit);
    Some(solver.graph)
}

impl Solver<'_> {
    fn settle(&mut self) -> Option<()> {
        let mut waiting = BTreeSet::from([self.entry_block]);
        let mut next = self.entry_block;
        for _ in 0..self.blocks.len() * MOST_RUNS_OF_A_BLOCK {
            // Sweeping in the order of the code runs a block after most of those that lead to it.
            let Some(&block) = waiting.range(next..).next().or(waiting.first()) else {
                return Some(());
            };
            waiting.remove(&block);
            next = block + 1;

            let mut state = self.enter(block)?;
            for step in &self.steps[self.blocks[block].steps.clone()] {
                self.run(step, &mut state);
            }
            let block = &mut self.blocks[block];
            if block.exit.as_ref() != Some(&state) {
                block.exit = Some(state);
                waiting.extend(&block.successors);
            }
        }
        None
    }

    /// Returns the values at a block's top, unless nothing has reached it.
    fn enter(&mut self, position: usize) -> Option<State> {
        let mut merged = std::mem::take(&mut self.blocks[position].merged);
        let at_entry = (position == self.entry_block).then(State::at_entry);
        let block = &self.blocks[position];
        let predecessors = block.predecessors.iter();
        let exits = predecessors.filter_map(|&from| self.blocks[from].exit_to(block, self.steps));
        let arrivals: Vec<Cow<State>> = at_entry.map(Cow::Owned).into_iter().chain(exits).collect();

        let nodes = &mut self.graph.nodes;
        let (first, others) = arrivals.split_first()?;
        let mut state = State::clone(first);
        let is_null_in_others = |null: &Term| others.iter().all(|other| other.nulls.contains(null));
        state.nulls.retain(is_null_in_others);
        for (cell, value) in others.iter().flat_map(|arrival| arrival.cells()) {
            match state.get(cell) {
                None => state.set(cell, value),
                Some(same) if same == value => {}
                Some(_) => {
                    merged.entry(cell).or_insert_with(|| {
                        nodes.push(Definition::Unknown);
                        nodes.len() - 1
                    });
                }
            }
        }
        for (&cell, &node) in &merged {
            let mut values = Vec::new();
            let value_in = |arrival: &Cow<State>| Some(arrival.or_zero(arrival.get(cell)?));
            for value in arrivals.iter().filter_map(value_in) {
                if value != Term::of(node) && !values.contains(&value) {
                    values.push(value);
                }
            }
            nodes[node] = Definition::Merged(values);
            state.set(cell, Term::of(node));
        }
        self.blocks[position].merged = merged;
        Some(state)
    }

    /// Runs each block once more, and notes what its steps do with the settled values.
    fn record(&mut self, mut visit: impl FnMut(u64, &State)) {
        for block in 0..self.blocks.len() {
            let Some(mut state) = self.enter(block) else {
                continue;
            };
            for step in &self.steps[self.blocks[block].steps.clone()] {
                visit(step.address, &state);
                self.record_control(step, &state);
                let stores = self.run(step, &mut state);
                self.graph.stores.extend(stores);
            }
        }
    }

    fn record_control(&mut self, step: &Step, state: &State) {
        if let Some((address, bytes)) = step.access {
            self.current = (step.address, u32::MAX);
            let access = Access {
                code_end: step.next_address,
                address: self.evaluate(address, state),
                bytes,
            };
            self.graph.accesses.insert(step.address, access);
        }
        match step.control {
            Control::Call(target) => {
                let arguments = ARGUMENTS.map(|register| state.value(register));
                let call = Call { target, arguments };
                self.graph.calls.insert(step.next_address, call);
            }
            Control::Return => {
                let results = RESULTS.map(|register| state.or_zero(state.value(register)));
                self.graph.returns.push(results);
            }
            Control::Jump(target) | Control::Branch(target) if target <= step.address => {
                self.graph.loops.push(target..step.next_address);
            }
            _ => {}
        }
    }

    /// Changes `state` as a step does, and returns the step's stores.
    fn run(&mut self, step: &Step, state: &mut State) -> Vec<Store> {
        let mut stores = Vec::new();
        for (count, &operation) in (0..).zip(&step.operations) {
            self.current = (step.address, count);
            if let Operation::Store(address, from) = operation {
                let store = Store {
                    code: step.address..step.next_address,
                    address: self.evaluate(address, state),
                    value: state.value(from),
                };
                if state.is_on_stack(store.address) {
                    state.set(Cell::at(store.address), store.value);
                }
                stores.push(store);
            } else {
                self.apply(operation, state);
            }
        }
        if let Control::Call(_) = step.control {
            self.call(step, state);
        }
        stores
    }

    fn apply(&mut self, operation: Operation, state: &mut State) {
        let (register, value) = match operation {
            Operation::Set(to, sum) => (to, self.evaluate(sum, state)),
            Operation::Load(to, address) => {
                let address = self.evaluate(address, state);
                let (code, count) = self.current;
                // The address may have made a node of its own.
                self.current = (code, count | 1 << 16);
                let stored = state.word_at(address);
                let loaded = Definition::Loaded {
                    code,
                    address,
                    stored,
                };
                let value = self.make(loaded);
                if stored.is_some_and(|stored| state.nulls.contains(&stored)) {
                    state.nulls.push(value);
                }
                (to, value)
            }
            Operation::Shift(register) => {
                let before = state.value(register);
                let shifted = self.make(Definition::Indexed(vec![before.node]));
                (register, shifted.plus(before.offset))
            }
            Operation::MaybeCopy(to, from) => {
                let either = vec![state.value(to), state.value(from)];
                (to, self.make(Definition::Merged(either)))
            }
            Operation::Forget(register) => (register, self.make(Definition::Unknown)),
            Operation::Overwrite(address, bytes) => {
                let address = self.evaluate(address, state);
                if state.is_on_stack(address) {
                    state.overwrite(address, bytes as i64);
                }
                return;
            }
            Operation::Store(..) => return,
        };
        state.set(Cell::Register(register), value);
    }

    /// The other registers are left alone. Code uses one after a call only if it is preserved.
    fn call(&mut self, step: &Step, state: &mut State) {
        let call = step.next_address;
        self.current = (step.address, 0);
        // What is left in a register from an earlier call would pass for an argument of this one,
        // so only the first, which also carries the place for a large result, is believed.
        let argument = ARGUMENTS[0];
        let address = state.value(argument);
        if state.is_on_stack(address) {
            for offset in (0..WORDS_WRITTEN_BY_A_CALL).map(|word| word * WORD_BYTES) {
                self.current.1 += 1;
                let before = state.word_at(address.plus(offset));
                // A word that the function has stored itself may be another variable's.
                let is_own = before.is_some_and(|before| {
                    !matches!(self.graph.nodes[before.node], Definition::Written { .. })
                });
                if offset == 0 || !is_own {
                    let written = self.make(Definition::Written {
                        call,
                        argument,
                        offset,
                    });
                    state.set(Cell::at(address.plus(offset)), written);
                }
            }
        }
        self.current.1 = WORDS_WRITTEN_BY_A_CALL as u32;
        for register in RESULTS {
            self.current.1 += 1;
            let result = self.make(Definition::Result(call, register));
            state.set(Cell::Register(register), result);
        }
    }

    fn evaluate(&mut self, sum: Sum, state: &State) -> Term {
        let mut constant = sum.constant;
        // These are the nodes that may be the pointer.
        let mut addends = Vec::new();
        let mut has_index = false;
        if sum.is_in_module {
            addends.push(FlowGraph::MODULE);
        }
        let base = sum.base.map(|base| (base, 1));
        for (register, factor) in base.into_iter().chain(sum.index) {
            let value = state.value(register);
            constant = constant.wrapping_add(value.offset.wrapping_mul(factor));
            match value.node {
                FlowGraph::ZERO => {}
                node if factor == 1 => addends.push(node),
                _ => has_index = true,
            }
        }
        let start = match addends[..] {
            [] if !has_index => Term::of(FlowGraph::ZERO),
            [only] if !has_index => Term::of(only),
            _ => self.make(Definition::Indexed(addends)),
        };
        start.plus(constant)
    }

    /// Returns the node of the current operation, which is the same each time that it is run.
    fn make(&mut self, definition: Definition) -> Term {
        let nodes = &mut self.graph.nodes;
        let node = *self.made.entry(self.current).or_insert(nodes.len());
        if node == nodes.len() {
            nodes.push(definition);
        } else {
            nodes[node] = definition;
        }
        Term::of(node)
    }
}
