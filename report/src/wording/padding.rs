//! Words the layout that would end some false sharing.

use crate::units;
use memprof_analysis::diagnosis::{LINE_BYTES, LayoutChange, Padding};
use memprof_profile::{ObjectKind, Profile};

/// Says how to lay the data out so that the threads no longer share a line.
pub fn text(profile: &Profile, padding: Option<&Padding>) -> String {
    const IN_GENERAL: &str = "Give each thread's data a line of its own: align it to 64 bytes \
                              (alignas(64)), or work on a local copy.";
    let Some(padding) = padding else {
        return IN_GENERAL.to_owned();
    };
    let file = padding
        .code
        .and_then(|frame| profile.stacks.frame(frame).file_name());
    let is_rust = file.is_some_and(|file| file.ends_with(".rs"));
    let align = if is_rust {
        "#[repr(align(64))]"
    } else {
        "alignas(64)"
    };

    let object = &profile.objects[padding.object];
    let element = profile.type_of(padding.object);
    let type_name = element.map_or("its type", |element| &element.name);
    // Rust's allocations follow a type's alignment, and C's malloc does not.
    let allocate = if object.kind == ObjectKind::Heap && !is_rust {
        " Allocate with that alignment too (aligned_alloc, or C++17's new)."
    } else {
        ""
    };
    match &padding.change {
        LayoutChange::Unknown => IN_GENERAL.to_owned(),
        LayoutChange::Objects(other) => format!(
            "Keep {} and {} on different lines: align each to 64 bytes ({align}).{allocate}",
            profile.short_name_of(padding.object),
            profile.short_name_of(*other)
        ),
        LayoutChange::Blocks => format!(
            "Small blocks of different threads lie side by side. Align {type_name} to 64 bytes \
             ({align}), so that each has a line of its own.{allocate}"
        ),
        LayoutChange::Elements { misalignment } => {
            match element.map_or(0, |element| element.size) {
                size if size % LINE_BYTES == 0 => format!(
                    "Each {type_name} has {size} bytes and would fill whole lines, but the array \
                 starts {misalignment} bytes into one. Align it to 64 bytes ({align}).{allocate} \
                 Or have each thread work on a local copy."
                ),
                size => format!(
                    "Each {type_name} has {size} bytes, so neighbours share a line. Give each thread \
                 {} bytes, in a struct with {align}.{allocate} Or have each thread work on a local \
                 copy.",
                    size.next_multiple_of(LINE_BYTES)
                ),
            }
        }
        LayoutChange::Entries(field) => format!(
            "In {type_name}, threads use neighbouring entries of {field}. Make each entry a struct \
             with {align}, or have each thread work on a local copy.{allocate}"
        ),
        LayoutChange::Fields(groups) => {
            let groups: Vec<String> = groups
                .iter()
                .map(|group| format!("{{{}}}", group.join(", ")))
                .collect();
            let how = if is_rust {
                "wrap each in a struct with"
            } else {
                "start each with"
            };
            format!(
                "In {type_name}, give each of these groups of fields a line of its own: {}. To do \
                 so, {how} {align}.{allocate}",
                units::listed(&groups, groups.len())
            )
        }
    }
}
