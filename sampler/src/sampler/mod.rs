//! Gathers what the kernel has to say in *rounds*. Each round drains the samples, interprets them,
//! locates their pages, and hands over a batch of records in the order of their times.
//!
//! The *log* is the file that the preload library shares with the recorder. Here it gives the
//! clock, the request to pause, and the samples of the `signal` source.
//!
//! The *scope* is what the user asked to observe, and the *source* is the way in which it is
//! sampled: perf events, or the library's own timers, which are the `signal` source.

mod cpus;
mod pace;
mod setup;
mod start;

use crate::affinity::AffinityWatch;
use crate::census::CensusTaker;
use crate::counters::CounterSet;
use crate::drain::DrainLimits;
use crate::events::EventSet;
use crate::interpret::Interpreter;
use crate::locate::Locator;
use crate::page_watch::PageWatch;
use crate::procfs;
use crate::rate::RateBudget;
use crate::signals::SignalSource;
use crate::sys::{self, LibraryClock, SharedLog};
use crate::timers::TimerChooser;
use crate::user_time::UserTimeWatch;
use crate::vmstat::Vmstat;
use cpus::CpuWatch;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::{Batch, KernelRecord, Note};
use memprof_trace::{Address, ClockPoint, Pid, Tid, Time};
use std::os::fd::RawFd;
use std::sync::Arc;

/// A *slow round*, which also does what need not be done in every round, comes this often.
const SLOW_ROUND_INTERVAL_NS: u64 = 250_000_000;
/// The longest sleep between rounds while samples must be dealt with before their process ends.
const SHORT_WAIT_MS: i32 = 4;
/// The longest sleep between rounds otherwise.
const LONG_WAIT_MS: i32 = 20;

/// An event that has the hardware for less of the time than this is taking turns with another.
const USUAL_SHARE_OF_HARDWARE: f64 = 0.9;

const UNTOLD_LOSSES: &str = "the kernel's buffer was full at the end, so the last samples and page \
    faults are probably missing; the recorder had been stopped, or could not keep up";

/// What only the library's log can tell the sampler.
#[derive(Default)]
pub struct ProgramFacts {
    /// The processes that have written to the log, and are not known to have gone.
    pub pids: Vec<Pid>,
    /// Where the thread-local variables of new threads lie.
    pub thread_pointers: Vec<(Tid, Address)>,
}

/// Everything that is open in order to sample one scope.
pub struct Sampler {
    /// This is `None` for a live view, which writes nothing.
    log: Option<Arc<SharedLog>>,
    /// The perf events, if the source is one that uses them.
    events: Option<EventSet>,
    /// The library's timers, if those are the source.
    signals: Option<SignalSource>,
    counters: Option<CounterSet>,
    /// This is `None` on a machine with one node, where no page can move.
    vmstat: Option<Vmstat>,
    interpreter: Interpreter,
    locator: Locator,
    page_watch: PageWatch,
    affinities: AffinityWatch,
    cpu_watch: CpuWatch,
    has_lost_records: bool,
    /// This is `None` for a live view, and where nothing is sampled.
    census: Option<CensusTaker>,
    /// This is `None` if the rate is fixed.
    budget: Option<RateBudget>,
    /// This is `None` unless the source is perf's timer.
    timer: Option<TimerChooser>,
    /// This is `None` unless samples stand for time, and are taken of all of each process.
    user_times: Option<UserTimeWatch>,
    /// The finished records that are newer than the last batch.
    unsent: Vec<(Time, KernelRecord)>,
    /// The processes of the log, which each slow round looks for in `/proc`.
    logged_pids: Vec<Pid>,
    last_slow_round: Time,
    is_paused: bool,
}

impl Sampler {
    /// Takes in what has been read from the log.
    pub fn learn(&mut self, facts: ProgramFacts) {
        self.logged_pids = facts.pids;
        self.interpreter
            .thread_pointers
            .extend(facts.thread_pointers);
    }

    /// Returns whether a sample is of use only while its process lives. The `signal` source reads
    /// mappings from `/proc`, and the kernel knows a page's node only until the process ends.
    fn needs_live_processes(&self) -> bool {
        self.signals.is_some() || (self.events.is_some() && self.locator.asks_the_kernel())
    }

    /// Sleeps until it is time for a round, or `alarm` is readable.
    pub fn wait(&mut self, alarm: Option<RawFd>, at_most_ms: i32) {
        let usual_ms = if self.needs_live_processes() && !self.is_paused {
            SHORT_WAIT_MS
        } else {
            LONG_WAIT_MS
        };
        let timeout_ms = usual_ms.min(at_most_ms);

        match &mut self.events {
            Some(events) => events.wait(alarm, timeout_ms),
            None => sys::wait_for_input(&mut Vec::new(), alarm, timeout_ms),
        }
    }

    /// Returns false while the kernel knows of a thread in the scope, even one that does not have
    /// the library.
    pub fn all_tasks_have_ended(&self) -> bool {
        match &self.events {
            Some(events) => events.all_tasks_have_ended(),
            None => true,
        }
    }

    /// Returns whether any process but this one is known to live.
    pub fn has_processes_besides(&self, leaving: Pid) -> bool {
        let mut known = self
            .interpreter
            .pids()
            .into_iter()
            .chain(self.logged_pids.iter().copied());
        known.any(|pid| pid != leaving && !procfs::is_gone(pid))
    }

    /// Returns whether processes that never load the library are sampled too.
    pub fn follows_every_task(&self) -> bool {
        self.events.is_some()
    }

    /// Gathers everything up to now.
    ///
    /// Returns `None` if the batch must wait for the nodes of its pages. An urgent round never
    /// waits: it is the last, or a process is waiting for it in order to exit.
    pub fn round(&mut self, is_urgent: bool) -> Option<Batch> {
        let now = sys::now();
        let is_slow_round = now.since(self.last_slow_round) > SLOW_ROUND_INTERVAL_NS;

        // The processes are found to be gone before the round's time is taken. All their records
        // are then older than that time, and are interpreted before they are forgotten.
        let mut gone = self.interpreter.probably_gone();
        if is_slow_round {
            self.last_slow_round = now;
            gone.extend(&self.logged_pids);
        }
        gone.retain(|&pid| procfs::is_gone(pid));
        self.logged_pids.retain(|pid| !gone.contains(pid));

        let until = self.clock_point();
        self.drain(until.time);
        self.affinities
            .note_changes(until.time, &mut self.interpreter.records);
        for pid in gone {
            log::debug!("process {pid} has gone");
            self.interpreter.forget(until.time, pid);
        }

        self.follow_to_new_cpus(until.time);
        self.follow_pause(until.time);
        self.keep_pace(until.time);
        self.keep_census(until.time);
        self.read_counters(until.time, is_urgent);
        if (is_slow_round || is_urgent)
            && let Some(vmstat) = &mut self.vmstat
        {
            let note = Note::System(vmstat.change());
            self.interpreter.note(until.time, note);
        }

        // Where locating pages is costly, the locator rests between uses.
        if !is_urgent && self.locator.is_resting() {
            return None;
        }
        self.locate_pages(until.time, is_urgent);
        Some(self.take_batch(until))
    }

    /// Gathers everything that is left, as the run ends.
    pub fn last_round(&mut self) -> Option<Batch> {
        let is_urgent = true;
        let mut batch = self.round(is_urgent)?;
        for note in self.closing_notes() {
            batch
                .records
                .push((batch.until.time, KernelRecord::Note(note)));
        }
        Some(batch)
    }

    fn closing_notes(&mut self) -> Vec<Note> {
        let mut notes = Vec::new();
        let Some(events) = &mut self.events else {
            return notes;
        };
        if events.may_have_untold_losses() {
            notes.push(Note::Incomplete(UNTOLD_LOSSES.into()));
        }
        if self.has_lost_records && events.scope().shares_cpus_with_ranks() {
            notes.push(Note::Warning(format!(
                "the ranks share their CPUs, so each needs a buffer on all of them, and those hold \
                 only {} KiB; bind each rank to CPUs of its own",
                events.ring_bytes() / 1024
            )));
        }
        if let Some(share) = events.share_of_hardware()
            && share < USUAL_SHARE_OF_HARDWARE
        {
            notes.push(Note::Warning(format!(
                "loads were sampled for only {:.0}% of the time, so costs are too low; stop any \
                 other program that uses the CPU's counters",
                100.0 * share
            )));
        }
        notes
    }

    fn clock_point(&self) -> ClockPoint {
        match &self.log {
            Some(log) => log.clock_point(),
            None => LibraryClock::Nanoseconds.point(),
        }
    }

    /// Reads the source's rings, and interprets the kernel's records up to `until`.
    fn drain(&mut self, until: Time) {
        let thinning = self.thinning();
        if let Some(events) = &mut self.events {
            events.drain(DrainLimits { until, thinning }, |drained| {
                self.interpreter
                    .perf_record(drained.time, drained.meaning, drained.record);
            });
        }
        if let Some(signals) = &mut self.signals {
            signals.drain(until, thinning, &mut self.interpreter);
        }
    }

    /// Pauses or resumes sampling, if that has been asked for through the log.
    fn follow_pause(&mut self, now: Time) {
        let Some(log) = &self.log else {
            return;
        };
        let wants_pause = log.header().get(HeaderField::Paused) != 0;
        if wants_pause == self.is_paused {
            return;
        }

        self.is_paused = wants_pause;
        self.read_user_times(now);
        if !wants_pause {
            self.return_to_full_rate(now);
        }
        if let Some(events) = &mut self.events {
            events.set_paused(wants_pause);
        }
        if wants_pause {
            self.take_last_census(now);
        } else if let Some(census) = &mut self.census {
            census.resume(now);
        }
        // A program may pause and resume without end, so this is not logged at a higher level.
        log::debug!("sampling is paused: {wants_pause}");
        self.interpreter.note(now, Note::Paused(wants_pause));
    }

    /// Takes a census of the processes that are left, as a recording is about to end.
    pub fn finish_census(&mut self) {
        if !self.is_paused && !self.all_tasks_have_ended() {
            self.read_user_times(sys::now());
            self.take_last_census(sys::now());
        }
    }

    fn take_last_census(&mut self, now: Time) {
        let (Some(census), Some(log)) = (&mut self.census, &self.log) else {
            return;
        };
        let watches_working_set = log.header().get(HeaderField::WatchesWorkingSet) != 0;
        if census.wants_last(now, watches_working_set) {
            census.request(self.interpreter.pids(), watches_working_set);
        }

        // A resume must not wait for it, or the start of the next stretch would be lost.
        let has_resumed = || self.is_paused && log.header().get(HeaderField::Paused) == 0;
        let records = census.collect_all(|| !has_resumed()).into_iter();
        self.interpreter
            .records
            .extend(records.map(|record| (now, record)));
    }

    /// Takes in a census that has been finished, and asks for the next when it is due.
    fn keep_census(&mut self, now: Time) {
        let Some(census) = &mut self.census else {
            return;
        };
        let records = census.collect().into_iter();
        self.interpreter
            .records
            .extend(records.map(|record| (now, record)));
        if !self.is_paused && census.is_due(now) {
            self.request_census();
        }
    }

    fn request_census(&mut self) {
        if let Some(census) = &mut self.census
            && let Some(log) = &self.log
        {
            let watches_working_set = log.header().get(HeaderField::WatchesWorkingSet) != 0;
            census.request(self.interpreter.pids(), watches_working_set);
        }
    }

    fn read_counters(&mut self, now: Time, is_urgent: bool) {
        if let Some(counters) = &mut self.counters
            && counters.is_counting()
            && (is_urgent || counters.is_due(now))
        {
            let note = Note::Counters(counters.read(now));
            self.interpreter.note(now, note);
        }
    }

    /// Finds the node of each new access's page, and any move of a page that was sampled earlier.
    fn locate_pages(&mut self, now: Time, is_urgent: bool) {
        let mut warnings = Vec::new();
        self.locator
            .locate(&mut self.interpreter.records, &mut warnings);
        for warning in warnings {
            self.interpreter.note(now, warning);
        }

        if matches!(self.locator, Locator::MovePages) && !self.is_paused {
            self.page_watch
                .update(now, is_urgent, &mut self.interpreter.records);
        }
    }

    fn take_batch(&mut self, until: ClockPoint) -> Batch {
        self.unsent.append(&mut self.interpreter.records);
        self.unsent.sort_by_key(|(time, _)| *time);
        let ready = self.unsent.partition_point(|(time, _)| *time <= until.time);
        Batch {
            until,
            records: self.unsent.drain(..ready).collect(),
        }
    }
}
