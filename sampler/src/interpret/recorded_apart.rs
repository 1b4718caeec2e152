//! Keeps track of the processes that make a recording of their own inside ours, and their
//! descendants. They have inherited our events, and would otherwise be counted twice.

use crate::decode::{PerfRecord, PerfReport};
use memprof_trace::Pid;
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::sample::file_name;
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

/// The processes whose records are not ours to keep.
#[derive(Default)]
pub struct RecordedApart {
    /// Our own recording, by a path with no links in it.
    pub own_folder: Option<PathBuf>,
    pids: FxHashSet<Pid>,
}

impl RecordedApart {
    /// Tells whether a record is of such a process.
    pub fn owns(&mut self, record: &PerfRecord) -> bool {
        if !record.pid().is_some_and(|pid| self.pids.contains(&pid)) {
            return false;
        }
        match *record {
            PerfRecord::Report(PerfReport::Spawn { pid, .. }) => {
                self.pids.insert(pid);
            }
            PerfRecord::Report(PerfReport::Exit { pid, tid }) if pid.0 == tid.0 => {
                self.pids.remove(&pid);
            }
            _ => {}
        }
        true
    }

    /// Tells whether a process has become one by mapping this file.
    pub fn begins_by_mapping(&mut self, pid: Pid, path: &str) -> bool {
        let is_inner = |folder: Folder| folder.path().parent() == self.own_folder.as_deref();
        file_name(path) == LIFETIMES
            && Folder::of_log(Path::new(path)).is_ok_and(is_inner)
            && self.pids.insert(pid)
    }
}
