//! Describes the variables whose bytes are the memory itself: statics, and large ones on a stack.

use super::function::{Function, RETURN_ADDRESS_BYTES};
use super::place::{Place, path_to};
use super::source::ModuleSource;
use super::store::TypeStore;
use crate::dwarf::{Base, Binding, Entry, Location, TypeKind};
use crate::flow::{FRAME_POINTER, FlowGraph, STACK_POINTER};
use crate::symbol_list::{ListedSymbol, symbol_at};
use memprof_trace::types::{DeclaredVariable, FrameBase, FrameVariable, LARGE_FRAME_BYTES};
use std::collections::BTreeMap;

const LARGE_VARIABLE_BYTES: u64 = LARGE_FRAME_BYTES / 4;

impl ModuleSource {
    /// Returns the variables in one symbol by their addresses. A COMMON block has several.
    pub fn variables_in(
        &self,
        symbol: ListedSymbol,
        types: &mut TypeStore,
    ) -> BTreeMap<u64, DeclaredVariable> {
        let entries = self.entries_in(symbol, None);
        let end = symbol.addresses().end;
        let mut variables = BTreeMap::new();
        let mut free_from = 0;
        for (address, entry) in &entries {
            // Routines may divide one COMMON block in different ways, of which the first is taken.
            if *address >= free_from
                && let Some(mut variable) = self.declared(entry, types)
            {
                let is_whole_symbol = entries.len() == 1 && *address == symbol.start;
                if is_whole_symbol || variable.size > end - address {
                    variable.size = end - address;
                }
                free_from = address + variable.size;
                variables.insert(*address, variable);
            }
        }
        variables
    }

    /// Returns the large variables that are on the stack while the code is at `address`.
    pub fn frame_variables(&self, address: u64, types: &mut TypeStore) -> Vec<FrameVariable> {
        let Some(function) = self.function_at(address) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for binding in &function.variables.bindings {
            let entry = &function.variables.variables[binding.variable].entry;
            if binding.code.contains(&address)
                && let Some((base, offset)) = place_in_frame(binding)
                && let Some(variable) = self.declared(entry, types)
                && variable.size >= LARGE_VARIABLE_BYTES
            {
                found.push(FrameVariable {
                    base,
                    offset,
                    variable,
                });
            }
        }
        found.extend(self.only_variable_length_array(&function, address, types));
        found
    }

    /// Returns the place that an address in the module is.
    pub(super) fn static_place(&self, address: u64, user: &Function) -> Option<Place> {
        let symbol = symbol_at(&self.symbols.variables, address)?;
        let entries = self.entries_in(symbol, user.entry.as_ref());
        let (start, entry) = entries.iter().rfind(|(start, _)| *start <= address)?;
        Some(self.start_of_static(entry)?.plus((address - start) as i64))
    }

    /// Returns the start of the variable that the loader knows by this symbol.
    pub(super) fn global_place(&self, symbol: &str, user: &Function) -> Option<Place> {
        let own = user.entry.as_ref()?.declaration_of(symbol);
        let info = self.debug_info.as_ref()?;
        let entry = own.or_else(|| info.search_used_units(|unit| unit.declaration_of(symbol)))?;
        self.start_of_static(&entry)
    }

    fn start_of_static(&self, entry: &Entry) -> Option<Place> {
        let path = path_to(entry, true);
        Some(Place::of_variable(path, None, self.type_of(entry)?))
    }

    /// Returns the entries of the variables in a symbol, in order, with their addresses. The unit
    /// of `user` is searched first.
    fn entries_in(&self, symbol: ListedSymbol, user: Option<&Entry>) -> Vec<(u64, Entry)> {
        let name = self.symbols.extent(symbol).name;
        let search = |unit: &Entry| {
            let mut defined = unit.statics_in(symbol.addresses());
            if defined.is_empty() {
                defined.push((symbol.start, unit.declaration_of(&name)?));
            }
            Some(defined)
        };
        let elsewhere = || self.debug_info.as_ref()?.search_used_units(search);
        user.and_then(search).or_else(elsewhere).unwrap_or_default()
    }

    fn declared(&self, entry: &Entry, types: &mut TypeStore) -> Option<DeclaredVariable> {
        let of_type = self.type_of(entry)?;
        // The bytes of an allocatable array's variable only describe the array.
        let is_descriptor = matches!(of_type.kind, TypeKind::Descriptor(_));
        Some(DeclaredVariable {
            name: entry.name()?,
            size: of_type.size,
            element: (!is_descriptor).then(|| types.save(of_type.without_arrays())),
        })
    }

    /// Such an array lies below all else in the frame. Two could not be told apart.
    fn only_variable_length_array(
        &self,
        function: &Function,
        address: u64,
        types: &mut TypeStore,
    ) -> Option<FrameVariable> {
        let scopes = function.variables.scopes_at(address);
        let mut arrays = function.variables.variables.iter().filter(|variable| {
            let has_variable_length = self.type_of(&variable.entry).is_some_and(|of_type| {
                of_type.size == 0 && matches!(of_type.kind, TypeKind::Array(_))
            });
            has_variable_length && !variable.is_parameter && scopes.starts_with(&variable.scopes)
        });
        let array = arrays.next().filter(|_| arrays.next().is_none())?;

        let graph = &function.graph;
        let accessed = graph.accesses.values().map(|access| access.address);
        let used = accessed.chain(graph.stores.iter().map(|store| store.address));
        let in_frame = used.filter(|address| address.node == FlowGraph::entry(STACK_POINTER));
        let lowest = in_frame.map(|address| address.offset).min()?;
        Some(FrameVariable {
            base: FrameBase::Rest,
            offset: lowest.wrapping_sub(RETURN_ADDRESS_BYTES),
            variable: self.declared(&array.entry, types)?,
        })
    }
}

fn place_in_frame(binding: &Binding) -> Option<(FrameBase, i64)> {
    let Location::Memory(operand) = binding.location else {
        return None;
    };
    let base = match operand.base {
        Base::FrameTop => FrameBase::Top,
        Base::Register(STACK_POINTER) => FrameBase::StackPointer,
        Base::Register(FRAME_POINTER) => FrameBase::FramePointer,
        Base::Register(_) => return None,
    };
    let is_whole = binding.is_fixed && binding.piece_bytes.is_none();
    (is_whole && operand.after_load.is_none()).then_some((base, operand.offset))
}
