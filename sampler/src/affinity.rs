//! Which CPUs each sampled thread may run on, which tells a pinned thread from one that happened to stay put.

use crate::sys;
use memprof_trace::sample::{KernelRecord, Task};
use memprof_trace::{CpuId, Tid, Time};
use rustc_hash::FxHashMap;

const INTERVAL_NS: u64 = 100_000_000;
const REMEMBERED_THREADS: usize = 16 << 10;

#[derive(Default)]
pub struct Affinities(FxHashMap<Tid, (Time, Vec<CpuId>)>);

impl Affinities {
    /// Adds a record for each thread in `records` whose CPUs have changed.
    pub fn note_changes(&mut self, now: Time, records: &mut Vec<(Time, KernelRecord)>) {
        if self.0.len() > REMEMBERED_THREADS {
            self.0.clear();
        }
        let change = |(time, record): &(Time, KernelRecord)| {
            let KernelRecord::Access(task @ Task { tid, .. }, _) = record else {
                return None;
            };
            let (asked, known) = Some(self.0.entry(*tid).or_default())
                .filter(|(asked, _)| now.since(*asked) > INTERVAL_NS)?;
            *asked = now;
            *known = sys::process::affinity(*tid).filter(|cpus| cpus != known)?;
            Some((*time, KernelRecord::Affinity(*task, known.clone())))
        };
        let changes: Vec<_> = records.iter().filter_map(change).collect();
        records.extend(changes);
    }
}
