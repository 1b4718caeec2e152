//! Gives types the form in which a recording stores them, each once.

use crate::dwarf::{EntryId, Record, Type, TypeKind};
use crate::hash::stable_hash;
use memprof_trace::types::{DataType, Member, TypeId, TypeShape};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The types that have been asked for.
#[derive(Default)]
pub struct TypeStore {
    ids: FxHashMap<EntryId, TypeId>,
    /// Each unit has its own copy of a type, and all of those have one id.
    known: FxHashSet<TypeId>,
    new: BTreeMap<TypeId, DataType>,
}

impl TypeStore {
    /// Returns the types that have been added since the last call.
    pub fn take_new(&mut self) -> BTreeMap<TypeId, DataType> {
        std::mem::take(&mut self.new)
    }

    /// Adds a type and those of its members, and returns its id.
    pub(super) fn save(&mut self, of_type: &Type) -> TypeId {
        if let Some(&id) = self.ids.get(&of_type.id) {
            return id;
        }
        let shape = match &of_type.kind {
            TypeKind::Scalar | TypeKind::Pointer(_) => TypeShape::Scalar,
            TypeKind::Raw => TypeShape::Byte,
            TypeKind::Opaque | TypeKind::Descriptor(_) => TypeShape::Opaque,
            TypeKind::Array(element) => TypeShape::Array(self.save(element)),
            TypeKind::Record(record) => TypeShape::Record(self.members(record, of_type.size)),
        };
        let id = self.add(DataType {
            name: of_type.name.clone(),
            size: of_type.size,
            shape,
            is_library: of_type.is_library,
        });
        self.ids.insert(of_type.id, id);
        id
    }

    fn add(&mut self, stored: DataType) -> TypeId {
        // Writing to a vector cannot fail.
        let bytes = minicbor::to_vec(&stored).unwrap_or_default();
        let id = TypeId(stable_hash(0, &bytes));
        if self.known.insert(id) {
            self.new.insert(id, stored);
        }
        id
    }

    fn members(&mut self, record: &Record, record_size: u64) -> Vec<Member> {
        let mut members: Vec<Member> = Vec::new();
        for (position, member) in record.members.iter().enumerate() {
            let next = record.members.get(position + 1);
            let room = next.map_or(record_size, |next| next.offset);
            let room = room.saturating_sub(member.offset);
            let size = match member.of_type.kind {
                // A derived class may use the padding at the end of its base.
                TypeKind::Record(_) if room > 0 => member.size.min(room),
                // Debug information gives no size for what describes a Fortran array.
                TypeKind::Descriptor(_) => room,
                _ => member.size,
            };
            match members.last_mut() {
                // Bit-fields share bytes, and a sample cannot tell which one was meant.
                Some(last) if member.offset - last.offset < last.size => {
                    last.name = format!("{}|{}", last.name, member.name);
                    last.size = last
                        .size
                        .max(size.saturating_add(member.offset - last.offset));
                }
                _ => members.push(Member {
                    name: member.name.clone(),
                    offset: member.offset,
                    size,
                    type_id: self.save(&member.of_type),
                }),
            }
        }
        members
    }
}
