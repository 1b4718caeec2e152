//! Says what type a sampled instruction reaches into, and how much of it the loop there uses.

use super::place::Place;
use super::pointers::Pointers;
use super::source::ModuleSource;
use super::store::TypeStore;
use crate::dwarf::{Type, TypeKind};
use crate::flow::{FlowGraph, STACK_POINTER};
use memprof_trace::types::TypedAccess;
use rangemap::RangeSet;
use std::ops::Range;

impl ModuleSource {
    /// Describes the access of the instruction that has a byte at `address`.
    pub fn typed_access(&self, address: u64, types: &mut TypeStore) -> Option<TypedAccess> {
        self.function_entry(address)?;
        let function = self.function_at(address)?;
        let (&code, access) = function.graph.accesses.range(..=address).next_back()?;
        if address >= access.code_end {
            return None;
        }

        let pointers = Pointers::new(self, &function);
        let place = pointers.place_at(access.address, code)?;
        let (element, offset) = place.in_element()?;
        if offset >= element.size && !element.is_open_ended() {
            return None;
        }
        let is_record = matches!(element.kind, TypeKind::Record(_));
        let is_through_pointer = place.is_pointee && place.path.is_lasting();
        Some(TypedAccess {
            element: types.save(element),
            offsets: bytes_reached(&place, 1)?,
            through: is_through_pointer.then(|| place.path.clone()),
            used_in_loop: is_record
                .then(|| used_in_loop(&pointers, code, element))
                .flatten(),
        })
    }
}

/// Returns the offsets in a place's element that an access of this width may cover.
fn bytes_reached(place: &Place, width: u64) -> Option<Range<u64>> {
    let (element, offset) = place.in_element()?;
    let exactly = offset..offset.saturating_add(width);
    if !place.is_indexed {
        return Some(exactly);
    }
    Some(array_around(element, offset).unwrap_or(exactly))
}

/// Returns the offsets of the member at `offset`, if that is an array or may have one.
fn array_around(of_type: &Type, offset: u64) -> Option<Range<u64>> {
    match &of_type.kind {
        TypeKind::Array(_) | TypeKind::Opaque => Some(0..of_type.size),
        TypeKind::Record(record) => {
            let member = record.member_at(offset)?;
            if member.size == 0 {
                return Some(member.offset..u64::MAX);
            }
            let inside = array_around(&member.of_type, offset - member.offset)?;
            Some(member.offset + inside.start..member.offset.saturating_add(inside.end))
        }
        _ => None,
    }
}

/// Returns the bytes of an `element` that the innermost loop around `code` uses.
fn used_in_loop(pointers: &Pointers, code: u64, element: &Type) -> Option<Vec<Range<u64>>> {
    let graph = &pointers.function.graph;
    let body = innermost_loop(graph, code)?;
    // A function that it calls may use any of the rest.
    if graph
        .calls
        .range(body.start + 1..=body.end)
        .next()
        .is_some()
    {
        return None;
    }

    let mut used = RangeSet::new();
    for (&code, access) in graph.accesses.range(body) {
        let node = pointers.original(access.address).node;
        if node == FlowGraph::entry(STACK_POINTER) {
            continue;
        }
        let place = match pointers.place_at(access.address, code) {
            Some(place) => place,
            // It is one of the constants that the compiler keeps in memory.
            None if node == FlowGraph::MODULE => continue,
            None => return None,
        };
        if place.of_type.without_arrays().name == element.name {
            let bytes = bytes_reached(&place, access.bytes)?;
            if !bytes.is_empty() {
                used.insert(bytes);
            }
        }
    }
    Some(used.into_iter().collect())
}

fn innermost_loop(graph: &FlowGraph, code: u64) -> Option<Range<u64>> {
    let around = graph.loops.iter().filter(|body| body.contains(&code));
    let mut body = around.min_by_key(|body| body.end - body.start)?.clone();
    // A rarely taken branch of the loop lies further on, and jumps back into it.
    for other in &graph.loops {
        if body.contains(&other.start) {
            body.end = body.end.max(other.end);
        }
    }
    Some(body)
}
