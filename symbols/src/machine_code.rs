//! The instructions of one module, and the names of the functions that they call in others.

use crate::bytes::{MappedElf, Reader};
use crate::flow::{self, CallTarget};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationTarget, SectionKind};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;

/// The linker's stub for a function in another module is no longer than this.
const STUB_BYTES: u64 = 16;

/// The code in a module's file.
pub struct MachineCode {
    file: MappedElf,
    /// Each section of code, with its address.
    sections: Vec<(u64, Reader)>,
    /// It is a program that is always loaded at the addresses of its own tables.
    pub is_at_fixed_place: bool,
    /// The symbol whose address the loader puts in each word that it fills by name.
    slots: OnceCell<FxHashMap<u64, String>>,
}

impl MachineCode {
    /// Finds the sections. A separate file of debug information has none.
    pub fn new(file: MappedElf) -> object::Result<MachineCode> {
        let elf = file.parse()?;
        let mut sections = Vec::new();
        for section in elf.sections() {
            if section.kind() == SectionKind::Text {
                sections.push((section.address(), file.contents(&section)?));
            }
        }
        Ok(MachineCode {
            sections,
            is_at_fixed_place: elf.kind() == ObjectKind::Executable,
            slots: OnceCell::new(),
            file,
        })
    }

    /// Returns the code at some addresses, as far as its section reaches.
    pub fn read(&self, addresses: Range<u64>) -> Option<&[u8]> {
        self.sections.iter().find_map(|(start, bytes)| {
            let from_there = bytes.get(addresses.start.checked_sub(*start)? as usize..)?;
            let length = addresses.end.saturating_sub(addresses.start) as usize;
            (!from_there.is_empty()).then(|| &from_there[..length.min(from_there.len())])
        })
    }

    /// Returns the symbol that a call leads to, if it goes through the loader's tables.
    pub fn imported_function(&self, target: CallTarget) -> Option<&str> {
        let slot = match target {
            CallTarget::Code(stub) => {
                flow::slot_of_stub(self.read(stub..stub.saturating_add(STUB_BYTES))?, stub)?
            }
            CallTarget::Slot(slot) => slot,
            CallTarget::Unknown => return None,
        };
        self.symbol_in_slot(slot)
    }

    /// Returns the symbol whose address the loader puts in the word at `address`.
    pub fn symbol_in_slot(&self, address: u64) -> Option<&str> {
        let slots = self
            .slots
            .get_or_init(|| self.read_slots().unwrap_or_default());
        slots.get(&address).map(String::as_str)
    }

    fn read_slots(&self) -> Option<FxHashMap<u64, String>> {
        let elf = self.file.parse().ok()?;
        let symbols = elf.dynamic_symbol_table()?;
        let mut slots = FxHashMap::default();
        for (address, relocation) in elf.dynamic_relocations()? {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Ok(name) = symbols
                    .symbol_by_index(index)
                    .and_then(|symbol| symbol.name())
            {
                slots.insert(address, name.to_owned());
            }
        }
        Some(slots)
    }
}
