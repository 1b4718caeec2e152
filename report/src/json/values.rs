//! Writes the small values that recur throughout the JSON.

use memprof_profile::{FrameId, Places, Profile};
use serde_json::{Value, json};

/// Returns a list of frames, each with its function and line.
pub fn frames(profile: &Profile, ids: impl IntoIterator<Item = FrameId>) -> Value {
    ids.into_iter().map(|id| frame(profile, id)).collect()
}

fn frame(profile: &Profile, id: FrameId) -> Value {
    let frame = profile.stacks.frame(id);
    let function = match frame.full_function() {
        Some(with_template_arguments) => with_template_arguments.into_owned(),
        None => frame.function(),
    };
    json!({
        "function": function,
        "file": frame.source.file,
        "line": frame.source.line,
        "module": frame.module,
        "text": frame.source.text,
        "language": frame.is_python().then_some("python"),
    })
}

/// Returns a JSON object with five more fields, which count samples by where their memory was.
pub fn with_places(mut object: Value, mut places: Places) -> Value {
    // The five add up to all the samples, so stores that are counted apart must be in one of them.
    places.unknown += places.stores;
    for (name, count) in Places::NAMES.into_iter().zip(places.counts()) {
        object[name] = count.into();
    }
    object
}
