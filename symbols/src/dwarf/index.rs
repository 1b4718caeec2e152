//! Lists what one unit has, in one pass over it: functions, static variables and types.

use super::entry::Entry;
use gimli::{AttributeValue, DwTag, Operation, UnitOffset};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::collections::BTreeMap;

/// The entries that can be inside a namespace or a class, and whose full names are asked for.
const NESTED_TAGS: [DwTag; 6] = [
    gimli::DW_TAG_namespace,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_enumeration_type,
    gimli::DW_TAG_typedef,
];

/// Where a unit's entries of each sort are.
#[derive(Default)]
pub struct UnitIndex {
    /// Each part of a function's code, by its start, with its end.
    functions: BTreeMap<u64, (u64, UnitOffset)>,
    /// The variables that have a fixed address, by that address.
    statics: BTreeMap<u64, UnitOffset>,
    /// The variables that are outside any function.
    globals: Vec<UnitOffset>,
    globals_by_symbol: OnceCell<FxHashMap<String, UnitOffset>>,
    records: Vec<UnitOffset>,
    definitions_by_name: OnceCell<FxHashMap<String, Vec<UnitOffset>>>,
    /// The namespace, class or COMMON block around each entry that is in one.
    parents: FxHashMap<UnitOffset, UnitOffset>,
    imports: Vec<UnitOffset>,
}

/// An entry whose children are being read.
struct OpenEntry {
    offset: UnitOffset,
    tag: DwTag,
    is_in_function: bool,
}

impl UnitIndex {
    /// Indexes the unit of `any_entry`, up to the first damage.
    pub fn of(any_entry: &Entry) -> UnitIndex {
        let mut index = UnitIndex::default();
        if let Err(error) = index.fill(any_entry) {
            log::debug!("a unit of debug information is damaged: {error}");
        }
        index
    }

    fn fill(&mut self, any_entry: &Entry) -> gimli::Result<()> {
        let unit = any_entry.unit();
        let mut entries = unit.entries_raw(None)?;
        let mut open: Vec<OpenEntry> = Vec::new();
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(form) = entries.read_abbreviation()? else {
                open.pop();
                continue;
            };
            entries.skip_attributes(form.attributes())?;

            let tag = form.tag();
            let is_in_function = open.last().is_some_and(|parent| parent.is_in_function);
            self.add(any_entry, offset, form, open.last());
            if form.has_children() {
                open.push(OpenEntry {
                    offset,
                    tag,
                    is_in_function: is_in_function || tag == gimli::DW_TAG_subprogram,
                });
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        any_entry: &Entry,
        offset: UnitOffset,
        form: &gimli::Abbreviation,
        parent: Option<&OpenEntry>,
    ) {
        let Some(parent) = parent else { return };
        let has = |name| form.attributes().iter().any(|spec| spec.name() == name);
        let is_nested = NESTED_TAGS.contains(&form.tag()) && NESTED_TAGS.contains(&parent.tag);
        if is_nested || parent.tag == gimli::DW_TAG_common_block {
            self.parents.insert(offset, parent.offset);
        }

        match form.tag() {
            gimli::DW_TAG_subprogram if has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges) => {
                for range in any_entry.at(offset).code_ranges() {
                    self.functions.insert(range.start, (range.end, offset));
                }
            }
            gimli::DW_TAG_variable => {
                if has(gimli::DW_AT_location)
                    && let Some(address) = fixed_address(&any_entry.at(offset))
                {
                    self.statics.entry(address).or_insert(offset);
                } else if !parent.is_in_function || has(gimli::DW_AT_external) {
                    self.globals.push(offset);
                }
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type
                if has(gimli::DW_AT_byte_size) =>
            {
                self.records.push(offset);
            }
            gimli::DW_TAG_imported_unit => self.imports.push(offset),
            _ => {}
        }
    }
}

/// Returns the address of a variable that is in one place for the whole run.
fn fixed_address(variable: &Entry) -> Option<u64> {
    let AttributeValue::Exprloc(expression) = variable.attribute(gimli::DW_AT_location)? else {
        return None;
    };
    let unit = variable.unit();
    let mut operations = expression.operations(unit.encoding());
    let mut address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.address(index).ok()?,
        _ => return None,
    };
    while let Some(operation) = operations.next().ok()? {
        let Operation::PlusConstant { value } = operation else {
            return None;
        };
        address = address.wrapping_add(value);
    }
    (address != 0).then_some(address)
}

/// These search the unit that the entry is in.
impl Entry {
    /// Finds the function that has code at `address`.
    pub fn function_at(&self, address: u64) -> Option<Entry> {
        let (_, &(end, offset)) = self.index().functions.range(..=address).next_back()?;
        (address < end).then(|| self.at(offset))
    }

    /// Returns the variables that start within some addresses, in order, each with its address.
    pub fn statics_in(&self, addresses: std::ops::Range<u64>) -> Vec<(u64, Entry)> {
        let statics = self.index().statics.range(addresses);
        statics
            .map(|(&address, &offset)| (address, self.at(offset)))
            .collect()
    }

    /// Finds the declaration of a variable that is defined elsewhere, by the linker's name for it.
    pub fn declaration_of(&self, symbol: &str) -> Option<Entry> {
        let search = |unit: Entry| Some(unit.at(*unit.globals_by_symbol().get(symbol)?));
        self.with_imports().find_map(search)
    }

    /// Finds the definition of a record that another unit only declares.
    pub fn definition_of(&self, declaration: &Entry) -> Option<Entry> {
        let name = declaration.name()?;
        let scopes = declaration.enclosing_names();
        self.with_imports().find_map(|unit| {
            let namesakes = unit.definitions_by_name().get(&name)?.iter();
            namesakes
                .map(|&offset| unit.at(offset))
                .find(|record| record.enclosing_names() == scopes)
        })
    }

    /// Returns the names of the namespaces and classes around it, the outermost first.
    pub fn enclosing_names(&self) -> Vec<String> {
        let declaration = self.with_originals().last().unwrap_or_else(|| self.clone());
        let parent_of =
            |entry: &Entry| Some(entry.at(*entry.index().parents.get(&entry.offset())?));
        let parents = std::iter::successors(parent_of(&declaration), parent_of);
        let mut names: Vec<String> = parents.filter_map(|parent| parent.name()).collect();
        names.reverse();
        names
    }

    /// `dwz` moves what units have in common into units of its own, which they import.
    fn with_imports(&self) -> impl Iterator<Item = Entry> {
        let imports = self.index().imports.iter();
        let imported = imports.filter_map(|&offset| self.at(offset).follow(gimli::DW_AT_import));
        std::iter::once(self.clone()).chain(imported)
    }

    fn globals_by_symbol(&self) -> &FxHashMap<String, UnitOffset> {
        let index = self.index();
        index.globals_by_symbol.get_or_init(|| {
            let mut by_symbol = FxHashMap::default();
            for &offset in index.globals.iter().chain(index.statics.values()) {
                let variable = self.at(offset);
                let is_global = variable
                    .with_originals()
                    .any(|entry| entry.has(gimli::DW_AT_external));
                let symbol = variable.text(gimli::DW_AT_linkage_name);
                if is_global && let Some(symbol) = symbol.or_else(|| variable.name()) {
                    by_symbol.insert(symbol, offset);
                }
            }
            by_symbol
        })
    }

    fn definitions_by_name(&self) -> &FxHashMap<String, Vec<UnitOffset>> {
        let index = self.index();
        index.definitions_by_name.get_or_init(|| {
            let mut by_name: FxHashMap<String, Vec<UnitOffset>> = FxHashMap::default();
            for &offset in &index.records {
                if let Some(name) = self.at(offset).name() {
                    by_name.entry(name).or_default().push(offset);
                }
            }
            by_name
        })
    }
}
