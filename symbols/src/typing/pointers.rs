//! Says what a value of a function points to.
//!
//! Two things can tell: a variable that has the value, and a member in which it is kept. A
//! value that is neither takes after those that it was made from.

use super::function::{Function, Tie};
use super::place::{Place, Pointer, path_to};
use super::source::ModuleSource;
use crate::dwarf::{Binding, Location, Type, TypeKind};
use crate::flow::{
    ARGUMENTS, Definition, FlowGraph, LONGEST_INSTRUCTION, NodeId, PAIR_BYTES, STACK_POINTER, Term,
};
use rustc_hash::FxHashSet;
use std::cell::Cell;

/// A value is traced back through no more nodes than this.
const MOST_NODES_SEARCHED: usize = 200;
/// A chain of pointers is followed through no more loads than this.
const LONGEST_CHAIN: usize = 12;

/// Answers questions about the values of one function.
pub struct Pointers<'a> {
    pub source: &'a ModuleSource,
    pub function: &'a Function,
    chain_length: Cell<usize>,
}

/// A value that another was made from.
#[derive(Clone, Copy)]
struct Ancestor {
    term: Term,
    is_indexed: bool,
}

/// Orders types by how much they say of the memory that they are laid over.
pub fn informativeness(of_type: &Type) -> u64 {
    match &of_type.kind {
        TypeKind::Raw => 0,
        TypeKind::Array(element) => informativeness(element),
        // A handle's type is only declared, or is empty.
        TypeKind::Opaque if of_type.size == 0 => 0,
        TypeKind::Record(record) if record.members.is_empty() => 0,
        // A record says more than its first member, even if it has no other.
        TypeKind::Record(_) => of_type.size.saturating_add(2),
        _ => of_type.size.saturating_add(1),
    }
}

impl<'a> Pointers<'a> {
    /// `function` must be one of `source`'s.
    pub fn new(source: &'a ModuleSource, function: &'a Function) -> Pointers<'a> {
        Pointers {
            source,
            function,
            chain_length: Cell::new(0),
        }
    }

    /// Returns the place that `address` is, when the instruction at `code` uses it.
    pub fn place_at(&self, address: Term, code: u64) -> Option<Place> {
        let mut found: Option<Place> = None;
        let mut seen = FxHashSet::default();
        let mut waiting = vec![Ancestor {
            term: address,
            is_indexed: false,
        }];
        // A value that is met twice is a pointer that a loop moves along.
        let mut is_moving = false;
        while let Some(ancestor) = waiting.pop() {
            if !seen.insert(ancestor.term.node) {
                is_moving = true;
            } else if seen.len() > MOST_NODES_SEARCHED {
                return None;
            } else if let Some(mut place) = self.own_place(ancestor.term, code) {
                place.is_indexed |= ancestor.is_indexed;
                found = Some(match found {
                    Some(earlier) => reconciled(earlier, place)?,
                    None => place,
                });
            } else {
                waiting.extend(self.ancestors(ancestor));
            }
        }
        let mut place = found.or_else(|| self.indexed_static(address))?;
        place.is_indexed |= is_moving;
        Some(place)
    }

    /// Returns the pointer that a binding's variable, or its piece, is.
    pub fn bound_pointer(&self, binding: &Binding) -> Option<Pointer> {
        self.start_of(binding)?.pointer(self.source)
    }

    /// Returns the value that `term` is a plain copy of, through the stack and through loops.
    pub fn original(&self, mut term: Term) -> Term {
        for _ in 0..MOST_NODES_SEARCHED {
            let earlier = match &self.function.graph.nodes[term.node] {
                Definition::Loaded {
                    stored: Some(stored),
                    ..
                } => *stored,
                Definition::Merged(values) if values.len() == 1 => values[0],
                _ => break,
            };
            term = earlier.plus(term.offset);
        }
        term
    }

    fn ancestors(&self, of: Ancestor) -> Vec<Ancestor> {
        let copy = |value: &Term| Ancestor {
            term: value.plus(of.term.offset),
            is_indexed: of.is_indexed,
        };
        let indexed = |&node: &NodeId| Ancestor {
            term: Term::of(node).plus(of.term.offset),
            is_indexed: true,
        };
        match &self.function.graph.nodes[of.term.node] {
            Definition::Loaded { stored, .. } => stored.iter().map(copy).collect(),
            Definition::Merged(values) => values.iter().map(copy).collect(),
            Definition::Indexed(nodes) => nodes.iter().map(indexed).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns what is known of a value without going to its ancestors.
    fn own_place(&self, term: Term, code: u64) -> Option<Place> {
        let is_address = term.node == FlowGraph::ZERO && self.source.code.is_at_fixed_place;
        if term.node == FlowGraph::MODULE || is_address {
            return self.source.static_place(term.offset as u64, self.function);
        }
        if let Some(place) = self.variable_in_memory(term, code) {
            return Some(place);
        }

        let kept = self.kept_target(term.node);
        let kept = kept.map(|place| place.plus(term.offset));
        // A cast may have made the variable's type the better one.
        let mut best = self.best_by_variable(term, code);
        if let Some(kept) = kept {
            let says_as_much =
                |named: &Place| informativeness(&kept.of_type) >= informativeness(&named.of_type);
            match &mut best {
                Some(named) if !says_as_much(named) => {
                    named.path = kept.path;
                    named.root = kept.root;
                }
                _ => best = Some(kept),
            }
        }
        // The `this` of an inlined method may point into something that has a name.
        let original = self.original(term);
        if original != term
            && let Some(earlier) = self.own_place_once(original, code)
            && best.as_ref().is_none_or(|best| {
                earlier.is_in_first_element()
                    && informativeness(&earlier.of_type) > informativeness(&best.of_type)
            })
        {
            return Some(earlier);
        }
        best.or_else(|| self.in_result(original))
    }

    /// A function that returns a large record is told where to put it, by a hidden first argument.
    fn in_result(&self, address: Term) -> Option<Place> {
        if address.node != FlowGraph::entry(ARGUMENTS[0]) {
            return None;
        }
        let result = self.source.type_of(self.function.entry.as_ref()?)?;
        let is_in_memory = matches!(result.kind, TypeKind::Record(_)) && result.size > PAIR_BYTES;
        let whole = is_in_memory.then(|| Place::of_variable(Default::default(), None, result))?;
        Some(whole.plus(address.offset))
    }

    fn own_place_once(&self, term: Term, code: u64) -> Option<Place> {
        self.further_along(|| self.own_place(term, code))
    }

    /// Runs `search`, unless the chain that has led here is too long already.
    fn further_along<T>(&self, search: impl FnOnce() -> Option<T>) -> Option<T> {
        let length = self.chain_length.get();
        if length >= LONGEST_CHAIN {
            return None;
        }
        self.chain_length.set(length + 1);
        let found = search();
        self.chain_length.set(length);
        found
    }

    /// In a program at a fixed place, an array's address may be the constant beside an index.
    fn indexed_static(&self, address: Term) -> Option<Place> {
        if !self.source.code.is_at_fixed_place {
            return None;
        }
        let place = self
            .source
            .static_place(address.offset as u64, self.function)?;
        Some(Place {
            is_indexed: true,
            ..place
        })
    }

    /// Returns the start of a binding's piece of its variable.
    fn start_of(&self, binding: &Binding) -> Option<Place> {
        let variable = &self.function.variables.variables[binding.variable].entry;
        let of_type = self.source.type_of(variable)?;
        let whole = Place::of_variable(path_to(variable, false), Some(binding.variable), of_type);
        Some(whole.plus(binding.piece_offset as i64))
    }

    fn is_on_stack(&self, address: Term) -> bool {
        self.original(address).node == FlowGraph::entry(STACK_POINTER)
    }

    /// Returns the place in a variable that lies at `address`.
    fn variable_in_memory(&self, address: Term, code: u64) -> Option<Place> {
        let is_on_stack = self.is_on_stack(address);
        let mut places = Vec::new();
        for (binding, tie) in self.function.bindings_of(address.node) {
            // Variables take turns at one place of the stack. Each comes there just after the store
            // that puts it there.
            let since_store = binding.code.start.saturating_sub(LONGEST_INSTRUCTION);
            if !is_on_stack || (since_store..binding.code.end).contains(&code) {
                places.extend(self.in_binding(binding, tie, address.offset));
            }
        }
        places
            .into_iter()
            .max_by_key(|place| self.preference(place))
    }

    fn in_binding(&self, binding: &Binding, tie: Tie, offset: i64) -> Option<Place> {
        let Location::Memory(operand) = binding.location else {
            return None;
        };
        let distance = offset.wrapping_sub(tie.offset);
        let start = self.start_of(binding)?;
        let size = binding.piece_bytes.unwrap_or(start.of_type.size);
        // An array whose size varies has a pointer to itself, which is all that leads there.
        let has_own_pointer = operand.offset == 0 || operand.after_load == Some(0);
        let is_unbounded = size == 0 && matches!(start.of_type.kind, TypeKind::Array(_));
        let is_inside = u64::try_from(distance).is_ok_and(|distance| distance < size);
        (is_inside || (is_unbounded && has_own_pointer)).then(|| start.plus(distance))
    }

    /// Returns what the variables that have this value say that it points to.
    fn best_by_variable(&self, term: Term, code: u64) -> Option<Place> {
        let is_on_stack = self.is_on_stack(term);
        let mut places = Vec::new();
        for (binding, tie) in self.function.bindings_of(term.node) {
            if let Location::Value(_) = binding.location
                && let Some(target) = self.bound_pointer(binding).and_then(Pointer::target)
            {
                let place = target.plus(term.offset.wrapping_sub(tie.offset));
                // On the stack, other variables lie beside that one, and take its place later.
                if !is_on_stack || (place.is_in_first_element() && binding.code.contains(&code)) {
                    places.push(place);
                }
            }
        }
        places
            .into_iter()
            .max_by_key(|place| self.preference(place))
    }

    /// Of several variables, the best is that of the outermost scope with the most telling type.
    fn preference(&self, place: &Place) -> impl Ord + use<> {
        let variables = &self.function.variables.variables;
        let depth = place.root.map_or(0, |root| variables[root].scopes.len());
        (
            !matches!(place.of_type.kind, TypeKind::Raw),
            place.is_in_first_element(),
            informativeness(&place.of_type),
            std::cmp::Reverse(depth),
        )
    }

    /// Returns what a value points to, going by the pointer in memory that has it too.
    fn kept_target(&self, node: NodeId) -> Option<Place> {
        let known = &self.function.kept_targets;
        if let Some(target) = known.borrow().get(&node) {
            return target.clone();
        }
        let (code, address) = self.where_kept(node)?;
        // The next node of a list is loaded from the one before, which must end the search.
        known.borrow_mut().insert(node, None);
        let target = self.further_along(|| {
            if address.node == FlowGraph::MODULE
                && let Some(symbol) = self.source.code.symbol_in_slot(address.offset as u64)
            {
                return self.source.global_place(symbol, self.function);
            }
            self.place_at(address, code)?.pointer(self.source)?.target()
        });
        known.borrow_mut().insert(node, target.clone());
        target
    }

    /// Returns the instruction that loads a value, or that stores a call's result, and its operand.
    fn where_kept(&self, node: NodeId) -> Option<(u64, Term)> {
        let graph = &self.function.graph;
        match graph.nodes[node] {
            Definition::Loaded { code, address, .. } => Some((code, address)),
            Definition::Result(..) => {
                let store = graph
                    .stores
                    .iter()
                    .find(|store| store.value == Term::of(node))?;
                Some((store.code.start, store.address))
            }
            _ => None,
        }
    }
}

/// Returns what two places that a value may be have in common, if they are alike.
fn reconciled(mut one: Place, other: Place) -> Option<Place> {
    // Bytes are the type of no knowledge.
    if informativeness(&one.of_type) == 0 {
        return Some(other);
    }
    if informativeness(&other.of_type) == 0 {
        return Some(one);
    }
    let outline = |place: &Place| {
        let (element, offset) = place.in_element()?;
        Some((element.name.clone(), offset))
    };
    if outline(&one) != outline(&other) {
        return None;
    }
    if one.path != other.path {
        one.path = Default::default();
        one.root = None;
    }
    one.is_indexed |= other.is_indexed || one.offset != other.offset;
    Some(one)
}
