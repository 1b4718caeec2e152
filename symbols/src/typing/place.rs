//! A place in memory in the source code's terms, and the way from there to a pointer inside it.

use super::pointers::informativeness;
use super::source::ModuleSource;
use crate::dwarf::{ANONYMOUS, Entry, Record, Type, TypeKind};
use crate::frame::short_function;
use memprof_trace::types::{PathStep, VariablePath};
use std::rc::Rc;

/// A Rust vector has a pointer to bytes. The type of its elements is this record's parameter.
const RUST_VECTOR: &str = "alloc::raw_vec::RawVec<";

/// A place in a variable, or in what a pointer points to.
#[derive(Clone)]
pub struct Place {
    /// The way to the variable, or to the pointer.
    pub path: VariablePath,
    /// The position among the function's variables of the one at which the path starts.
    pub root: Option<usize>,
    /// The type of what is there.
    pub of_type: Rc<Type>,
    /// The place's distance from the start of that.
    pub offset: i64,
    /// An unknown distance is added to the offset.
    pub is_indexed: bool,
    /// It is what a pointer points to, and so may be one element among many.
    pub is_pointee: bool,
}

/// A pointer in a variable or a member.
#[derive(Clone)]
pub struct Pointer {
    pub path: VariablePath,
    /// See [`Place::root`].
    pub root: Option<usize>,
    /// What it points to, unless that is `void`.
    pub pointee: Option<Rc<Type>>,
    /// It is declared to point to many of those.
    pub is_array: bool,
}

/// Returns the path to a variable itself. Those that compilers make up get no name.
pub fn path_to(variable: &Entry, is_static: bool) -> VariablePath {
    let is_own = |name: &String| !matches!(name.as_str(), "this" | "self") && !name.contains('.');
    let is_artificial = variable
        .with_originals()
        .any(|entry| entry.has(gimli::DW_AT_artificial));
    let name = variable
        .name()
        .filter(|name| is_own(name) && !is_artificial);
    VariablePath {
        variable: name.unwrap_or_default(),
        is_static,
        steps: Vec::new(),
    }
}

impl Place {
    /// Returns the start of a variable.
    pub fn of_variable(path: VariablePath, root: Option<usize>, of_type: Rc<Type>) -> Place {
        Place {
            path,
            root,
            of_type,
            offset: 0,
            is_indexed: false,
            is_pointee: false,
        }
    }

    /// Moves it by a constant.
    pub fn plus(mut self, amount: i64) -> Place {
        self.offset = self.offset.wrapping_add(amount);
        self
    }

    /// Returns the type of the element that it is in, and its offset there.
    pub fn in_element(&self) -> Option<(&Rc<Type>, u64)> {
        let element = self.of_type.without_arrays();
        let size = i64::try_from(element.size).ok()?;
        let is_one_of_many = self.is_pointee || element.id != self.of_type.id;
        let offset = if is_one_of_many && !element.is_open_ended() {
            self.offset.checked_rem_euclid(size)?
        } else {
            self.offset
        };
        Some((element, u64::try_from(offset).ok()?))
    }

    /// Tells whether it lies within the first value of its type.
    pub fn is_in_first_element(&self) -> bool {
        u64::try_from(self.offset)
            .is_ok_and(|offset| offset < self.of_type.size || self.of_type.is_open_ended())
    }

    /// Returns the pointer that lies here, if there is one.
    pub fn pointer(&self, source: &ModuleSource) -> Option<Pointer> {
        let (element, offset) = self.in_element()?;
        let mut descent = Descent {
            source,
            path: self.path.clone(),
            owners: Vec::new(),
            vector_element: None,
            is_in_vector: false,
        };
        if element.id != self.of_type.id {
            descent.add_element();
        } else if self.is_pointee && self.is_in_first_element() && !self.is_indexed {
            descent.path.steps.push(PathStep::Pointee);
        } else if self.is_pointee {
            descent.add_element();
        }
        let (target, is_descriptor) = descent.find_pointer(element, element, offset)?;
        let declared = target.and_then(|entry| source.read_type(&entry));
        // Rust's `()` is its `void`.
        let declared = declared.filter(|pointee| pointee.name != "()");
        let pointee = descent.vector_element.take().or(declared);
        if let Some(pointee) = &pointee {
            descent.mark_generic_owners(pointee);
        }
        Some(Pointer {
            path: descent.path,
            root: self.root,
            pointee,
            is_array: is_descriptor || descent.is_in_vector,
        })
    }
}

impl Pointer {
    /// Returns what it points to, unless that could be anything, as with `void` or bytes.
    pub fn telling_pointee(&self) -> Option<&Type> {
        let pointee = self.pointee.as_deref()?;
        (informativeness(pointee) > 0).then_some(pointee)
    }

    /// Returns the place that it points to, unless that is `void`.
    pub fn target(self) -> Option<Place> {
        Some(Place {
            is_pointee: true,
            ..Place::of_variable(self.path, self.root, self.pointee?)
        })
    }
}

/// The way down through the members of one value.
struct Descent<'a> {
    source: &'a ModuleSource,
    path: VariablePath,
    /// Each record that has added a step, with the position of that step.
    owners: Vec<(usize, Rc<Type>)>,
    vector_element: Option<Rc<Type>>,
    is_in_vector: bool,
}

impl Descent<'_> {
    fn add_element(&mut self) {
        self.path.steps.push(PathStep::Element);
    }

    /// Returns what the pointer at `offset` points to, and whether it is a Fortran array's.
    /// `whole` is the type that `part` is a base class of, or else `part` itself.
    fn find_pointer(
        &mut self,
        whole: &Rc<Type>,
        part: &Rc<Type>,
        offset: u64,
    ) -> Option<(Option<Entry>, bool)> {
        match &part.kind {
            TypeKind::Pointer(target) if offset == 0 => Some((target.clone(), false)),
            TypeKind::Descriptor(element) if offset == 0 => Some((element.clone(), true)),
            TypeKind::Array(element) => {
                self.add_element();
                self.find_pointer(element, element, offset.checked_rem(element.size)?)
            }
            TypeKind::Record(record) => {
                self.note_vector(part, record);
                let member = record.member_at(offset)?;
                let inner = &member.of_type;
                let offset = offset - member.offset;
                if member.name.is_empty() {
                    return self.find_pointer(whole, inner, offset);
                }
                if !part.is_library {
                    self.add_member(whole, &member.name);
                }
                self.find_pointer(inner, inner, offset)
            }
            _ => None,
        }
    }

    fn note_vector(&mut self, of_type: &Type, record: &Record) {
        if of_type.name.starts_with(RUST_VECTOR) {
            let parameter = record.parameters.first();
            self.vector_element = parameter.and_then(|entry| self.source.read_type(entry));
            self.is_in_vector = true;
        }
        self.is_in_vector |= of_type.name.starts_with("std::vector<");
    }

    fn add_member(&mut self, owner: &Rc<Type>, name: &str) {
        // A compiler passes the variables that a lambda or a parallel region uses in such a record.
        let is_made_up = owner.name == ANONYMOUS || owner.name.starts_with(['.', '{']);
        if is_made_up && self.path.variable.is_empty() && !self.path.has_members() {
            self.path.variable = name.trim_start_matches("__").to_owned();
            self.path.steps.clear();
            return;
        }
        self.owners.push((self.path.steps.len(), Rc::clone(owner)));
        self.path.steps.push(PathStep::Member {
            owner: if is_made_up {
                String::new()
            } else {
                short_function(&owner.name)
            },
            name: name.to_owned(),
            is_generic: false,
        });
    }

    fn mark_generic_owners(&mut self, pointee: &Type) {
        let is_pointee = |parameter: &Entry| {
            let parameter = self.source.read_type(parameter);
            parameter.is_some_and(|parameter| parameter.name == pointee.name)
        };
        for (position, owner) in &self.owners {
            if let TypeKind::Record(record) = &owner.kind
                && let Some(PathStep::Member { is_generic, .. }) =
                    self.path.steps.get_mut(*position)
            {
                *is_generic = record.parameters.iter().any(is_pointee);
            }
        }
    }
}
