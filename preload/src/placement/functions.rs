//! Finds which of the functions that a plan names holds a return address.
//!
//! A module's file is searched when its code first appears on the stack of a block that is large
//! enough to matter. What is found goes into a sorted list, which all threads share and none locks.
//! Names are kept only as hashes.

use super::symbol_files;
use crate::runtime::sys;
use crate::runtime::text::FixedText;
use crate::stack::elf::LoadedElf;
use crate::stack::modules::{self, MAX_MODULES, ModuleTableEntry};
use crate::stack::spare_stack;
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use memprof_plan::site::{BUILD_ID_BYTES, BUILD_PREFIX};
use object::elf::STT_FUNC;

/// What has been found in each of the known modules, in their order. It is null until the search.
static FOUND: [AtomicPtr<ModuleFunctions>; MAX_MODULES] =
    [const { AtomicPtr::new(null_mut()) }; MAX_MODULES];

/// Most modules have none of the plan's functions, and share this.
static NOTHING_FOUND: ModuleFunctions = ModuleFunctions {
    whole_module: None,
    functions: &[],
    mapped_bytes: 0,
};

/// The plan's functions in one module. It starts a mapping of its own, where the list follows it.
struct ModuleFunctions {
    /// The module as one function, if the plan names it by its build id.
    whole_module: Option<NamedFunction>,
    /// They are sorted by where they start.
    functions: &'static [NamedFunction],
    mapped_bytes: usize,
}

#[derive(Clone, Copy)]
struct NamedFunction {
    name: u64,
    start: u64,
    end: u64,
    /// The highest end of this function and of all before it, since functions may overlap.
    highest_end: u64,
}

/// An address, as a place in a function.
#[derive(Clone, Copy, Default)]
pub struct FunctionOffset {
    /// The [`name_hash`] of the function.
    pub name: u64,
    /// How far the address is from the function's start.
    pub offset: u64,
}

/// Returns the hash by which a symbol is known here, which is FNV-1a. Its version plays no part.
pub fn name_hash(symbol: &[u8]) -> u64 {
    const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const FNV_PRIME: u64 = 0x100_0000_01b3;

    let mut hash = FNV_OFFSET_BASIS;
    for &byte in symbol_files::without_version(symbol) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
    }
    hash
}

/// Returns each of the `wanted` functions that holds a return address, which must be on this
/// thread's stack. `wanted` is a sorted list of hashes, and must be the same in every call.
pub fn at(return_address: u64, wanted: &[u64]) -> impl Iterator<Item = FunctionOffset> {
    // A return address is just past its call, and so may be in the next function.
    let inside_call = return_address.wrapping_sub(1);
    let found = found_around(inside_call, wanted).unwrap_or(&NOTHING_FOUND);

    let started = found
        .functions
        .partition_point(|function| function.start <= inside_call);
    let backwards = found
        .functions
        .get(..started)
        .unwrap_or_default()
        .iter()
        .rev();
    backwards
        .take_while(move |function| inside_call < function.highest_end)
        .chain(&found.whole_module)
        .filter(move |function| (function.start..function.end).contains(&inside_call))
        .map(move |function| FunctionOffset {
            name: function.name,
            offset: return_address - function.start,
        })
}

/// Forgets the functions of a library that has been unloaded.
pub fn forget(unloaded: &ModuleTableEntry) {
    for (module, place) in modules::known().zip(&FOUND) {
        if core::ptr::eq(module, unloaded) {
            // SAFETY: only a thread with the library's code on its stack would read the list.
            unsafe { discard(place.swap(null_mut(), AcqRel)) };
        }
    }
}

/// Returns the `wanted` functions of the module that holds an instruction on this thread's stack.
fn found_around(instruction: u64, wanted: &[u64]) -> Option<&'static ModuleFunctions> {
    let (module, place) = modules::known()
        .zip(&FOUND)
        .find(|(module, _)| module.contains(instruction))?;

    if place.load(Acquire).is_null() {
        let mut searched = None;
        spare_stack::run_on_new(|| searched = search(module, wanted));
        let found = searched?;
        // Threads may search one module at once.
        if place
            .compare_exchange(null_mut(), found, AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: no other thread has seen ours.
            unsafe { discard(found) };
        }
    }
    // SAFETY: the list lasts until its module is unloaded, and that is on our stack.
    unsafe { place.load(Acquire).as_ref() }
}

/// Reads a module's symbols once to count the `wanted` ones, and again to list them.
#[cold]
#[inline(never)]
fn search(module: &ModuleTableEntry, wanted: &[u64]) -> Option<*mut ModuleFunctions> {
    let elf = module.elf()?;
    let whole_module = if_wanted(build_name(elf).bytes(), elf.bias..elf.extent().end, wanted);

    let mut count = 0;
    for_each_wanted(module, wanted, &mut |_| count += 1);
    if count == 0 && whole_module.is_none() {
        return Some((&raw const NOTHING_FOUND).cast_mut());
    }

    let mapped_bytes = size_of::<ModuleFunctions>() + count * size_of::<NamedFunction>();
    let header = sys::map_private(mapped_bytes)?.cast::<ModuleFunctions>();
    // SAFETY: the mapping has room for this many after the header, and zero is valid for them.
    let functions =
        unsafe { core::slice::from_raw_parts_mut(header.add(1).cast().as_ptr(), count) };

    let mut places = functions.iter_mut();
    for_each_wanted(module, wanted, &mut |function| {
        if let Some(place) = places.next() {
            *place = function;
        }
    });
    put_in_order(functions);

    let found = ModuleFunctions {
        whole_module,
        functions,
        mapped_bytes,
    };
    // SAFETY: the mapping is new, and starts with room for this.
    unsafe { header.write(found) };
    Some(header.as_ptr())
}

/// # Safety
/// `found` must be null or have come from [`search`], and nothing may use it again.
unsafe fn discard(found: *mut ModuleFunctions) {
    // SAFETY: the caller vouches for the pointer.
    let mapped_bytes = unsafe { found.as_ref() }.map_or(0, |found| found.mapped_bytes);
    if mapped_bytes > 0 {
        // SAFETY: the mapping is the list's own.
        unsafe { sys::unmap(found as usize, mapped_bytes) };
    }
}

fn for_each_wanted(
    module: &ModuleTableEntry,
    wanted: &[u64],
    visit: &mut dyn FnMut(NamedFunction),
) {
    symbol_files::for_each_symbol(module, STT_FUNC, |symbol, extent| {
        if let Some(function) = if_wanted(symbol, extent, wanted) {
            visit(function);
        }
    });
}

fn if_wanted(symbol: &[u8], extent: Range<u64>, wanted: &[u64]) -> Option<NamedFunction> {
    let name = name_hash(symbol);
    wanted.binary_search(&name).ok()?;
    Some(NamedFunction {
        name,
        start: extent.start,
        end: extent.end,
        highest_end: extent.end,
    })
}

fn put_in_order(functions: &mut [NamedFunction]) {
    functions.sort_unstable_by_key(|function| (function.start, function.name));

    let mut highest_end = 0;
    let mut previous = None;
    for function in functions {
        // Several versions of a symbol may be one function, which must count as one frame.
        let identity = Some((function.start, function.name));
        if identity == previous {
            function.end = function.start;
        }
        previous = identity;

        highest_end = highest_end.max(function.end);
        function.highest_end = highest_end;
    }
}

/// Returns the name by which a plan treats a whole module as one function, for code with no
/// symbols.
fn build_name(elf: LoadedElf) -> FixedText<32> {
    let mut name = FixedText::concat(&[BUILD_PREFIX.as_bytes()]);
    for byte in elf.build_id().iter().take(BUILD_ID_BYTES) {
        name.push_format(format_args!("{byte:02x}"));
    }
    name
}
