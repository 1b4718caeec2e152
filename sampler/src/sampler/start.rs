//! Opens everything that a sampler reads, and writes down what that came to.

use super::Sampler;
use crate::counters::Counters;
use crate::event_specs::{self, Permissions, Rate, Role};
use crate::interpret::Interpreter;
use crate::locate::Locator;
use crate::scope::{Scope, Subjects};
use crate::signals::Signals;
use crate::sources::{self, Opened, PERF_SOURCES, SourceOptions};
use crate::sys::{self, SharedLog};
use crate::vmstat::Vmstat;
use crate::{procfs, topology};
use memprof_settings as settings;
use memprof_trace::balancing::Tracepoint;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::{KernelRecord, Note, Setup, Source};
use memprof_trace::{Pid, Tid};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

const ATTEMPTS: usize = 5;

impl Sampler {
    /// With a program of our own, this fails only if a source that was asked for by name does.
    pub fn start(
        log: Option<Arc<SharedLog>>,
        options: &SourceOptions,
        scope: &Scope,
    ) -> Result<Sampler, String> {
        // A thread that appears meanwhile may have inherited some of the events, so the only safe cure is to begin again.
        let mut attempt = 0;
        loop {
            attempt += 1;
            let setup = describe_machine(scope);
            let (topology, subjects) = (setup.topology.clone(), scope.subjects(&setup.topology)?);
            let mut sampler = Sampler::open(log.clone(), options, &subjects, setup)?;
            let known: BTreeSet<Tid> = subjects.threads().collect();
            let has_missed = scope.attached().is_some()
                && scope
                    .subjects(&topology)
                    .is_ok_and(|now| now.threads().any(|tid| !known.contains(&tid)));
            if has_missed && attempt == ATTEMPTS {
                let text = "threads kept appearing during the attach, so a few of those may not be sampled; --cgroup misses none";
                sampler
                    .interpreter
                    .records
                    .push((sys::now(), KernelRecord::Note(Note::Warning(text.into()))));
            }
            if !has_missed || attempt == ATTEMPTS {
                return Ok(sampler);
            }
        }
    }

    fn open(
        log: Option<Arc<SharedLog>>,
        options: &SourceOptions,
        subjects: &Subjects,
        mut setup: Setup,
    ) -> Result<Sampler, String> {
        let (now, permissions) = (sys::now(), Permissions::read(Path::new("/")));
        let mut sampler = Sampler {
            log,
            events: None,
            signals: None,
            counters: None,
            vmstat: setup
                .topology
                .only_memory_node()
                .is_none()
                .then(Vmstat::start),
            interpreter: Interpreter::live(),
            locator: Locator::new(&setup.topology),
            page_watch: Default::default(),
            affinities: Default::default(),
            early: Vec::new(),
            located: Vec::new(),
            pids: Vec::new(),
            slow_round: now,
            is_paused: options.starts_paused,
        };
        let mut notes = Vec::from_iter(options.starts_paused.then_some(Note::Paused(true)));
        match open_best(options, subjects, permissions, &mut setup)? {
            Some(opened) => notes.extend(
                sampler
                    .take_up(opened, &mut setup)
                    .into_iter()
                    .map(Note::Warning),
            ),
            None if options.source == Some(Source::None) => {}
            None => {
                let frequency = options
                    .tuning
                    .frequency
                    .unwrap_or(event_specs::TIMER_FREQUENCY)
                    .max(1);
                sampler.signals = sampler
                    .log
                    .as_ref()
                    .map(|log| Signals::start(log, frequency))
                    .transpose()?;
                (setup.source, setup.frequency) = (Source::Signal, Some(frequency));
            }
        }
        if sampler.events.is_some() && options.watches.is_empty() {
            let planned = event_specs::counters::plan(&options.pmu_folder);
            let (counters, refusals) =
                Counters::open(&planned, subjects, &setup.topology, permissions);
            (sampler.counters, setup.absent_counters) =
                (Some(counters), refusals.into_values().collect());
            sampler.open_tracepoints(&mut setup);
        }
        if let Some(log) = &sampler.log {
            log.header().set(
                HeaderField::WantsFlushes,
                sampler.needs_live_processes().into(),
            );
            log.header()
                .set(HeaderField::Paused, options.starts_paused.into());
        }
        (
            sampler.interpreter.is_attached,
            sampler.interpreter.meets_strangers,
        ) = (setup.attached.is_some(), subjects.are_cpus());
        notes.insert(0, Note::Setup(Box::new(setup)));
        sampler.interpreter.records.extend(
            notes
                .into_iter()
                .map(|note| (now, KernelRecord::Note(note))),
        );
        sampler.meet(subjects, now);
        Ok(sampler)
    }

    /// Returns what the source lacks.
    fn take_up(&mut self, opened: Opened, setup: &mut Setup) -> Vec<String> {
        let faults = opened
            .specs
            .iter()
            .find(|spec| spec.role == Role::MinorFault);
        (setup.records_faults, setup.records_kernel_faults) =
            (faults.is_some(), faults.is_some_and(|spec| !spec.user_only));
        setup.frequency = opened.specs.first().map(|spec| match spec.rate {
            Rate::PerSecond(frequency) => frequency as u32,
            Rate::Every(nanoseconds) => (1_000_000_000 / nanoseconds.max(1)) as u32,
        });
        setup.events = opened.specs.into_iter().map(|spec| spec.name).collect();
        if setup.source == Source::Ibs {
            self.interpreter
                .expect_ibs(&std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default());
        }
        self.events = Some(opened.events);
        opened.shortcomings
    }

    fn open_tracepoints(&mut self, setup: &mut Setup) {
        let Some(events) = self
            .events
            .as_mut()
            .filter(|_| setup.topology.only_memory_node().is_none())
        else {
            return;
        };
        for tracepoint in Tracepoint::ALL {
            let opened = event_specs::tracepoint(Path::new("/"), tracepoint)
                .and_then(|(spec, format)| events.add(spec).map(|_| format));
            setup
                .tracepoints
                .push(memprof_trace::sample::TracepointAttempt {
                    tracepoint,
                    refusal: opened
                        .map(|format| self.interpreter.formats.push((tracepoint, format)))
                        .err(),
                });
        }
    }

    fn meet(&mut self, subjects: &Subjects, now: memprof_trace::Time) {
        let mut processes: BTreeMap<Pid, Vec<Tid>> = BTreeMap::new();
        for (pid, tid) in subjects
            .threads()
            .filter_map(|tid| Some((procfs::process_of(tid)?, tid)))
        {
            processes.entry(pid).or_default().push(tid);
        }
        for (pid, threads) in processes {
            if self.interpreter.is_attached {
                self.interpreter.introduce(now, pid, &threads);
            } else {
                self.interpreter.adopt(
                    now,
                    pid,
                    &threads,
                    subjects.start == sys::perf::Start::Now && self.events.is_some(),
                );
            }
        }
    }
}

fn describe_machine(scope: &Scope) -> Setup {
    let (topology, attached) = (topology::read(Path::new("/")), scope.attached());
    let variable = |name: &&str| std::env::var(name).ok().filter(|_| attached.is_none());
    let number = |names: &[&str]| names.iter().find_map(|name| variable(name)?.parse().ok());
    Setup {
        host: procfs::host_name(),
        numa_balancing: procfs::numa_balancing_is_on() && topology.only_memory_node().is_none(),
        huge_pages: procfs::huge_pages_are_possible(),
        rank: number(&settings::RANK_VARIABLES),
        job: settings::JOB_VARIABLES
            .iter()
            .filter_map(variable)
            .reduce(|job, part| format!("{job}/{part}")),
        job_size: number(&settings::JOB_SIZE_VARIABLES),
        topology,
        attached,
        ..Setup::default()
    }
}

/// `None` leaves it to the library's own timers, which a process that we attach to does not have.
fn open_best(
    options: &SourceOptions,
    subjects: &Subjects,
    permissions: Permissions,
    setup: &mut Setup,
) -> Result<Option<Opened>, String> {
    for source in PERF_SOURCES
        .into_iter()
        .filter(|&source| options.source.is_none_or(|named| named == source))
    {
        match sources::open(source, options, subjects, permissions) {
            Ok(opened) => {
                setup.source = source;
                return Ok(Some(opened));
            }
            Err(reason) if setup.attached.is_some() && source == Source::Timer => {
                return Err(format!("cannot attach: {reason}"));
            }
            Err(reason) if options.source.is_some() => {
                return Err(format!(
                    "the {} source is not available: {reason}",
                    source.name()
                ));
            }
            Err(reason) => setup
                .fallback_reasons
                .push(format!("{}: {reason}", source.name())),
        }
    }
    setup.attached.as_ref().map_or(Ok(None), |_| {
        Err("attaching needs perf events; choose auto, timer, pebs or ibs as the source".into())
    })
}
