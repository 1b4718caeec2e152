//! What the source code calls an object, and how its name is told from others'.

use super::index::ObjectIndex;
use super::object::{Object, ObjectKind};
use super::profile::Profile;
use super::types::Elements;
use memprof_trace::types::{DataType, Holding};
use std::sync::Arc;

/// What debug information says of an object.
#[derive(Clone, Default)]
pub struct Declared {
    /// The variable or member that is it, or that holds its blocks, such as `World::bodies`.
    pub variable: Option<Arc<str>>,
    /// What is in its blocks.
    pub elements: Option<Elements>,
    /// What the allocating code does with its blocks, from which those two are worked out.
    pub(crate) holding: Option<Arc<Holding>>,
    /// How many of the frames that `holding` counts are missing from the start of its stack.
    pub(crate) frames_dropped: u32,
}

/// What is added to an object's name, because another object has the same.
#[derive(Clone, Copy, Default)]
pub(crate) struct Distinction {
    pub has_variable: bool,
    pub suffix: NameSuffix,
}

/// What follows an object's name. It is one byte, since there may be a million objects.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct NameSuffix(u8);

impl NameSuffix {
    pub const NONE: NameSuffix = NameSuffix(0);
    pub const ID: NameSuffix = NameSuffix(u8::MAX);

    /// The frame at this position of the object's stack is on no namesake's.
    pub fn frame(position: usize) -> NameSuffix {
        u8::try_from(position + 1).map_or(NameSuffix::ID, NameSuffix)
    }
}

impl Object {
    /// Returns the variable or member that is it, or that holds its blocks.
    pub fn variable(&self) -> Option<&str> {
        self.declared.as_ref()?.variable.as_deref()
    }

    /// Returns what is in its blocks, if that is known.
    pub fn elements(&self) -> Option<Elements> {
        self.declared.as_ref()?.elements
    }
}

impl Profile {
    /// Returns an object's name, which no other has. Scripts match on it, so it has the variable
    /// only where it needs that.
    pub fn name_of(&self, index: ObjectIndex) -> String {
        let object = &self.objects[index];
        self.spelt_out(object, object.distinction.has_variable)
    }

    /// Returns what an object is called beside its call stack, which shows its callers already.
    pub fn name_in_stack(&self, index: ObjectIndex) -> String {
        let object = &self.objects[index];
        with_variable(object, object.distinction.has_variable)
    }

    /// Returns what an object is called in sentences and tables: its name, after its variable.
    pub fn title_of(&self, index: ObjectIndex) -> String {
        self.spelt_out(&self.objects[index], true)
    }

    /// Returns an object's variable, or else its name.
    pub fn short_name_of(&self, index: ObjectIndex) -> String {
        match self.objects[index].variable() {
            Some(variable) => variable.to_owned(),
            None => self.name_of(index),
        }
    }

    /// Returns the type of an object's elements, if that is known.
    pub fn type_of(&self, index: ObjectIndex) -> Option<&DataType> {
        self.types.get(self.objects[index].elements()?.type_id)
    }

    fn spelt_out(&self, object: &Object, has_variable: bool) -> String {
        let mut text = with_variable(object, has_variable);
        match object.distinction.suffix {
            NameSuffix::NONE => {}
            NameSuffix::ID => {
                text += " #";
                text += &object.id_text();
            }
            NameSuffix(number) => {
                let mut frames = self.stacks.frames(object.stack);
                if let Some(frame) = frames.nth(usize::from(number - 1)) {
                    text += " via ";
                    text += &frame.label();
                }
            }
        }
        text
    }
}

fn with_variable(object: &Object, is_wanted: bool) -> String {
    let name = &*object.name;
    let is_variable_itself = matches!(object.kind, ObjectKind::Static | ObjectKind::Stack);
    match object.variable().filter(|_| is_wanted) {
        None => name.to_owned(),
        Some(variable) if is_variable_itself && name.contains(variable) => name.to_owned(),
        Some(variable) if is_variable_itself || object.kind == ObjectKind::Pool => {
            format!("{variable} in {name}")
        }
        Some(variable) => format!("{variable} from {name}"),
    }
}
