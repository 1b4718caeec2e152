//! Notices when the program may run on CPUs that have no events, and opens some there.
//!
//! Events start on the CPUs that the program may use at first. It can widen its own affinity later,
//! and its cpuset can be changed from outside.

use super::Sampler;
use crate::{procfs, sys};
use memprof_trace::sample::Note;
use memprof_trace::{CpuId, Tid, Time};
use std::collections::BTreeSet;

/// The threads are asked about this often at most.
const SHORTEST_INTERVAL_NS: u64 = 20_000_000;
/// Each thread adds this much to the interval, which keeps the asking to about 1% of a CPU.
const INTERVAL_FOR_EACH_THREAD_NS: u64 = 200_000;

const MOVED_WARNING: &str = "the program moved to CPUs that it could not use at first, and a \
    moment of what it did there is missing; start memprof with all the CPUs that the program will \
    use";

/// When the threads' CPUs are next to be looked at.
#[derive(Default)]
pub(super) struct CpuWatch {
    due_at: Time,
}

impl Sampler {
    /// Opens events on any CPUs that a thread has newly been allowed.
    pub(super) fn follow_to_new_cpus(&mut self, now: Time) {
        let Some(events) = &mut self.events else {
            return;
        };
        let scope = events.scope();
        if now < self.cpu_watch.due_at
            || scope.is_per_cpu()
            || scope.cpus.len() >= scope.online_cpus
        {
            return;
        }

        let threads = self.interpreter.threads();
        let interval_ns = SHORTEST_INTERVAL_NS + INTERVAL_FOR_EACH_THREAD_NS * threads.len() as u64;
        self.cpu_watch.due_at = now.plus(interval_ns);
        let new_cpus = cpus_beyond(&scope.cpus, &threads);
        if new_cpus.is_empty() {
            return;
        }

        // A thread that began on such a CPU may not have been reported.
        let pids = self.interpreter.pids();
        let threads: Vec<Tid> = pids.iter().flat_map(|&pid| procfs::threads(pid)).collect();
        log::info!("opening events on {} more CPUs", new_cpus.len());
        let warning = match events.add_cpus(&new_cpus, &threads) {
            Ok(()) => MOVED_WARNING.to_owned(),
            Err(error) => format!(
                "the program moved to CPUs on which events did not open ({error}); start memprof \
                 with all the CPUs that the program will use"
            ),
        };
        self.interpreter.note(now, Note::Incomplete(warning));
    }
}

fn cpus_beyond(known: &[CpuId], threads: &[Tid]) -> Vec<CpuId> {
    let mut cpus = BTreeSet::new();
    for &tid in threads {
        cpus.extend(sys::process::affinity(tid).unwrap_or_default());
    }
    for cpu in known {
        cpus.remove(cpu);
    }
    cpus.into_iter().collect()
}
