//! What the source code calls an object, and how its name is told from others'.

use super::index::ObjectIndex;
use super::object::{Object, ObjectKind};
use super::profile::Profile;
use super::types::Elements;
use memprof_symbols::{FrameId, StackTable};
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

    /// The object is the only one that the caller at this position beyond its site leads to.
    pub fn caller(position: u8) -> NameSuffix {
        NameSuffix(position + 1)
    }
}

impl Object {
    /// Returns the frames of its stack beyond its site, the nearest first.
    pub(crate) fn callers(&self, stacks: &StackTable) -> impl Iterator<Item = FrameId> + Clone {
        let frames = stacks.frame_ids(self.stack);
        frames.skip_while(|&frame| Some(frame) != self.site).skip(1)
    }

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
                if let Some(caller) = object.callers(&self.stacks).nth(usize::from(number - 1)) {
                    text += " via ";
                    text += &self.stacks.frame(caller).label();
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
