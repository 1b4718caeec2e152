//! The text of source lines, where the file is at hand and has not been edited since the build.

use crate::files::open_regular;
use memprof_trace::symbols::SourceFrame;
use rustc_hash::FxHashMap;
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
        let file = open_regular(Path::new(path))?;
        SourceFile::read(file)
            .inspect_err(|error| log::debug!("cannot read {path:?}: {error}"))
            .ok()
    }

    fn read(file: std::fs::File) -> io::Result<SourceFile> {
        let modified = file.metadata()?.modified()?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let lines = String::from_utf8_lossy(&bytes)
            .lines()
            .map(|line| line.trim().chars().take(MAX_LINE_CHARACTERS).collect())
            .collect();
        Ok(SourceFile { modified, lines })
    }
}
