//! Finds the plan's symbols in the files of the loaded modules. Each file is read when its code first matters.

use super::{Rule, rules};
use crate::stack::modules::{self, Located};
use crate::sys::{self, File};
use crate::text::Text;
use core::fmt::Write;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use memprof_plan::site::{BUILD_ID_BYTES, BUILD_PREFIX};
use object::LittleEndian;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, STT_OBJECT};
use object::read::elf::{FileHeader, Sym};

const MAX_FOUND: usize = 4096;
/// The name of an entry that says only that a module has been searched.
const SEARCHED: u64 = 1;
/// And of one whose module has gone. No hash is either.
const FORGOTTEN: u64 = 4;

struct Found {
    /// Written last; 0 until then.
    name: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

static FOUND: [Found; MAX_FOUND] = [const {
    Found {
        name: AtomicU64::new(0),
        start: AtomicU64::new(0),
        end: AtomicU64::new(0),
    }
}; MAX_FOUND];
static FOUND_COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn name_hash(name: &[u8]) -> u64 {
    let unversioned = name.iter().take_while(|&&byte| byte != b'@');
    unversioned.fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    }) | 2
}

fn entries() -> impl Iterator<Item = &'static Found> {
    FOUND.iter().take(FOUND_COUNT.load(Acquire))
}

/// The name and start of each entry that holds an instruction.
fn holding(instruction: u64) -> impl Iterator<Item = (u64, u64)> {
    entries().filter_map(move |found| {
        let (name, start) = (found.name.load(Acquire), found.start.load(Relaxed));
        (name != 0 && name != FORGOTTEN && (start..found.end.load(Relaxed)).contains(&instruction))
            .then_some((name, start))
    })
}

fn add(name: u64, range: Range<u64>) {
    let reuse = |found: &&Found| {
        found
            .name
            .compare_exchange(FORGOTTEN, 0, AcqRel, Relaxed)
            .is_ok()
    };
    // Threads may search one module at once, and a symbol can be in both of its tables.
    if !holding(range.start).any(|known| known == (name, range.start))
        && let Some(found) = entries()
            .find(reuse)
            .or_else(|| FOUND.get(FOUND_COUNT.fetch_add(1, AcqRel)))
    {
        found.start.store(range.start, Relaxed);
        found.end.store(range.end, Relaxed);
        found.name.store(name, Release);
    }
}

/// A library that lay here has been unloaded.
pub fn forget(extent: Range<u64>) {
    entries()
        .filter(|found| extent.contains(&found.start.load(Relaxed)))
        .for_each(|found| {
            _ = found
                .name
                .fetch_update(AcqRel, Acquire, |name| (name != 0).then_some(FORGOTTEN))
        });
}

/// Each of the `wanted` functions that a return address is in, and its offset there.
pub fn functions_at(address: u64, wanted: &[u64]) -> impl Iterator<Item = (u64, u64)> {
    let instruction = address.wrapping_sub(1);
    if !holding(instruction).any(|(name, _)| name == SEARCHED)
        && FOUND_COUNT.load(Relaxed) < MAX_FOUND
    {
        search(instruction, wanted);
    }
    holding(instruction)
        .filter(|(name, _)| *name != SEARCHED)
        .map(move |(name, start)| (name, address - start))
}

#[cold]
fn search(instruction: u64, wanted: &[u64]) {
    let Some(module) = modules::located(|extent| extent.contains(&instruction)).next() else {
        return;
    };
    let add_if_wanted = |name: &[u8], range: Range<u64>| {
        if wanted.binary_search(&name_hash(name)).is_ok() {
            add(name_hash(name), range);
        }
    };
    let mut build = Text::<32>::of(&[BUILD_PREFIX.as_bytes()]);
    module
        .image
        .build_id()
        .iter()
        .take(BUILD_ID_BYTES)
        .for_each(|byte| _ = write!(build, "{byte:02x}"));
    add_if_wanted(build.bytes(), module.image.bias..module.image.extent().end);
    for_each_symbol(module, STT_FUNC, add_if_wanted);
    add(SEARCHED, module.image.extent());
}

/// Each static that a rule names, in the modules that the program starts with.
pub fn for_each_variable(mut visit: impl FnMut(&'static Rule, Range<usize>)) {
    let has_variables = rules().iter().any(|rule| rule.spec.variable.is_some());
    for module in modules::located(|_| has_variables) {
        for_each_symbol(module, STT_OBJECT, |name, range| {
            let names_it = |rule: &&Rule| {
                rule.spec.variable.is_some_and(|symbol| {
                    name.split(|&byte| byte == b'@').next() == Some(symbol.as_bytes())
                })
            };
            if let Some(rule) = rules().iter().find(names_it) {
                visit(rule, range.start as usize..range.end as usize);
            }
        });
    }
}

fn for_each_symbol(
    module: Located,
    kind: u8,
    mut visit: impl FnMut(&[u8], Range<u64>),
) -> Option<()> {
    let file = File::open(module.path().c_str(), libc::O_RDONLY).ok()?;
    let (length, bias) = (file.length()?, module.image.bias);
    let start = file.map_for_reading(length).ok()?;
    // SAFETY: the mapping has this length, and lasts until after the last use of the bytes.
    let bytes = unsafe { core::slice::from_raw_parts(start as *const u8, length) };
    let table = |table| {
        FileHeader64::<LittleEndian>::parse(bytes)
            .ok()?
            .sections(LittleEndian, bytes)
            .ok()?
            .symbols(LittleEndian, bytes, table)
            .ok()
    };
    // The full table has everything that the dynamic one has.
    if let Some(table) = table(SHT_SYMTAB)
        .filter(|table| !table.is_empty())
        .or_else(|| table(SHT_DYNSYM))
    {
        for symbol in table
            .iter()
            .filter(|symbol| symbol.st_type() == kind && !symbol.is_undefined(LittleEndian))
        {
            let start = bias.wrapping_add(symbol.st_value(LittleEndian));
            visit(
                symbol
                    .name(LittleEndian, table.strings())
                    .unwrap_or_default(),
                start..start.saturating_add(symbol.st_size(LittleEndian)),
            );
        }
    }
    // SAFETY: nothing borrows the bytes any more.
    unsafe { sys::unmap(start, length) };
    Some(())
}
