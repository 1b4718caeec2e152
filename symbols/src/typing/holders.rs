//! Follows a new block through the one function that a call returns it to.
//!
//! The function may put the block's address in variables and members, which are its *holders*, and
//! may pass it on to its own caller.

use super::function::Function;
use super::place::Pointer;
use super::pointers::Pointers;
use super::source::ModuleSource;
use crate::dwarf::{Location, TypeKind};
use crate::flow::{ARGUMENTS, CallTarget, Definition, FlowGraph, NodeId, RESULTS, Register, Term};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A value takes on the block's address from those before it, so a few sweeps reach all.
const MOST_SWEEPS: usize = 8;
/// A result of this size comes back in two registers.
const PAIR_BYTES: u64 = 16;

/// How a block's address gets from a function to its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arrival {
    /// It comes from the allocator itself.
    FromAllocator,
    /// It is returned in this register.
    Returned(Register),
    /// It is stored at an offset from where the argument at this position points.
    Stored { argument: usize, offset: i64 },
}

/// How closely a value is known to be the block's address, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    /// It is always this many bytes beyond it.
    Exact(u64),
    /// It is so on some of the paths through the code.
    OnSomePaths(u64),
    /// It points somewhere into the block.
    Unknown,
}

impl Distance {
    /// Returns the bytes, if they are known.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Distance::Exact(bytes) | Distance::OnSomePaths(bytes) => Some(bytes),
            Distance::Unknown => None,
        }
    }

    /// Orders distances by their bytes, since a block's start says more than its end.
    fn rank(self) -> impl Ord {
        (self.bytes().unwrap_or(u64::MAX), self)
    }
}

/// A pointer that is given the block's address.
pub struct Recipient {
    pub pointer: Pointer,
    pub distance: Distance,
    /// How many inlined calls lie between the call and the code that gives it the address.
    pub frame: u32,
    /// The same for its variable. It is `None` if that is of another call than those on the stack.
    pub variable_frame: Option<u32>,
    /// It is reached through an argument, for which the caller may have a better name.
    pub is_callers: bool,
    is_stored_to: bool,
    /// It is in a variable of the function's, or is one of many in an array.
    is_incidental: bool,
}

/// What one function does with a block.
pub struct FrameOutcome {
    /// The number of frames at the call, which is one more than the calls that are inlined there.
    pub frame_count: u32,
    /// The address at which the function is entered.
    pub function_start: u64,
    /// The function that it calls, if that is in its own module and is called directly.
    pub callee: Option<u64>,
    /// The best holder of each of its frames that has one.
    pub holders: Vec<Rc<Recipient>>,
    /// Every pointer that has the address, which may tell the block's type.
    pub recipients: Vec<Rc<Recipient>>,
    /// How the address goes on to the caller, and how far beyond the one that arrived it is then.
    pub departure: Option<(Arrival, Distance)>,
}

impl ModuleSource {
    /// Follows a block that arrives at the call whose last byte is at `address`.
    pub(super) fn outcome(&self, address: u64, arrival: Arrival) -> Option<Rc<FrameOutcome>> {
        if let Some(known) = self.outcomes.borrow().get(&(address, arrival)) {
            return known.clone();
        }
        let function = self.function_at(address);
        let outcome = function.and_then(|function| follow(self, &function, address, arrival));
        let outcome = outcome.map(Rc::new);
        let mut outcomes = self.outcomes.borrow_mut();
        outcomes.insert((address, arrival), outcome.clone());
        outcome
    }
}

fn follow(
    source: &ModuleSource,
    function: &Function,
    address: u64,
    mut arrival: Arrival,
) -> Option<FrameOutcome> {
    let return_address = address.checked_add(1)?;
    let call = function.graph.calls.get(&return_address)?;
    let imported = source.code.imported_function(call.target);
    if arrival == Arrival::FromAllocator {
        arrival = match imported {
            Some(name) if name.ends_with("posix_memalign") => Arrival::Stored {
                argument: 0,
                offset: 0,
            },
            _ => Arrival::Returned(RESULTS[0]),
        };
    }

    let mut search = Search {
        pointers: Pointers::new(source, function),
        scopes: function.variables.scopes_at(address),
        derived: derived_nodes(&function.graph, return_address, arrival),
        recipients: Vec::new(),
        departures: Vec::new(),
    };
    if let Arrival::Stored { argument, offset } = arrival {
        let place = call.arguments[argument].plus(offset);
        search.add_store(place, address, Distance::Exact(0));
    }
    search.add_stores();
    search.add_variables();
    search.add_returns();

    let departures = search.departures.iter().copied();
    let departure = departures.min_by_key(|&(_, distance)| distance.rank());
    Some(FrameOutcome {
        frame_count: search.scopes.len() as u32 + 1,
        function_start: function.start,
        callee: match call.target {
            CallTarget::Code(callee) if imported.is_none() => Some(callee),
            _ => None,
        },
        holders: best_holders(&search.recipients, departure.map(|(_, distance)| distance)),
        recipients: search.recipients,
        departure,
    })
}

/// A node that has the block's address plus an offset, which may be negative.
#[derive(Clone, Copy, PartialEq)]
struct Derivation {
    offset: Option<i64>,
    is_on_every_path: bool,
}

impl Derivation {
    fn plus(self, amount: i64) -> Derivation {
        Derivation {
            offset: self.offset.map(|offset| offset.wrapping_add(amount)),
            ..self
        }
    }
}

/// Finds the nodes that are made from the address that arrives at one call.
fn derived_nodes(graph: &FlowGraph, call: u64, arrival: Arrival) -> FxHashMap<NodeId, Derivation> {
    let seed = match arrival {
        Arrival::Stored { argument, offset } => Definition::Written {
            call,
            argument: ARGUMENTS[argument],
            offset,
        },
        Arrival::Returned(register) => Definition::Result(call, register),
        Arrival::FromAllocator => Definition::Result(call, RESULTS[0]),
    };
    let mut derived = FxHashMap::default();
    for _ in 0..MOST_SWEEPS {
        let mut has_changed = false;
        for (node, definition) in graph.nodes.iter().enumerate() {
            let derivation = if *definition == seed {
                Some(Derivation {
                    offset: Some(0),
                    is_on_every_path: true,
                })
            } else {
                derive(definition, &derived)
            };
            if let Some(derivation) = derivation {
                has_changed |= derived.insert(node, derivation) != Some(derivation);
            }
        }
        if !has_changed {
            break;
        }
    }
    derived
}

fn derive(definition: &Definition, derived: &FxHashMap<NodeId, Derivation>) -> Option<Derivation> {
    let of = |value: &Term| Some(derived.get(&value.node)?.plus(value.offset));
    let somewhere = Derivation {
        offset: None,
        is_on_every_path: false,
    };
    match definition {
        Definition::Loaded { stored, .. } => of(stored.as_ref()?),
        Definition::Indexed(nodes) => {
            let is_derived = nodes.iter().any(|node| derived.contains_key(node));
            is_derived.then_some(somewhere)
        }
        Definition::Merged(values) => {
            let first = values.iter().find_map(of)?;
            if values
                .iter()
                .filter_map(of)
                .any(|other| other.offset != first.offset)
            {
                return Some(somewhere);
            }
            // A null pointer in its place is only the case in which there is no block.
            let is_block_or_null = |value: &Term| {
                value.node == FlowGraph::ZERO || of(value).is_some_and(|it| it.is_on_every_path)
            };
            Some(Derivation {
                is_on_every_path: values.iter().all(is_block_or_null),
                ..first
            })
        }
        _ => None,
    }
}

struct Search<'a> {
    pointers: Pointers<'a>,
    /// The inlined calls around the call, the outermost first.
    scopes: Vec<usize>,
    derived: FxHashMap<NodeId, Derivation>,
    recipients: Vec<Rc<Recipient>>,
    departures: Vec<(Arrival, Distance)>,
}

impl Search<'_> {
    fn distance_of(&self, value: Term) -> Option<Distance> {
        let derivation = self.derived.get(&value.node)?.plus(value.offset);
        Some(match derivation.offset.map(u64::try_from) {
            Some(Ok(bytes)) if derivation.is_on_every_path => Distance::Exact(bytes),
            Some(Ok(bytes)) => Distance::OnSomePaths(bytes),
            _ => Distance::Unknown,
        })
    }

    /// Returns the innermost frame at the call that is also around the code in these scopes.
    fn frame_around(&self, scopes: &[usize]) -> u32 {
        let pairs = self.scopes.iter().zip(scopes);
        let shared = pairs.take_while(|(own, other)| own == other).count();
        (self.scopes.len() - shared) as u32
    }

    fn frame_of_variable(&self, variable: usize) -> Option<u32> {
        let scopes = &self.pointers.function.variables.variables[variable].scopes;
        let is_on_stack = self.scopes.starts_with(scopes);
        is_on_stack.then(|| self.frame_around(scopes))
    }

    fn add_stores(&mut self) {
        for store in &self.pointers.function.graph.stores {
            if let Some(distance) = self.distance_of(store.value) {
                self.add_store(store.address, store.code.start, distance);
            }
        }
    }

    fn add_store(&mut self, address: Term, code: u64, distance: Distance) {
        let Pointers {
            source, function, ..
        } = self.pointers;
        let original = self.pointers.original(address);
        let is_its_value = |&register: &Register| FlowGraph::entry(register) == original.node;
        let argument = ARGUMENTS.iter().position(is_its_value);
        if let Some(argument) = argument {
            let offset = original.offset;
            let departure = Arrival::Stored { argument, offset };
            self.departures.push((departure, distance));
        }

        // A block that is given its own address, as an empty list's head is, does not hold itself.
        if self.derived.contains_key(&address.node) {
            return;
        }
        let Some(place) = self.pointers.place_at(address, code) else {
            return;
        };
        let Some(pointer) = place.pointer(source) else {
            return;
        };
        let frame = self.frame_around(&function.variables.scopes_at(code));
        let root = pointer.root.map(|root| &function.variables.variables[root]);
        let is_local = root.is_some_and(|root| !root.is_parameter);
        self.recipients.push(Rc::new(Recipient {
            distance,
            frame,
            variable_frame: pointer.root.and_then(|root| self.frame_of_variable(root)),
            is_callers: argument.is_some() && !is_local,
            is_stored_to: true,
            is_incidental: is_local && (place.is_indexed || !place.is_pointee),
            pointer,
        }));
    }

    fn add_variables(&mut self) {
        let function = self.pointers.function;
        let mut found = Vec::new();
        for &node in self.derived.keys() {
            for (binding, tie) in function.bindings_of(node) {
                if let Location::Value(_) = binding.location
                    && let Some(distance) = self.distance_of(Term::of(node).plus(tie.offset))
                {
                    found.push((tie.binding, distance));
                }
            }
        }
        // Bindings are in the order of the code, so the variable that has the block first wins.
        found.sort();
        for (binding, distance) in found {
            let binding = &function.variables.bindings[binding];
            let variable = &function.variables.variables[binding.variable];
            if let Some(pointer) = self.pointers.bound_pointer(binding) {
                self.recipients.push(Rc::new(Recipient {
                    pointer,
                    distance,
                    frame: self.frame_around(&variable.scopes),
                    variable_frame: self.frame_of_variable(binding.variable),
                    is_callers: false,
                    is_stored_to: false,
                    is_incidental: true,
                }));
            }
        }
    }

    fn add_returns(&mut self) {
        let Pointers {
            source, function, ..
        } = self.pointers;
        // A function that returns nothing may well leave the address where a result would be.
        let registers = match function.entry.as_ref().map(|entry| source.type_of(entry)) {
            None => 1,
            Some(None) => 0,
            Some(Some(result)) => match result.kind {
                TypeKind::Scalar | TypeKind::Raw => usize::from(result.size == PAIR_BYTES / 2),
                _ if result.size == PAIR_BYTES => 2,
                _ => usize::from(result.size < PAIR_BYTES),
            },
        };
        for results in &function.graph.returns {
            for (&register, &value) in RESULTS.iter().zip(results).take(registers) {
                if let Some(distance) = self.distance_of(value) {
                    self.departures
                        .push((Arrival::Returned(register), distance));
                }
            }
        }
    }
}

/// Picks each frame's first variable, and the one member or static that is most like an owner.
/// `departure` is the distance of the address that goes on to the caller.
fn best_holders(recipients: &[Rc<Recipient>], departure: Option<Distance>) -> Vec<Rc<Recipient>> {
    let mut candidates = recipients.to_vec();
    candidates.retain(|recipient| {
        let path = &recipient.pointer.path;
        let has_name = !path.variable.is_empty() || path.has_members();
        let is_in_sight = recipient.variable_frame.is_some();
        has_name && (is_in_sight || (recipient.is_stored_to && path.is_lasting()))
    });
    // A pointer to the block's end, or a cursor, will do only if nothing has its start.
    let distances = candidates.iter().map(|recipient| recipient.distance);
    if distances.chain(departure).any(|it| it != Distance::Unknown) {
        candidates.retain(|recipient| recipient.distance != Distance::Unknown);
    }
    candidates.sort_by_key(|recipient| recipient.distance.rank());

    let (lasting, locals): (Vec<_>, Vec<_>) = candidates
        .into_iter()
        .partition(|recipient| recipient.pointer.path.is_lasting());
    let mut holders: Vec<Rc<Recipient>> = Vec::new();
    for local in locals {
        if holders
            .iter()
            .all(|it| it.variable_frame != local.variable_frame)
        {
            holders.push(local);
        }
    }

    // A variable that is copied into the arguments of a thread, say, is still the owner.
    let is_copy_of_local = |member: &Recipient| {
        let is_as_good = |local: &Rc<Recipient>| {
            local.variable_frame >= member.variable_frame && local.distance <= member.distance
        };
        member.is_incidental && holders.iter().any(is_as_good)
    };
    let owner = lasting.into_iter().find(|member| !is_copy_of_local(member));
    holders.extend(owner);
    holders
}
