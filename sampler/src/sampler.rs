//! The recorder's rounds: drain the kernel's rings and the library's, locate the pages, and hand over a batch.

use crate::affinity::Affinities;
use crate::counters::Counters;
use crate::decode::PerfRecord;
use crate::events::{Events, Subjects};
use crate::interpret::{Interpreter, Meaning};
use crate::locate::Locator;
use crate::plan::{self, Permissions, Rate, Role};
use crate::sources::{self, Options, PERF_SOURCES};
use crate::sys::{self, SharedLog};
use crate::{procfs, topology};
use memprof_trace::log::header::Field;
use memprof_trace::sample::{Batch, Note, Record, Setup, Source};
use memprof_trace::{Address, Pid, Tid, Time, settings};
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;

const LIVENESS_INTERVAL_NS: u64 = 250_000_000;
/// A handler takes microseconds to fill its slot in the signal ring.
const STUCK_SLOT_NS: u64 = 200_000_000;

/// What only the library's log can tell the sampler.
#[derive(Default)]
pub struct ProgramFacts {
    pub pids: Vec<Pid>,
    pub thread_pointers: Vec<(Tid, Address)>,
}

pub struct Sampler {
    log: Arc<SharedLog>,
    source: Source,
    events: Option<Events>,
    counters: Option<Counters>,
    interpreter: Interpreter,
    locator: Locator,
    affinities: Affinities,
    /// Drained, but newer than the start of the round: another CPU's ring may yet hold something older.
    early: Vec<(Time, Meaning, PerfRecord)>,
    located: Vec<(Time, Record)>,
    pids: Vec<Pid>,
    liveness_checked: Time,
    signal_ring_moved: Time,
    signals_lost: u64,
}

impl Sampler {
    /// Starts sampling `pid` and all that it goes on to create. Fails only if a source that was asked for by name does.
    pub fn start(log: Arc<SharedLog>, options: &Options, pid: Pid, from_exec: bool) -> Result<Sampler, String> {
        let (root, now) = (Path::new("/"), sys::now());
        let (topology, permissions) = (topology::read(root), Permissions::read(root));
        let subjects = Subjects {
            threads: procfs::threads(pid),
            cpus: topology.cpu_nodes().map(|(cpu, _)| cpu).collect(),
            from_exec,
        };
        let mut setup = Setup {
            host: procfs::host_name(),
            numa_balancing: procfs::numa_balancing_is_on() && topology.only_memory_node().is_none(),
            huge_pages: procfs::huge_pages_are_possible(),
            rank: settings::RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()),
            topology,
            ..Setup::default()
        };
        let mut sampler = Sampler {
            source: Source::None,
            events: None,
            counters: None,
            interpreter: Interpreter::live(),
            locator: Locator::new(&setup.topology),
            affinities: Affinities::default(),
            early: Vec::new(),
            located: Vec::new(),
            pids: Vec::new(),
            liveness_checked: now,
            signal_ring_moved: now,
            signals_lost: 0,
            log,
        };
        let mut warnings = sampler.open_best(options, &subjects, permissions, &mut setup)?;
        if sampler.events.is_some() {
            let (counters, refusals) =
                Counters::open(&plan::counters::plan(&options.pmu_folder), &subjects, &setup.topology, permissions);
            sampler.counters = Some(counters);
            setup.absent_counters = refusals;
        }
        sampler.source = setup.source;
        let needs_live_processes =
            setup.source == Source::Signal || sampler.events.is_some() && sampler.locator.asks_the_kernel();
        sampler.log.header().set(Field::WantsFlushes, needs_live_processes.into());
        let notes = [Note::Setup(Box::new(setup))].into_iter().chain(warnings.drain(..).map(Note::Warning));
        sampler.interpreter.records.extend(notes.map(|note| (now, Record::Note(note))));
        sampler.interpreter.adopt(now, pid, &subjects.threads, !from_exec && sampler.events.is_some());
        Ok(sampler)
    }

    fn open_best(
        &mut self,
        options: &Options,
        subjects: &Subjects,
        permissions: Permissions,
        setup: &mut Setup,
    ) -> Result<Vec<String>, String> {
        for source in PERF_SOURCES.into_iter().filter(|&source| options.source.is_none_or(|named| named == source)) {
            match sources::open(source, options, subjects, permissions) {
                Ok(opened) => {
                    setup.source = source;
                    setup.records_faults = opened.specs.iter().any(|spec| spec.role == Role::MinorFault);
                    setup.frequency = opened.specs.first().map(|spec| match spec.rate {
                        Rate::PerSecond(frequency) => frequency as u32,
                        Rate::Every(nanoseconds) => (1_000_000_000 / nanoseconds.max(1)) as u32,
                    });
                    setup.events = opened.specs.into_iter().map(|spec| spec.name).collect();
                    self.events = Some(opened.events);
                    if source == Source::Ibs {
                        self.interpreter.expect_ibs(&std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default());
                    }
                    return Ok(opened.shortcomings);
                }
                Err(reason) if options.source.is_some() => {
                    return Err(format!("the {} source is not available: {reason}", source.name()));
                }
                Err(reason) => setup.fallback_reasons.push(format!("{}: {reason}", source.name())),
            }
        }
        if options.source != Some(Source::None) {
            self.log
                .reserve_signal_ring()
                .map_err(|error| format!("the signal source has no room for its samples: {error}"))?;
            let frequency = options.tuning.frequency.unwrap_or(plan::TIMER_FREQUENCY).max(1);
            self.log.header().set(Field::SignalPeriod, 1_000_000_000 / u64::from(frequency));
            (setup.source, setup.frequency) = (Source::Signal, Some(frequency));
        }
        Ok(Vec::new())
    }

    pub fn learn(&mut self, facts: ProgramFacts) {
        self.pids = facts.pids;
        self.interpreter.thread_pointers.extend(facts.thread_pointers);
    }

    /// Sleeps until there is work, or `alarm` is readable.
    pub fn wait(&mut self, alarm: RawFd, at_most_ms: i32) {
        let is_pressing = self.source == Source::Signal || self.events.is_some() && self.locator.asks_the_kernel();
        let timeout_ms = at_most_ms.min(if is_pressing { 4 } else { 20 });
        match &mut self.events {
            Some(events) => events.wait(alarm, timeout_ms),
            None => _ = sys::poll([alarm].into_iter(), timeout_ms),
        }
    }

    /// False while the kernel knows of a descendant, even one that does not have the library.
    pub fn all_tasks_have_ended(&self) -> bool {
        self.events.as_ref().is_none_or(Events::all_tasks_have_ended)
    }

    /// Whether processes that never load the library are sampled too.
    pub fn follows_every_task(&self) -> bool {
        self.events.is_some()
    }

    /// Gathers everything up to now. `None` if the batch must wait for page nodes, which an urgent one never does.
    pub fn round(&mut self, is_urgent: bool) -> Option<Batch> {
        let gone = self.find_gone();
        let until = self.log.clock_point();
        if let Some(events) = &mut self.events {
            events.drain(&mut self.early);
            self.early.sort_by_key(|(time, ..)| *time);
            let ready = self.early.partition_point(|(time, ..)| *time <= until.time);
            self.early
                .drain(..ready)
                .for_each(|(time, meaning, record)| self.interpreter.perf_record(time, meaning, record));
        }
        if self.source == Source::Signal {
            self.drain_signals(until.time);
        }
        self.affinities.note_changes(until.time, &mut self.interpreter.records);
        gone.into_iter().for_each(|pid| self.interpreter.forget(until.time, pid));
        let mut notes = Vec::from_iter(
            self.counters.as_mut().and_then(|counters| counters.read(until.time, is_urgent)).map(Note::Counters),
        );
        let is_located = self.locator.locate(&mut self.interpreter.records, is_urgent, &mut notes);
        self.interpreter.records.extend(notes.into_iter().map(|note| (until.time, Record::Note(note))));
        if !is_located {
            return None;
        }
        self.located.append(&mut self.interpreter.records);
        self.located.sort_by_key(|(time, _)| *time);
        let ready = self.located.partition_point(|(time, _)| *time <= until.time);
        Some(Batch { until, records: self.located.drain(..ready).collect() })
    }

    /// Checked before the round's time is taken, so that all that these processes did comes before it.
    fn find_gone(&mut self) -> Vec<Pid> {
        let (now, mut suspects) = (sys::now(), self.interpreter.probably_gone());
        if now.since(self.liveness_checked) > LIVENESS_INTERVAL_NS {
            self.liveness_checked = now;
            suspects.append(&mut self.pids);
        }
        suspects.retain(|&pid| procfs::is_gone(pid));
        suspects
    }

    fn drain_signals(&mut self, now: Time) {
        let ring = self.log.signal_ring();
        if now.since(self.signal_ring_moved) > STUCK_SLOT_NS && ring.is_stuck() {
            ring.skip();
        }
        let backlog = ring.backlog();
        let taken = std::iter::from_fn(|| ring.pop())
            .take(backlog as usize)
            .map(|sample| self.interpreter.signal_sample(&sample))
            .count();
        if taken > 0 || backlog == 0 {
            self.signal_ring_moved = now;
        }
        let lost = self.log.header().get(Field::SignalsLost);
        if let newly_lost @ 1.. = lost.saturating_sub(std::mem::replace(&mut self.signals_lost, lost)) {
            self.interpreter.records.push((now, Record::Note(Note::LostSamples(newly_lost))));
        }
    }
}
