//! Follows each sampled thread's *affinity*, the CPUs on which it may run. That tells a pinned
//! thread from one that happened to stay put.

use crate::sys;
use memprof_trace::sample::KernelRecord;
use memprof_trace::{CpuId, Tid, Time};
use rustc_hash::FxHashMap;

/// The kernel is asked about one thread at most this often.
const INTERVAL_NS: u64 = 100_000_000;
/// Beyond this many threads all are forgotten, so that those which have ended do not pile up.
const REMEMBERED_THREADS: usize = 16 << 10;

/// The last known affinity of each sampled thread.
#[derive(Default)]
pub struct AffinityWatch {
    threads: FxHashMap<Tid, KnownAffinity>,
}

#[derive(Default)]
struct KnownAffinity {
    asked_at: Time,
    cpus: Vec<CpuId>,
}

impl AffinityWatch {
    /// Adds a record for each thread that has an access in `records`, and whose CPUs have changed.
    pub fn note_changes(&mut self, now: Time, records: &mut Vec<(Time, KernelRecord)>) {
        if self.threads.len() > REMEMBERED_THREADS {
            self.threads.clear();
        }

        let mut changes = Vec::new();
        for (time, record) in records.iter() {
            if let KernelRecord::Access(task, _) = record
                && let Some(cpus) = self.changed_cpus(task.tid, now)
            {
                changes.push((*time, KernelRecord::Affinity(*task, cpus)));
            }
        }
        records.append(&mut changes);
    }

    /// Returns a thread's CPUs, if it is time to ask again and they have changed.
    fn changed_cpus(&mut self, tid: Tid, now: Time) -> Option<Vec<CpuId>> {
        let known = self.threads.entry(tid).or_default();
        if now.since(known.asked_at) <= INTERVAL_NS {
            return None;
        }
        known.asked_at = now;

        let cpus = sys::process::affinity(tid)?;
        if cpus == known.cpus {
            return None;
        }
        known.cpus = cpus.clone();
        Some(cpus)
    }
}
