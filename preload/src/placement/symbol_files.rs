//! Reads the symbols of a loaded module from its file, since the full table is not in memory.

use crate::runtime::sys::MappedFile;
use crate::stack::modules::ModuleTableEntry;
use core::ops::Range;
use object::NativeEndian;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{FileHeader, Sym, SymbolTable};

type NativeHeader = FileHeader64<NativeEndian>;

/// Returns a symbol's name without the `@VERSION` that may follow it.
pub fn without_version(symbol: &[u8]) -> &[u8] {
    symbol.split(|&byte| byte == b'@').next().unwrap_or(symbol)
}

/// Calls `visit` with the name and the addresses of each symbol that `module` defines, of one of
/// the `STT_` kinds. The module must stay loaded meanwhile.
///
/// A file that cannot be read has no symbols, so the rules that name them are reported as unused.
pub fn for_each_symbol(
    module: &ModuleTableEntry,
    kind: u8,
    mut visit: impl FnMut(&[u8], Range<u64>),
) {
    let Some(elf) = module.elf() else {
        return;
    };
    let Some(file) = module.open_file().and_then(|file| MappedFile::new(&file)) else {
        return;
    };
    let Some(table) = fullest_table(file.bytes()) else {
        return;
    };

    for symbol in table.iter() {
        if symbol.st_type() != kind || symbol.is_undefined(NativeEndian) {
            continue;
        }
        let Ok(name) = symbol.name(NativeEndian, table.strings()) else {
            continue;
        };
        let start = elf.bias.wrapping_add(symbol.st_value(NativeEndian));
        visit(
            name,
            start..start.saturating_add(symbol.st_size(NativeEndian)),
        );
    }
}

/// Returns the full table, which has everything that the dynamic one has, unless it was stripped.
fn fullest_table(file: &[u8]) -> Option<SymbolTable<'_, NativeHeader>> {
    let sections = NativeHeader::parse(file)
        .ok()?
        .sections(NativeEndian, file)
        .ok()?;
    match sections.symbols(NativeEndian, file, SHT_SYMTAB) {
        Ok(full) if !full.is_empty() => Some(full),
        _ => sections.symbols(NativeEndian, file, SHT_DYNSYM).ok(),
    }
}
