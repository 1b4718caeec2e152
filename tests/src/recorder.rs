//! This module reaches the recorder processes that write into a test's folder.

use crate::background::send_signal;
use crate::scratch::Scratch;
use memprof_trace::folder::RECORDER_LOG;
use std::fs;
use std::process::Command;

impl Scratch {
    /// Returns the pids of the recorders that are writing into the folder.
    pub fn recorders(&self) -> Vec<String> {
        let command_line = format!("recorder {}", self.path("").display());
        let mut pgrep = Command::new("pgrep");
        let found = pgrep.args(["--full", &command_line]).output().unwrap();
        let pids = String::from_utf8(found.stdout).unwrap();
        pids.lines().map(str::to_owned).collect()
    }

    /// Returns the recorder's log in the subfolder `recording`. It is empty if there is none yet.
    pub fn recorders_log(&self) -> String {
        let path = self.path("recording").join(RECORDER_LOG);
        fs::read_to_string(path).unwrap_or_default()
    }

    /// Returns the most memory that the recorder of the subfolder `recording` has said it took.
    #[track_caller]
    pub fn recorders_peak_bytes(&self) -> u64 {
        let log = self.recorders_log();
        let (before, _) = log.split_once(" KiB of memory at most").expect(&log);
        let (_, kibibytes) = before.rsplit_once(' ').unwrap();
        kibibytes.parse::<u64>().unwrap() * 1024
    }

    /// Sends a signal, such as `"STOP"`, to each of the recorders that are writing into the folder.
    #[track_caller]
    pub fn signal_recorders(&self, signal: &str) {
        let pids = self.recorders();
        assert!(!pids.is_empty(), "no recorder is running");
        for pid in pids {
            send_signal(signal, pid);
        }
    }

    /// Limits the size of the recorder's files, which stands in for a disk that is full for it
    /// alone. The limit is a number of bytes, or `"unlimited"`.
    #[track_caller]
    pub fn limit_recorders_files(&self, limit: &str) {
        let recorders = self.recorders();
        let [pid] = recorders.as_slice() else {
            panic!("there must be one recorder, but these run: {recorders:?}");
        };
        self.run(&["prlimit", "--pid", pid, &format!("--fsize={limit}:")]);
    }
}
