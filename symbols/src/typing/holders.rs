//! Follows a new block through the one function that a call returns it to.
//!
//! The function may put the block's address in variables and members, which are its *holders*, and
//! may pass it on to its own caller.

use super::derived::Distance;
use super::function::Function;
use super::pointers::Pointers;
use super::recipients::{Arrival, Recipient, Search};
use super::source::ModuleSource;
use crate::flow::{ARGUMENTS, CallTarget, Definition, RESULTS};
use memprof_trace::types::PathStep;
use std::rc::Rc;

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
                mark: None,
            },
            _ => Arrival::Returned(RESULTS[0]),
        };
    }

    let seed = match arrival {
        Arrival::Stored {
            argument, offset, ..
        } => Definition::Written {
            call: return_address,
            argument: ARGUMENTS[argument],
            offset,
        },
        Arrival::Returned(register) => Definition::Result(return_address, register),
        Arrival::FromAllocator => return None,
    };

    let mut search = Search::new(Pointers::new(source, function), address, &seed);
    if let Arrival::Stored {
        argument,
        offset,
        mark,
    } = arrival
    {
        search.add_callees_store(call.arguments[argument].plus(offset), address, mark);
    }
    search.add_variables();
    search.add_stores();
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
    if distances
        .chain(departure)
        .any(|distance| distance != Distance::Unknown)
    {
        candidates.retain(|recipient| recipient.distance != Distance::Unknown);
    }
    candidates.sort_by_key(|recipient| (recipient.distance.rank(), is_bystander(recipient)));

    let (lasting, locals): (Vec<_>, Vec<_>) = candidates
        .into_iter()
        .partition(|recipient| recipient.pointer.path.is_lasting());
    let mut holders: Vec<Rc<Recipient>> = Vec::new();
    for local in locals {
        if holders
            .iter()
            .all(|holder| holder.variable_frame != local.variable_frame)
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

/// A `void *`, such as a callback's argument, and a list's link are seldom a block's only holder.
fn is_bystander(recipient: &Recipient) -> bool {
    let pointer = &recipient.pointer;
    match (pointer.path.steps.last(), &pointer.pointee) {
        (Some(PathStep::Member { owner, .. }), Some(pointee)) => *owner == pointee.name,
        (Some(PathStep::Member { .. }), None) => true,
        _ => false,
    }
}
