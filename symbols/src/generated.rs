//! Names the code that a process has generated, from the `/tmp/perf-PID.map` that it writes.
//!
//! Each line of such a *map* has an address and a size in hexadecimal, and then a name. Some
//! runtimes add to it as they go and others write it as they exit, so a name may come late.

use crate::files::open_regular;
use crate::hash::stable_hash;
use memprof_trace::symbols::SourceFrame;
use memprof_trace::{Pid, ProcessId};
use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

const MAX_NAME_CHARACTERS: usize = 1024;
/// A file with a longer line than this is no map, and is read no further.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Returns the key under which the name of a process's generated code is saved.
pub fn generated_key(process: ProcessId, address: u64) -> u64 {
    stable_hash(process.0.into(), &address.to_le_bytes())
}

/// The generated code of a recording's processes.
#[derive(Default)]
pub struct GeneratedCode {
    /// A map that is older than this was left by an earlier process that had the same pid.
    pub not_before: Option<SystemTime>,
    /// No map is to be read at all.
    pub is_ignored: bool,
    pids: Vec<Pid>,
    processes: FxHashMap<ProcessId, ProcessMap>,
}

#[derive(Default)]
struct ProcessMap {
    paths: Vec<PathBuf>,
    file: Option<File>,
    bytes_read: u64,
    /// Where code has been replaced, this has the latest.
    functions: RangeMap<u64, Rc<str>>,
    seen: FxHashSet<u64>,
    unnamed: Vec<u64>,
    has_ended: bool,
}

impl GeneratedCode {
    /// Takes in the recording's next process.
    pub fn add_process(&mut self, pid: Pid) {
        self.pids.push(pid);
    }

    /// Notes an address that is to be named.
    pub fn want(&mut self, process: ProcessId, address: u64) {
        let Some(&pid) = self.pids.get(process.index()).filter(|_| !self.is_ignored) else {
            return;
        };
        let map = self.processes.entry(process).or_insert_with(|| ProcessMap {
            paths: paths_of_map(pid),
            ..ProcessMap::default()
        });
        if map.seen.insert(address) {
            map.unnamed.push(address);
        }
    }

    /// Notes that a process will write no more.
    pub fn end_process(&mut self, process: ProcessId) {
        if let Some(map) = self.processes.get_mut(&process) {
            map.has_ended = true;
        }
    }

    /// Returns the names that have come to be known since the last call, by their keys.
    pub fn resolve(&mut self) -> BTreeMap<u64, Vec<SourceFrame>> {
        let mut names = BTreeMap::new();
        for (&process, map) in &mut self.processes {
            if map.unnamed.is_empty() {
                continue;
            }
            if let Err(error) = map.read_on(self.not_before) {
                log::debug!("cannot read a map of generated code: {error}");
            }
            map.unnamed.retain(|address| {
                let Some(name) = map.functions.get(address) else {
                    return true;
                };
                let frame = SourceFrame {
                    function: Some(name.to_string()),
                    ..SourceFrame::default()
                };
                names.insert(generated_key(process, *address), vec![frame]);
                false
            });
        }
        self.processes.retain(|_, map| !map.has_ended);
        names
    }
}

/// A process in a container has its own `/tmp`, and knows itself by another pid.
fn paths_of_map(pid: Pid) -> Vec<PathBuf> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    let own_pid = pids.and_then(|pids| pids.split_whitespace().last());
    let inside = own_pid.map(|own_pid| format!("/proc/{pid}/root/tmp/perf-{own_pid}.map"));
    let paths = inside.into_iter().chain([format!("/tmp/perf-{pid}.map")]);
    paths.map(PathBuf::from).collect()
}

impl ProcessMap {
    /// Reads the lines that have been added since the last call.
    fn read_on(&mut self, not_before: Option<SystemTime>) -> io::Result<()> {
        if self.file.is_none() {
            self.file = self
                .paths
                .iter()
                .find_map(|path| open_map(path, not_before));
        }
        let Some(file) = &self.file else {
            return Ok(());
        };
        let mut reader = BufReader::new(file);
        reader.seek(SeekFrom::Start(self.bytes_read))?;
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = (&mut reader)
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)?;
            // The rest of a line may be yet to come.
            let is_whole = line.ends_with(b"\n") || self.has_ended;
            if length == 0 || length as u64 == MAX_LINE_BYTES || !is_whole {
                return Ok(());
            }
            self.bytes_read += length as u64;
            if let Some((addresses, name)) = parse_line(&String::from_utf8_lossy(&line)) {
                self.functions.insert(addresses, name);
            }
        }
    }
}

fn open_map(path: &Path, not_before: Option<SystemTime>) -> Option<File> {
    // Anyone may put a link in `/tmp`, and what it leads to must not end up in a recording.
    let metadata = fs::symlink_metadata(path)
        .ok()
        .filter(|metadata| metadata.is_file())?;
    let is_stale = Some(metadata.modified().ok()?) < not_before;
    let file = open_regular(path).filter(|_| !is_stale)?;
    let opened = file.metadata().ok()?;
    let is_same_file = (opened.dev(), opened.ino()) == (metadata.dev(), metadata.ino());
    is_same_file.then_some(file)
}

fn parse_line(line: &str) -> Option<(Range<u64>, Rc<str>)> {
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let start = number(start)?;
    let addresses = start..start.checked_add(number(size)?)?;
    let name: String = name
        .trim_start()
        .chars()
        .take(MAX_NAME_CHARACTERS)
        .collect();
    (!addresses.is_empty()).then(|| (addresses, name.into()))
}

#[cfg(test)]
mod tests {
    use super::parse_line;

    #[test]
    fn the_lines_of_java_and_of_node_are_read() {
        let java = "0x00007f10 0x0000000000000020 long Table.scan(long[], int)\n";
        let expected = (0x7f10..0x7f30, "long Table.scan(long[], int)".into());
        assert_eq!(parse_line(java), Some(expected));
        let node = "a0 8 JS:*scan /srv/a b.js:3:14\r\n";
        let expected = (0xa0..0xa8, "JS:*scan /srv/a b.js:3:14".into());
        assert_eq!(parse_line(node), Some(expected));

        for faulty in [
            "",
            "a0 8",
            "a0 0 empty",
            "xyz 8 name",
            "ffffffffffffffff 8 name",
        ] {
            assert_eq!(parse_line(faulty), None);
        }
    }
}
