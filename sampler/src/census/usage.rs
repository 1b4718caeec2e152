//! Measures the *working set*: how much of each mapping is used in some stretch of time.
//!
//! Writing to `clear_refs` makes the kernel forget which pages were used, and `smaps` later says
//! how many have been since. The kernel chooses what to evict by the same marks, so this is done
//! only if the user asks.

use super::worker::CensusRequest;
use crate::{smaps, sys};
use memprof_trace::sample::{KernelRecord, MappingCensus, Note};
use memprof_trace::{Pid, Time};
use std::io::ErrorKind;

const SHORTEST_WATCH_NS: u64 = 250_000_000;

/// The value that clears the marks of all of a process's pages.
const ALL_PAGES: &str = "1";

/// Remembers when the marks were last cleared.
#[derive(Default)]
pub struct UsageWatch {
    cleared_at: Option<Time>,
}

impl UsageWatch {
    /// Returns for how long use has been watched, if it has been since sampling began.
    pub fn watched_ns(&self, request: &CensusRequest, now: Time) -> Option<u64> {
        let cleared_at = self.cleared_at?;
        let is_current = request.watches_working_set && cleared_at >= request.sampling_began;
        is_current.then(|| now.since(cleared_at))
    }

    /// Fills in how much of each of a process's mappings has been used.
    pub fn add_used_bytes(&self, pid: Pid, mappings: &mut [MappingCensus]) {
        let used_bytes = smaps::used_bytes(pid);
        for mapping in mappings {
            mapping.used_bytes = used_bytes.get(&mapping.range.start).copied();
        }
    }

    /// Clears the marks if the watch has yet to begin. A program that has just started touches all
    /// its memory once, so there the watch begins again each time that the run's length doubles.
    pub fn restart_if_due(&mut self, request: &CensusRequest, records: &mut Vec<KernelRecord>) {
        let now = sys::now();
        let is_due = match self.watched_ns(request, now) {
            None => request.watches_working_set,
            Some(_) if request.is_in_full_swing => false,
            Some(ns) => ns >= SHORTEST_WATCH_NS.max(now.since(request.sampling_began) / 2),
        };
        if !is_due {
            return;
        }

        for pid in &request.pids {
            if let Err(error) = std::fs::write(format!("/proc/{pid}/clear_refs"), ALL_PAGES)
                && error.kind() == ErrorKind::PermissionDenied
            {
                let text = "the working set of a process cannot be measured, so all that it has \
                    ever touched counts; record as the user that it runs as, or as root";
                records.push(KernelRecord::Note(Note::Warning(text.into())));
            }
        }
        self.cleared_at = Some(now);
    }
}
