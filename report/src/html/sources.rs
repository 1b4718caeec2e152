//! Gathers the lines of source around those that the page refers to.
//!
//! A recording saves the text of each line that it names. The lines around them are read now, from
//! the file, and only if that still has all the saved ones.

use super::code::{CodeTable, shortened};
use memprof_profile::{Frame, FrameId, Profile, read_unchanged_source};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;

/// This many lines are shown on each side of one that the page refers to.
const LINES_AROUND: u32 = 15;
/// The lines around take at most this many bytes of the page.
pub const MOST_BYTES: usize = 1_000_000;
/// A line takes about this many bytes of JSON, besides its text.
const BYTES_OF_A_LINE: usize = 8;

/// How much of the program's source goes into a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceText {
    /// It has the lines that the recording saved, and those around them in the files.
    FromFiles,
    /// It has only the saved lines, and no file is opened.
    Saved,
    /// It has none.
    None,
}

/// What the page has of one source file.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SourceFile {
    path: String,
    /// How many lines the file has, if it was read and has not changed.
    line_count: Option<usize>,
    /// The numbers of the lines that the page has, in order.
    numbers: Vec<u32>,
    /// The text of each of those.
    texts: Vec<String>,
}

/// Returns each file of `code`, in order.
pub fn gather(profile: &Profile, code: &CodeTable, wanted: SourceText) -> Vec<SourceFile> {
    let saved = saved_lines(profile);
    let mut drafts: FxHashMap<&str, FileDraft> = FxHashMap::default();

    // The frames of findings were asked for first, and so are the first to get room.
    let mut frames: Vec<&Frame> = code
        .frames
        .iter()
        .map(|&id| profile.stacks.frame(id))
        .collect();
    frames.sort_by_cached_key(|frame| !frame.is_the_users());
    let mut bytes = 0;
    for frame in frames {
        let source = &frame.source;
        let Some((path, number)) = source.file.as_deref().zip(source.line) else {
            continue;
        };
        let draft = drafts.entry(path).or_default();
        if wanted == SourceText::FromFiles
            && bytes < MOST_BYTES
            && let Some(saved) = saved.get(path)
        {
            draft
                .whole
                .get_or_insert_with(|| read_unchanged_source(path, saved));
            bytes += draft.add_lines_around(number);
        }
        if let Some(text) = source.text.as_ref().filter(|_| wanted != SourceText::None) {
            draft.lines.entry(number).or_insert_with(|| text.clone());
        }
    }

    let finish = |&path: &&str| drafts.remove(path).unwrap_or_default().finish(path);
    code.paths.iter().map(finish).collect()
}

/// Returns the text that the recording saved of each line, by file.
fn saved_lines(profile: &Profile) -> FxHashMap<&str, BTreeMap<u32, &str>> {
    let mut saved: FxHashMap<&str, BTreeMap<u32, &str>> = FxHashMap::default();
    for id in 0..profile.stacks.frame_count() {
        let source = &profile.stacks.frame(id as FrameId).source;
        if let (Some(path), Some(line), Some(text)) = (&source.file, source.line, &source.text) {
            saved.entry(path).or_default().insert(line, text);
        }
    }
    saved
}

#[derive(Default)]
struct FileDraft {
    /// This is filled once the file has been tried, and has its lines if it could be used.
    whole: Option<Option<Vec<String>>>,
    lines: BTreeMap<u32, String>,
}

impl FileDraft {
    /// Returns how many bytes that adds.
    fn add_lines_around(&mut self, centre: u32) -> usize {
        let Some(Some(whole)) = &self.whole else {
            return 0;
        };
        let first = centre.saturating_sub(LINES_AROUND).max(1);
        let mut bytes = 0;
        for number in first..=centre.saturating_add(LINES_AROUND) {
            if let Some(text) = whole.get(number as usize - 1) {
                self.lines.entry(number).or_insert_with(|| {
                    let text = shortened(text.trim_end());
                    bytes += text.len() + BYTES_OF_A_LINE;
                    text
                });
            }
        }
        bytes
    }

    fn finish(self, path: &str) -> SourceFile {
        SourceFile {
            path: shortened(path),
            line_count: self.whole.flatten().map(|lines| lines.len()),
            numbers: self.lines.keys().copied().collect(),
            texts: self.lines.into_values().collect(),
        }
    }
}
