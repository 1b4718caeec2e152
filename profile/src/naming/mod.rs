//! Gives objects their sites, variables, types, names and ids, once all of them are known.
//!
//! An object's *site* is the frame of its stack that it is named for. Its *holders* are the
//! variables and members that the allocating code gives its address to.

mod elements;
mod unique;
mod variables;

use crate::model::{Object, ObjectKind, Profile, UnseenHeap};
use memprof_symbols::{AllocatingStack, FrameId, SiteChooser, StackTable, stable_hash};
use memprof_trace::types::{PathStep, VariablePath};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Names every object. `allocation_functions` are more functions to look past.
pub fn name_objects(profile: &mut Profile, allocation_functions: &[String]) {
    choose_sites(&mut profile.objects, &profile.stacks, allocation_functions);
    variables::name_holders(&mut profile.objects, &profile.stacks);
    elements::infer(profile);
    add_sites_to_names(&mut profile.objects, &profile.stacks);
    complete_ids(&mut profile.objects, &profile.stacks);
    unique::tell_namesakes_apart(&mut profile.objects, &profile.stacks);
}

/// Returns the way to the last holder that an object's blocks are given to.
pub fn outermost_holder(object: &Object) -> Option<&VariablePath> {
    let holding = object.declared.as_ref()?.holding.as_ref()?;
    Some(&holding.holders.last()?.path)
}

/// The site is normally the innermost frame that is in neither a standard library nor a wrapper of
/// the allocator. Wrappers are recognised by their names, and by the callers and sizes of their
/// allocations.
fn choose_sites(objects: &mut [Object], stacks: &StackTable, allocation_functions: &[String]) {
    let allocations = objects.iter().filter_map(|object| {
        let allocated = object.allocated?;
        let is_asked_for = matches!(object.kind, ObjectKind::Heap | ObjectKind::Mmap);
        is_asked_for.then_some(AllocatingStack {
            stack: object.stack,
            mean_bytes: allocated.mean_bytes(),
        })
    });
    let keepers = variables::keeping_frames(objects, stacks);
    let chooser = SiteChooser::new(stacks, allocations, allocation_functions, &keepers);
    for object in objects {
        object.site = chooser.site_of(object.stack);
    }
}

fn add_sites_to_names(objects: &mut [Object], stacks: &StackTable) {
    let mut site_labels: FxHashMap<FrameId, Arc<str>> = FxHashMap::default();
    for object in objects {
        let Some(site) = object.site else { continue };
        let entry = site_labels.entry(site);
        let site = entry.or_insert_with(|| stacks.frame(site).label().into());
        let label = &object.name;
        object.name = match &object.details().unseen_heap {
            Some(UnseenHeap::FirstTouchedPages) => format!("{label} at {site}").into(),
            Some(UnseenHeap::Arena(allocator)) => format!("{site}, for {allocator}").into(),
            None if object.kind == ObjectKind::Stack => {
                format!("stacks of threads from {site}").into()
            }
            None if label.is_empty() => site.clone(),
            None => format!("{label} from {site}").into(),
        };
    }
}

/// An id has the object's holder in it only where the stack is not enough, so that it is otherwise
/// the same in every release.
fn complete_ids(objects: &mut [Object], stacks: &StackTable) {
    let stack_hashes = stacks.stable_hashes();
    let mut held_with_id: FxHashMap<u64, u32> = FxHashMap::default();
    for object in objects.iter_mut() {
        let stack_hash = stack_hashes[object.stack.index()];
        object.id = stable_hash(object.id, &stack_hash.to_le_bytes());
        if outermost_holder(object).is_some() {
            held_with_id.insert(object.id, 0);
        }
    }
    for object in objects.iter() {
        held_with_id
            .entry(object.id)
            .and_modify(|count| *count += 1);
    }
    for object in objects {
        if let Some(path) = outermost_holder(object)
            && held_with_id[&object.id] > 1
        {
            object.id = stable_hash(object.id, spelling(path).as_bytes());
        }
    }
}

/// Objects' ids depend on this text, so it must never change.
fn spelling(path: &VariablePath) -> String {
    let mut text = format!("{} {}", path.is_static, path.variable);
    for step in &path.steps {
        match step {
            PathStep::Member { owner, name, .. } => text += &format!(" {owner}::{name}"),
            PathStep::Element => text += "[]",
            PathStep::Pointee => text += "*",
        }
    }
    text
}
