//! The text of source lines, where the file is at hand and has not been edited since the build.

use rustc_hash::FxHashMap;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARACTERS: usize = 160;
const KEPT_FILES: usize = 256;

#[derive(Default)]
pub struct SourceText(FxHashMap<String, Option<(SystemTime, Vec<String>)>>);

impl SourceText {
    pub fn line(&mut self, path: &str, line: u32, built: SystemTime) -> Option<String> {
        if !path.starts_with('/') || path.starts_with("/usr/include/") {
            return None;
        }
        if self.0.len() > KEPT_FILES {
            self.0.clear();
        }
        let (modified, lines) = self
            .0
            .entry(path.to_owned())
            .or_insert_with(|| read(path))
            .as_ref()?;
        lines
            .get(line.checked_sub(1)? as usize)
            .filter(|_| *modified <= built)
            .cloned()
    }
}

fn read(path: &str) -> Option<(SystemTime, Vec<String>)> {
    let (file, mut bytes) = (super::files::open_regular(Path::new(path))?, Vec::new());
    (&file).take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let lines = String::from_utf8_lossy(&bytes)
        .lines()
        .map(|line| line.trim().chars().take(MAX_LINE_CHARACTERS).collect())
        .collect();
    Some((file.metadata().ok()?.modified().ok()?, lines))
}
