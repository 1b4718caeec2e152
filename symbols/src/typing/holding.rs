//! Follows a new block outward through the calls of its stack, for as long as each passes it on.

use super::derived::Distance;
use super::pointers::informativeness;
use super::recipients::{Arrival, Recipient};
use super::source::ModuleSource;
use super::store::TypeStore;
use crate::dwarf::{Type, TypeKind};
use crate::hash::stable_hash;
use memprof_trace::sample::Module;
use memprof_trace::types::{Holder, Holding};
use std::rc::Rc;

/// A block is followed through no more calls than this.
pub const CALLS_FOLLOWED: usize = 12;

/// Identifies the innermost calls of a stack, wherever their modules were loaded.
#[derive(Clone, Copy, Default)]
pub struct CallKey(pub u64);

impl CallKey {
    /// Returns the key of the same calls and one more outside them.
    pub fn and_caller(self, module: &Module, address: u64) -> CallKey {
        let in_module = stable_hash(self.0, module.identity());
        CallKey(stable_hash(in_module, &address.to_le_bytes()))
    }
}

/// What becomes of a block.
pub struct FollowedBlock {
    /// How many of the stack's calls decide that.
    pub calls_used: usize,
    holders: Vec<FoundHolder>,
    declarations: Vec<Declaration>,
}

struct FoundHolder {
    holder: Holder,
    /// It points to more than `void` or bytes.
    is_typed: bool,
}

/// What one pointer to the block is declared to point to.
struct Declaration {
    element: Rc<Type>,
    start: u64,
    is_array: bool,
    /// The frame of the pointer, if that is one of the block's holders.
    holding_frame: Option<u32>,
}

/// Follows a block through `calls`, innermost first, each of which is an address in a module.
pub fn follow_block<'a>(calls: impl Iterator<Item = (&'a ModuleSource, u64)>) -> FollowedBlock {
    let mut block = FollowedBlock {
        calls_used: 0,
        holders: Vec::new(),
        declarations: Vec::new(),
    };
    let mut arrival = Arrival::FromAllocator;
    let mut start = Some(0);
    let mut first_frame = 0;
    let mut callee_start = None;
    // A parameter's name stands only until its caller has a name for the same thing.
    let mut parameter: Option<FoundHolder> = None;

    for (source, address) in calls.take(CALLS_FOLLOWED) {
        block.calls_used += 1;
        let Some(outcome) = source.outcome(address, arrival) else {
            break;
        };
        // A function that ends with a jump is not on the stack. It passes a result on unchanged,
        // but may have passed other arguments than it got.
        let has_gap = outcome.callee.is_some() && outcome.callee != callee_start;
        if has_gap && matches!(arrival, Arrival::Stored { .. }) {
            break;
        }

        let is_returned = matches!(outcome.departure, Some((Arrival::Returned(_), _)));
        if !outcome.holders.is_empty() {
            parameter = None;
        }
        for recipient in &outcome.holders {
            let found = holder(recipient, first_frame, is_returned);
            if recipient.is_callers && !found.holder.path.is_lasting() {
                parameter = Some(found);
            } else {
                block.holders.push(found);
            }
        }
        for recipient in &outcome.recipients {
            let is_holder = outcome
                .holders
                .iter()
                .any(|holder| Rc::ptr_eq(holder, recipient));
            let frame = is_holder.then_some(first_frame + recipient.frame);
            block.declare(recipient, start, frame);
        }

        let Some((departure, distance)) = outcome.departure else {
            break;
        };
        arrival = departure;
        start = beyond(start, distance);
        if is_returned && distance.bytes() != Some(0) {
            // A wrapper's own pointers have the type of the header that it keeps.
            block.declarations.clear();
        }
        first_frame += outcome.frame_count;
        callee_start = Some(outcome.function_start);
    }
    block.holders.extend(parameter);
    block
        .holders
        .sort_by_key(|found| found.holder.variable_frame);
    block
}

fn holder(recipient: &Recipient, first_frame: u32, is_returned: bool) -> FoundHolder {
    let holder = Holder {
        path: recipient.pointer.path.clone(),
        frame: first_frame + recipient.frame,
        is_returned,
        variable_frame: first_frame + recipient.variable_frame.unwrap_or(recipient.frame),
    };
    FoundHolder {
        holder,
        is_typed: recipient.pointer.telling_pointee().is_some(),
    }
}

fn beyond(start: Option<u64>, distance: Distance) -> Option<u64> {
    start?.checked_add(distance.bytes()?)
}

impl FollowedBlock {
    /// Returns what is to be saved of it, if anything was learnt.
    pub fn holding(self, types: &mut TypeStore) -> Option<Holding> {
        let declared = self.best_declaration();
        if declared.is_none() && self.holders.is_empty() {
            return None;
        }
        let is_array = |best: &Declaration| {
            let mut alike = self.declarations.iter();
            alike.any(|other| other.is_array && other.element.name == best.element.name)
        };
        // A record is best known by a pointer of its own type. One to bytes may even be another
        // member of the union that the record's pointer was stored in.
        let is_record =
            declared.is_some_and(|best| matches!(best.element.kind, TypeKind::Record(_)));
        let needs_type = is_record && self.holders.iter().any(|found| found.is_typed);
        let holders = self
            .holders
            .iter()
            .filter(|found| found.is_typed || !needs_type);
        Some(Holding {
            element: declared.map(|best| types.save(&best.element)),
            start: declared.map_or(0, |best| best.start),
            is_array: declared.is_some_and(is_array),
            holders: holders.map(|found| found.holder.clone()).collect(),
        })
    }

    /// `start` is how far into the block the address was when it reached the recipient's function.
    fn declare(&mut self, recipient: &Recipient, start: Option<u64>, holding_frame: Option<u32>) {
        // A pointer to somewhere in the block may be to a header, and then only samples can tell.
        if let Some(pointee) = &recipient.pointer.pointee
            && let Some(start) = beyond(start, recipient.distance)
        {
            let element = pointee.without_arrays();
            self.declarations.push(Declaration {
                element: Rc::clone(element),
                start,
                is_array: recipient.pointer.is_array || element.id != pointee.id,
                holding_frame,
            });
        }
    }

    /// The outermost holder knows where the program's own data starts, past any wrapper's header.
    /// Another pointer to that very place may know more of it, as a derived class does.
    fn best_declaration(&self) -> Option<&Declaration> {
        let says = |declaration: &Declaration| informativeness(&declaration.element);
        let declarations = self.declarations.iter();
        let outermost = declarations
            .clone()
            .filter(|declaration| declaration.holding_frame.is_some() || declaration.start == 0)
            .max_by_key(|declaration| (says(declaration) > 0, declaration.holding_frame))?;
        let extensions = declarations.filter(|declaration| {
            declaration.start == outermost.start
                && begins_with(&declaration.element, &outermost.element)
        });
        let best =
            extensions.max_by_key(|declaration| (says(declaration), declaration.holding_frame))?;
        // The allocator's own code takes every block for bytes.
        (says(best) > 0 || best.holding_frame.is_some()).then_some(best)
    }
}

/// Tells whether a value of the type `whole` starts with one of the type `part`, or is one.
fn begins_with(whole: &Type, part: &Type) -> bool {
    if whole.name == part.name {
        return true;
    }
    let TypeKind::Record(record) = &whole.kind else {
        return false;
    };
    let first = record.member_at(0);
    first.is_some_and(|member| begins_with(member.of_type.without_arrays(), part))
}
