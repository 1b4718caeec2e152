//! The types of objects, and the fields at offsets in them.
//!
//! An object's *elements* are the values of one type that lie in each of its blocks. A *field* is a
//! member of an element, or a member of that, as deep as the program's own types go.

use memprof_trace::types::{DataType, Member, TypeId, TypeShape};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Only damage nests types deeper than this.
const DEEPEST_NESTING: usize = 64;
/// A library wraps an array, or the user's record, in no more layers than this.
const DEEPEST_WRAPPING: usize = 6;
/// A type is listed with no more fields than this.
const MOST_FIELDS: usize = 4096;

/// How elements lie in each of an object's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Elements {
    /// Their type.
    pub type_id: TypeId,
    /// The distance of the first from the block's start, if that is known.
    pub start: Option<u64>,
    /// More are known to follow the first. Otherwise whatever follows it is of no known type.
    pub repeat: bool,
}

/// A member of an element.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    /// Its distance from the element's start. Inside an array, this is that of the first entry's.
    pub offset: u64,
    /// Its size in bytes, or 0 if it runs on to the end of the block.
    pub size: u64,
    /// Its name, such as `position.x` or `slots[].count`.
    pub name: String,
    /// It is an array, or is in one or has one, so its bytes are several things and not one.
    pub has_entries: bool,
}

/// All the types that a profile's objects and samples refer to.
#[derive(Default)]
pub struct TypeTable {
    pub(crate) types: FxHashMap<TypeId, DataType>,
}

/// One step from a value to a part of it.
pub(crate) struct Part<'a> {
    pub of_type: &'a DataType,
    /// The offset in it of the byte that was asked about.
    pub offset: u64,
}

impl TypeTable {
    /// Returns the type that has this id.
    pub fn get(&self, id: TypeId) -> Option<&DataType> {
        self.types.get(&id)
    }

    /// Returns the number of the element that has a block's byte, and the byte's offset in it.
    pub fn locate(&self, elements: Elements, offset_in_block: u64) -> Option<(u64, u64)> {
        let element = self.get(elements.type_id)?;
        let offset = offset_in_block.checked_sub(elements.start?)?;
        if is_open_ended(element) || offset < element.size {
            return Some((0, offset));
        }
        let number = offset
            .checked_div(element.size)
            .filter(|_| elements.repeat)?;
        Some((number, offset % element.size))
    }

    /// Returns a value itself and then each part of it that has the byte at `offset`.
    pub(crate) fn parts_at(&self, id: TypeId, offset: u64) -> impl Iterator<Item = Part<'_>> {
        let whole = self.get(id).map(|of_type| Part { of_type, offset });
        std::iter::successors(whole, |outer| self.part_inside(outer)).take(DEEPEST_NESTING)
    }

    fn part_inside<'a>(&'a self, outer: &Part<'a>) -> Option<Part<'a>> {
        match &outer.of_type.shape {
            TypeShape::Array(entry) => {
                let of_type = self.get(*entry)?;
                Some(Part {
                    of_type,
                    offset: outer.offset.checked_rem(of_type.size)?,
                })
            }
            TypeShape::Record(members) => {
                let after = members.partition_point(|member| member.offset <= outer.offset);
                let member = members[..after].last()?;
                let offset = outer.offset - member.offset;
                (member.size == 0 || offset < member.size).then_some(Part {
                    of_type: self.get(member.type_id)?,
                    offset,
                })
            }
            TypeShape::Opaque | TypeShape::Scalar | TypeShape::Byte => None,
        }
    }

    /// Returns the fields of a type, in order. A type that is no record has none.
    pub fn fields(&self, id: TypeId) -> FieldList {
        let mut list = FieldList::default();
        if let Some(TypeShape::Record(members)) = self.get(id).map(|record| &record.shape) {
            self.add_members(members, &FieldPrefix::default(), &mut list);
        }
        list
    }

    fn add_members(&self, members: &[Member], outer: &FieldPrefix, list: &mut FieldList) {
        for member in members {
            let mut prefix = outer.clone();
            prefix.offset = outer.offset.saturating_add(member.offset);
            prefix.depth += 1;
            // The only member of a wrapper, such as an atomic's value, needs no name of its own.
            let is_telling = members.len() > 1 || outer.name.is_empty();
            if is_telling && !member.name.is_empty() {
                let dot = if prefix.name.is_empty() { "" } else { "." };
                prefix.name = format!("{}{dot}{}", prefix.name, member.name);
            }
            self.add_field(member.type_id, member.size, prefix, list);
        }
    }

    fn add_field(&self, id: TypeId, size: u64, mut prefix: FieldPrefix, list: &mut FieldList) {
        if list.fields.len() >= MOST_FIELDS {
            return;
        }
        let of_type = self.get(id).filter(|_| prefix.depth <= DEEPEST_NESTING);
        match of_type.map(|of_type| &of_type.shape) {
            Some(TypeShape::Record(members)) if prefix.name.is_empty() || self.is_users(id, 0) => {
                self.add_members(members, &prefix, list);
            }
            Some(&TypeShape::Array(entry)) if self.is_users(entry, 0) => {
                let entry_size = self.get(entry).map_or(0, |entry| entry.size);
                let array = FieldArray {
                    bytes: extent(prefix.offset, size),
                    entry_size,
                };
                prefix.name += "[]";
                prefix.depth += 1;
                list.arrays.push(array);
                self.add_field(entry, entry_size, prefix, list);
            }
            _ => list.fields.push(Field {
                offset: prefix.offset,
                size,
                has_entries: prefix.name.contains("[]") || self.has_array(id, 0),
                name: prefix.name,
            }),
        }
    }

    fn has_array(&self, id: TypeId, depth: usize) -> bool {
        let of_type = self.get(id).filter(|_| depth <= DEEPEST_WRAPPING);
        let is_in_member = |member: &Member| self.has_array(member.type_id, depth + 1);
        match of_type.map(|of_type| &of_type.shape) {
            Some(TypeShape::Array(_)) => true,
            Some(TypeShape::Record(members)) => members.iter().any(is_in_member),
            _ => false,
        }
    }

    /// Tells whether a type is, or has in it, a record that the program's author wrote.
    fn is_users(&self, id: TypeId, depth: usize) -> bool {
        let Some(of_type) = self.get(id).filter(|_| depth <= DEEPEST_WRAPPING) else {
            return false;
        };
        let has_users = |member: &Member| self.is_users(member.type_id, depth + 1);
        match &of_type.shape {
            TypeShape::Record(members) => !of_type.is_library || members.iter().any(has_users),
            TypeShape::Array(entry) => self.is_users(*entry, depth + 1),
            TypeShape::Opaque | TypeShape::Scalar | TypeShape::Byte => false,
        }
    }
}

/// Tells whether a type's last member runs on to the end of the block.
pub(crate) fn is_open_ended(of_type: &DataType) -> bool {
    match &of_type.shape {
        TypeShape::Record(members) => members.last().is_some_and(|last| last.size == 0),
        _ => false,
    }
}

fn extent(offset: u64, size: u64) -> Range<u64> {
    match size {
        0 => offset..u64::MAX,
        _ => offset..offset.saturating_add(size),
    }
}

/// What the fields of one record inside an element have in common.
#[derive(Clone, Default)]
struct FieldPrefix {
    name: String,
    offset: u64,
    depth: usize,
}

/// An array of records inside an element.
struct FieldArray {
    bytes: Range<u64>,
    entry_size: u64,
}

/// The fields of one type.
#[derive(Default)]
pub struct FieldList {
    /// They are in order of their offsets.
    pub fields: Vec<Field>,
    /// Each comes before those inside it.
    arrays: Vec<FieldArray>,
}

impl FieldList {
    /// Returns the position of the field that has an element's byte. Padding is in none.
    pub fn position_at(&self, mut offset: u64) -> Option<usize> {
        for array in &self.arrays {
            if array.bytes.contains(&offset) {
                let into_entry = (offset - array.bytes.start).checked_rem(array.entry_size)?;
                offset = array.bytes.start + into_entry;
            }
        }
        let after = self.fields.partition_point(|field| field.offset <= offset);
        let position = after.checked_sub(1)?;
        let field = &self.fields[position];
        extent(field.offset, field.size)
            .contains(&offset)
            .then_some(position)
    }
}
