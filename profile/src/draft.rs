//! A profile that is still being put together, and the last steps that complete it.
//!
//! Objects get their names last, because the line that one is named for depends on how all the
//! others were allocated.

use crate::model::{Declared, Object, ObjectIndex, ObjectKind, Profile};
use crate::naming;
use hashbrown::HashTable;
use memprof_symbols::stable_hash;
use memprof_trace::types::VariablePath;
use memprof_trace::{Address, StackId};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// An unfinished profile. Each object's `name` is only the label that the program or the kernel
/// gave it, its `id` does not yet include its stack, and nothing is sorted by time.
pub struct Draft {
    pub profile: Profile,
    /// This holds the position of each object, hashed by its id and its stack.
    object_index: HashTable<u32>,
}

impl Default for Draft {
    fn default() -> Draft {
        Draft {
            profile: Profile {
                complete: true,
                ..Profile::default()
            },
            object_index: HashTable::new(),
        }
    }
}

/// One line may allocate for several variables, as Fortran's `allocate` does.
fn identity(object: &Object) -> (u64, StackId, Option<&VariablePath>) {
    (object.id, object.stack, naming::outermost_holder(object))
}

fn new_object(kind: ObjectKind, stack: StackId, label: &str, distinction: u64) -> Object {
    // Users' scripts hold objects' ids, so this text must never change.
    let text = format!("{} {label}", kind.name());
    let mut name = Arc::default();
    if !label.is_empty() {
        name = label.into();
    }
    Object {
        id: stable_hash(distinction, text.as_bytes()),
        name,
        kind,
        stack,
        ..Object::default()
    }
}

impl Draft {
    /// Returns the position of an object, which is added if it is new. `distinction` tells apart
    /// two objects that are otherwise alike, such as two statics of one name.
    pub fn object(
        &mut self,
        kind: ObjectKind,
        stack: StackId,
        label: &str,
        distinction: u64,
    ) -> ObjectIndex {
        self.find_or_add(new_object(kind, stack, label, distinction))
    }

    /// Returns the position of an object that the program allocates, which is added if it is new.
    pub fn held_object(
        &mut self,
        kind: ObjectKind,
        stack: StackId,
        label: &str,
        declared: Option<Declared>,
    ) -> ObjectIndex {
        self.find_or_add(Object {
            declared: declared.map(Box::new),
            ..new_object(kind, stack, label, 0)
        })
    }

    /// Returns the position of the object that has the id and the stack of `new`, which is added if
    /// there is none.
    pub fn find_or_add(&mut self, new: Object) -> ObjectIndex {
        let objects = &mut self.profile.objects;
        let entry = self.object_index.entry(
            FxBuildHasher.hash_one(identity(&new)),
            |&position| identity(&objects[position as usize]) == identity(&new),
            |&position| FxBuildHasher.hash_one(identity(&objects[position as usize])),
        );
        let found = entry.or_insert_with(|| {
            objects.push(new);
            objects.len() as u32 - 1
        });
        *found.get() as ObjectIndex
    }

    /// Names the objects, sums them, and puts every list in order. `allocation_functions` are more
    /// functions to look past when naming.
    pub fn finish(self, allocation_functions: &[String]) -> Profile {
        let mut profile = self.profile;
        drop(self.object_index);
        profile.stacks.finish();
        rename_executables(&mut profile);

        fit_first_touched_blocks(&mut profile);
        naming::name_objects(&mut profile, allocation_functions);
        for object in &profile.objects {
            profile.total.merge(object.tally());
        }

        // Sorting by a cached key needs far less spare memory than moving the samples about does.
        profile.samples.sort_by_cached_key(|sample| sample.time);
        if let Some(windows) = &mut profile.windows {
            windows.sort_by_cached_key(|sample| sample.time);
        }
        profile.spins.sort_by_cached_key(|sample| sample.time);
        profile.heap.sort_by_key(|point| point.time);
        profile.phases.sort();
        let fault_stacks = &mut profile.kernel.fault_stacks;
        fault_stacks.sort_by_key(|fault| (fault.object, fault.stack));
        profile
    }
}

/// Calls an executable by the name of the link through which it was run, if that was always the
/// same.
fn rename_executables(profile: &mut Profile) {
    let mut names: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for process in profile.processes.iter().filter(|process| process.is_listed) {
        if let Some((executable, program)) = process.executable.clone().zip(process.program.clone())
        {
            names.entry(executable).or_default().insert(program);
        }
    }

    for (executable, programs) in &mut names {
        // A child that has changed its title goes by the executable's own name.
        programs.remove(executable);
        let Some(program) = programs.pop_first().filter(|_| programs.is_empty()) else {
            continue;
        };
        profile.stacks.rename_module(executable, &program);
        for object in &mut profile.objects {
            if matches!(object.kind, ObjectKind::Binary | ObjectKind::File)
                && let Some(section) = object.name.strip_suffix(executable.as_str())
                && (section.is_empty() || section.ends_with(" of "))
            {
                object.name = format!("{section}{program}").into();
            }
        }
        for process in &mut profile.processes {
            if process.executable.as_ref() == Some(executable) {
                process.program = Some(program.clone());
            }
        }
    }
}

/// The pages that one line touched first are known only by the samples on them. Until now their
/// block has been the whole mapping around them.
fn fit_first_touched_blocks(profile: &mut Profile) {
    let page_bytes = profile.page_size().bytes();
    let mut extents: FxHashMap<u32, RangeInclusive<u64>> = FxHashMap::default();
    let windows = profile.windows.iter().flatten();
    for sample in profile.samples.iter().chain(windows).chain(&profile.spins) {
        let object = &profile.objects[profile.object_of(sample)];
        if object.kind == ObjectKind::Pool && object.details().unseen_heap.is_some() {
            let address = sample.address.0;
            let extent = extents.entry(sample.instance).or_insert(address..=address);
            *extent = address.min(*extent.start())..=address.max(*extent.end());
        }
    }
    for (position, extent) in extents {
        let block = &mut profile.instances[position as usize];
        block.start = Address(extent.start() - extent.start() % page_bytes);
        block.size = (extent.end() - block.start.0).saturating_add(1);
    }
}
