//! The text of source lines, where the file is at hand and has not been edited since the build.

use crate::files::open_regular;
use memprof_trace::symbols::SourceFrame;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARACTERS: usize = 160;
const KEPT_FILES: usize = 256;

/// A cache of source files, by path.
#[derive(Default)]
pub struct SourceText {
    /// A file that could not be read is `None`, so that it is not tried again.
    files: FxHashMap<String, Option<SourceFile>>,
}

struct SourceFile {
    modified: SystemTime,
    /// Each is trimmed, and cut to a length that a report can show.
    lines: Vec<String>,
}

impl SourceText {
    /// Gives a frame the text of its line, unless the file is newer than `built`.
    pub fn add_to(&mut self, frame: &mut SourceFrame, built: SystemTime) {
        if let Some(file) = &frame.file
            && let Some(line) = frame.line
        {
            frame.text = self.line(file, line, built);
        }
    }

    fn line(&mut self, path: &str, number: u32, built: SystemTime) -> Option<String> {
        // A relative path could name any file, and the system's headers are of no interest.
        if !path.starts_with('/') || path.starts_with("/usr/include/") {
            return None;
        }
        if self.files.len() > KEPT_FILES {
            self.files.clear();
        }
        let entry = self.files.entry(path.to_owned());
        let file = entry.or_insert_with(|| SourceFile::open(path)).as_ref()?;
        if file.modified > built {
            return None;
        }
        file.lines.get(number.checked_sub(1)? as usize).cloned()
    }
}

impl SourceFile {
    fn open(path: &str) -> Option<SourceFile> {
        let (modified, text) = read(path)?;
        let lines = text.lines().map(saved_form).collect();
        Some(SourceFile { modified, lines })
    }
}

/// Returns the lines of a source file, if it still has every line that a recording saved of it.
/// `saved` has the number and the text of each. With none, nothing shows that it is the same file.
pub fn read_unchanged_source(path: &str, saved: &BTreeMap<u32, &str>) -> Option<Vec<String>> {
    if saved.values().all(|text| text.is_empty()) {
        return None;
    }
    let (_, text) = read(path)?;
    let lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let is_unchanged = |(&number, &saved_text): (&u32, &&str)| {
        let line = number.checked_sub(1).and_then(|at| lines.get(at as usize));
        line.is_some_and(|line| saved_form(line) == saved_text)
    };
    saved.iter().all(is_unchanged).then_some(lines)
}

fn saved_form(line: &str) -> String {
    line.trim().chars().take(MAX_LINE_CHARACTERS).collect()
}

/// Returns when a file was last changed, and its text.
fn read(path: &str) -> Option<(SystemTime, String)> {
    let file = open_regular(Path::new(path))?;
    read_opened(file)
        .inspect_err(|error| log::debug!("cannot read {path:?}: {error}"))
        .ok()
}

fn read_opened(file: File) -> io::Result<(SystemTime, String)> {
    let modified = file.metadata()?.modified()?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok((modified, String::from_utf8_lossy(&bytes).into_owned()))
}
