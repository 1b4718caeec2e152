//! Opens events for every thread and CPU of a scope, and reads the records that they write. Every
//! source of samples that uses perf goes through this same code.
//!
//! The *scope* is what the user asked to observe. Its *subjects* are what the kernel ties an event
//! to: threads, a cgroup, or everyone. An event is opened once for each subject on each CPU, and
//! all the copies on one CPU write to that CPU's ring.
//!
//! The *task event* takes no samples, but reports mappings, threads and execs. It covers all that
//! the other events do, and may cover more, because a sampled thread also uses the mappings that
//! were made by other threads or on other CPUs.
//!
//! A new thread gets a copy of each event on each CPU, which on a large machine is thousands. With
//! enough privilege, the scope can instead be *picked from CPUs*: the events observe everyone, and
//! threads inherit only one, which shows when they have all gone.

use crate::drain::{self, DrainLimits, RecordMeanings, RingRecord};
use crate::event_copies::{CpuEvent, is_wider_than_scope, meaning_of, open_copies, outline};
use crate::event_specs::{self, EventMeaning, EventSpec, Permissions, Role, errno_of};
use crate::ring_sizes::{RingLimits, RingSize};
use crate::rings::CpuRings;
use crate::scope::ResolvedScope;
use crate::sys;
use crate::sys::perf::{EventStart, EventSubject, PerfRing};
use crate::timers::TimerForm;
use memprof_trace::{CpuId, Tid};
use rustc_hash::FxHashMap;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;

const NO_LOCKED_MEMORY: &str = "the sample buffers could not be locked in memory; \
    raise `ulimit -l` or kernel.perf_event_mlock_kb";

/// How a set of events is to be opened.
#[derive(Clone, Copy)]
pub struct EventSetOptions {
    /// The settings of the kernel that decide what may be opened.
    pub permissions: Permissions,
    /// How much room each CPU's records should have.
    pub ring_size: RingSize,
    /// Whether the events that take samples are opened switched off.
    pub starts_paused: bool,
}

/// An event that takes samples, as it was opened.
#[derive(Clone)]
struct SamplingEvent {
    spec: EventSpec,
    meaning: EventMeaning,
    /// Which form of the timer it is, if it is a timer.
    timer: Option<TimerForm>,
}

/// Why the task events did not start.
enum TasksError {
    NotOpened(io::Error),
    NoRing(io::Error),
}

/// All the open events of one scope, and their rings.
pub struct EventSet {
    scope: ResolvedScope,
    options: EventSetOptions,
    rings: CpuRings,
    sampling: Vec<SamplingEvent>,
    /// Every event but those that own the rings.
    events: Vec<CpuEvent>,
    /// The copies of the task and presence events that have not hung up. One that is on a thread
    /// does so when that and all its descendants have gone.
    polled: Vec<RawFd>,
    /// How many of those are on whole CPUs, and so never will.
    unending: usize,
    meanings: RecordMeanings,
    /// The one form of the timer that runs, unless sampling is paused.
    timer: TimerForm,
    is_paused: bool,
}

impl EventSet {
    /// Maps the rings, and starts the reports of mappings, threads and execs. The error is a
    /// message for the user.
    pub fn open(scope: &ResolvedScope, options: EventSetOptions) -> Result<EventSet, String> {
        let limits = RingLimits::read(scope.ranks_on_host(), scope.online_cpus);
        let count = scope.mapping_cpus.len();
        for bytes in limits.sizes(options.ring_size, count) {
            let kib = bytes / 1024;
            let mut set = EventSet::with_no_events(scope, options, CpuRings::of_size(bytes));
            match set.start_task_events(scope) {
                Ok(()) => {
                    log::info!("mapped a ring of {kib} KiB for each of {count} CPUs");
                    return Ok(set);
                }
                Err(TasksError::NoRing(error)) => {
                    log::info!("cannot map {count} rings of {kib} KiB under {limits:?}: {error}");
                }
                Err(TasksError::NotOpened(error)) => return Err(set.explain(&set.tasks(), &error)),
            }
        }
        Err(NO_LOCKED_MEMORY.into())
    }

    fn with_no_events(scope: &ResolvedScope, options: EventSetOptions, rings: CpuRings) -> Self {
        EventSet {
            meanings: RecordMeanings {
                of_samples: FxHashMap::default(),
                of_reports: meaning_of(&event_specs::tasks(0), scope),
            },
            timer: TimerForm::default(),
            is_paused: options.starts_paused,
            scope: scope.clone(),
            options,
            rings,
            sampling: Vec::new(),
            events: Vec::new(),
            polled: Vec::new(),
            unending: 0,
        }
    }

    fn tasks(&self) -> EventSpec {
        event_specs::tasks(self.rings.wake_at_bytes())
    }

    /// Opens the task event on a part of the scope, and maps the rings of that part's CPUs.
    fn start_task_events(&mut self, part: &ResolvedScope) -> Result<(), TasksError> {
        let mut copies =
            open_copies(&self.tasks(), part, part.start).map_err(TasksError::NotOpened)?;
        let unending = if part.is_picked_from_cpus || part.is_per_cpu() {
            copies.len()
        } else {
            0
        };
        if part.is_picked_from_cpus && self.polled.is_empty() {
            let presence = open_copies(&event_specs::presence(), part, part.start);
            copies.extend(presence.map_err(TasksError::NotOpened)?);
        }

        self.unending += unending;
        for copy in copies {
            let descriptor = copy.event.descriptor();
            // Any one copy on each CPU can own its ring.
            if self.rings.has(copy.cpu) {
                let connected = self.connect(self.meanings.of_reports, vec![copy]);
                connected.map_err(TasksError::NotOpened)?;
            } else {
                let mapped = self.rings.add(copy.cpu, copy.event);
                mapped.map_err(TasksError::NoRing)?;
            }
            self.polled.push(descriptor);
        }
        Ok(())
    }

    /// Starts an event, in a lesser form if it must, and returns that form. The error is a message
    /// for the user.
    pub fn add(&mut self, mut spec: EventSpec) -> Result<EventSpec, String> {
        spec.stack_bytes = match self.options.ring_size {
            RingSize::Small => 0,
            _ => spec.stack_bytes.min(self.rings.most_stack_bytes()),
        };
        loop {
            let event = SamplingEvent {
                meaning: meaning_of(&spec, &self.scope),
                timer: (spec.role == Role::Timer).then(TimerForm::default),
                spec: spec.clone(),
            };
            let Err(error) = self.try_add(event) else {
                return Ok(spec);
            };
            log::info!("the kernel refused {}: {error}", outline(&spec));

            match event_specs::retry(&spec, errno_of(&error), self.options.permissions) {
                Some(lesser) => spec = lesser,
                None => return Err(self.explain(&spec, &error)),
            }
        }
    }

    fn try_add(&mut self, event: SamplingEvent) -> io::Result<()> {
        let descriptors = self.start_sampling(&event, &self.scope.clone())?;
        log::info!(
            "opened {} with {descriptors} descriptors",
            outline(&event.spec)
        );
        self.sampling.push(event);
        Ok(())
    }

    /// Opens an event on a part of the scope, and returns how many descriptors that took.
    fn start_sampling(&mut self, event: &SamplingEvent, part: &ResolvedScope) -> io::Result<usize> {
        let is_on = !self.is_paused && event.timer.is_none_or(|form| form == self.timer);
        let start = if is_on {
            part.start
        } else {
            EventStart::OnRequest
        };
        let mut copies = open_copies(&event.spec, part, start)?;
        for copy in &mut copies {
            copy.timer = event.timer;
        }
        let descriptors = copies.len();
        self.connect(event.meaning, copies)?;
        Ok(descriptors)
    }

    /// Opens another form of `timer`, which stays switched off until it is chosen.
    pub fn add_timer_form(&mut self, timer: &EventSpec, form: TimerForm) -> io::Result<()> {
        let spec = form.applied_to(timer);
        let meaning = EventMeaning {
            samples_other_processes: is_wider_than_scope(&spec, &self.scope),
            thinning: form.thinning(),
            ..meaning_of(timer, &self.scope)
        };
        self.try_add(SamplingEvent {
            spec,
            meaning,
            timer: Some(form),
        })
    }

    /// Lets this form of the timer run, in place of any other.
    pub fn choose_timer_form(&mut self, form: TimerForm) {
        let former = std::mem::replace(&mut self.timer, form);
        if self.is_paused || form == former {
            return;
        }
        // With many threads each switch takes a while. Going CPU by CPU leaves none for long with
        // two timers, or with none.
        let mut copies = Vec::from_iter(
            self.events
                .iter()
                .filter(|copy| copy.timer == Some(former) || copy.timer == Some(form)),
        );
        copies.sort_by_key(|copy| copy.cpu);
        for copy in copies {
            copy.switch(copy.timer == Some(form));
        }
    }

    /// Returns the scope, with the CPUs that it has been given since it was opened.
    pub fn scope(&self) -> &ResolvedScope {
        &self.scope
    }

    /// Returns how much each ring holds.
    pub fn ring_bytes(&self) -> usize {
        self.rings.bytes()
    }

    /// Opens every event on more CPUs. `threads` are all those that the scope has now.
    pub fn add_cpus(&mut self, cpus: &[CpuId], threads: &[Tid]) -> io::Result<()> {
        let mut part = self.scope.on_other_cpus(cpus, threads);
        part.mapping_cpus.retain(|&cpu| !self.rings.has(cpu));
        // They are not tried again, whatever comes of it.
        self.scope.cpus.extend(cpus);

        if let Err(TasksError::NotOpened(error) | TasksError::NoRing(error)) =
            self.start_task_events(&part)
        {
            return Err(error);
        }
        for event in self.sampling.clone() {
            self.start_sampling(&event, &part)?;
        }
        Ok(())
    }

    /// Sends the records of an event's copies to the rings, and keeps the copies open.
    fn connect(&mut self, meaning: EventMeaning, copies: Vec<CpuEvent>) -> io::Result<()> {
        for copy in &copies {
            self.meanings.of_samples.insert(copy.event.id()?, meaning);
            self.rings.connect(copy.cpu, &copy.event)?;
        }
        self.events.extend(copies);
        Ok(())
    }

    fn explain(&self, spec: &EventSpec, error: &io::Error) -> String {
        let is_cgroup = matches!(self.scope.subjects[..], [EventSubject::Cgroup(_)]);
        if is_cgroup && spec.role == Role::Tasks && error.kind() == ErrorKind::NotFound {
            let reason = "that cgroup has no perf_event controller; \
                          with version 1, name one under /sys/fs/cgroup/perf_event";
            return reason.into();
        }

        // An event for a cgroup or for everyone needs the same permission as a system-wide one.
        let as_opened = EventSpec {
            system_wide: self.scope.is_per_cpu() || is_wider_than_scope(spec, &self.scope),
            ..spec.clone()
        };
        event_specs::explain(&as_opened, errno_of(error), self.options.permissions)
    }

    /// Stops or resumes the taking of samples. Mappings, threads and execs go on being reported.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        for copy in &self.events {
            let takes_samples = !matches!(copy.role, Role::Tasks | Role::Presence);
            if takes_samples && copy.timer.is_none_or(|form| form == self.timer) {
                copy.switch(!is_paused);
            }
        }
    }

    /// Sleeps until a ring is filling, `alarm` is readable, or the time is up. It forgets the task
    /// events that hang up meanwhile.
    pub fn wait(&mut self, alarm: Option<RawFd>, timeout_ms: i32) {
        sys::wait_for_input(&mut self.polled, alarm, timeout_ms);
    }

    /// Returns whether [`Self::wait`] has seen every thread of the scope end, with its descendants.
    pub fn all_tasks_have_ended(&self) -> bool {
        !self.scope.is_per_cpu() && self.polled.len() <= self.unending
    }

    /// Returns the share of the time for which the CPU's sampling of loads had the hardware, which
    /// other events may take turns with. There is none for a source that needs no hardware.
    pub fn share_of_hardware(&self) -> Option<f64> {
        let is_for_loads = |role| matches!(role, Role::Load | Role::Ibs);
        let mut sampling = self.sampling.iter();
        let loads = sampling.find(|event| is_for_loads(event.spec.role))?;

        let mut enabled_ns = 0;
        let mut running_ns = 0;
        for copy in self.events.iter().filter(|copy| is_for_loads(copy.role)) {
            let times = copy.event.read_counter().ok()?;
            enabled_ns += times.enabled_ns;
            running_ns += times.running_ns;
        }
        // A thread's copy on each CPU counts as enabled while the thread is on any.
        if !self.scope.is_per_cpu() && !is_wider_than_scope(&loads.spec, &self.scope) {
            enabled_ns /= self.scope.cpus.len() as u64;
        }
        (enabled_ns > 0).then(|| running_ns as f64 / enabled_ns as f64)
    }

    /// Tells whether a ring has been full, and the kernel has written nothing to it since.
    pub fn may_have_untold_losses(&mut self) -> bool {
        self.rings
            .each_mut()
            .iter()
            .any(PerfRing::may_have_untold_losses)
    }

    /// Passes on the records that the kernel has written, in the order of their times.
    pub fn drain(&mut self, limits: DrainLimits, visit: impl FnMut(RingRecord)) {
        drain::drain(self.rings.each_mut(), &self.meanings, limits, visit);
    }
}
