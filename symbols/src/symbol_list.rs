//! A module's functions or variables. Few are ever asked for, so their names stay in the file's own string tables.

use super::files::Elf;
use memprof_trace::symbols::Extent;
use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym};
use std::sync::Arc;

struct Symbol {
    start: u64,
    size: u64,
    table: u8,
    name: u32,
    /// Of several names for one address, the public one has the fewest.
    leading_underscores: u8,
}

#[derive(Default)]
pub struct SymbolList {
    /// Each string table, and whether it is the binary's own: a plan cannot use the symbols of a debug file.
    tables: Vec<(Arc<[u8]>, bool)>,
    symbols: Vec<Symbol>,
}

/// Adds a file's functions to the first list and its variables to the second.
pub fn read(elf: &Elf, is_own: bool, mut lists: [&mut SymbolList; 2]) {
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        let Ok(strings) = elf
            .elf_section_table()
            .section(table.string_section())
            .and_then(|section| section.data(LE, elf.data()))
        else {
            continue;
        };
        let shared: Arc<[u8]> = strings.into();
        lists
            .iter_mut()
            .for_each(|list| list.tables.push((shared.clone(), is_own)));
        for symbol in table
            .iter()
            .filter(|symbol| symbol.st_size(LE) > 0 && !symbol.is_undefined(LE))
        {
            let list = match symbol.st_type() {
                object::elf::STT_FUNC | object::elf::STT_GNU_IFUNC => &mut lists[0],
                object::elf::STT_OBJECT | object::elf::STT_COMMON => &mut lists[1],
                _ => continue,
            };
            let name = symbol.st_name(LE);
            let leading_underscores = strings
                .iter()
                .skip(name as usize)
                .take(8)
                .take_while(|&&byte| byte == b'_')
                .count() as u8;
            let table = list.tables.len() as u8 - 1;
            list.symbols.push(Symbol {
                start: symbol.st_value(LE),
                size: symbol.st_size(LE),
                table,
                name,
                leading_underscores,
            });
        }
    }
    for list in lists {
        list.symbols
            .sort_by_key(|symbol| (symbol.start, symbol.leading_underscores));
        list.symbols.dedup_by_key(|symbol| symbol.start);
    }
}

impl SymbolList {
    pub fn find(&self, address: u64) -> Option<usize> {
        let index = self
            .symbols
            .partition_point(|symbol| symbol.start <= address)
            .checked_sub(1)?;
        (address - self.symbols[index].start < self.symbols[index].size).then_some(index)
    }

    /// Each symbol's start, by index.
    pub fn starts(&self) -> impl Iterator<Item = (usize, u64)> {
        self.symbols.iter().map(|symbol| symbol.start).enumerate()
    }

    /// With its name still mangled.
    pub fn get(&self, index: usize) -> Extent {
        let Symbol {
            start,
            size,
            table,
            name,
            ..
        } = self.symbols[index];
        let (strings, is_own) = &self.tables[usize::from(table)];
        let name = String::from_utf8_lossy(
            strings
                .get(name as usize..)
                .and_then(|rest| rest.split(|&byte| byte == 0).next())
                .unwrap_or_default(),
        );
        Extent {
            start,
            size,
            symbol: name
                .split('@')
                .next()
                .filter(|_| *is_own)
                .map(str::to_owned),
            name: name.into_owned(),
        }
    }
}
