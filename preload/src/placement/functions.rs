//! Finds which of the functions that a plan names holds a return address.
//!
//! A module's file is searched when its code first appears on the stack of a block that is large
//! enough to matter. What is found goes into a table that all threads share, and none locks. Names
//! are kept only as hashes.

use super::symbol_files;
use crate::runtime::text::FixedText;
use crate::stack::elf::LoadedElf;
use crate::stack::modules;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use memprof_plan::site::{BUILD_ID_BYTES, BUILD_PREFIX};
use object::elf::STT_FUNC;

const TABLE_PLACES: usize = 4096;

/// This bit is set in the hash of every name, and in none of the three marks below.
const NAME_BIT: u64 = 2;
/// It marks an entry that is unused, or is being filled.
const UNFILLED: u64 = 0;
/// It marks an entry that covers a whole module, and says only that this has been searched.
const SEARCHED: u64 = 1;
/// It marks an entry whose module has been unloaded, and which can be used again.
const FORGOTTEN: u64 = 4;

static TABLE: [FunctionPlace; TABLE_PLACES] = [const { FunctionPlace::unfilled() }; TABLE_PLACES];
/// How many places have been claimed. It may exceed the size of the table.
static PLACES_USED: AtomicUsize = AtomicUsize::new(0);

struct FunctionPlace {
    /// The hash of a name, or one of the marks. It is written last.
    name: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

/// An address, as a place in a function.
#[derive(Clone, Copy, Default)]
pub struct FunctionOffset {
    /// The [`name_hash`] of the function.
    pub name: u64,
    /// How far the address is from the function's start.
    pub offset: u64,
}

impl FunctionPlace {
    const fn unfilled() -> FunctionPlace {
        FunctionPlace {
            name: AtomicU64::new(UNFILLED),
            start: AtomicU64::new(0),
            end: AtomicU64::new(0),
        }
    }

    /// Returns where `address` is in this entry, if it is.
    fn locate(&self, address: u64) -> Option<FunctionOffset> {
        let name = self.name.load(Acquire);
        if name == UNFILLED || name == FORGOTTEN {
            return None;
        }
        let extent = self.start.load(Relaxed)..self.end.load(Relaxed);
        if !extent.contains(&address) {
            return None;
        }
        let offset = address - extent.start;
        Some(FunctionOffset { name, offset })
    }

    fn try_reuse(&self) -> bool {
        self.name
            .compare_exchange(FORGOTTEN, UNFILLED, AcqRel, Relaxed)
            .is_ok()
    }

    fn forget(&self) {
        let forget_if_filled = |name| (name != UNFILLED).then_some(FORGOTTEN);
        // An error means that another thread is filling it with something else.
        _ = self.name.fetch_update(AcqRel, Acquire, forget_if_filled);
    }
}

/// Returns the hash by which a symbol is known here, which is FNV-1a. Its version plays no part.
pub fn name_hash(symbol: &[u8]) -> u64 {
    const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const FNV_PRIME: u64 = 0x100_0000_01b3;

    let mut hash = FNV_OFFSET_BASIS;
    for &byte in symbol_files::without_version(symbol) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
    }
    hash | NAME_BIT
}

/// Returns each of the `wanted` functions that holds a return address, which must be on this
/// thread's stack. `wanted` is a sorted list of hashes, and must be the same in every call.
pub fn at(return_address: u64, wanted: &[u64]) -> impl Iterator<Item = FunctionOffset> {
    // A return address is just past its call, and so may be in the next function.
    let inside_call = return_address.wrapping_sub(1);

    let is_searched = entries_at(inside_call).any(|entry| entry.name == SEARCHED);
    if !is_searched && PLACES_USED.load(Relaxed) < TABLE_PLACES {
        search_module_at(inside_call, wanted);
    }

    entries_at(inside_call)
        .filter(|entry| entry.name != SEARCHED)
        .map(|entry| FunctionOffset {
            name: entry.name,
            offset: entry.offset + 1,
        })
}

/// Forgets the functions of a library that lay at these addresses, and has been unloaded.
pub fn forget_within(extent: Range<u64>) {
    for place in used_places() {
        if extent.contains(&place.start.load(Relaxed)) {
            place.forget();
        }
    }
}

fn used_places() -> impl Iterator<Item = &'static FunctionPlace> {
    TABLE.iter().take(PLACES_USED.load(Acquire))
}

fn entries_at(address: u64) -> impl Iterator<Item = FunctionOffset> {
    used_places().filter_map(move |place| place.locate(address))
}

/// Adds the `wanted` functions of the module that holds `instruction`.
#[cold]
fn search_module_at(instruction: u64, wanted: &[u64]) {
    let Some(module) = modules::containing(instruction) else {
        return;
    };
    let Some(elf) = module.elf() else {
        return;
    };

    add_if_wanted(build_name(elf).bytes(), elf.bias..elf.extent().end, wanted);
    symbol_files::for_each_symbol(module, STT_FUNC, |name, extent| {
        add_if_wanted(name, extent, wanted);
    });
    add(SEARCHED, elf.extent());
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

fn add_if_wanted(symbol: &[u8], extent: Range<u64>, wanted: &[u64]) {
    let name = name_hash(symbol);
    if wanted.binary_search(&name).is_ok() {
        add(name, extent);
    }
}

/// Adds an entry, unless the table is full.
fn add(name: u64, extent: Range<u64>) {
    // Threads may search one module at once.
    if entries_at(extent.start).any(|entry| entry.name == name && entry.offset == 0) {
        return;
    }

    if let Some(place) = claim_place() {
        place.start.store(extent.start, Relaxed);
        place.end.store(extent.end, Relaxed);
        place.name.store(name, Release);
    }
}

fn claim_place() -> Option<&'static FunctionPlace> {
    if let Some(reused) = used_places().find(|place| place.try_reuse()) {
        return Some(reused);
    }
    TABLE.get(PLACES_USED.fetch_add(1, AcqRel))
}
