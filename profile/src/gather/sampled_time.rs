//! Compares the time that a timer's samples stand for with the time that the processes used.
//!
//! The time used is known from *readings* of each process's total, which the recorder takes now and
//! then, and the library at an exit. What lies between two readings counts if sampling was on. All
//! samples count, so any error is towards finding nothing missed.

use crate::model::SampledTime;
use memprof_trace::Pid;
use memprof_trace::joined::Usage;
use rustc_hash::FxHashMap;

/// The kernel divides a process's time between it and itself by ticks that are up to this far
/// apart, and gives it all to a process that no tick has caught.
const LONGEST_TICK_NS: u64 = 10_000_000;

#[derive(Default)]
pub struct SampledTimeCheck {
    totals: SampledTime,
    /// The latest reading of each process, since the last pause began.
    readings: FxHashMap<Pid, u64>,
    is_paused: bool,
}

impl SampledTimeCheck {
    #[inline]
    pub fn add_sample(&mut self, ns: u64) {
        self.totals.sampled_ns = self.totals.sampled_ns.saturating_add(ns);
    }

    /// Notes a process that has just been born, or has begun another program.
    pub fn add_new_process(&mut self, pid: Pid) {
        if !self.is_paused {
            self.readings.entry(pid).or_insert(0);
        }
    }

    pub fn add_reading(&mut self, pid: Pid, user_ns: u64) {
        if let Some(earlier_ns) = self.readings.insert(pid, user_ns)
            && !self.is_paused
        {
            let used_ns = user_ns.saturating_sub(earlier_ns);
            self.totals.used_ns = self.totals.used_ns.saturating_add(used_ns);
        }
    }

    pub fn add_exit(&mut self, pid: Pid, usage: Usage) {
        if usage.user_ns >= LONGEST_TICK_NS {
            self.add_reading(pid, usage.user_ns);
        }
        self.readings.remove(&pid);
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        if is_paused {
            self.readings.clear();
        }
    }

    /// Returns `None` if no time is known to have been used.
    pub fn totals(&self) -> Option<SampledTime> {
        (self.totals.used_ns > 0).then_some(self.totals)
    }
}
