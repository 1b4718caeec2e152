//! Keeps the page small: each line of source is stored once and referred to by number, and long
//! texts are cut short.

use memprof_profile::{FrameId, Profile};
use serde_json::{Value, json};
use std::collections::HashMap;

/// A name on the page has at most this many characters, and then an ellipsis.
const LONGEST_TEXT: usize = 200;

/// Returns the text, cut short if it is very long.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The lines of source that the page refers to, numbered in order of first use.
#[derive(Default)]
pub struct SourceLines {
    frames: Vec<FrameId>,
    numbers: HashMap<FrameId, usize>,
}

impl SourceLines {
    /// Returns the number of a frame's line, which is added if it is new.
    pub fn number(&mut self, frame: FrameId) -> usize {
        if let Some(&number) = self.numbers.get(&frame) {
            return number;
        }
        let number = self.frames.len();
        self.frames.push(frame);
        self.numbers.insert(frame, number);
        number
    }

    /// Returns the numbers of the lines of the first `most` frames.
    pub fn numbers(
        &mut self,
        frames: impl IntoIterator<Item = FrameId>,
        most: usize,
    ) -> Vec<usize> {
        frames
            .into_iter()
            .take(most)
            .map(|frame| self.number(frame))
            .collect()
    }

    /// Lists each line as its label and its text, in order of number.
    pub fn to_json(&self, profile: &Profile) -> Value {
        let mut lines = Vec::new();
        for &id in &self.frames {
            let frame = profile.stacks.frame(id);
            lines.push(json!([shortened(&frame.label()), frame.source.text]));
        }
        lines.into()
    }
}
