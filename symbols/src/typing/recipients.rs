//! Finds the variables and members that one function gives a new block's address to.

use super::derived::{Derived, Distance};
use super::place::{Place, Pointer, path_to};
use super::pointers::Pointers;
use crate::dwarf::{Entry, Location, Type, TypeKind};
use crate::flow::{ARGUMENTS, Definition, FlowGraph, PAIR_BYTES, RESULTS, Register, Term};
use crate::hash::stable_hash;
use std::rc::Rc;

/// How a block's address gets from a function to its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arrival {
    /// It comes from the allocator itself.
    FromAllocator,
    /// It is returned in this register.
    Returned(Register),
    /// It is stored at an offset from where the argument at this position points.
    Stored {
        argument: usize,
        offset: i64,
        /// A hash of the type that the function took the block for.
        mark: Option<u64>,
    },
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
    pub is_stored_to: bool,
    /// It is in a variable of the function's, or is one of many in an array.
    pub is_incidental: bool,
}

/// The search through one function.
pub struct Search<'a> {
    pointers: Pointers<'a>,
    /// The inlined calls around the call, the outermost first.
    pub scopes: Vec<usize>,
    derived: Derived,
    pub recipients: Vec<Rc<Recipient>>,
    /// The [`mark_of`] each pointer that surely has the address.
    marks: Vec<u64>,
    /// The mark of the pointer that the callee has left the address in.
    callees_mark: Option<u64>,
    /// The ways in which the address goes on to the caller.
    pub departures: Vec<(Arrival, Distance)>,
}

impl<'a> Search<'a> {
    /// Starts at the call that has a byte at `address`. `seed` defines the block's address.
    pub fn new(pointers: Pointers<'a>, address: u64, seed: &Definition) -> Search<'a> {
        let function = pointers.function;
        Search {
            pointers,
            scopes: function.variables.scopes_at(address),
            derived: Derived::from(&function.graph, seed),
            recipients: Vec::new(),
            marks: Vec::new(),
            callees_mark: None,
            departures: Vec::new(),
        }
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

    /// Adds the place where the function that is called at `code` has put the address.
    pub fn add_callees_store(&mut self, address: Term, code: u64, mark: Option<u64>) {
        let place = self.pointers.place_at(address, code);
        if place.is_some_and(|place| self.is_declared_later(&place, code)) {
            return;
        }
        self.callees_mark = mark;
        self.marks.extend(mark);
        self.add_store(address, code, Distance::Exact(0));
    }

    /// A variable's scope starts with its block. Until its declaration, a temporary may have its
    /// place on the stack.
    fn is_declared_later(&self, place: &Place, call: u64) -> bool {
        let Pointers {
            source, function, ..
        } = self.pointers;
        let is_later = |root: usize| {
            let mut entries = function.variables.variables[root].entry.with_originals();
            let declared = entries.find_map(|entry| entry.number(gimli::DW_AT_decl_line))?;
            let frames = source.debug_info.as_ref()?.frames(call);
            let line = frames.get(self.frame_of_variable(root)? as usize)?.line?;
            Some(line > 0 && declared > line.into())
        };
        !place.is_pointee && place.root.and_then(is_later) == Some(true)
    }

    /// Adds the pointers in memory that the function itself puts the address in.
    pub fn add_stores(&mut self) {
        for store in &self.pointers.function.graph.stores {
            if let Some(distance) = self.derived.distance_of(store.value) {
                self.add_store(store.address, store.code.start, distance);
            }
        }
        if !self
            .recipients
            .iter()
            .any(|recipient| recipient.is_stored_to)
        {
            self.add_vanished_owner();
        }
    }

    fn add_store(&mut self, address: Term, code: u64, distance: Distance) {
        let Pointers {
            source, function, ..
        } = self.pointers;
        let original = self.pointers.original(address);
        let is_its_value = |&register: &Register| FlowGraph::entry(register) == original.node;
        let argument = ARGUMENTS.iter().position(is_its_value);
        let place = self.pointers.place_at(address, code);
        let pointer = place.as_ref().and_then(|place| place.pointer(source));
        let mark = pointer.as_ref().and_then(mark_of);

        // A temporary may have the place on the stack that a variable has later. So what is put
        // there, or was left there, is believed only as long as its type stays the same.
        let is_own_stack = place
            .as_ref()
            .is_some_and(|place| !place.is_pointee && !place.path.is_static);
        let pointee = pointer
            .as_ref()
            .and_then(|pointer| pointer.pointee.as_ref());
        let is_text = pointee.is_some_and(|pointee| pointee.name == "char");
        let is_unlike_marks = mark.map_or(is_text, |mark| !self.marks.contains(&mark));
        let is_of_other_type = is_unlike_marks && !self.marks.is_empty();
        if (is_of_other_type && is_own_stack) || self.contradicts_callee(mark) {
            return;
        }

        if let Some(argument) = argument {
            let departure = Arrival::Stored {
                argument,
                offset: original.offset,
                mark: mark.or(self.marks.last().copied()),
            };
            self.departures.push((departure, distance));
        }
        let Some((place, pointer)) = place.zip(pointer) else {
            return;
        };

        // A block that is given its own address, as an empty list's head is, does not hold itself.
        if self.derived.distance_of(address).is_some() {
            return;
        }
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

    fn contradicts_callee(&self, mark: Option<u64>) -> bool {
        mark.zip(self.callees_mark)
            .is_some_and(|(own, callees)| own != callees)
    }

    /// Adds the variables that have the address as their value.
    pub fn add_variables(&mut self) {
        let function = self.pointers.function;
        let mut found = Vec::new();
        for node in self.derived.nodes() {
            for (binding, tie) in function.bindings_of(node) {
                if let Location::Value(_) = binding.location
                    && let Some(distance) =
                        self.derived.distance_of(Term::of(node).plus(tie.offset))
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
            if let Some(pointer) = self.pointers.bound_pointer(binding)
                && !self.contradicts_callee(mark_of(&pointer))
            {
                self.marks.extend(mark_of(&pointer));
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

    /// A compiler may keep a container's members in registers, and not say where. The `this` of
    /// its inlined methods then still says which variable they are working on.
    fn add_vanished_owner(&mut self) {
        let variables = &self.pointers.function.variables.variables;
        let owner = variables.iter().rev().find_map(|variable| {
            let (owner, offset) = variable.points_into.as_ref()?;
            let &scope = variable.scopes.last()?;
            let is_around_call = self.scopes.starts_with(&variable.scopes);
            let is_candidate = variable.is_parameter && is_around_call && self.outlives(scope);
            let class = is_candidate.then(|| self.pointee_of(&variable.entry))??;
            Some((self.only_pointer(owner, *offset, class.size)?, variable))
        });
        if let Some((pointer, this)) = owner {
            self.recipients.push(Rc::new(Recipient {
                distance: Distance::Exact(0),
                frame: self.frame_around(&this.scopes),
                variable_frame: pointer.root.and_then(|root| self.frame_of_variable(root)),
                is_callers: false,
                is_stored_to: false,
                is_incidental: true,
                pointer,
            }));
        }
    }

    /// Tells whether the block is used outside an inlined call, although that returns nothing.
    fn outlives(&self, scope: usize) -> bool {
        let function = self.pointers.function;
        let call = &function.variables.inlined_calls[scope];
        let is_block = |value: Term| self.derived.distance_of(value).is_some();
        let mut accesses = function.graph.accesses.iter();
        let mut calls = function.graph.calls.iter();
        let is_used_outside = accesses
            .any(|(&code, access)| is_block(access.address) && !call.contains(code))
            || calls
                .any(|(&after, later)| is_block(later.arguments[0]) && !call.contains(after - 1));
        call.entry.type_entry().is_none() && is_used_outside
    }

    fn pointee_of(&self, variable: &Entry) -> Option<Rc<Type>> {
        let source = self.pointers.source;
        match &source.type_of(variable)?.kind {
            TypeKind::Pointer(pointee) => source.read_type(pointee.as_ref()?),
            _ => None,
        }
    }

    /// Returns the pointer among some bytes of a variable, if all there go by one name.
    fn only_pointer(&self, variable: &Entry, offset: i64, bytes: u64) -> Option<Pointer> {
        /// A container has no more bytes than this.
        const MOST_BYTES: u64 = 256;

        let Pointers {
            source, function, ..
        } = self.pointers;
        let mut variables = function.variables.variables.iter();
        let root = variables.position(|local| {
            local
                .entry
                .with_originals()
                .any(|entry| entry.id() == variable.id())
        });
        let whole = Place::of_variable(path_to(variable, false), root, source.type_of(variable)?);
        let words = (0..bytes.min(MOST_BYTES) as i64).step_by(size_of::<u64>());
        let mut pointers =
            words.filter_map(|word| whole.clone().plus(offset).plus(word).pointer(source));
        let first = pointers.next()?;
        pointers
            .all(|other| other.path == first.path)
            .then_some(first)
    }

    /// Adds the registers in which the function returns the address.
    pub fn add_returns(&mut self) {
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
                if let Some(distance) = self.derived.distance_of(value) {
                    self.departures
                        .push((Arrival::Returned(register), distance));
                }
            }
        }
    }
}

/// Returns a hash of the name of what a pointer points to, unless that could be anything.
fn mark_of(pointer: &Pointer) -> Option<u64> {
    let pointee = pointer.telling_pointee()?;
    Some(stable_hash(0, pointee.name.as_bytes()))
}
