//! Reads how long each process has spent in its own code, so that a report can say how much of
//! that time its samples stand for. The library gives the last figure, for a process that exits.

use crate::proc_stat::{ProcStat, StatField};
use memprof_trace::sample::Note;
use memprof_trace::{Pid, Time};
use rustc_hash::FxHashMap;

/// `/proc` counts time in these units on every architecture that we support.
const TICK_NS: u64 = 10_000_000;
/// The times are read no more often than this.
const SHORTEST_INTERVAL_NS: u64 = 1_000_000_000;
/// The interval is otherwise the run so far divided by this, so a day has about a hundred readings.
const INTERVALS_IN_THE_RUN_SO_FAR: u64 = 10;

/// Decides when the times are read, and remembers the latest.
pub struct UserTimeWatch {
    began: Time,
    read_at: Time,
    latest_ns: FxHashMap<Pid, u64>,
}

impl UserTimeWatch {
    pub fn new(now: Time) -> UserTimeWatch {
        UserTimeWatch {
            began: now,
            read_at: now,
            latest_ns: FxHashMap::default(),
        }
    }

    pub fn is_due(&self, now: Time) -> bool {
        let interval_ns = self.read_at.since(self.began) / INTERVALS_IN_THE_RUN_SO_FAR;
        now.since(self.read_at) >= interval_ns.max(SHORTEST_INTERVAL_NS)
    }

    /// Returns a note for each of these processes that is new, or has run since the last call.
    pub fn read(&mut self, now: Time, pids: Vec<Pid>) -> Vec<Note> {
        self.read_at = now;
        let earlier_ns = std::mem::take(&mut self.latest_ns);
        let mut notes = Vec::new();
        for pid in pids {
            let Some(ticks) =
                ProcStat::of(pid).and_then(|stat| stat.get::<u64>(StatField::UserTime))
            else {
                continue;
            };
            let user_ns = ticks * TICK_NS;
            self.latest_ns.insert(pid, user_ns);
            if earlier_ns.get(&pid) != Some(&user_ns) {
                notes.push(Note::UserTime(pid, user_ns));
            }
        }
        notes
    }
}
