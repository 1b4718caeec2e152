//! Stands in for the code of an imported file that is not to be had here: a binary that is missing
//! or has changed, the kernel, and code whose mapping perf did not record. Its addresses are then
//! given as offsets in a named module, and are not taken for generated code.

use crate::mapping::ProcessMapping;
use memprof_trace::Address;
use memprof_trace::backing::{NamedAs, shared_memory_prefix};
use memprof_trace::sample::{LoadedModule, Module};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::time::SystemTime;

/// The kernel has the upper half of every address space.
const KERNEL_START: u64 = 1 << 63;
const PAGE_BYTES: u64 = 4096;

/// Tells whether the file that is at a module's path now is the one that perf saw. Where perf gave
/// no `build_id`, it is believed unless it has been changed since perf's file was written.
pub fn is_recorded_build(found: &Module, build_id: &[u8], written_at: Option<SystemTime>) -> bool {
    if !build_id.is_empty() {
        // Perf pads a short build id with zeros.
        return !found.build_id.is_empty() && build_id.starts_with(&found.build_id);
    }
    let changed_at = std::fs::metadata(&found.path).and_then(|file| file.modified());
    written_at.is_none_or(|written_at| changed_at.is_ok_and(|changed_at| changed_at <= written_at))
}

/// Returns a module for a mapping, unless it is not code that was loaded from a binary.
pub fn of_mapping(mapping: &ProcessMapping, build_id: &[u8]) -> Option<LoadedModule> {
    let name = &mapping.name;
    let is_of_file =
        matches!(NamedAs::of(name), NamedAs::File) && shared_memory_prefix(name).is_none();
    if !mapping.is_code || !(is_of_file || name == "[vdso]") {
        return None;
    }
    // Without the file, its own addresses are not known. So its id is one that no file has, lest
    // names be looked up at the wrong places.
    let id = FxBuildHasher.hash_one((name, build_id));
    Some(LoadedModule {
        module: Module {
            path: name.clone(),
            build_id: id.to_le_bytes().into(),
        },
        start: Address(mapping.range.start),
        end: Address(mapping.range.end),
        bias: mapping.range.start.wrapping_sub(mapping.file_offset),
    })
}

/// Returns a module around an instruction that lies in no known mapping.
pub fn around(instruction: u64) -> LoadedModule {
    let page = instruction - instruction % PAGE_BYTES;
    let (name, addresses) = if instruction >= KERNEL_START {
        ("[kernel]", KERNEL_START..u64::MAX)
    } else {
        ("[unknown code]", page..page + PAGE_BYTES)
    };
    LoadedModule {
        module: Module {
            path: name.into(),
            build_id: Vec::new(),
        },
        start: Address(addresses.start),
        end: Address(addresses.end),
        bias: 0,
    }
}
