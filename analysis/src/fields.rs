//! Says which field of which element a sample fell on, and sums an object's samples by field.

use crate::counting::{Frequencies, saturating_sum};
use memprof_profile::{Field, FieldList, FrameId, ObjectIndex, Profile, Sample};
use memprof_trace::types::TypeId;
use std::collections::HashMap;

/// Where in its object's elements a sample fell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ElementPlace {
    /// The element's number in its block, counted from 0.
    pub element: u64,
    /// The field, unless the element has none, or the sample fell on padding.
    pub field: Option<Field>,
}

impl ElementPlace {
    /// Tells whether its bytes are one thing, such as a mutex, which no layout could divide.
    pub fn is_one_thing(&self) -> bool {
        self.field.as_ref().is_none_or(|field| !field.has_entries)
    }
}

/// Finds the fields of samples, and lists each type's only once.
pub(crate) struct FieldFinder<'a> {
    profile: &'a Profile,
    lists: HashMap<TypeId, FieldList>,
}

impl<'a> FieldFinder<'a> {
    pub fn new(profile: &'a Profile) -> FieldFinder<'a> {
        FieldFinder {
            profile,
            lists: HashMap::new(),
        }
    }

    pub fn place_of(&mut self, sample: &Sample) -> Option<ElementPlace> {
        let profile = self.profile;
        let type_id = profile.objects[profile.object_of(sample)]
            .elements()?
            .type_id;
        let (element, offset) = locate(profile, sample)?;
        let entry = self.lists.entry(type_id);
        let list = entry.or_insert_with(|| profile.types.fields(type_id));
        let field = list.position_at(offset).map(|at| list.fields[at].clone());
        Some(ElementPlace { element, field })
    }
}

/// Returns the number of the element that a sample fell on, and its offset there.
pub(crate) fn locate(profile: &Profile, sample: &Sample) -> Option<(u64, u64)> {
    let elements = profile.objects[profile.object_of(sample)].elements()?;
    // The address of a gather or scatter is only the array's base.
    let offset = sample.is_exact.then(|| profile.offset_of(sample))?;
    profile.types.locate(elements, offset)
}

/// The samples of one field, summed over all elements.
pub struct FieldUse {
    /// The field in question.
    pub field: Field,
    /// How many fell on it. An access that spans several fields counts for the first.
    pub samples: u64,
    /// How many of those were writes.
    pub writes: u64,
    /// The same samples, by the line of the user's code that made each.
    pub lines: Frequencies<FrameId>,
}

/// The samples of an object whose elements are records, by field.
pub struct ObjectFields {
    /// Every field, in order of their offsets.
    pub fields: Vec<FieldUse>,
    /// How many samples fell on no known field.
    pub elsewhere: u64,
}

impl ObjectFields {
    /// Sums an object's kept samples. Returns `None` if it has none, or no known fields.
    pub fn of(profile: &Profile, object: ObjectIndex, samples: &[&Sample]) -> Option<ObjectFields> {
        let elements = profile.objects[object].elements()?;
        if samples.is_empty() || elements.start.is_none() {
            return None;
        }
        let list = profile.types.fields(elements.type_id);
        let unused = |field: &Field| FieldUse {
            field: field.clone(),
            samples: 0,
            writes: 0,
            lines: Frequencies::default(),
        };
        let mut fields: Vec<FieldUse> = list.fields.iter().map(unused).collect();

        let mut elsewhere = 0;
        for sample in samples {
            let add = |count: &mut u64| *count = saturating_sum([*count, sample.weight]);
            match locate(profile, sample).and_then(|(_, offset)| list.position_at(offset)) {
                Some(position) => {
                    add(&mut fields[position].samples);
                    if let Some(line) = profile.stacks.user_frame(sample.stack) {
                        fields[position].lines.add(line, sample.weight);
                    }
                    if sample.write {
                        add(&mut fields[position].writes);
                    }
                }
                None => add(&mut elsewhere),
            }
        }
        (!fields.is_empty()).then_some(ObjectFields { fields, elsewhere })
    }
}
