//! The joiner's state: its clock, its processes, and the interval whose totals it is summing.
//!
//! An image is one process between two execs, under the number that the library gave it. A stream
//! is a part of the library's log that one thread at a time writes.

use super::catalog::Catalog;
use super::ending::Ending;
use super::process::{Inheritance, ProcessState};
use super::settings::JoinSettings;
use super::stream::StreamState;
use memprof_trace::joined::{Interval, JoinedRecord};
use memprof_trace::log::event::FOREIGN_PID;
use memprof_trace::machine::PageSize;
use memprof_trace::{Address, Pid, ProcessId, Tid, Time};
use rustc_hash::{FxHashMap, FxHashSet};

const SHORTEST_INTERVAL_NS: u64 = 10_000_000;
/// An interval is this many times shorter than the run so far, so their number grows only with the
/// logarithm of the run's length.
const INTERVALS_IN_THE_RUN_SO_FAR: u64 = 100;
/// An interval ends early once it has this many totals of what has ended, or of faults. Late in a
/// run it would otherwise hold those of a quarter of an hour.
const MOST_PILED_UP_TOTALS: usize = 1 << 16;
/// What is no longer needed is given up this often.
const TIDYING_INTERVAL_NS: u64 = 1_000_000_000;
/// A child that has not appeared by then never will: the fork failed.
const FORK_LIMIT_NS: u64 = 30_000_000_000;

/// Whether the program is known to have ended when a join is finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramState {
    /// Every process has gone, so one that did not say goodbye was killed.
    Ended,
    /// The join stops here, but the program may go on.
    MayBeRunning,
    /// The same, but the run up to here is all that was wanted, so nothing is missing.
    Captured,
}

/// A fork whose child has not yet appeared.
pub struct AnnouncedFork {
    pub time: Time,
    pub inheritance: Inheritance,
}

/// Takes the library's events and the kernel's records in time order, and makes joined records.
pub struct Joiner {
    pub(super) catalog: Catalog,
    pub(super) settings: JoinSettings,
    pub(super) page_size: PageSize,
    /// The processes by id. One that has ended is `None`.
    pub(super) processes: Vec<Option<Box<ProcessState>>>,
    pub(super) by_pid: FxHashMap<Pid, ProcessId>,
    pub(super) by_image: FxHashMap<u32, ProcessId>,
    /// These are found by the image that the child will be.
    pub(super) forks: FxHashMap<u32, AnnouncedFork>,
    pub(super) streams: FxHashMap<u32, StreamState>,
    /// The time of the latest event. It never runs backwards.
    pub(super) now: Time,
    /// The interval that `now` is in, with the totals of the processes that have ended in it.
    pub(super) interval: Interval,
    /// The interval ends at this time, or tidying is due.
    pub(super) deadline: Time,
    /// The log has lost events, so nothing follows from one's being absent.
    pub(crate) log_has_gaps: bool,
    pub(super) thread_pointers: Vec<(Tid, Address)>,
    /// No census is joined before this time.
    pub(super) next_census: Time,
    start: Time,
    retired_streams: Vec<u32>,
}

impl Joiner {
    /// Starts the join of a run that began at `start`, and logged no block below `min_size`.
    pub fn new(start: Time, min_size: u64, page_size: PageSize) -> Joiner {
        Joiner {
            catalog: Catalog::default(),
            settings: JoinSettings {
                start,
                skips_small_blocks: min_size > 0,
                ..JoinSettings::default()
            },
            page_size,
            processes: Vec::new(),
            by_pid: FxHashMap::default(),
            by_image: FxHashMap::default(),
            forks: FxHashMap::default(),
            streams: FxHashMap::default(),
            now: start,
            interval: Interval {
                start,
                end: start.plus(SHORTEST_INTERVAL_NS),
                ..Interval::default()
            },
            deadline: start,
            log_has_gaps: false,
            thread_pointers: Vec::new(),
            next_census: start,
            start,
            retired_streams: Vec::new(),
        }
    }

    /// Returns the joined records that have been made since the last call.
    pub fn take_output(&mut self) -> Vec<JoinedRecord> {
        std::mem::take(&mut self.catalog.output)
    }

    /// Returns how many records [`Self::take_output`] would give.
    pub fn output_length(&self) -> usize {
        self.catalog.output.len()
    }

    /// Returns each thread that has started since the last call, with the address from which its
    /// thread-local variables are reached.
    pub fn take_thread_pointers(&mut self) -> Vec<(Tid, Address)> {
        std::mem::take(&mut self.thread_pointers)
    }

    /// Returns the first warning of a program that went unrecorded because it ran as another user.
    pub fn other_user_warning(&self) -> Option<&str> {
        self.catalog.other_user_warning.as_deref()
    }

    /// Returns the streams whose process has ended since the last call.
    pub(crate) fn take_retired_streams(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.retired_streams)
    }

    /// Returns the processes that have not ended, and whose pids mean something in this namespace.
    pub fn live_pids(&self) -> Vec<Pid> {
        let pids = self.by_pid.keys().copied();
        // The library sets this bit in the pid of a process in another pid namespace.
        pids.filter(|pid| pid.0 & FOREIGN_PID == 0).collect()
    }

    /// Passes on the samples that were held back only until their pages' nodes could be trusted. A
    /// node is looked up a little after its sample, and the page may be replaced in between, so the
    /// sample waits until the join has reached the time of the look-up.
    pub fn release_confirmed_samples(&mut self) {
        let now = self.now;
        self.for_each_process(|process, catalog, _| {
            process.unconfirmed.release(now, &mut catalog.output);
        });
    }

    /// Passes on the totals up to `now`, without waiting for the interval's end, for a live view.
    pub fn flush(&mut self, now: Time) {
        self.now = self.now.max(now);
        let now = self.now;
        self.for_each_process(|process, catalog, _| {
            process.release_each_overdue_access(now, catalog);
        });
        self.interval.end = now;
        self.next_interval();
        self.set_deadline();
    }

    /// Ends every process that is left, and passes on all that was held back.
    pub fn finish(&mut self, state: ProgramState) {
        let ending = match state {
            // What was attached to is not waited for, and the kernel has reported each end.
            ProgramState::Ended if !self.settings.is_attached => Ending::Gone,
            ProgramState::Ended | ProgramState::MayBeRunning | ProgramState::Captured => {
                Ending::Unknown
            }
        };
        let mut pids: Vec<Pid> = self.by_pid.keys().copied().collect();
        pids.sort_unstable_by_key(|pid| self.by_pid[pid]);
        for pid in pids {
            self.end_process(pid, ending);
        }
        self.interval.end = self.now;
        self.replace_interval(Interval::default());
    }

    #[inline]
    pub(super) fn advance_to(&mut self, time: Time) {
        self.now = self.now.max(time);
        if self.now >= self.deadline {
            self.meet_deadline();
        }
    }

    #[cold]
    fn meet_deadline(&mut self) {
        let now = self.now;
        let mut piled_up = self.interval.sites.len();
        self.for_each_process(|process, catalog, _| {
            process.tidy(now, catalog);
            piled_up += process.faults.len() + process.ledger.unreported_count();
        });
        if piled_up > MOST_PILED_UP_TOTALS {
            self.interval.end = self.interval.end.min(now);
        }
        if now >= self.interval.end {
            self.next_interval();
        }
        self.set_deadline();
    }

    /// The deadline follows from the time alone, so a join that goes on from a snapshot has the same.
    pub(super) fn set_deadline(&mut self) {
        let to_next_tidying =
            TIDYING_INTERVAL_NS - self.now.since(self.start) % TIDYING_INTERVAL_NS;
        self.deadline = self.interval.end.min(self.now.plus(to_next_tidying));
    }

    /// Lets each process give up the sites of its ended threads.
    pub(super) fn give_up_sites(&mut self) {
        let mut undoable = FxHashSet::default();
        for stream in self.streams.values() {
            undoable.extend(
                stream
                    .undoable_sites()
                    .map(|site| (Some(stream.image), site)),
            );
        }
        self.for_each_process(|process, _, _| {
            if process.ledger.has_sites_to_give_up() {
                let image = process.image;
                process
                    .ledger
                    .give_up_sites(|site| undoable.contains(&(image, site)));
            }
        });
    }

    #[cold]
    fn next_interval(&mut self) {
        let now = self.now;
        self.forks
            .retain(|_, fork| now.since(fork.time) < FORK_LIMIT_NS);
        self.give_up_sites();
        self.for_each_process(|process, catalog, interval| {
            process.release_held(now, catalog);
            process.report(interval);
        });

        if self.catalog.segments.needs_sweep() {
            self.sweep_segments();
        }

        // Intervals in which nothing happened are stepped over, up to the one that holds `now`.
        let mut start = self.interval.end;
        let mut end = start;
        while end <= now && end.0 < u64::MAX {
            let length = end.since(self.start) / INTERVALS_IN_THE_RUN_SO_FAR;
            start = end;
            end = end.plus(length.max(SHORTEST_INTERVAL_NS));
        }
        self.replace_interval(Interval {
            start,
            end,
            ..Interval::default()
        });
    }

    /// Forgets the shared segments that nothing maps any longer.
    fn sweep_segments(&mut self) {
        let processes = self
            .by_pid
            .keys()
            .filter_map(|&pid| self.process_with_pid(pid));
        let living = processes.map(|process| &process.space);
        let unborn = self.forks.values().map(|fork| &fork.inheritance.space);
        let mut mapped = FxHashSet::default();
        for space in living.chain(unborn) {
            mapped.extend(space.shared_views.iter().map(|(_, view)| view.segment));
        }
        for stream in self.streams.values() {
            mapped.extend(stream.last_view.as_ref().map(|last| last.value.segment));
        }
        self.catalog.segments.sweep(&mapped);
    }

    /// Passes on the current interval, unless nothing happened in it, and starts `next`.
    fn replace_interval(&mut self, next: Interval) {
        let closed = std::mem::replace(&mut self.interval, next);
        if !closed.sites.is_empty() || !closed.faults.is_empty() || closed.profiler_faults > 0 {
            self.catalog.output.push(JoinedRecord::Interval(closed));
        }
    }

    fn for_each_process(
        &mut self,
        mut work: impl FnMut(&mut ProcessState, &mut Catalog, &mut Interval),
    ) {
        for id in self.by_pid.values() {
            if let Some(Some(process)) = self.processes.get_mut(id.index()) {
                work(process, &mut self.catalog, &mut self.interval);
            }
        }
    }

    /// Returns the process that has this pid now, which is new if there is none. The catalog comes
    /// with it, because nearly all work on a process numbers something or makes a record.
    pub(super) fn process_or_new(&mut self, pid: Pid) -> (&mut ProcessState, &mut Catalog) {
        let id = *self.by_pid.entry(pid).or_insert_with(|| {
            let start = self.now;
            self.catalog
                .output
                .push(JoinedRecord::Process { pid, start });
            self.processes.push(None);
            ProcessId::at(self.processes.len() - 1)
        });
        let process = self.processes[id.index()]
            .get_or_insert_with(|| Box::new(ProcessState::new(id, self.now, self.page_size)));
        (process, &mut self.catalog)
    }

    pub(super) fn process_with_pid(&self, pid: Pid) -> Option<&ProcessState> {
        let id = self.by_pid.get(&pid)?;
        self.processes.get(id.index())?.as_deref()
    }

    pub(super) fn process_with_image(&mut self, image: u32) -> Option<&mut ProcessState> {
        let id = self.by_image.get(&image)?;
        self.processes.get_mut(id.index())?.as_deref_mut()
    }

    /// Ends the process that has this pid, if there is one.
    pub(super) fn end_process(&mut self, pid: Pid, ending: Ending) {
        let Some(id) = self.by_pid.remove(&pid) else {
            return;
        };
        let Some(mut process) = self.processes[id.index()].take() else {
            return;
        };
        if let Some(image) = process.image {
            self.by_image.remove(&image);
            for (stream, _) in self.streams.extract_if(|_, stream| stream.image == image) {
                self.retired_streams.push(stream);
            }
        }
        // The address space is going, so a page's node that was looked up later than now is that of
        // another program's page.
        process.unconfirmed.replace_pages(0..u64::MAX, self.now);
        process.release_held(Time(u64::MAX), &mut self.catalog);
        process.ledger.give_up_sites(|_| false);
        process.report(&mut self.interval);
        let ending = match ending {
            Ending::Gone if self.log_has_gaps => Ending::GoneUnlogged,
            ending => ending,
        };
        process.end(self.now, ending, &mut self.catalog);
    }
}
