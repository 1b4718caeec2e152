//! Works out the change of layout that would part the threads of a falsely shared line.

use super::cache_lines::{ContendedLine, LinePart};
use crate::counting::Frequencies;
use crate::traffic::LINE_BYTES;
use memprof_profile::{Field, FrameId, ObjectIndex, Profile};
use memprof_trace::ThreadId;
use std::collections::BTreeMap;

/// A layout that ends some false sharing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Padding {
    /// The object that the line's busiest writer writes.
    pub object: ObjectIndex,
    /// The code with which it does so, which shows the language.
    pub code: Option<FrameId>,
    /// What is to change.
    pub change: LayoutChange,
}

/// What to keep apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LayoutChange {
    /// Nothing is known of what the bytes are.
    Unknown,
    /// The object has to be kept off the line of this other one.
    Objects(ObjectIndex),
    /// The object's blocks have to be kept off each other's lines.
    Blocks,
    /// Each element of the object needs lines of its own.
    Elements {
        /// How far into a line the first element starts.
        misalignment: u64,
    },
    /// Each entry of the array that is this field needs a line of its own.
    Entries(String),
    /// Each of these groups of one element's fields needs a line of its own.
    Fields(Vec<Vec<String>>),
}

/// How two parts of a line are related.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kinship {
    Unknown,
    OtherObject(ObjectIndex),
    OtherBlock,
    OtherElement,
    SameField,
    OtherField,
}

/// Returns the change that keeps the other threads from the line's most written part.
pub fn padding_for(profile: &Profile, line: &ContendedLine) -> Option<Padding> {
    let written = line.parts.iter().max_by_key(|part| part.total().writes)?;
    let writer = main_writer(written)?;

    let mut kinships = Frequencies::default();
    for part in line
        .parts
        .iter()
        .filter(|part| part.offset != written.offset)
    {
        let by_others = part.total().all() - part.by(writer).all();
        if by_others > 0 && main_writer(part) != Some(writer) {
            kinships.add(kinship(written, part), by_others);
        }
    }

    let field_name = || Some(written.place.as_ref()?.field.as_ref()?.name.clone());
    let change = match kinships.most_frequent().unwrap_or(Kinship::Unknown) {
        Kinship::Unknown => LayoutChange::Unknown,
        Kinship::OtherObject(other) => LayoutChange::Objects(other),
        Kinship::OtherBlock => LayoutChange::Blocks,
        Kinship::OtherElement => {
            let block = profile.instances[written.block as usize].start;
            let start = profile.objects[written.object].elements()?.start?;
            let misalignment = block.0.wrapping_add(start) % LINE_BYTES;
            LayoutChange::Elements { misalignment }
        }
        Kinship::SameField => LayoutChange::Entries(field_name()?),
        Kinship::OtherField => LayoutChange::Fields(groups_of_fields(line, written)),
    };
    Some(Padding {
        object: written.object,
        code: written.source_lines().most_frequent(),
        change,
    })
}

fn main_writer(part: &LinePart) -> Option<ThreadId> {
    part.threads(|counts| counts.writes).most_frequent()
}

fn kinship(one: &LinePart, other: &LinePart) -> Kinship {
    if one.object != other.object {
        return Kinship::OtherObject(other.object);
    }
    if one.block != other.block {
        return Kinship::OtherBlock;
    }
    let Some((one, other)) = one.place.as_ref().zip(other.place.as_ref()) else {
        return Kinship::Unknown;
    };
    match (&one.field, &other.field) {
        _ if one.element != other.element => Kinship::OtherElement,
        (Some(one), Some(other)) if one == other && one.has_entries => Kinship::SameField,
        (Some(one), Some(other)) if one == other => Kinship::Unknown,
        (Some(_), Some(_)) => Kinship::OtherField,
        _ => Kinship::Unknown,
    }
}

/// Groups the fields of `written`'s element by the thread that writes them. Those that were only
/// read are the last group.
fn groups_of_fields(line: &ContendedLine, written: &LinePart) -> Vec<Vec<String>> {
    let mut writers: BTreeMap<&Field, Frequencies<ThreadId>> = BTreeMap::new();
    for part in &line.parts {
        let element_of = |part: &LinePart| Some((part.block, part.place.as_ref()?.element));
        let is_in_element = element_of(part) == element_of(written);
        if let Some(field) = part.place.as_ref().and_then(|place| place.field.as_ref())
            && is_in_element
        {
            let threads = writers.entry(field).or_default();
            for (thread, writes) in part.threads(|counts| counts.writes).by_value() {
                threads.add(thread, writes);
            }
        }
    }

    let mut by_writer: BTreeMap<Option<ThreadId>, Vec<String>> = BTreeMap::new();
    for (field, threads) in writers {
        let group = by_writer.entry(threads.most_frequent()).or_default();
        group.push(field.name.clone());
    }
    let only_read = by_writer.remove(&None);
    by_writer.into_values().chain(only_read).collect()
}
