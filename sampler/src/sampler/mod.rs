//! The recorder's rounds: drain the kernel's rings and the library's, locate the pages, and hand over a batch.

mod start;

use crate::affinity::Affinities;
use crate::counters::Counters;
use crate::decode::PerfRecord;
use crate::events::Events;
use crate::interpret::{Interpreter, Meaning};
use crate::locate::Locator;
use crate::page_watch::PageWatch;
use crate::procfs;
use crate::signals::Signals;
use crate::sys::{self, SharedLog};
use crate::vmstat::Vmstat;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::{Batch, KernelRecord, Note};
use memprof_trace::{Address, ClockPoint, Pid, Ticks, Tid, Time};
use std::os::fd::RawFd;
use std::sync::Arc;

const SLOW_INTERVAL_NS: u64 = 250_000_000;

/// What only the library's log can tell the sampler.
#[derive(Default)]
pub struct ProgramFacts {
    pub pids: Vec<Pid>,
    pub thread_pointers: Vec<(Tid, Address)>,
}

pub struct Sampler {
    /// `None` for a live view, which writes nothing.
    log: Option<Arc<SharedLog>>,
    events: Option<Events>,
    signals: Option<Signals>,
    counters: Option<Counters>,
    vmstat: Option<Vmstat>,
    interpreter: Interpreter,
    locator: Locator,
    page_watch: PageWatch,
    affinities: Affinities,
    /// Drained, but newer than the start of the round: another CPU's ring may yet hold something older.
    early: Vec<(Time, Meaning, PerfRecord)>,
    located: Vec<(Time, KernelRecord)>,
    pids: Vec<Pid>,
    /// When the things that need not be done in every round were last done.
    slow_round: Time,
    is_paused: bool,
}

impl Sampler {
    pub fn learn(&mut self, facts: ProgramFacts) {
        self.pids = facts.pids;
        self.interpreter
            .thread_pointers
            .extend(facts.thread_pointers);
    }

    /// Whether a sample is of use only while its process lives.
    fn needs_live_processes(&self) -> bool {
        self.signals.is_some() || self.events.is_some() && self.locator.asks_the_kernel()
    }

    /// Sleeps until there is work, or `alarm` is readable.
    pub fn wait(&mut self, alarm: RawFd, at_most_ms: i32) {
        let timeout_ms = at_most_ms.min(if self.needs_live_processes() && !self.is_paused {
            4
        } else {
            20
        });
        match &mut self.events {
            Some(events) => events.wait(alarm, timeout_ms),
            None => _ = sys::poll([alarm].into_iter(), timeout_ms),
        }
    }

    /// False while the kernel knows of a descendant, even one that does not have the library.
    pub fn all_tasks_have_ended(&self) -> bool {
        self.events
            .as_ref()
            .is_none_or(Events::all_tasks_have_ended)
    }

    /// Whether processes that never load the library are sampled too.
    pub fn follows_every_task(&self) -> bool {
        self.events.is_some()
    }

    /// Gathers everything up to now. `None` if the batch must wait for page nodes, which an urgent one never does.
    pub fn round(&mut self, is_urgent: bool) -> Option<Batch> {
        let now = sys::now();
        let is_slow_round = now.since(self.slow_round) > SLOW_INTERVAL_NS;
        self.slow_round = if is_slow_round { now } else { self.slow_round };
        // Checked before the round's time is taken, so that all that these processes did comes before it.
        let mut gone = self.interpreter.probably_gone();
        gone.extend(if is_slow_round {
            std::mem::take(&mut self.pids)
        } else {
            Vec::new()
        });
        gone.retain(|&pid| procfs::is_gone(pid));

        let without_log = |time: Time| ClockPoint {
            ticks: Ticks(time.0),
            time,
        };
        let until = self
            .log
            .as_ref()
            .map_or_else(|| without_log(sys::now()), |log| log.clock_point());
        self.drain(until.time);
        self.affinities
            .note_changes(until.time, &mut self.interpreter.records);
        gone.into_iter()
            .for_each(|pid| self.interpreter.forget(until.time, pid));

        let mut notes = Vec::from_iter(self.follow_pause());
        notes.extend(
            self.counters
                .as_mut()
                .and_then(|counters| counters.read(until.time, is_urgent))
                .map(Note::Counters),
        );
        notes.extend(
            self.vmstat
                .as_mut()
                .filter(|_| is_slow_round || is_urgent)
                .map(|vmstat| Note::System(vmstat.change())),
        );
        let is_located = self
            .locator
            .locate(&mut self.interpreter.records, is_urgent, &mut notes);
        self.interpreter.records.extend(
            notes
                .into_iter()
                .map(|note| (until.time, KernelRecord::Note(note))),
        );
        if !is_located {
            return None;
        }
        if matches!(self.locator, Locator::MovePages) && !self.is_paused {
            self.page_watch
                .update(until.time, is_urgent, &mut self.interpreter.records);
        }
        self.located.append(&mut self.interpreter.records);
        self.located.sort_by_key(|(time, _)| *time);
        let ready = self
            .located
            .partition_point(|(time, _)| *time <= until.time);
        Some(Batch {
            until,
            records: self.located.drain(..ready).collect(),
        })
    }

    fn drain(&mut self, until: Time) {
        if let Some(events) = &mut self.events {
            events.drain(&mut self.early);
            self.early.sort_by_key(|(time, ..)| *time);
            let ready = self.early.partition_point(|(time, ..)| *time <= until);
            self.early
                .drain(..ready)
                .for_each(|(time, meaning, record)| {
                    self.interpreter.perf_record(time, meaning, record)
                });
        }
        if let Some((signals, log)) = self.signals.as_mut().zip(self.log.as_ref()) {
            signals.drain(log, until, &mut self.interpreter);
        }
    }

    fn follow_pause(&mut self) -> Option<Note> {
        self.is_paused = Some(self.log.as_ref()?.header().get(HeaderField::Paused) != 0)
            .filter(|&wanted| wanted != self.is_paused)?;
        self.events
            .iter_mut()
            .for_each(|events| events.set_paused(self.is_paused));
        Some(Note::Paused(self.is_paused))
    }
}
