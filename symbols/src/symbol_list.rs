//! The functions and variables in a module's symbol tables.
//!
//! Few of them are ever asked for, so their names stay in the file's own string tables.

use crate::bytes::Elf;
use crate::demangle::without_version;
use memprof_trace::symbols::Extent;
use object::LittleEndian;
use object::elf::{STT_COMMON, STT_FUNC, STT_GNU_IFUNC, STT_OBJECT};
use object::read::elf::{SectionHeader, Sym};

/// Which file a symbol comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum SymbolSource {
    /// It is in the binary itself. Only such a symbol can be named in a placement plan, because the
    /// preloaded library that applies plans reads no debug files.
    Binary,
    /// It is only in a separate file of debug information.
    DebugFile,
}

struct StringTable {
    bytes: Vec<u8>,
    source: SymbolSource,
}

/// One function or variable.
#[derive(Clone, Copy)]
pub struct ListedSymbol {
    /// Its address in the file's own tables.
    pub start: u64,
    size: u64,
    /// The position of its string table in the list.
    table: u8,
    /// The offset of its name in that table.
    name: u32,
    /// Of several names for one address, the public one has the fewest of these.
    leading_underscores: u8,
}

impl ListedSymbol {
    /// Returns all its addresses.
    pub fn addresses(self) -> std::ops::Range<u64> {
        self.start..self.start.saturating_add(self.size)
    }
}

/// The symbols of one module. Each list is sorted by address, and has one name for each address.
#[derive(Default)]
pub struct SymbolList {
    string_tables: Vec<StringTable>,
    pub functions: Vec<ListedSymbol>,
    pub variables: Vec<ListedSymbol>,
}

impl SymbolList {
    /// Adds the symbols of a file, from its full table and from its dynamic one.
    pub fn add(&mut self, elf: &Elf, source: SymbolSource) {
        for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
            let section = elf.elf_section_table().section(table.string_section());
            // A stripped file has no full table, and a static one has no dynamic table.
            let Ok(strings) = section.and_then(|section| section.data(LittleEndian, elf.data()))
            else {
                continue;
            };
            for symbol in table.iter() {
                self.add_symbol(symbol, strings);
            }
            self.string_tables.push(StringTable {
                bytes: strings.to_vec(),
                source,
            });
        }
        for list in [&mut self.functions, &mut self.variables] {
            list.sort_by_key(|symbol| (symbol.start, symbol.leading_underscores));
            list.dedup_by_key(|symbol| symbol.start);
        }
    }

    /// `strings` is the string table that is added next.
    fn add_symbol(&mut self, symbol: &object::elf::Sym64<LittleEndian>, strings: &[u8]) {
        const UNDERSCORES_COUNTED: usize = 8;

        let size = symbol.st_size(LittleEndian);
        if size == 0 || symbol.is_undefined(LittleEndian) {
            return;
        }
        let list = match symbol.st_type() {
            STT_FUNC | STT_GNU_IFUNC => &mut self.functions,
            STT_OBJECT | STT_COMMON => &mut self.variables,
            _ => return,
        };
        let name = symbol.st_name(LittleEndian);
        let first_bytes = strings.iter().skip(name as usize).take(UNDERSCORES_COUNTED);
        list.push(ListedSymbol {
            start: symbol.st_value(LittleEndian),
            size,
            table: self.string_tables.len() as u8,
            name,
            leading_underscores: first_bytes.take_while(|&&byte| byte == b'_').count() as u8,
        });
    }

    /// Returns a symbol's addresses and its name, which is still mangled.
    pub fn extent(&self, symbol: ListedSymbol) -> Extent {
        let table = &self.string_tables[usize::from(symbol.table)];
        let from_name_on = table.bytes.get(symbol.name as usize..).unwrap_or_default();
        let name = from_name_on.split(|&byte| byte == 0).next();
        let name = String::from_utf8_lossy(name.unwrap_or_default()).into_owned();
        let is_in_binary = table.source == SymbolSource::Binary;
        Extent {
            start: symbol.start,
            size: symbol.size,
            symbol: is_in_binary.then(|| without_version(&name).to_owned()),
            name,
        }
    }
}

/// Finds the symbol that holds `address`, in one of a [`SymbolList`]'s lists.
pub fn symbol_at(symbols: &[ListedSymbol], address: u64) -> Option<ListedSymbol> {
    let after = symbols.partition_point(|symbol| symbol.start <= address);
    let symbol = *symbols[..after].last()?;
    (address - symbol.start < symbol.size).then_some(symbol)
}
