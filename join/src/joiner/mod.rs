//! The time-aware join. It keeps only what is alive, so its memory follows live objects and not the run's length.
//!
//! A checkpoint stores this state as it stands, so changing a field of any type here changes the recording format.

mod attribution;
mod blocks;
mod catalog;
mod kernel_records;
mod ledger;
mod library_events;
mod process;
mod races;
mod space;
#[cfg(test)]
mod tests;

use catalog::Catalog;
use library_events::Stream;
use memprof_trace::joined::{Interval, JoinedRecord};
use memprof_trace::log::event::FOREIGN_PID;
use memprof_trace::{Address, Pid, ProcessId, Tid, Time};
use process::{Inheritance, Process};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

const SHORTEST_INTERVAL_NS: u64 = 10_000_000;
/// Intervals lengthen with the run, so their number grows only with its logarithm.
const INTERVALS_SO_FAR: u64 = 100;
/// A child that has not appeared by then never will: the fork failed.
const FORK_LIMIT_NS: u64 = 30_000_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Joiner {
    catalog: Catalog,
    machine: Machine,
    /// By id; `None` once ended.
    processes: Vec<Option<Box<Process>>>,
    by_pid: FxHashMap<Pid, ProcessId>,
    by_image: FxHashMap<u32, ProcessId>,
    unborn: FxHashMap<u32, (Time, Inheritance)>,
    streams: FxHashMap<u32, Stream>,
    start: Time,
    now: Time,
    interval: Interval,
    #[serde(skip)]
    pub retired_streams: Vec<u32>,
    #[serde(skip)]
    pub thread_pointers: Vec<(Tid, Address)>,
}

/// The settings that change how an address is attributed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Machine {
    skips_small_blocks: bool,
    numa_balancing: bool,
    huge_pages: bool,
    is_attached: bool,
}

impl Joiner {
    pub fn new(start: Time, min_size: u64) -> Joiner {
        Joiner {
            machine: Machine {
                skips_small_blocks: min_size > 0,
                ..Machine::default()
            },
            start,
            now: start,
            interval: Interval {
                start,
                end: start.plus(SHORTEST_INTERVAL_NS),
                ..Interval::default()
            },
            ..Joiner::default()
        }
    }

    pub fn output(&mut self) -> &mut Vec<JoinedRecord> {
        &mut self.catalog.output
    }

    pub fn live_pids(&self) -> Vec<Pid> {
        self.by_pid
            .keys()
            .copied()
            .filter(|pid| pid.0 & FOREIGN_PID == 0)
            .collect()
    }

    #[inline]
    fn advance(&mut self, time: Time) {
        self.now = self.now.max(time);
        if self.now >= self.interval.end {
            self.next_interval();
        }
    }

    #[cold]
    fn next_interval(&mut self) {
        let now = self.now;
        self.unborn
            .retain(|_, (forked, _)| now.since(*forked) < FORK_LIMIT_NS);
        for id in self.by_pid.values() {
            if let Some(Some(process)) = self.processes.get_mut(id.index()) {
                process.release_held(now, &mut self.catalog);
                process.report(&mut self.interval);
            }
        }
        let (mut start, mut end) = (self.interval.end, self.interval.end);
        while end <= now && end.0 < u64::MAX {
            (start, end) = (
                end,
                end.plus(SHORTEST_INTERVAL_NS.max(end.since(self.start) / INTERVALS_SO_FAR)),
            );
        }
        self.close_interval(Interval {
            start,
            end,
            ..Interval::default()
        });
    }

    /// Passes on the totals so far, without waiting for the interval's end.
    pub fn flush(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.interval.end = self.now;
        self.next_interval();
    }

    fn close_interval(&mut self, next: Interval) {
        let closed = std::mem::replace(&mut self.interval, next);
        if !(closed.sites.is_empty() && closed.faults.is_empty() && closed.profiler_faults == 0) {
            self.catalog.output.push(JoinedRecord::Interval(closed));
        }
    }

    /// The process that has this pid now, which is new if there is none.
    fn process_id(&mut self, pid: Pid) -> ProcessId {
        *self.by_pid.entry(pid).or_insert_with(|| {
            let id = ProcessId::at(self.processes.len());
            self.catalog.output.push(JoinedRecord::Process {
                pid,
                start: self.now,
            });
            self.processes.push(Some(Box::new(Process::new(id))));
            id
        })
    }

    fn with_process(&mut self, pid: Pid, work: impl FnOnce(&mut Process, &mut Catalog)) {
        let id = self.process_id(pid);
        if let Some(Some(process)) = self.processes.get_mut(id.index()) {
            work(process, &mut self.catalog);
        }
    }

    fn process_of(&self, id: Option<&ProcessId>) -> Option<&Process> {
        self.processes.get(id?.index())?.as_deref()
    }

    fn end_process(&mut self, pid: Pid, how: process::Ending) {
        let Some(mut process) = self
            .by_pid
            .remove(&pid)
            .and_then(|id| self.processes.get_mut(id.index())?.take())
        else {
            return;
        };
        if let Some(image) = process.image {
            self.by_image.remove(&image);
            self.retired_streams.extend(
                self.streams
                    .extract_if(|_, stream| stream.image == image)
                    .map(|(id, _)| id),
            );
        }
        process.doubt_all_answers(self.now);
        process.release_held(Time(u64::MAX), &mut self.catalog);
        process.report(&mut self.interval);
        process.end(self.now, how, &mut self.catalog);
    }

    /// `is_over` is false if the program may still be running.
    pub fn finish(&mut self, is_over: bool) {
        let mut pids: Vec<(ProcessId, Pid)> =
            self.by_pid.iter().map(|(&pid, &id)| (id, pid)).collect();
        pids.sort_unstable();
        for (_, pid) in pids {
            self.end_process(
                pid,
                if is_over {
                    process::Ending::Gone
                } else {
                    process::Ending::Unknown
                },
            );
        }
        self.interval.end = self.now;
        self.close_interval(Interval::default());
    }
}
