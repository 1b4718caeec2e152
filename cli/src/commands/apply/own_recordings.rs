//! Reads the recordings that running processes are making of themselves.
//!
//! The processes of one program share a recording. It is slow to read, so that is done once, and
//! only if a rule needs it.

use super::processes::TargetProcess;
use crate::attach;
use memprof_profile::{LoadOptions, Profile};
use memprof_trace::Pid;
use memprof_trace::folder::Folder;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The recordings of some processes.
#[derive(Default)]
pub struct OwnRecordings {
    folders: BTreeMap<Pid, Folder>,
    profiles: BTreeMap<PathBuf, OnceCell<Option<Profile>>>,
}

impl OwnRecordings {
    pub fn of(targets: &[TargetProcess]) -> OwnRecordings {
        let mut recordings = OwnRecordings::default();
        for target in targets {
            if let Some(folder) = attach::recording_of(target.pid) {
                let path = folder.path().to_owned();
                recordings.profiles.insert(path, OnceCell::new());
                recordings.folders.insert(target.pid, folder);
            }
        }
        recordings
    }

    /// Returns `None` if the process is making no recording that can be read.
    pub fn profile_of(&self, pid: Pid) -> Option<&Profile> {
        let folder = self.folders.get(&pid)?;
        let profile = self.profiles[folder.path()].get_or_init(|| read(folder));
        profile.as_ref()
    }
}

fn read(folder: &Folder) -> Option<Profile> {
    let options = LoadOptions {
        for_planning: true,
        ..LoadOptions::default()
    };
    Profile::load(std::slice::from_ref(folder), &options)
        .inspect_err(|error| log::warn!("cannot read a process's recording: {error}"))
        .ok()
}
