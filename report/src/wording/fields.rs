//! Words an object's type, and its samples by field.

use crate::report::Report;
use crate::section::Section;
use crate::units::{self, count, percent};
use memprof_analysis::counting::share;
use memprof_analysis::fields::ObjectFields;
use memprof_profile::{ObjectIndex, Profile};

/// A type with more fields than this is shown without those that have no sample.
const FIELDS_SHOWN: usize = 40;

/// Says what an object's blocks hold, such as `an array of Body, of 56 B each`.
pub fn contents(profile: &Profile, index: ObjectIndex) -> Option<String> {
    let object = &profile.objects[index];
    let element = profile.type_of(index)?;
    let name = &element.name;
    let mean_block = object.allocated.map(|allocated| allocated.mean_bytes());
    let has_room_for_more = mean_block.is_none_or(|bytes| bytes > element.size);
    let size = units::bytes(element.size);
    Some(match object.elements()?.repeat && has_room_for_more {
        _ if element.size == 0 => name.clone(),
        true => format!("an array of {name}, of {size} each"),
        false => format!("{name}, of {size}"),
    })
}

/// Returns the table of an object's fields, if it has any and was sampled.
pub fn section(report: &Report, index: ObjectIndex) -> Option<Section> {
    let mut found = ObjectFields::of(report.profile, index, report.analysis.samples_of(index))?;
    let all = report.tally(index).samples;
    let field_count = found.fields.len();
    if field_count > FIELDS_SHOWN {
        found.fields.retain(|used| used.samples > 0);
    }

    let mut section = Section::new("Fields");
    let rows = found.fields.iter().map(|used| {
        let size = match used.field.size {
            0 => "the rest".to_owned(),
            bytes => bytes.to_string(),
        };
        [
            used.field.offset.to_string(),
            size,
            count(used.samples),
            percent(share(used.samples, all)),
            count(used.writes),
            used.field.name.clone(),
        ]
    });
    let headings = ["offset", "bytes", "samples", "share", "writes", "field"];
    section.long_table(found.fields.len(), headings, rows);
    if let unlisted @ 1.. = field_count - found.fields.len() {
        section.text(format!("The other {unlisted} have no sample."));
    }
    if found.elsewhere > 0 {
        section.text(format!(
            "{} of the samples fell on no known field.",
            percent(share(found.elsewhere, all))
        ));
    }
    Some(section)
}
