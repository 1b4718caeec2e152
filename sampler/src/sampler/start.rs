//! Opens everything that a sampler reads: the best *source* of samples that the machine allows, the
//! counters and the tracepoints. What that came to is written down in the recording's *setup*.
//!
//! A source is one way of sampling accesses. Those that use perf events are tried first, and the
//! last resort is the `signal` source: timers that the preload library sets inside the program. The
//! *scope* is what the user asked to observe, and *resolving* it lists the threads and CPUs that it
//! has now. To *attach* is to observe something that was already running, and so has no library.

use super::Sampler;
use super::cpus::CpuWatch;
use super::setup::{describe_events, describe_machine};
use crate::affinity::AffinityWatch;
use crate::census::CensusTaker;
use crate::counters::CounterSet;
use crate::decode::CpuModel;
use crate::event_specs::counters::CounterHints;
use crate::event_specs::{self, Permissions, Role};
use crate::events::EventSet;
use crate::interpret::{Coverage, Interpreter};
use crate::locate::Locator;
use crate::page_watch::PageWatch;
use crate::procfs;
use crate::rate::RateBudget;
use crate::scope::{ResolvedScope, Scope};
use crate::signals::SignalSource;
use crate::sources::{self, OpenSource, PERF_SOURCES, SourceOptions};
use crate::sys::perf::EventStart;
use crate::sys::{self, SharedLog};
use crate::timers::{TimerChooser, TimerFreedom};
use crate::user_time::UserTimeWatch;
use crate::vmstat::Vmstat;
use memprof_trace::balancing::Tracepoint;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::{Note, Setup, Source, TracepointAttempt};
use memprof_trace::topology::Topology;
use memprof_trace::{Pid, Tid, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// How many times an attach is tried while new threads keep appearing.
const ATTACH_ATTEMPTS: usize = 5;
const MISSED_THREADS_WARNING: &str = "threads kept appearing during the attach, so a few of those \
    may not be sampled; --cgroup misses none";

impl Sampler {
    /// Starts sampling a scope. `log` is the file that the preload library shares with the
    /// recorder, if this is for a recording.
    ///
    /// The error is a message for the user. With a program of our own, there is one only if a
    /// source that was asked for by name fails.
    pub fn start(
        log: Option<Arc<SharedLog>>,
        options: &SourceOptions,
        scope: &Scope,
    ) -> Result<Sampler, String> {
        let mut attempt = 1;
        loop {
            let setup = describe_machine(scope);
            let topology = setup.topology.clone();
            let mut resolved = scope.resolve(&topology)?;
            resolved.is_picked_from_cpus = sources::is_better_picked_from_cpus(&resolved, options);
            let mut sampler = Sampler::open(log.clone(), options, &resolved, setup)?;

            let follows_any_thread = scope.attached().is_none() || resolved.is_picked_from_cpus;
            if follows_any_thread || !has_new_threads(scope, &resolved, &topology) {
                return Ok(sampler);
            }
            if attempt == ATTACH_ATTEMPTS {
                log::warn!("{MISSED_THREADS_WARNING}");
                let warning = Note::Warning(MISSED_THREADS_WARNING.into());
                sampler.interpreter.note(sys::now(), warning);
                return Ok(sampler);
            }

            // A thread that appeared meanwhile may have inherited some of the events, so the only
            // safe cure is to begin again.
            log::info!("a thread appeared during attempt {attempt} to attach, so starting again");
            attempt += 1;
        }
    }

    fn open(
        log: Option<Arc<SharedLog>>,
        options: &SourceOptions,
        scope: &ResolvedScope,
        mut setup: Setup,
    ) -> Result<Sampler, String> {
        let now = sys::now();
        let permissions = Permissions::read(Path::new("/"));
        let coverage = coverage_of(scope, &setup);
        let mut sampler = Sampler::with_no_source(log, options, &setup.topology, coverage, now);
        log::info!(
            "starting on {} CPUs, with {permissions:?}, and finding pages by {:?}",
            scope.cpus.len(),
            sampler.locator,
        );

        sampler.identify_log();

        let mut shortcomings = Vec::new();
        if let Some(mut source) = open_best_source(options, scope, permissions, &mut setup)? {
            describe_events(&mut setup, &source.specs);
            if setup.source == Source::Ibs {
                sampler.identify_cpu();
            }
            // A watch is only for the accesses to a few addresses.
            if options.watches.is_empty() {
                sampler.open_timer_forms(options, scope, &setup, &mut source);
                sampler.open_counters(options, scope, permissions, &mut setup);
                sampler.open_tracepoints(&mut source.events, &mut setup);
            }
            sampler.events = Some(source.events);
            sampler.interpreter.awaits_exec = scope.start == EventStart::AtExec;
            shortcomings = source.shortcomings;
        } else if options.source != Some(Source::None) {
            sampler.start_signal_source(options, &mut setup)?;
        }
        log::info!("the source is {}", setup.source.name());
        sampler.tell_library();
        sampler.start_census(options, &setup);
        let samples_time = matches!(setup.source, Source::Timer | Source::Signal);

        sampler.interpreter.note(now, Note::Setup(Box::new(setup)));
        if options.starts_paused {
            sampler.interpreter.note(now, Note::Paused(true));
        }
        for shortcoming in shortcomings {
            sampler.interpreter.note(now, Note::Warning(shortcoming));
        }
        sampler.follow_existing_processes(scope, coverage, now);
        if sampler.has_budget(options) {
            sampler.budget = Some(RateBudget::new(now));
        }
        if samples_time && sampler.log.is_some() && scope.has_whole_processes() {
            sampler.user_times = Some(UserTimeWatch::new(now));
            sampler.read_user_times(now);
        }
        Ok(sampler)
    }

    fn with_no_source(
        log: Option<Arc<SharedLog>>,
        options: &SourceOptions,
        topology: &Topology,
        coverage: Coverage,
        now: Time,
    ) -> Sampler {
        Sampler {
            log,
            events: None,
            signals: None,
            counters: None,
            vmstat: match topology.only_memory_node() {
                Some(_) => None,
                None => Some(Vmstat::start()),
            },
            interpreter: Interpreter::new(coverage),
            locator: Locator::new(topology),
            page_watch: PageWatch::new(),
            affinities: AffinityWatch::default(),
            cpu_watch: CpuWatch::default(),
            has_lost_records: false,
            census: None,
            budget: None,
            timer: None,
            user_times: None,
            unsent: Vec::new(),
            logged_pids: Vec::new(),
            last_slow_round: now,
            is_paused: options.starts_paused,
        }
    }

    /// A live view shows only the last moments, and a watch must have every access.
    fn has_budget(&self, options: &SourceOptions) -> bool {
        self.log.is_some() && options.tuning.frequency.is_none() && options.watches.is_empty()
    }

    fn open_timer_forms(
        &mut self,
        options: &SourceOptions,
        scope: &ResolvedScope,
        setup: &Setup,
        source: &mut OpenSource,
    ) {
        let Some(timer) = source.specs.iter().find(|spec| spec.role == Role::Timer) else {
            return;
        };
        let freedom = TimerFreedom {
            may_slow: self.has_budget(options),
            // A job may have a rank on each CPU, and each would then interrupt all the others.
            may_widen: scope.has_whole_processes() && setup.rank.is_none(),
            is_wide: scope.is_per_cpu() || scope.is_picked_from_cpus,
        };
        self.timer = Some(TimerChooser::new(
            timer.clone(),
            freedom,
            &mut source.events,
        ));
    }

    fn start_census(&mut self, options: &SourceOptions, setup: &Setup) {
        let Some(log) = self.log.as_ref().filter(|_| setup.source != Source::None) else {
            return;
        };
        log.header().set(
            HeaderField::WatchesWorkingSet,
            options.watches_working_set.into(),
        );
        match CensusTaker::start(&setup.topology, setup.attached.is_some()) {
            Ok(census) => self.census = Some(census),
            Err(error) => log::warn!("resident bytes are not counted: {error}"),
        }
    }

    fn identify_log(&mut self) {
        let Some(log) = &self.log else {
            return;
        };
        match log.mapping_name() {
            Ok(name) => self.interpreter.set_log_name(name),
            Err(error) => log::warn!("the log may be listed as an object: {error}"),
        }
        if let Ok(folder) = log.folder().path().canonicalize() {
            self.interpreter.set_own_folder(folder);
        }
    }

    fn identify_cpu(&mut self) {
        self.interpreter.cpu_model = CpuModel::read(Path::new("/"));
        if self.interpreter.cpu_model.is_none() {
            log::warn!("the CPU's model is unknown, so its errata are not allowed for");
        }
    }

    fn start_signal_source(
        &mut self,
        options: &SourceOptions,
        setup: &mut Setup,
    ) -> Result<(), String> {
        let frequency = event_specs::timer_frequency(options.tuning);
        if let Some(log) = &self.log {
            self.signals = Some(SignalSource::start(Arc::clone(log), frequency)?);
        }
        setup.source = Source::Signal;
        setup.frequency = Some(frequency);
        Ok(())
    }

    fn open_counters(
        &mut self,
        options: &SourceOptions,
        scope: &ResolvedScope,
        permissions: Permissions,
        setup: &mut Setup,
    ) {
        let hints = CounterHints::read(Path::new("/"), &setup.topology);
        let mut parts = event_specs::counters::available(&options.pmu_folder, hints);
        // The ranks would all count the same thing, and take turns at the hardware to do so.
        parts.retain(|part| !part.spec.system_wide || scope.job.is_first_on_host());
        let counters = CounterSet::open(&parts, scope, &setup.topology, permissions);
        setup.absent_counters = counters.refusals.values().cloned().collect();
        self.counters = Some(counters);
    }

    fn open_tracepoints(&mut self, events: &mut EventSet, setup: &mut Setup) {
        // The kernel has nothing to balance on one node.
        if setup.topology.only_memory_node().is_some() {
            return;
        }
        for tracepoint in Tracepoint::ALL {
            let refusal = self.open_tracepoint(events, tracepoint).err();
            if let Some(reason) = &refusal {
                log::info!("{} is not recorded: {reason}", tracepoint.name());
            }
            setup.tracepoints.push(TracepointAttempt {
                tracepoint,
                refusal,
            });
        }
    }

    fn open_tracepoint(
        &mut self,
        events: &mut EventSet,
        tracepoint: Tracepoint,
    ) -> Result<(), String> {
        let event = event_specs::tracepoint(Path::new("/"), tracepoint)?;
        events.add(event.spec)?;
        self.interpreter.add_tracepoint(tracepoint, event.format);
        Ok(())
    }

    /// Tells the library whether a process must wait for a round before it exits, and whether
    /// sampling is paused.
    fn tell_library(&self) {
        let Some(log) = &self.log else {
            return;
        };
        let header = log.header();
        header.set(
            HeaderField::WantsFlushes,
            self.needs_live_processes().into(),
        );
        header.set(HeaderField::Paused, self.is_paused.into());
    }

    /// The kernel reports only the threads and mappings that are made from now on.
    fn follow_existing_processes(&mut self, scope: &ResolvedScope, coverage: Coverage, now: Time) {
        let mut threads_by_process: BTreeMap<Pid, Vec<Tid>> = BTreeMap::new();
        for tid in scope.threads() {
            match procfs::process_of(tid) {
                Some(pid) => threads_by_process.entry(pid).or_default().push(tid),
                None => log::debug!("thread {tid} ended while its events were being opened"),
            }
        }

        // An exec replaces every mapping, and the `signal` source reads them at its first sample.
        let needs_mappings = scope.start == EventStart::Now && self.events.is_some();
        for (pid, threads) in threads_by_process {
            if coverage.is_attached() {
                self.interpreter.introduce(now, pid, &threads);
                continue;
            }
            self.interpreter.follow(pid, &threads);
            if needs_mappings {
                self.interpreter.read_mappings(now, pid);
            }
        }
    }
}

fn coverage_of(scope: &ResolvedScope, setup: &Setup) -> Coverage {
    if setup.attached.is_none() {
        Coverage::OwnProgram
    } else if scope.is_per_cpu() {
        Coverage::WholeCpus
    } else {
        Coverage::AttachedThreads
    }
}

/// Returns whether a scope has a thread that it did not have `earlier`.
fn has_new_threads(scope: &Scope, earlier: &ResolvedScope, topology: &Topology) -> bool {
    let known: BTreeSet<Tid> = earlier.threads().collect();
    match scope.resolve(topology) {
        Ok(current) => current.threads().any(|tid| !known.contains(&tid)),
        Err(reason) => {
            log::debug!("something ended during the attach: {reason}");
            false
        }
    }
}

/// Opens the source that the user named, or else the best that opens, and notes the choice in
/// `setup`.
///
/// `None` leaves sampling to the library's own timers, which a process that we attach to does not
/// have.
fn open_best_source(
    options: &SourceOptions,
    scope: &ResolvedScope,
    permissions: Permissions,
    setup: &mut Setup,
) -> Result<Option<OpenSource>, String> {
    let is_attached = setup.attached.is_some();
    for source in PERF_SOURCES {
        if options.source.is_some_and(|named| named != source) {
            continue;
        }
        let reason = match sources::open(source, options, scope, permissions) {
            Ok(opened) => {
                setup.source = source;
                return Ok(Some(opened));
            }
            Err(reason) => reason,
        };

        let name = source.name();
        log::info!("the {name} source did not open: {reason}");
        // The timer is the last that can be tried.
        if is_attached && source == Source::Timer {
            return Err(format!("cannot attach: {reason}"));
        }
        if options.source.is_some() {
            return Err(format!("the {name} source is not available: {reason}"));
        }
        setup.fallback_reasons.push(format!("{name}: {reason}"));
    }

    if is_attached {
        let reason = "attaching needs perf events; choose auto, timer, pebs or ibs as the source";
        return Err(reason.into());
    }
    Ok(None)
}
