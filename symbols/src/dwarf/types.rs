//! Reads types. What a pointer points to is read only when it is asked for.

use super::entry::{Entry, EntryId};
use super::load::DebugInfo;
use gimli::{AttributeValue, DwTag};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// This stands as the name of a type that has none.
pub const ANONYMOUS: &str = "(anonymous)";
/// Only damage nests types deeper than this.
const DEEPEST_NESTING: usize = 64;
const POINTER_BYTES: u64 = 8;

/// The types in these namespaces are those of the standard libraries of C++ and Rust.
const LIBRARY_NAMESPACES: [&str; 6] = ["std", "__gnu_cxx", "boost", "core", "alloc", "hashbrown"];
/// The slices, tuples and boxes of Rust and Go are in no namespace. Their names start with these.
const BUILT_IN_STARTS: [&str; 5] = ["&", "*", "(", "[", "alloc::"];
/// These give another name to a type, or qualify it, and leave its layout alone.
const ALIAS_TAGS: [DwTag; 6] = [
    gimli::DW_TAG_typedef,
    gimli::DW_TAG_const_type,
    gimli::DW_TAG_volatile_type,
    gimli::DW_TAG_restrict_type,
    gimli::DW_TAG_atomic_type,
    gimli::DW_TAG_immutable_type,
];

/// A type, without its aliases and qualifiers.
pub struct Type {
    /// The entry that defines it.
    pub id: EntryId,
    /// Its name. Only a library's type has its namespace.
    pub name: String,
    /// Its size in bytes, or 0 if that is not known.
    pub size: u64,
    pub kind: TypeKind,
    pub is_library: bool,
}

/// What a type is made of.
pub enum TypeKind {
    /// It is a number.
    Scalar,
    /// It is a byte or a vector register, as which code may treat memory of any type.
    Raw,
    /// It is a union, a Rust enum, or a record that is only declared.
    Opaque,
    /// It points to this, or with `None` to `void`.
    Pointer(Option<Entry>),
    /// It describes a Fortran array of these, whose address is its first word.
    Descriptor(Option<Entry>),
    Array(Rc<Type>),
    Record(Record),
}

/// A struct or a class.
pub struct Record {
    /// They are in order of their offsets, and none is empty.
    pub members: Vec<RecordMember>,
    /// The types that it is a template of.
    pub parameters: Vec<Entry>,
}

impl Record {
    /// Returns the member that has the byte at `offset`. Padding is in none.
    pub fn member_at(&self, offset: u64) -> Option<&RecordMember> {
        let after = self
            .members
            .partition_point(|member| member.offset <= offset);
        let member = self.members[..after].last()?;
        (member.size == 0 || offset - member.offset < member.size).then_some(member)
    }
}

/// A member or a base class.
pub struct RecordMember {
    /// It is empty for a base class and for an anonymous struct.
    pub name: String,
    pub offset: u64,
    /// It is 0 for a last member that runs on to the end of the block.
    pub size: u64,
    pub of_type: Rc<Type>,
}

impl Type {
    /// Returns the type of its innermost elements if it is an array, and else itself.
    pub fn without_arrays(self: &Rc<Type>) -> &Rc<Type> {
        match &self.kind {
            TypeKind::Array(element) => element.without_arrays(),
            _ => self,
        }
    }

    /// Tells whether it is a record whose last member runs on to the end of the block.
    pub fn is_open_ended(&self) -> bool {
        match &self.kind {
            TypeKind::Record(record) => record.members.last().is_some_and(|last| last.size == 0),
            _ => false,
        }
    }
}

/// Reads each of one module's types once.
#[derive(Default)]
pub struct TypeReader {
    known: RefCell<FxHashMap<EntryId, Option<Rc<Type>>>>,
}

impl TypeReader {
    /// Returns the type that an entry is, or is an alias of. `void` is `None`.
    pub fn read(&self, entry: &Entry, info: &DebugInfo) -> Option<Rc<Type>> {
        self.read_nested(entry, info, 0)
    }

    fn read_nested(&self, entry: &Entry, info: &DebugInfo, depth: usize) -> Option<Rc<Type>> {
        if let Some(known) = self.known.borrow().get(&entry.id()) {
            return known.clone();
        }
        // A type that is damaged so as to contain itself then finds nothing there.
        self.known.borrow_mut().insert(entry.id(), None);
        if depth > DEEPEST_NESTING {
            return None;
        }

        let (mut definition, alias) = without_aliases(entry)?;
        if definition.has(gimli::DW_AT_declaration)
            && let Some(found) = info.search_used_units(|unit| unit.definition_of(&definition))
        {
            definition = found;
        }
        let is_named_by_alias = alias.is_some() && definition.name().is_none();
        let result = if definition.id() == entry.id() || is_named_by_alias {
            Some(Rc::new(self.define(&definition, alias, info, depth)))
        } else {
            self.read_nested(&definition, info, depth + 1)
        };
        self.known.borrow_mut().insert(entry.id(), result.clone());
        result
    }

    fn define(&self, entry: &Entry, alias: Option<Entry>, info: &DebugInfo, depth: usize) -> Type {
        let inner = |entry: &Entry| self.read_nested(&entry.type_entry()?, info, depth + 1);
        let mut size = entry.number(gimli::DW_AT_byte_size).unwrap_or(0);
        let kind = match entry.tag() {
            gimli::DW_TAG_base_type if size == 1 => TypeKind::Raw,
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => TypeKind::Scalar,
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                size = POINTER_BYTES;
                TypeKind::Pointer(entry.type_entry())
            }
            gimli::DW_TAG_array_type if entry.has(gimli::DW_AT_data_location) => {
                size = POINTER_BYTES;
                TypeKind::Descriptor(entry.type_entry())
            }
            gimli::DW_TAG_array_type => match inner(entry) {
                Some(element) => {
                    size = element
                        .size
                        .saturating_mul(element_count(entry).unwrap_or(0));
                    if entry.has(gimli::DW_AT_GNU_vector) {
                        TypeKind::Raw
                    } else {
                        TypeKind::Array(element)
                    }
                }
                None => TypeKind::Opaque,
            },
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => record(entry, size, inner),
            _ => TypeKind::Opaque,
        };

        let named = alias.as_ref().filter(|_| entry.name().is_none());
        let named = named.unwrap_or(entry);
        Type {
            id: entry.id(),
            name: name_of(entry, named, 0),
            size,
            kind,
            is_library: is_library(named),
        }
    }
}

/// Returns the type that an entry stands for, and the nearest `typedef` of that.
fn without_aliases(entry: &Entry) -> Option<(Entry, Option<Entry>)> {
    let mut entry = entry.clone();
    let mut alias = None;
    for _ in 0..DEEPEST_NESTING {
        if let Some(in_own_unit) = entry.follow(gimli::DW_AT_signature) {
            entry = in_own_unit;
        }
        let tag = entry.tag();
        if !ALIAS_TAGS.contains(&tag) {
            return Some((entry, alias));
        }
        let next = entry.type_entry()?;
        if tag == gimli::DW_TAG_typedef {
            alias = Some(entry);
        }
        entry = next;
    }
    None
}

/// `named` is the type itself, or its alias if it has no name.
fn name_of(entry: &Entry, named: &Entry, depth: usize) -> String {
    let inner_name = || match entry.type_entry().as_ref().and_then(without_aliases) {
        Some((inner, alias)) if depth < DEEPEST_NESTING => {
            let named = alias.filter(|_| inner.name().is_none());
            name_of(&inner, named.as_ref().unwrap_or(&inner), depth + 1)
        }
        _ => "void".to_owned(),
    };
    match entry.tag() {
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type if entry.name().is_none() => {
            format!("{} *", inner_name())
        }
        gimli::DW_TAG_array_type if !entry.has(gimli::DW_AT_GNU_vector) => {
            format!("{}[]", inner_name())
        }
        _ => {
            let own = named.name().unwrap_or_else(|| ANONYMOUS.to_owned());
            let mut parts = named.enclosing_names();
            if !is_library(named) {
                parts.clear();
            }
            parts.push(own);
            parts.join("::")
        }
    }
}

fn is_library(entry: &Entry) -> bool {
    match entry.enclosing_names().first() {
        Some(outermost) => LIBRARY_NAMESPACES.contains(&outermost.as_str()),
        None => entry.name().is_some_and(|name| {
            let mut starts = BUILT_IN_STARTS.iter();
            starts.any(|start| name.starts_with(start))
        }),
    }
}

/// Returns the number of elements in all of an array's dimensions, if that is a constant.
fn element_count(array: &Entry) -> Option<u64> {
    let mut count: u64 = 1;
    for dimension in array.children() {
        count = count.checked_mul(dimension_length(&dimension)?)?;
    }
    Some(count)
}

fn dimension_length(dimension: &Entry) -> Option<u64> {
    if dimension.has(gimli::DW_AT_count) {
        return dimension.number(gimli::DW_AT_count);
    }
    let bound = |name| match dimension.attribute(name)? {
        AttributeValue::Sdata(bound) => Some(bound),
        other => other.udata_value().map(|bound| bound as i64),
    };
    let lower = if dimension.has(gimli::DW_AT_lower_bound) {
        bound(gimli::DW_AT_lower_bound)?
    } else {
        i64::from(dimension.is_fortran())
    };
    let last = bound(gimli::DW_AT_upper_bound)?.checked_sub(lower)?;
    u64::try_from(last.checked_add(1)?).ok()
}

/// `type_of` gives the type of a member.
fn record(entry: &Entry, size: u64, type_of: impl Fn(&Entry) -> Option<Rc<Type>>) -> TypeKind {
    let mut members = Vec::new();
    let mut parameters = Vec::new();
    for child in entry.children() {
        match child.tag() {
            gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                members.extend(type_of(&child).and_then(|of_type| member(&child, of_type)));
            }
            gimli::DW_TAG_template_type_parameter => parameters.extend(child.type_entry()),
            gimli::DW_TAG_variant_part => return sole_variant(&child, &type_of),
            _ => {}
        }
    }
    if size == 0 {
        return TypeKind::Opaque;
    }
    members.sort_by_key(|member| member.offset);

    // Before C99, an array of one element was the way to let a record run on.
    if let [_, .., last] = &mut members[..]
        && matches!(&last.of_type.kind, TypeKind::Array(element) if element.size == last.size)
    {
        last.size = 0;
    }
    let last = members.pop();
    members.retain(|member| member.size > 0);
    let is_array = |member: &RecordMember| matches!(member.of_type.kind, TypeKind::Array(_));
    members.extend(last.filter(|last| last.size > 0 || is_array(last)));
    TypeKind::Record(Record {
        members,
        parameters,
    })
}

/// A Rust enum of which only one variant has data, such as an `Option`, is laid out as that one.
fn sole_variant(variants: &Entry, type_of: impl Fn(&Entry) -> Option<Rc<Type>>) -> TypeKind {
    let mut members = Vec::new();
    for variant in variants.children().iter().flat_map(Entry::children) {
        members.extend(type_of(&variant).and_then(|of_type| member(&variant, of_type)));
    }
    if members.len() != 1 {
        return TypeKind::Opaque;
    }
    members[0].name.clear();
    TypeKind::Record(Record {
        members,
        parameters: Vec::new(),
    })
}

/// Returns `None` for a member that takes no room in the record, or whose place varies.
fn member(entry: &Entry, of_type: Rc<Type>) -> Option<RecordMember> {
    let is_empty = matches!(&of_type.kind, TypeKind::Record(record) if record.members.is_empty());
    if is_empty || entry.has(gimli::DW_AT_declaration) {
        return None;
    }

    let mut size = of_type.size;
    let offset = if let Some(first_bit) = entry.number(gimli::DW_AT_data_bit_offset) {
        let bits = entry.number(gimli::DW_AT_bit_size)?;
        size = (first_bit % 8).saturating_add(bits).div_ceil(8);
        first_bit / 8
    } else if entry.has(gimli::DW_AT_data_member_location) {
        entry.number(gimli::DW_AT_data_member_location)?
    } else {
        0
    };

    let name = match entry.name() {
        Some(name) if name.starts_with("_vptr") => "(vtable pointer)".to_owned(),
        // Rust numbers the members of a tuple from `__0`.
        Some(name) => match name.strip_prefix("__") {
            Some(number) if number.parse::<u32>().is_ok() => number.to_owned(),
            _ => name,
        },
        None => names_in_union(entry).join("|"),
    };
    Some(RecordMember {
        name,
        offset,
        size,
        of_type,
    })
}

/// A member that is an anonymous union goes by the names of its own members.
fn names_in_union(member: &Entry) -> Vec<String> {
    match member.type_entry() {
        Some(union) if union.tag() == gimli::DW_TAG_union_type => {
            let mut members = union.children();
            members.retain(|child| child.tag() == gimli::DW_TAG_member);
            members.iter().filter_map(Entry::name).collect()
        }
        _ => Vec::new(),
    }
}
