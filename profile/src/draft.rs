//! A profile that is still being put together, and the last steps that complete it.
//!
//! Objects get their names last, because the line that one is named for depends on how all the
//! others were allocated.

use crate::model::{Object, ObjectIndex, ObjectKind, Profile};
use hashbrown::HashTable;
use memprof_symbols::{AllocatingStack, FrameId, SiteChooser, StackTable, stable_hash};
use memprof_trace::StackId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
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

fn identity(object: &Object) -> (u64, StackId) {
    (object.id, object.stack)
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
        // Users' scripts hold objects' ids, so this text must never change.
        let text = format!("{} {label}", kind.name());
        let mut name = Arc::default();
        if !label.is_empty() {
            name = label.into();
        }
        self.find_or_add(Object {
            id: stable_hash(distinction, text.as_bytes()),
            name,
            kind,
            stack,
            ..Object::default()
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

        choose_sites(&mut profile.objects, &profile.stacks, allocation_functions);
        name_objects(&mut profile.objects, &profile.stacks);
        let stack_hashes = profile.stacks.stable_hashes();
        for object in &mut profile.objects {
            let stack_hash = stack_hashes[object.stack.index()];
            object.id = stable_hash(object.id, &stack_hash.to_le_bytes());
            profile.total.merge(object.tally());
        }

        // Sorting by a cached key needs far less spare memory than moving the samples about does.
        profile.samples.sort_by_cached_key(|sample| sample.time);
        if let Some(windows) = &mut profile.windows {
            windows.sort_by_cached_key(|sample| sample.time);
        }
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

/// Gives each object its site: the frame of its stack that it is named for. That is normally the
/// innermost one that is in neither a standard library nor a wrapper of the allocator. Wrappers are
/// recognised by their names, and by the callers and sizes of their allocations.
fn choose_sites(objects: &mut [Object], stacks: &StackTable, allocation_functions: &[String]) {
    let allocations = objects.iter().filter_map(|object| {
        let allocated = object.allocated?;
        let is_asked_for = matches!(object.kind, ObjectKind::Heap | ObjectKind::Mmap);
        is_asked_for.then_some(AllocatingStack {
            stack: object.stack,
            mean_bytes: allocated.bytes / allocated.count.max(1),
        })
    });
    let chooser = SiteChooser::new(stacks, allocations, allocation_functions);
    for object in objects {
        object.site = chooser.site_of(object.stack);
    }
}

/// Adds its site to the name of each object that has one.
fn name_objects(objects: &mut [Object], stacks: &StackTable) {
    let mut site_labels: FxHashMap<FrameId, Arc<str>> = FxHashMap::default();
    for object in objects {
        let Some(site) = object.site else { continue };
        let entry = site_labels.entry(site);
        let site = entry.or_insert_with(|| stacks.frame(site).label().into());
        object.name = if object.kind == ObjectKind::Stack {
            format!("stacks of threads from {site}").into()
        } else if object.name.is_empty() {
            site.clone()
        } else {
            format!("{} from {site}", object.name).into()
        };
    }
}
