//! One entry of the debug information, from which any that it refers to can be reached.

use super::index::UnitIndex;
use crate::bytes::Reader;
use gimli::{AttributeValue, DwAt, DwTag, UnitOffset, UnitSectionOffset, UnitType};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// An inlined copy refers to its original, and that to its declaration. Only damage goes further.
const LONGEST_INHERITANCE: usize = 8;

/// The debug information of one file, with the units of it that have been read.
pub struct DwarfFile {
    pub dwarf: Arc<gimli::Dwarf<Reader>>,
    /// The file into which `dwz` has moved what several binaries have in common.
    supplement: Option<Rc<DwarfFile>>,
    headers: OnceCell<UnitHeaders>,
    units: RefCell<FxHashMap<UnitSectionOffset, Rc<Unit>>>,
}

#[derive(Default)]
struct UnitHeaders {
    /// They are in the file's order.
    all: Vec<gimli::UnitHeader<Reader>>,
    /// Each type that has a unit to itself, with the position of that unit in `all`.
    by_signature: FxHashMap<gimli::DebugTypeSignature, (usize, UnitOffset)>,
}

struct Unit {
    /// No other unit ever has this, not even one that is read after this one has been dropped.
    serial: usize,
    unit: gimli::Unit<Reader>,
    index: OnceCell<UnitIndex>,
}

impl DwarfFile {
    /// Reads no unit yet.
    pub fn new(dwarf: Arc<gimli::Dwarf<Reader>>) -> Rc<DwarfFile> {
        Rc::new(DwarfFile {
            supplement: dwarf.sup.clone().map(DwarfFile::new),
            dwarf,
            headers: OnceCell::new(),
            units: RefCell::default(),
        })
    }

    /// Returns the first entry of a unit. A split unit takes its addresses from `located`.
    pub fn root(
        self: &Rc<Self>,
        header: &gimli::UnitHeader<Reader>,
        located: Option<&gimli::Unit<Reader>>,
    ) -> Option<Entry> {
        let known = self.units.borrow().get(&header.offset()).cloned();
        let unit = match known {
            Some(unit) => unit,
            None => self.read_unit(header, located)?,
        };
        let offset = unit.unit.entries_raw(None).ok()?.next_offset();
        Some(Entry {
            file: Rc::clone(self),
            unit,
            offset,
        })
    }

    /// Returns the first entry of each unit.
    pub fn roots(self: &Rc<Self>) -> impl Iterator<Item = Entry> {
        let headers = self.headers().all.iter();
        headers.filter_map(|header| self.root(header, None))
    }

    fn read_unit(
        &self,
        header: &gimli::UnitHeader<Reader>,
        located: Option<&gimli::Unit<Reader>>,
    ) -> Option<Rc<Unit>> {
        static UNITS_READ: AtomicUsize = AtomicUsize::new(0);

        let mut unit = self.dwarf.unit(header.clone()).ok()?;
        if let Some(located) = located {
            unit.copy_relocated_attributes(located);
        }
        // Lines are looked up elsewhere, and the list of files is large.
        unit.line_program = None;
        let unit = Rc::new(Unit {
            serial: UNITS_READ.fetch_add(1, Ordering::Relaxed),
            unit,
            index: OnceCell::new(),
        });
        let mut units = self.units.borrow_mut();
        units.insert(header.offset(), Rc::clone(&unit));
        Some(unit)
    }

    fn headers(&self) -> &UnitHeaders {
        self.headers.get_or_init(|| {
            let mut headers = UnitHeaders::default();
            let mut units = self.dwarf.units();
            while let Ok(Some(header)) = units.next() {
                headers.add(header);
            }
            let mut type_units = self.dwarf.type_units();
            while let Ok(Some(header)) = type_units.next() {
                headers.add(header);
            }
            headers
        })
    }

    fn entry_at(self: &Rc<Self>, offset: gimli::DebugInfoOffset) -> Option<Entry> {
        let headers = &self.headers().all;
        let after = headers.partition_point(|header| header.offset() <= offset.into());
        let header = headers[..after].last()?;
        Some(self.root(header, None)?.at(offset.to_unit_offset(header)?))
    }

    fn type_with(self: &Rc<Self>, signature: gimli::DebugTypeSignature) -> Option<Entry> {
        let headers = self.headers();
        let &(position, offset) = headers.by_signature.get(&signature)?;
        Some(self.root(&headers.all[position], None)?.at(offset))
    }
}

impl UnitHeaders {
    fn add(&mut self, header: gimli::UnitHeader<Reader>) {
        if let UnitType::Type {
            type_signature,
            type_offset,
        }
        | UnitType::SplitType {
            type_signature,
            type_offset,
        } = header.type_()
        {
            let place = (self.all.len(), type_offset);
            self.by_signature.insert(type_signature, place);
        }
        self.all.push(header);
    }
}

/// Tells one entry from every other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EntryId {
    unit: usize,
    offset: UnitOffset,
}

/// A function, a variable, a type, or the like.
#[derive(Clone)]
pub struct Entry {
    file: Rc<DwarfFile>,
    unit: Rc<Unit>,
    offset: UnitOffset,
}

impl Entry {
    /// Returns a key for it.
    pub fn id(&self) -> EntryId {
        EntryId {
            unit: self.unit.serial,
            offset: self.offset,
        }
    }

    /// Returns its unit.
    pub fn unit(&self) -> gimli::UnitRef<'_, Reader> {
        self.unit.unit.unit_ref(&self.file.dwarf)
    }

    /// Returns the index of its unit, which is made at the first call.
    pub(super) fn index(&self) -> &UnitIndex {
        self.unit.index.get_or_init(|| UnitIndex::of(self))
    }

    /// Returns its place in its unit.
    pub(super) fn offset(&self) -> UnitOffset {
        self.offset
    }

    /// Returns another entry of its unit.
    pub(super) fn at(&self, offset: UnitOffset) -> Entry {
        Entry {
            offset,
            ..self.clone()
        }
    }

    /// Returns the entry at an offset of its file.
    pub(super) fn in_same_file(&self, offset: gimli::DebugInfoOffset) -> Option<Entry> {
        self.file.entry_at(offset)
    }

    /// Returns what kind of entry it is.
    pub fn tag(&self) -> DwTag {
        let entry = self.unit.unit.entry(self.offset);
        entry.map_or(gimli::DW_TAG_null, |entry| entry.tag())
    }

    /// Returns one of its own attributes.
    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        let entry = self.unit.unit.entry(self.offset).ok()?;
        entry.attr_value(name).ok()?
    }

    /// Tells whether it has an attribute of its own.
    pub fn has(&self, name: DwAt) -> bool {
        self.attribute(name).is_some()
    }

    /// Returns one of its own attributes, if that is a constant.
    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.udata_value()
    }

    /// Returns the entry that one of its own attributes refers to.
    pub fn follow(&self, name: DwAt) -> Option<Entry> {
        match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(self.at(offset)),
            AttributeValue::DebugInfoRef(offset) => self.file.entry_at(offset),
            AttributeValue::DebugInfoRefSup(offset) => {
                self.file.supplement.as_ref()?.entry_at(offset)
            }
            AttributeValue::DebugTypesRef(signature) => self.file.type_with(signature),
            _ => None,
        }
    }

    /// Returns itself, and then each entry that it is a copy or the definition of.
    pub fn with_originals(&self) -> impl Iterator<Item = Entry> {
        let chain = std::iter::successors(Some(self.clone()), |entry| {
            entry
                .follow(gimli::DW_AT_abstract_origin)
                .or_else(|| entry.follow(gimli::DW_AT_specification))
        });
        chain.take(LONGEST_INHERITANCE)
    }

    /// Returns the text of an attribute, which may be inherited.
    pub fn text(&self, name: DwAt) -> Option<String> {
        self.with_originals().find_map(|entry| {
            let text = entry.unit().attr_string(entry.attribute(name)?).ok()?;
            Some(String::from_utf8_lossy(&text).into_owned())
        })
    }

    /// Returns its name in the source code.
    pub fn name(&self) -> Option<String> {
        self.text(gimli::DW_AT_name)
    }

    /// Returns its type, or the one that it is made from. `void` is `None`.
    pub fn type_entry(&self) -> Option<Entry> {
        self.with_originals()
            .find_map(|entry| entry.follow(gimli::DW_AT_type))
    }

    /// Returns the language of its unit.
    pub fn language(&self) -> Option<gimli::DwLang> {
        let root = self.at(self.unit.unit.entries_raw(None).ok()?.next_offset());
        match root.attribute(gimli::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }

    /// Tells whether its unit is in Fortran.
    pub fn is_fortran(&self) -> bool {
        let name = self
            .language()
            .and_then(|language| language.static_string());
        name.is_some_and(|name| name.starts_with("DW_LANG_Fortran"))
    }

    /// Returns the entries directly below it.
    pub fn children(&self) -> Vec<Entry> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.unit.unit.entries_tree(Some(self.offset))
            && let Ok(root) = tree.root()
        {
            let mut nodes = root.children();
            while let Ok(Some(node)) = nodes.next() {
                children.push(self.at(node.entry().offset()));
            }
        }
        children
    }

    /// Returns the addresses of its code.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        if let Ok(entry) = self.unit.unit.entry(self.offset)
            && let Ok(mut listed) = self.unit().die_ranges(&entry)
        {
            while let Ok(Some(range)) = listed.next() {
                ranges.push(range.begin..range.end);
            }
        }
        // The linker leaves the code that it has dropped at address 0.
        ranges.retain(|range| range.start > 0 && !range.is_empty());
        ranges
    }
}
